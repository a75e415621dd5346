"""`dfr.fit`."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets.photos import locate, shard_of
from dfr.datasets.sources import Source, read_source
from dfr.errors import DfrError, UsageError
from dfr.execution.choice import Execution
from dfr.execution.pool import Pool
from dfr.keywords import ModelLike, PipelineLike
from dfr.matching.collection import Collection
from dfr.matching.scoring import Scoring
from dfr.matching.tiles import Signatures, score_tile
from dfr.matching.verdicts import GOOD_FRONTAL, Basis, Bounds, Conditions
from dfr.pipeline.bounds import calibrated_bounds, save_bounds
from dfr.pipeline.calibration import non_mated_scores
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Face
from dfr.pipeline.loading import TRAINED_ON, Pipeline, load_pipeline
from dfr.store.output import claim_empty_folder, contents
from dfr.training import sampling
from dfr.training.examples import Examples
from dfr.training.fitting import fit_stages, with_decision
from dfr.training.needs import Needs
from dfr.training.saving import having_seen, save_pipeline
from dfr.words import count

log = logging.getLogger("dfr")
SAMPLE = 2000
_SECONDS_PER_IMAGE = 0.02
_FEW_PEOPLE = 20


@dataclass(frozen=True, repr=False)
class Fitted:
    """The folder that `fit` wrote. It serves wherever a pipeline is named.

    `threshold` is the score that `false_match_rate` of all the strangers reached. Verdicts use a stricter one
    for each pair of poses, which is `frontal_threshold` for good frontal photos.
    """

    path: Path
    stages: list[str]
    faces: int
    threshold: float
    false_match_rate: float
    threshold_faces: int
    threshold_people: int
    frontal_threshold: float | None

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        lines = [f"Fitted {', '.join(self.stages)} on {count(self.faces, 'face')}."] * bool(self.stages)
        lines.append(
            f"Set the threshold {self.threshold:.3f} for a false match rate of "
            f"{100 * self.false_match_rate:g}%, on {self.threshold_faces:,} faces "
            f"of {self.threshold_people:,} {'other ' * bool(self.stages)}people."
        )
        if (frontal := self.frontal_threshold) is not None:
            lines.append(f"Verdicts have one for each pose, with a margin: {frontal:.3f} for frontal faces.")
        return "\n".join([*lines, f"Use it with --pipeline {self.path}"])


def fit(
    source: locations.Location,
    out: locations.Location,
    *,
    pipeline: PipelineLike | None = None,
    model: ModelLike | None = None,
    meshes: str | Path | None = None,
    threshold_only: bool = False,
    false_match_rate: float | None = None,
    sample: int = SAMPLE,
    seed: int = 0,
    pattern: str | None = None,
    where: str | None = None,
    limit: int | None = None,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
) -> Fitted:
    """Refit a pipeline's learned stages and its threshold on a source, into the new folder `out`.

    At most `sample` images are read, however many there are. The threshold comes from people who are left
    out of the fit. `meshes` is a folder of registered meshes from which to retrain the shape models first.

    >>> fitted = dfr.fit(photos, "fitted", threshold_only=True, false_match_rate=0.1)
    >>> dfr.extract(photos, "faces.zarr", pipeline="fitted", limit=1).scoring["false_match_rate"]
    0.1
    """
    execution = Execution.of(workers, scheduler)
    if sample < 1 or seed < 0:
        raise UsageError(f"The sample must be at least 1 and the seed at least 0, not {sample} and {seed}.")
    if meshes is not None and threshold_only:
        raise UsageError("A new shape model needs the other stages refitted. Leave out --threshold-only.")
    folder = _new_folder(out)
    loaded = _deciding(
        load_pipeline(pipeline, model=model, allow_unfitted=not threshold_only), false_match_rate
    )
    if any(callable(getattr(stage, "function", None)) for _, stage in loaded.spec.stages()):
        raise UsageError(
            'A fitted pipeline is a folder of files, so name its descriptor as "module:function".'
        )
    stages = [prefix for prefix, stage in loaded.spec.stages() if stage.learned and not threshold_only]
    needs, rng, listed = Needs.of(loaded, stages), np.random.default_rng(seed), read_source(source, pattern)
    images = sampling.list_images(listed, where, limit, sample, rng)
    images = images.assign(person=sampling.number_people(images.subject))
    images = images.iloc[
        sampling.sample_rows(images.person.to_numpy(), sample, rng, repeats_first=needs.repeats > 0)
    ]
    needs.leave_out(images.person.to_numpy(), seed, "image")  # too few images fail before any is read
    if meshes is not None:
        from dfr.training.meshes import shape_from_meshes

        log.info("Fitting the shape models.")
        loaded = replace(
            loaded, shape_weights=shape_from_meshes(Path(meshes).expanduser(), loaded.shape_weights, seed)
        )
    first = images.iloc[0]
    shared = [locate(listed.root, shard_of(first.path) if first.tar_offset else first.path)]
    with execution.pool(seconds=len(images) * _SECONDS_PER_IMAGE, needs=shared) as pool:
        examples, images = _examples(loaded, listed, images, pool)
        left_out = needs.leave_out(examples.people, seed)
        if stages:
            log.info("Fitting %s on %s.", ", ".join(stages), count(int((~left_out).sum()), "face"))
            loaded = fit_stages(loaded, examples.select(np.flatnonzero(~left_out)), seed)
            loaded = replace(
                loaded, learned={key: a for key, a in loaded.learned.items() if key != TRAINED_ON}
            )
            loaded = _record(loaded, listed, images[~left_out], "fit", needs.repeats > 0)
        unseen = examples.select(np.flatnonzero(left_out))
        faces = unseen.each(loaded, Extractor.face)
    signatures = Signatures.of_faces(faces)
    loaded = with_decision(loaded, *non_mated_scores(loaded.scoring, signatures, unseen.people))
    bounds = _own_bounds(loaded.scoring, faces, np.where(images.subject[left_out] != "", unseen.people, -1))
    loaded = _record(loaded, listed, images[left_out], "threshold", bool((images.subject != "").any()))
    people = len(np.unique(unseen.people))
    _warn_about_threshold(people, images[left_out])
    claim_empty_folder(str(folder))
    save_pipeline(loaded, folder)
    save_bounds(folder, "fitted", loaded.scoring, bounds)
    decision = float(loaded.stored("decision")["threshold"]), loaded.spec.decision.false_match_rate
    frontal = bounds.threshold_of(GOOD_FRONTAL)
    return Fitted(folder, stages, int((~left_out).sum()), *decision, len(faces), people, frontal)


def _own_bounds(scoring: Scoring, faces: list[Face], people: np.ndarray) -> Bounds:
    """As a store of these faces would have. Poses and qualities that they lack get none."""
    signatures = Signatures.of_faces(faces)
    conditions = Conditions(signatures.yaw, np.array([face.quality for face in faces]))
    scores = score_tile(scoring, signatures, signatures)
    collection = Collection(scores, conditions, people, calibrated_bounds(scoring))
    bounds = collection.bounds(scoring.false_match_rate, Basis.FITTED)
    return replace(bounds, same=np.where(collection.has_kind, bounds.same, np.inf))


def _new_folder(out: locations.Location) -> Path:
    url = locations.absolute(out)
    if locations.is_remote(url):
        raise UsageError("A pipeline is a folder on this machine. Choose a local output.")
    if contents(url) or Path(url).is_file():
        raise DfrError(f"{url} is not empty, and stores may depend on what it holds. Choose another output.")
    return Path(url)


def _deciding(pipeline: Pipeline, rate: float | None) -> Pipeline:
    """With the decision to calibrate. A plain network is normalised by pose, as its estimate is."""
    decision = pipeline.spec.decision
    if rate is not None:
        if not 0 < rate < 0.5:
            raise UsageError(f"The false match rate is a share between 0 and 0.5, such as 0.001, not {rate}.")
        decision = decision.model_copy(update={"false_match_rate": rate})
    if pipeline.spec.is_plain_network and "by_pose" not in decision.model_fields_set:
        decision = decision.model_copy(update={"by_pose": True})
    return replace(pipeline, spec=pipeline.spec.model_copy(update={"decision": decision}))


def _examples(
    pipeline: Pipeline, source: Source, images: pd.DataFrame, pool: Pool
) -> tuple[Examples, pd.DataFrame]:
    """The faces, and the images that have one."""
    faces = sampling.find_faces(pipeline, source.root, images, pool)
    usable = images[[face is not None for face in faces]]
    if failed := len(images) - len(usable):
        log.warning("Passed over %s that cannot be read or show no face.", count(failed, "image"))
    return Examples([face for face in faces if face], usable.person.to_numpy(), pool), usable


def _record(pipeline: Pipeline, source: Source, images: pd.DataFrame, part: str, labels: bool) -> Pipeline:
    """By the names under which `evaluate` knows the data. People's names are never recorded."""
    dataset = source.url if source.layout in ("folder", "manifest", "pattern") else source.layout
    subjects = " ".join(images.subject) if dataset == "pointing04" else ""
    return having_seen(pipeline, dataset, part, labels, map(int, re.findall(r"\d+", subjects)))


def _warn_about_threshold(people: int, images: pd.DataFrame) -> None:
    if people < _FEW_PEOPLE:
        log.warning("The threshold rests on only %s people, so its rate may be far off for others.", people)
    if (images.subject == "").any():
        log.warning(
            "Images without a subject count as different people. Any repeats make the threshold stricter."
        )
