"""Fit and calibrate `default`, `label-free` and `sface`. `dfr/models/README.md` says what each one sees."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from dfr_pipelines.public_faces import PublicFaces

from dfr.matching.tiles import Signatures
from dfr.pipeline.calibration import non_mated_scores
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.loading import Pipeline, load_pipeline
from dfr.training.corpus import ROTATIONS, held_out, scored_in
from dfr.training.fitting import fit_stages, with_decision
from dfr.training.saving import having_seen, own_arrays
from dfr.weights import Weights, read_stored, save_weights

_LFW_CALIBRATION_FACES = 350  # per rotation
Sample = tuple[np.ndarray, np.ndarray]


def unfitted(name: str, model: Path | None = None) -> Pipeline:
    return load_pipeline({"extends": name, "files": {"arrays": None}}, model=model, allow_unfitted=True)


def information_of(public: PublicFaces, seed: int, steps: int = 2500) -> Weights:
    """The network that gives each face its quality. It needs PyTorch, and sees no identity labels."""
    from dfr.training.information import fit_information, lessons_from

    photos = public.photos
    faces = public.examples(public.rows((photos.view1 & ~photos.shared) | (photos.dataset == "cfp"))).faces
    return fit_information(lessons_from(Extractor(unfitted("label-free")), faces, seed), steps, seed)


def default_of(public: PublicFaces, rotation: int | None, seed: int = 0) -> Pipeline:
    """`default`, fitted without a rotation's people. The rotations are kept in the work folder."""
    pipeline, kept = unfitted("default"), public.work / f"default-{public.alignment}-{rotation}.npz"
    if not kept.exists():
        rows = public.rows((public.photos.dataset != "pointing04") & ~held_out(public.photos, rotation))
        save_weights(kept, fit_stages(pipeline, public.examples(rows, refined=True), seed).learned)
    return replace(pipeline, learned=read_stored(kept))


def calibration_sample(
    public: PublicFaces, pipeline: Pipeline, rows: np.ndarray, faces: Signatures
) -> Sample:
    """Non-mated scores within CFP, and within LFW's View 1 where a rotation kept those people out of the fit.

    Pairs across datasets would be too easy.
    """
    listed = public.photos.iloc[rows]
    groups = [np.flatnonzero(listed.dataset == "cfp")]
    if any(stage.needs_labels for _, stage in pipeline.spec.stages()):
        groups.append(np.flatnonzero(listed.view1)[:_LFW_CALIBRATION_FACES])
    return joined(
        non_mated_scores(pipeline.scoring, faces[group], public.people[rows[group]])
        for group in groups
        if len(group)
    )


def joined(samples: Iterable[Sample]) -> Sample:
    scores, bins = zip(*samples, strict=True)
    return np.concatenate(scores), np.concatenate(bins)


def fit_own_models(public: PublicFaces, out: Path, seed: int, sface: Path | None) -> None:
    photos = public.photos
    is_cfp = photos.dataset == "cfp"
    cfp_folds, lfw_folds = photos.fold[is_cfp], photos.fold[(photos.dataset == "lfw") & (photos.fold > 0)]

    def save(
        name: str, fitted: Pipeline, judges: list[Pipeline], among: np.ndarray, seen: list[tuple]
    ) -> None:
        """Each judge scores one rotation's people, from whom it did not learn."""
        rows = [public.rows(scored_in(photos, rotation) & among) for rotation in range(ROTATIONS)]
        samples = (
            calibration_sample(public, judge, each, public.signatures(judge, each))
            for judge, each in zip(judges, rows, strict=True)
        )
        fitted = with_decision(fitted, *joined(samples))
        for entry in seen:
            fitted = having_seen(fitted, *entry)
        save_weights(out / f"{name}.npz", own_arrays(fitted))

    save_weights(out / "profile-marks.npz", {"marks": public.marks(None, seed).astype(np.float16)})
    rotations = [default_of(public, rotation, seed) for rotation in range(ROTATIONS)]
    seen = [("lfw", "all people", True, lfw_folds), ("cfp", "all people", True, cfp_folds)]
    save("default", default_of(public, None, seed), rotations, is_cfp | photos.view1, seen)

    threshold = ("cfp", "threshold", True, cfp_folds)
    unlabelled = public.examples(public.rows(photos.view1 & ~photos.shared))
    label_free = fit_stages(unfitted("label-free"), unlabelled, seed)
    save("label-free", label_free, [label_free] * ROTATIONS, is_cfp, [("lfw", "View 1", False), threshold])

    network = unfitted("sface", sface)
    save("sface", network, [network] * ROTATIONS, is_cfp, [threshold])
