"""Search Shao et al.'s n and λ for each pose (section IV.B)."""

import numpy as np

from dfr.errors import UsageError
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.finder import Found
from dfr.pipeline.loading import Pipeline
from dfr.pipeline.stages.weighting import DynamicWeights
from dfr.training.examples import Examples, TooLittleDataError
from dfr.weights import Weights

PROBES_NEEDED = 10  # for one pose
_MOST_GALLERY = 200


def learn_dynamic(pipeline: Pipeline, prefix: str, examples: Examples, seed: int) -> Weights:
    name = prefix.partition(".")[0]
    part = pipeline.spec.parts[name]
    assert isinstance(part.occlusion, DynamicWeights)
    if getattr(part.descriptor, "blocks", (0,))[0] != 1 or part.metric != "cosine":
        raise UsageError(f"Dynamic weights need strips: give {name!r} blocks = [1, N] and the cosine metric.")
    faces = examples.each(pipeline, _signature_and_yaw)
    vectors, yaws = np.array([signature[name] for signature, _ in faces]), np.array([yaw for _, yaw in faces])
    return search_weights(part.occlusion, vectors, yaws, examples.people)


def strip_weights(strips: int, lowered: tuple[float, ...], yaw: float) -> np.ndarray:
    """Every choice of Eq. 5, or of Eq. 6 for a positive yaw, which hides the frontal view's left."""
    place = np.arange(1, strips + 1)
    if yaw > 0:
        choices = [np.where(place > n, 1, low) for n in range(1, strips // 2 + 1) for low in lowered]
    else:
        choices = [np.where(place < n, 1, low) for n in range(strips, strips // 2 - 1, -1) for low in lowered]
    return np.array([weights for weights in choices if weights.any()] or [np.ones(strips)], np.float32)


def search_weights(
    stage: DynamicWeights, vectors: np.ndarray, yaws: np.ndarray, people: np.ndarray
) -> Weights:
    """The weights that give each pose's probes the best rank-1 against each person's most frontal face.

    Few people often tie, so the mean lead over the best other person breaks ties. A pose with too few
    probes is left out, and takes the nearest one's weights.
    """
    unit = vectors / np.linalg.norm(vectors, axis=2, keepdims=True).clip(1e-9).astype(np.float32)
    order = np.argsort(np.abs(yaws), kind="stable")
    _, first, counts = np.unique(people[order], return_index=True, return_counts=True)
    gallery = order[first][np.argsort(-counts, kind="stable")[:_MOST_GALLERY]]
    is_probe = np.isin(people, people[gallery]) & ~np.isin(np.arange(len(people)), gallery)
    poses = stage.yaw_step * np.rint(yaws / stage.yaw_step)
    chosen = {0.0: np.ones(unit.shape[1], np.float32)}
    for pose in np.unique(poses[poses != 0]):
        if len(probes := np.flatnonzero(is_probe & (poses == pose))) >= PROBES_NEEDED:
            choices = strip_weights(unit.shape[1], stage.lowered, pose)
            shares = choices**2 / (choices**2).sum(axis=1, keepdims=True)
            scores = np.tensordot(shares, np.einsum("psv,gsv->spg", unit[probes], unit[gallery]), 1)
            mated = people[probes, None] == people[gallery]
            lead = scores[:, mated] - np.where(mated, -1, scores).max(axis=2)
            chosen[pose] = choices[np.lexsort((lead.mean(axis=1), (lead > 0).sum(axis=1)))[-1]]
    if len(chosen) == 1:
        raise TooLittleDataError(
            f"Dynamic weights need {PROBES_NEEDED} turned faces at one yaw (to {stage.yaw_step}°), "
            "of people who have a more frontal photo too."
        )
    return {
        "yaws": np.array(sorted(chosen), np.float32),
        "weights": np.array([chosen[p] for p in sorted(chosen)]),
    }


def _signature_and_yaw(extractor: Extractor, found: Found) -> tuple[dict[str, np.ndarray], float]:
    fit = extractor.reconstruct(found)
    signature = extractor.signature(extractor.image(found, fit), fit)
    return {name: patches.vectors for name, patches in signature.items()}, fit.camera.turn
