"""People enrolled with several images."""

from typing import Literal, get_args

import numpy as np

from dfr.errors import UsageError
from dfr.matching.blocks import BlockPair
from dfr.matching.scoring import Part, Patches, Scoring
from dfr.matching.tiles import Signatures

Fusion = Literal["mean", "max"]


def enrol(scoring: Scoring, signatures: Signatures, people: np.ndarray) -> Signatures:
    """One signature for each of the codes 0, 1, ... in `people`. Code -1 leaves an image out.

    Each patch is the mean of the person's images by visibility, and is as visible as in the best of them.
    The person's yaw, for the calibration, is that of the most frontal image.
    """
    people = np.asarray(people)
    count = people.max(initial=-1) + 1
    kept = np.flatnonzero((people >= 0) & signatures.has_face)
    signatures, people = signatures[kept], people[kept]
    parts = {part.name: _mean(part, signatures.parts[part.name], people, count) for part in scoring.parts}
    by_turn = np.argsort(np.abs(signatures.yaw), kind="stable")
    present, first = np.unique(people[by_turn], return_index=True)
    yaw = np.full(count, np.nan, np.float32)
    yaw[present] = signatures.yaw[by_turn[first]]
    return Signatures(parts, yaw)


def score_people(
    scoring: Scoring, probes: Signatures, gallery: Signatures, people: np.ndarray, fusion: Fusion = "mean"
) -> np.ndarray:
    """(probes, people) scores against each person's mean signature, or their best image. NaN without one."""
    check_fusion(fusion)
    if fusion == "mean":
        gallery = enrol(scoring, gallery, people)
    scores = BlockPair(scoring, probes, gallery, np.arange(len(probes)), np.arange(len(gallery))).dense()
    return scores if fusion == "mean" else best_by_person(scores, people)


def best_by_person(scores: np.ndarray, people: np.ndarray) -> np.ndarray:
    """(probes, images) scores to the (probes, people) maxima."""
    people = np.asarray(people)
    best = np.full((len(scores), people.max(initial=-1) + 1), np.nan, np.float32)
    order = np.argsort(people, kind="stable")[np.count_nonzero(people < 0) :]
    present, first = np.unique(people[order], return_index=True)
    if len(present):
        best[:, present] = np.fmax.reduceat(scores[:, order], first, axis=1)
    return best


def check_fusion(fusion: str) -> None:
    if fusion not in get_args(Fusion):
        raise UsageError(f"The fusion is {fusion!r}. Choose from: {', '.join(get_args(Fusion))}.")


def _mean(part: Part, patches: Patches, people: np.ndarray, count: int) -> Patches:
    vectors = patches.vectors.astype(np.float32)
    if part.metric != "l2":  # these metrics ignore a vector's length, so it must not weigh in the mean
        size = np.linalg.norm(vectors, ord=2 if part.metric == "cosine" else 1, axis=-1, keepdims=True)
        vectors /= np.where(size > 0, size, 1)
    sums = np.zeros((count, part.patches, part.length), np.float32)
    total, best = np.zeros((2, count, part.patches), np.float32)
    for person, vector, weight in zip(people, vectors, patches.weights, strict=True):
        sums[person] += vector * weight[:, None]
        total[person] += weight
        np.maximum(best[person], weight, out=best[person])
    return Patches(sums / np.where(total > 0, total, 1)[..., None], best)
