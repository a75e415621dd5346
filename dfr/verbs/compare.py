"""`dfr.compare`."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from dfr.datasets.query import FaceUsed, PhotoInput, find_faces
from dfr.keywords import ModelLike, PipelineLike
from dfr.matching.tiles import Signatures, score_pairs
from dfr.matching.verdicts import Bounds, Verdict
from dfr.pipeline.bounds import pipeline_bounds
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.loading import Pipeline, load_pipeline

if TYPE_CHECKING:
    from dfr.store.reading import StoreLike


@dataclass(frozen=True, repr=False)
class Comparison(Verdict):
    """A verdict with its `score`, which is NaN if the faces show nothing in common."""

    score: float
    pipeline: str
    faces: tuple[FaceUsed, FaceUsed]
    threshold_estimated: bool

    def __repr__(self) -> str:
        score = "no score" if math.isnan(self.score) else f"score {self.score:.3f}"
        lines = [self.reason, self.remedy, self.rule, *map(str, self.faces)]
        return "\n  ".join([f"{self.words}: {score} ({self.pipeline})", *filter(None, lines)])


def compare(
    first: PhotoInput,
    second: PhotoInput,
    *,
    pipeline: PipelineLike | None = None,
    model: ModelLike | None = None,
    threshold: float | None = None,
    run: "StoreLike | None" = None,
    aligned: bool = False,
) -> Comparison:
    """Say whether two photos show one person. Each is a path, a file's bytes, an RGB array or a Pillow image.

    `match` is True, False, or None for undecided, which comes with a `remedy`. Two photos alone are judged by
    cautious thresholds that hold for every kind of photo measured. With a `run` or store of similar photos,
    its own strangers set the thresholds and its pipeline reads the photos. Otherwise the pipeline is
    "default". Your own `threshold` decides in place of either. `first` is the probe. With `aligned`, both
    photos are a network's crops already.

    >>> turned, frontal = photos / "synthetic-001/00_yaw-30.jpg", photos / "synthetic-001/02_yaw+00.jpg"
    >>> dfr.compare(turned, frontal).match
    True
    """
    chosen = None if threshold is None else Bounds.chosen(threshold)
    if run is None:
        loaded = load_pipeline(pipeline, model=model)
        bounds = chosen or pipeline_bounds(loaded)
    else:
        loaded, bounds = _borrowed(run, pipeline, model, chosen)
    extractor = Extractor(loaded)
    faces, used = zip(
        *(find_faces(extractor, photo, aligned=aligned)[0] for photo in (first, second)), strict=True
    )
    signatures = Signatures.of_faces(faces)
    score = float(score_pairs(loaded.scoring, signatures[:1], signatures[1:])[0])
    verdict = bounds.judge(score, used[0].conditions, used[1].conditions)
    return Comparison(
        **vars(verdict),
        score=score,
        pipeline=loaded.name,
        faces=(used[0], used[1]),
        threshold_estimated=verdict.basis == "estimated",
    )


def _borrowed(
    run: "StoreLike", pipeline: PipelineLike | None, model: ModelLike | None, chosen: Bounds | None
) -> tuple[Pipeline, Bounds]:
    # Two photos alone do without these, which are slow to import.
    from dfr.jobs.store_pipeline import pipeline_of
    from dfr.jobs.strangers import store_bounds
    from dfr.store.reading import Store

    store = Store.of(run)
    loaded = pipeline_of(store, pipeline, model)
    return loaded, chosen or store_bounds(store, pipeline=loaded)
