"""A threshold for a network that dfr has never seen, estimated on people who do not exist.

To a network, rendered faces all share one look. Without it, their scores spread much as real strangers' do.
"""

import logging
from typing import Protocol

import numpy as np

from dfr.geometry.lifting import Lifted
from dfr.matching.blocks import spans
from dfr.matching.scoring import Patches, Scoring
from dfr.matching.tiles import Signatures
from dfr.pipeline.calibration import FALSE_MATCHES_NEEDED, fit_decision, non_mated_scores
from dfr.pipeline.rendered_crops import CropStudio, computed_once
from dfr.pipeline.spec import PipelineSpec
from dfr.pipeline.stages.images import NetworkImage
from dfr.progress import progress
from dfr.weights import Weights

_FRONTAL, _TURNED = 240, 160  # faces
_TURNED_FROM = 45  # degrees
# A mean cosine. Face networks give 0.1 to 0.3; above this, real faces may share a look too.
_MOST_ALIKE = 0.4
_TOGETHER = 32
_VERSION = 1


class Pipeline(Protocol):
    """What is needed of a pipeline here, while it is still being loaded."""

    @property
    def spec(self) -> PipelineSpec: ...
    @property
    def fingerprint(self) -> str: ...
    @property
    def scoring(self) -> Scoring: ...
    def arrays(self, prefix: str) -> Weights: ...


def estimated_decision(pipeline: Pipeline) -> Weights:
    """Empty if the network cannot tell these faces apart. It is computed once, and kept with the models."""
    if pipeline.spec.decision.false_match_rate * _FRONTAL**2 / 2 < FALSE_MATCHES_NEEDED:
        return {}
    return computed_once(f"{pipeline.fingerprint}-{_VERSION}", lambda: _estimate(pipeline))


def rendered_strangers(pipeline: Pipeline, yaws: np.ndarray, seed: int = 0) -> Signatures:
    """One face per yaw, less the look that the frontal ones share. If that is most of it, they weigh 0."""
    ((name, part),) = pipeline.spec.parts.items()
    image = pipeline.spec.image
    assert isinstance(image, NetworkImage)
    embed = part.descriptor.build_for_batches(image.shape, pipeline.arrays(f"{name}.descriptor"))
    studio, embedded = CropStudio(image, seed), list[np.ndarray]()
    with progress(len(yaws), "calibrating", "face") as bar:
        for span in spans(len(yaws), _TOGETHER):
            crops = [studio.crop(studio.person(), yaw) for yaw in yaws[span]]
            embedded += embed([Lifted(crop, np.empty(0), np.empty(0)) for crop in crops])
            bar.update(len(crops))
    with np.errstate(invalid="ignore"):
        vectors = np.array(embedded) / np.linalg.norm(embedded, axis=-1, keepdims=True)
    look = vectors[np.abs(yaws) < _TURNED_FROM].mean(axis=0)
    usable = np.isfinite(vectors).all() and np.vdot(look, look) < _MOST_ALIKE
    return Signatures({name: Patches(vectors - look, np.full((len(yaws), 1), usable, np.float32))}, yaws)


def _estimate(pipeline: Pipeline) -> Weights:
    logging.getLogger("dfr").info("Estimating this network's threshold on rendered faces, once.")
    rng = np.random.default_rng(0)
    frontal, turned = rng.normal(0, 12, _FRONTAL), rng.uniform(_TURNED_FROM, 90, _TURNED)
    faces = rendered_strangers(pipeline, np.concatenate([frontal, turned * np.resize([1, -1], _TURNED)]))
    if not faces.has_face.any():
        return {}
    scores = non_mated_scores(pipeline.scoring, faces, np.arange(len(faces)))
    return fit_decision(pipeline.spec.decision.model_copy(update={"by_pose": True}), *scores)
