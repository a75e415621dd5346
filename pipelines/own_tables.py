"""Accuracy of `default`, `label-free` and the embeddings, on people left out of training and calibration."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from dfr_pipelines.own_models import calibration_sample, default_of, joined, unfitted
from dfr_pipelines.public_faces import PublicFaces

from dfr.evaluation.curves import Curve
from dfr.evaluation.metrics import fold_accuracy
from dfr.matching.scoring import Patches, Scoring
from dfr.matching.tiles import Signatures, score_tile
from dfr.pipeline.loading import Pipeline, load_pipeline
from dfr.pipeline.reading import merged, validate
from dfr.training.corpus import ROTATIONS, held_out, scored_in
from dfr.training.fitting import with_decision

PROTOCOLS = ("lfw", "cfp-ff", "cfp-fp")


def measure(
    public: PublicFaces, pipeline_of: Callable[[int], Pipeline], protocols: tuple[str, ...]
) -> dict[str, str]:
    """Each rotation's people are scored by its own pipeline, calibrated on the other rotations' people."""
    photos = public.photos
    tested = (photos.dataset == "cfp") | ((photos.dataset == "lfw") & ("lfw" in protocols))
    pipelines = [pipeline_of(rotation) for rotation in range(ROTATIONS)]
    rows = [public.rows(scored_in(photos, rotation) & tested) for rotation in range(ROTATIONS)]
    faces = list(map(public.signatures, pipelines, rows))

    def calibrated(rotation: int) -> Scoring:
        allowed = ~held_out(photos, rotation)
        samples = (
            calibration_sample(public, judge, listed[allowed[listed]], signatures[allowed[listed]])
            for judge, listed, signatures in zip(pipelines, rows, faces, strict=True)
            if allowed[listed].any()
        )
        return with_decision(pipelines[rotation], *joined(samples)).scoring

    scorings = [
        each.levelled_scoring if each.is_estimated else calibrated(n) for n, each in enumerate(pipelines)
    ]
    rotations = list(zip(scorings, faces, rows, strict=True))

    figures = {}
    for protocol in protocols:
        pairs = public.pairs(protocol)
        scores = np.fmax.reduce([public.pair_scores(pairs, *rotation) for rotation in rotations])
        figures[protocol] = describe_pairs(pairs, scores)
    rates = np.mean([_false_match_rates(public, *rotation) for rotation in rotations], axis=0)
    figures["FMR frontal-frontal, frontal-profile"] = ", ".join(f"{100 * rate:.2f}" for rate in rates)

    pointing = public.rows((photos.series == 2) | ((photos.pan == 0) & (photos.tilt == 0)))
    seen = public.signatures(pipelines[0], pointing)
    unweighted = Signatures(
        {name: Patches(f, np.ones_like(w)) for name, (f, w) in seen.parts.items()}, seen.yaw
    )
    for title, signatures in (("pointing04", seen), ("pointing04, equal weights", unweighted)):
        figures[title] = describe_rank1(public.pointing_hits(scorings[0], signatures, pointing))
    settings = merged(
        pipelines[0].settings, {"parts": {name: {"occlusion": {"method": "none"}} for name in seen.parts}}
    )
    blind = public.signatures(replace(pipelines[0], spec=validate(settings, "")), pointing)
    figures["pointing04, no occlusion"] = describe_rank1(public.pointing_hits(scorings[0], blind, pointing))
    return figures


def _false_match_rates(
    public: PublicFaces, scoring: Scoring, faces: Signatures, rows: np.ndarray
) -> list[float]:
    listed, people = public.photos.iloc[rows], public.people[rows]
    frontal, profile = (
        np.flatnonzero((listed.dataset == "cfp") & ~listed.profile),
        np.flatnonzero(listed.profile),
    )
    tiles = ((score_tile(scoring, faces[frontal], faces[other]), other) for other in (frontal, profile))
    return [
        np.mean(tile[people[frontal, None] != people[other]] >= scoring.threshold) for tile, other in tiles
    ]


def describe_pairs(pairs: pd.DataFrame, scores: np.ndarray) -> str:
    result, curve = fold_accuracy(scores, pairs.mated, pairs.fold), Curve.of(scores, pairs.mated)
    return f"{100 * result.mean:.2f} ± {100 * result.standard_error:.2f} (AUC {curve.auc:.4f})"


def describe_rank1(probes: pd.DataFrame) -> str:
    turn = probes.pan.abs()
    groups = {"all": turn >= 0, "to 45°": turn <= 45, "from 45°": turn >= 45, "90°": turn == 90}
    people = probes.groupby("person").hit.mean()
    return (
        ", ".join(f"{name} {100 * probes.hit[rows].mean():.1f}" for name, rows in groups.items())
        + f" (± {100 * people.sem():.1f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="the work folder of the retraining")
    parser.add_argument("--pipelines", nargs="+", default=["default", "label-free", "sface"])
    parser.add_argument("--protocols", nargs="+", default=PROTOCOLS, choices=PROTOCOLS)
    parser.add_argument("--alignment", default="profile", choices=["profile", "mesh"])
    parser.add_argument("--sface", type=Path, help="the ONNX file, if not the hub's")
    parser.add_argument("--arcface", type=Path, help="the ONNX file, for `--pipelines arcface`")
    args = parser.parse_args()
    public = PublicFaces(args.data, args.work, args.alignment)
    sources: dict[str, Callable[[int], Pipeline]] = {
        "default": lambda rotation: default_of(public, rotation),
        "label-free": lambda _: load_pipeline("label-free"),
        "sface": lambda _: unfitted("sface", args.sface),
        "arcface": lambda _: load_pipeline("arcface", model=args.arcface),
    }
    for name in args.pipelines:
        for title, figure in measure(public, sources[name], tuple(args.protocols)).items():
            print(f"{name:<12}{title:<40}{figure}", flush=True)


if __name__ == "__main__":
    main()
