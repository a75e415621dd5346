"""Fit a pipeline's learned stages, in order, on faces that are already aligned."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from dfr.execution.pool import Pool
from dfr.matching.tiles import Signatures
from dfr.pipeline.calibration import fit_decision
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.finder import Found
from dfr.pipeline.loading import Pipeline
from dfr.pipeline.stages.learned_descriptors import Dfd, Hg
from dfr.pipeline.stages.projections import Discriminant, EnergyWpca, Wccn, Wpca
from dfr.pipeline.stages.shapes import ShaoShape
from dfr.pipeline.stages.weighting import DynamicWeights
from dfr.training.adapting import fit_adapted
from dfr.training.dfd import learn_dfd
from dfr.training.discriminant import fit_discriminant
from dfr.training.dynamic import learn_dynamic
from dfr.training.examples import Examples, each_face
from dfr.training.hg import learn_hg
from dfr.training.hg_yaw import learn_yaw
from dfr.training.projections import fit_wpca
from dfr.training.wccn import fit_energy_wpca, fit_wccn
from dfr.weights import Weights

# Stages that learn from the faces: (pipeline fitted so far, the stage's prefix, examples, seed).
LEARNERS: dict[type, Callable[[Pipeline, str, Examples, int], Weights]] = {
    Dfd: learn_dfd,
    Hg: learn_hg,
    ShaoShape: learn_yaw,
    DynamicWeights: learn_dynamic,
}
# Projections learn from a part's vectors: (stage, vectors, weights, people).
PROJECTIONS: dict[type, Callable[[Any, np.ndarray, np.ndarray, np.ndarray], Weights]] = {
    Wpca: fit_wpca,
    EnergyWpca: fit_energy_wpca,
    Wccn: fit_wccn,
    Discriminant: fit_discriminant,
}


def fit_stages(
    pipeline: Pipeline, examples: Examples, seed: int = 0, only: Collection[str] | None = None
) -> Pipeline:
    """The pipeline with every learned stage fitted anew, or `only` those prefixes, and no threshold."""
    stages = [
        each for each in pipeline.spec.stages() if each[1].learned and (only is None or each[0] in only)
    ]
    for prefix in ("decision", *dict(stages)):
        pipeline = pipeline.with_stage(prefix, {})
    for prefix, stage in stages:
        if type(stage) in PROJECTIONS:
            arrays = fit_adapted(pipeline, prefix.partition(".")[0], examples, seed, PROJECTIONS[type(stage)])
        else:
            arrays = LEARNERS[type(stage)](pipeline, prefix, examples, seed)
        pipeline = pipeline.with_stage(prefix, arrays)
    return pipeline


def signatures_of(pipeline: Pipeline, faces: Sequence[Found], pool: Pool | None = None) -> Signatures:
    return Signatures.of_faces(each_face(pipeline, Extractor.face, faces, pool))


def with_decision(pipeline: Pipeline, scores: np.ndarray, bins: np.ndarray) -> Pipeline:
    """The pipeline, calibrated on `non_mated_scores` of people whom its stages did not learn from."""
    parts = pipeline.scoring.parts
    # A prior keeps even two copies of a perfect photo below 1. The tables bring them back to it.
    copies = [part.patches / (part.patches + part.prior) for part in parts]
    best = np.float32(np.average(copies, weights=[part.share for part in parts]))
    if pipeline.spec.decision.by_pose:
        decision = fit_decision(pipeline.spec.decision, scores / best, bins)
        decision |= {"offset": decision["offset"] * best, "gain": decision["gain"] / best}
    else:
        decision = fit_decision(pipeline.spec.decision, scores, bins)
    return pipeline.with_stage("decision", decision | pipeline.calibration_key())
