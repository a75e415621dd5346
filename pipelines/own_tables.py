"""Accuracy of `default`, `label-free` and the embeddings, on people left out of training and calibration.

Each rotation's people go through `dfr.extract` and `dfr.evaluate`, with a pipeline that never saw them.
"""

import argparse
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from dfr_pipelines.own_models import calibration_sample, default_of, joined
from dfr_pipelines.public_faces import PublicFaces

import dfr
from dfr.evaluation.images import Images
from dfr.evaluation.metrics import fold_thresholds
from dfr.evaluation.result import Evaluation
from dfr.pipeline.loading import Pipeline, load_pipeline
from dfr.pipeline.reading import merged, validate
from dfr.training.corpus import ROTATIONS, held_out, scored_in
from dfr.training.fitting import with_decision
from dfr.weights import read_stored

PROTOCOLS = ("lfw", "cfp-ff", "cfp-fp", "pointing04", "london")
LONDON = """
gallery = "view == 'front' and expression == 'neutral'"
probes = "view in ('left_profile', 'right_profile')"
"""
_POINTING_GALLERY = "series == 1 and tilt == 0 and pan == 0"
_PANS = (0, 50, 80, 100)  # within ±45°, at ±60° and ±75°, and at ±90°


def unseen_pipelines(public: PublicFaces, pipeline_of: Callable[[int], Pipeline]) -> list[Pipeline]:
    """Each rotation's, with an alignment and a calibration from the other rotations' people."""
    photos, pipelines = public.photos, [pipeline_of(rotation) for rotation in range(ROTATIONS)]
    needs_labels = any(stage.needs_labels for _, stage in pipelines[0].spec.stages())
    calibrating = (photos.dataset == "cfp") | (photos.view1 & needs_labels)
    rows = [public.rows(scored_in(photos, rotation) & calibrating) for rotation in range(ROTATIONS)]
    faces = list(map(public.signatures, pipelines, rows, strict=True))

    def unseen(rotation: int, pipeline: Pipeline) -> Pipeline:
        if public.alignment == "profile":
            marks = {"marks": public.rotations_marks[rotation]} if pipeline.spec.alignment.refine else {}
            network = read_stored(public.work / f"profile-{rotation}.npz")
            pipeline = replace(pipeline, alignment_weights=network | marks)
        else:
            pipeline = _changed(pipeline, {"alignment": {"method": "mesh", "refine": False}})
        if pipeline.estimate:
            return pipeline
        allowed = ~held_out(photos, rotation)
        samples = (
            calibration_sample(public, judge, listed[allowed[listed]], signatures[allowed[listed]])
            for judge, listed, signatures in zip(pipelines, rows, faces, strict=True)
            if allowed[listed].any()
        )
        return with_decision(pipeline, *joined(samples))

    return [unseen(*each) for each in enumerate(pipelines)]


def _changed(pipeline: Pipeline, settings: dict) -> Pipeline:
    return replace(pipeline, spec=validate(merged(pipeline.settings, settings), ""))


def evaluate_unseen(
    public: PublicFaces, pipelines: Sequence[Pipeline], protocol: str, folder: Path, workers: int | None
) -> Evaluation:
    """`folder` keeps the stores, so that CFP's two protocols share theirs."""
    dataset, photos, results = protocol.partition("-")[0], public.photos, []
    for rotation, pipeline in enumerate(pipelines):
        names = photos.name[scored_in(photos, rotation) & (photos.dataset == dataset)]
        subjects = names.str.extract(r"^person(\d\d)" if dataset == "pointing04" else "^([^/]+)")[0].unique()
        where = f"subject in ({', '.join(map(json.dumps, subjects))})"
        if dataset == "pointing04":
            where = f"({_POINTING_GALLERY}) or (series == 2 and abs(tilt) <= 30 and {where})"
        store = folder / f"{dataset}-{rotation}-{pipeline.fingerprint}.zarr"
        dfr.extract(public.data / dataset, store, pipeline=pipeline, where=where, workers=workers)
        results.append(dfr.evaluate(store, protocol))
    return pooled(results)


def pooled(results: Sequence[Evaluation]) -> Evaluation:
    """The trials of all rotations as one evaluation, in which each fold's threshold comes from all others."""
    images = [result.images.table for result in results]
    starts = np.cumsum([0, *map(len, images)])

    def gathered(name: str) -> pd.DataFrame:
        tables = []
        for rotation, result in enumerate(results):
            table = getattr(result.trials, name)
            rows = table.filter(["probe", "reference", "rival"])
            tables.append(table.assign(rotation=rotation, **rows.where(rows < 0, rows + starts[rotation])))
        return pd.concat(tables).sort_values("score", kind="stable", ignore_index=True)

    first, pairs = results[0], gathered("comparisons")
    if first.trials.searches is None:
        # An evaluation of a single fold keeps no fold numbers.
        fold = pairs.reindex(columns=["fold"]).fold.fillna(pairs.rotation + 1).astype(int)
        pairs = pairs.assign(fold=fold, threshold=fold_thresholds(pairs.score, pairs.mated, fold))
    searches = None if first.trials.searches is None else gathered("searches")
    trials = replace(first.trials, comparisons=pairs, searches=searches, notes=[])
    return Evaluation(Images(pd.concat(images, ignore_index=True), first.options), trials, first.about)


def evaluate_london(store: Path) -> Evaluation:
    (protocol := store.parent / "london.toml").write_text(LONDON)
    return dfr.evaluate(store, protocol)


def figures(result: Evaluation) -> str:
    """Accuracy with its standard error, or rank-1 with its 95% interval, and how many trials there were."""
    if "accuracy" in result.metrics:
        accuracy, error = (100 * result.metrics[name] for name in ("accuracy", "accuracy_standard_error"))
        return f"{accuracy:.2f} ± {error:.2f} (AUC {result.curve.auc:.4f}) of {len(result.comparisons)}"
    rank1 = result.overall.loc["rank1"]
    text = f"{100 * rank1.value:.1f} ({100 * rank1.low:.1f}–{100 * rank1.high:.1f}) of {rank1.trials}"
    if result.protocol != "pointing04":
        return text
    by_pan = result.with_options(yaw_edges=_PANS, absolute_yaw=True).rates("yaw", metrics="rank1")
    return (
        f"{text}; to 45°, at 60° and 75°, at 90°: {', '.join(f'{100 * each:.1f}' for each in by_pan.value)}"
    )


def measure(
    public: PublicFaces, pipeline_of: Callable[..., Pipeline], protocols: Sequence[str], workers: int | None
) -> Iterator[tuple[str, Evaluation]]:
    pipelines = unseen_pipelines(public, pipeline_of) if set(protocols) != {"london"} else []
    with TemporaryDirectory(dir=public.work) as name:
        folder = Path(name)
        for protocol in protocols:
            if protocol == "london":  # no model learned from it
                source, store = public.data / "london" / "manifest.csv", folder / "london.zarr"
                dfr.extract(source, store, pipeline=pipeline_of(None), workers=workers)
                yield protocol, evaluate_london(store)
                continue
            yield protocol, evaluate_unseen(public, pipelines, protocol, folder, workers)
            if protocol == "pointing04" and pipelines[0].spec.uses_information:
                parts = {part: {"occlusion": {"method": "none"}} for part in pipelines[0].spec.parts}
                blind = [_changed(each, {"parts": parts}) for each in pipelines]
                yield f"{protocol}, no occlusion", evaluate_unseen(public, blind, protocol, folder, workers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True, help="the work folder of the retraining")
    parser.add_argument("--pipelines", nargs="+", default=["default", "label-free", "sface"])
    parser.add_argument("--protocols", nargs="+", default=PROTOCOLS, choices=PROTOCOLS)
    parser.add_argument("--alignment", default="profile", choices=["profile", "mesh"])
    parser.add_argument("--sface", type=Path, help="the ONNX file, if not the hub's")
    parser.add_argument("--arcface", type=Path, help="the ONNX file, for `--pipelines arcface`")
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    public = PublicFaces(args.data, args.work, args.alignment)
    sources: dict[str, Callable[..., Pipeline]] = {
        "default": lambda rotation: load_pipeline() if rotation is None else default_of(public, rotation),
        "label-free": lambda _: load_pipeline("label-free"),
        "sface": lambda _: load_pipeline("sface", model=args.sface),
        "arcface": lambda _: load_pipeline("arcface", model=args.arcface),
    }
    for name in args.pipelines:
        for title, result in measure(public, sources[name], args.protocols, args.workers):
            print(f"{name:<12}{title:<28}{figures(result)}", flush=True)


if __name__ == "__main__":
    main()
