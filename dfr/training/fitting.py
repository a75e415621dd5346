"""Fit a pipeline's learned stages, in order, on faces that are already aligned."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from dfr.matching.scoring import Patches
from dfr.matching.tiles import Signatures
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.finder import Found
from dfr.pipeline.loading import Pipeline
from dfr.pipeline.stages.projections import Wpca
from dfr.training.calibration import fit_decision
from dfr.training.projections import fit_wpca
from dfr.weights import Weights


class Examples(NamedTuple):
    faces: Sequence[Found]
    people: np.ndarray  # a number per face; an unlabelled face is a person of its own


# Stages that learn from the faces: (pipeline fitted so far, the stage's prefix, examples, seed).
LEARNERS: dict[type, Callable[[Pipeline, str, Examples, int], Weights]] = {}
# Projections learn from a part's vectors: (stage, vectors, weights, people).
PROJECTIONS: dict[type, Callable[[Any, np.ndarray, np.ndarray, np.ndarray], Weights]] = {Wpca: fit_wpca}


def fit_stages(pipeline: Pipeline, examples: Examples, seed: int = 0) -> Pipeline:
    """The pipeline with every learned stage fitted anew, and no threshold."""
    pipeline = pipeline.with_stage("decision", {})
    for prefix, stage in pipeline.spec.stages():
        if type(stage) in PROJECTIONS:
            vectors, weights = describe_all(pipeline, prefix.partition(".")[0], examples.faces)
            pipeline = pipeline.with_stage(
                prefix, PROJECTIONS[type(stage)](stage, vectors, weights, examples.people)
            )
        elif stage.learned:
            pipeline = pipeline.with_stage(prefix, LEARNERS[type(stage)](pipeline, prefix, examples, seed))
    return pipeline


def describe_all(pipeline: Pipeline, part: str, faces: Sequence[Found]) -> Patches:
    """One part of every face, before its projection."""
    extractor = Extractor(pipeline)
    described = []
    for found in faces:
        fit = extractor.reconstruct(found)
        vectors, weights = extractor.describe(part, extractor.image(found, fit), fit)
        described.append((vectors.astype(np.float16), weights))
    return Patches(*map(np.stack, zip(*described, strict=True)))


def signatures_of(pipeline: Pipeline, faces: Sequence[Found]) -> Signatures:
    extractor = Extractor(pipeline)
    return Signatures.of_faces([extractor.face(found) for found in faces])


def with_decision(pipeline: Pipeline, scores: np.ndarray, bins: np.ndarray) -> Pipeline:
    """The pipeline, calibrated on `non_mated_scores` of people whom its stages did not learn from."""
    decision = fit_decision(pipeline.spec.decision, scores, bins)
    return pipeline.with_stage("decision", decision | pipeline.calibration_key())
