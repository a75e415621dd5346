"""Scores between signatures, in floating point: Dou's Eq. 4 under the rule that `Scoring` gives.

A pair with a faceless image, or with no patch visible in both faces, scores NaN.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dfr.matching.scoring import Calibration, Part, Patches, Scoring

# Takes two (faces, values) arrays to the dot products of their rows: all with all, or row by row.
Product = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Signatures:
    """N faces: for each part (N, patches, length) vectors and (N, patches) weights, and (N,) yaw."""

    parts: dict[str, Patches]
    yaw: np.ndarray

    def __len__(self) -> int:
        return len(self.yaw)

    def __getitem__(self, rows: slice | np.ndarray | Sequence[int]) -> "Signatures":
        index = rows if isinstance(rows, slice | np.ndarray) else np.asarray(rows, dtype=np.intp)
        parts = {name: Patches(f[index], w[index]) for name, (f, w) in self.parts.items()}
        return Signatures(parts, self.yaw[index])

    @property
    def has_face(self) -> np.ndarray:
        return np.any([weights.any(axis=-1) for _, weights in self.parts.values()], axis=0)

    @classmethod
    def of_faces(cls, faces: Sequence[Any]) -> "Signatures":
        """Stack one or more `Face` objects."""
        parts = {
            name: Patches(*map(np.stack, zip(*(face.signature[name] for face in faces), strict=True)))
            for name in faces[0].signature
        }
        return cls(parts, np.array([face.yaw for face in faces], dtype=np.float32))


class PatchScores(NamedTuple):
    """One part of one pair, per patch. All parts' contributions sum to the uncalibrated score."""

    similarity: np.ndarray
    weight: np.ndarray
    contribution: np.ndarray


def score_tile(scoring: Scoring, probes: Signatures, gallery: Signatures) -> np.ndarray:
    """Every probe against every gallery face, as (probes, gallery) float32."""
    scores = _fuse(scoring, probes, gallery, lambda a, b: a @ b.T)
    return calibrate(scoring.calibration, scores, probes.yaw[:, None], gallery.yaw[None, :])


def score_pairs(scoring: Scoring, probes: Signatures, gallery: Signatures) -> np.ndarray:
    """Probe i against gallery face i, as (N,) float32."""
    if len(probes) != len(gallery):
        raise ValueError(f"{len(probes)} probes cannot be paired with {len(gallery)} gallery faces")
    scores = _fuse(scoring, probes, gallery, _row_by_row)
    return calibrate(scoring.calibration, scores, probes.yaw, gallery.yaw)


def score_chosen(
    scoring: Scoring, probes: Signatures, gallery: Signatures, rows: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """`score_tile(...)[rows, columns]`, where only the matrix products are taken for the whole tile."""

    def product(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        if ours.shape[1] == 1:
            return np.asarray(ours[:, 0][rows] * theirs[:, 0][columns])
        return np.asarray((ours @ theirs.T).ravel()[rows.astype(np.intp) * len(theirs) + columns])

    scores = _fuse(scoring, probes, gallery, product)
    return calibrate(scoring.calibration, scores, probes.yaw[rows], gallery.yaw[columns])


def explain_pair(scoring: Scoring, probe: Signatures, gallery: Signatures) -> dict[str, PatchScores]:
    """What each patch adds to the score of one pair, by part. Each side holds one face."""
    explained, shares = {}, 0.0
    for part in scoring.parts:
        ours, theirs = _sides(part, probe, gallery)
        weight = (ours.weights * theirs.weights)[0]
        similarity = _similarity(part, ours.vectors[0], theirs.vectors[0], _row_by_row)
        if part.metric == "cosine":
            similarity /= np.where(weight > 0, weight, 1)
        scale = part.share / (weight.sum() + part.prior) if weight.any() else 0.0
        shares += part.share * weight.any()
        explained[part.name] = (np.where(weight > 0, similarity, np.nan), weight, weight * similarity * scale)
    return {name: PatchScores(k, w, share / (shares or 1.0)) for name, (k, w, share) in explained.items()}


def calibrate(
    calibration: Calibration | None, scores: np.ndarray, probe_yaw: np.ndarray, gallery_yaw: np.ndarray
) -> np.ndarray:
    """Apply the pose calibration. The yaws broadcast against `scores`."""
    if calibration is None:
        return scores
    bins = yaw_bins(calibration, probe_yaw), yaw_bins(calibration, gallery_yaw)
    offset, gain = (np.array(table, np.float32) for table in (calibration.offset, calibration.gain))
    return (scores - offset[bins]) * gain[bins]


def yaw_bins(calibration: Calibration, yaw: np.ndarray) -> np.ndarray:
    """The calibration's bin of each face. An unknown yaw counts as frontal."""
    return np.digitize(np.nan_to_num(yaw), calibration.yaw_edges)


def pair_weights(part: Part, weights: np.ndarray, *, probe: bool) -> np.ndarray:
    """One side's factor of the pair's patch weights."""
    weights = np.asarray(weights, np.float32)
    if part.weighting == "both":
        return weights
    if probe:
        return weights**2
    return np.broadcast_to(weights.any(axis=-1, keepdims=True), weights.shape).astype(np.float32)


def _fuse(scoring: Scoring, probes: Signatures, gallery: Signatures, product: Product) -> np.ndarray:
    """The mean of the parts' scores by share, among the parts that both faces show."""
    scores = [_score_part(part, *_sides(part, probes, gallery), product) for part in scoring.parts]
    if len(scores) == 1:
        return scores[0]
    shares = [np.float32(part.share) * ~np.isnan(s) for part, s in zip(scoring.parts, scores, strict=True)]
    total = sum(share * np.nan_to_num(s) for share, s in zip(shares, scores, strict=True))
    with np.errstate(invalid="ignore"):
        return np.asarray(total / sum(shares))


def _score_part(part: Part, ours: Patches, theirs: Patches, product: Product) -> np.ndarray:
    shared = product(ours.weights, theirs.weights)
    if part.metric == "cosine":
        size = part.patches * part.length
        total = product(ours.vectors.reshape(-1, size), theirs.vectors.reshape(-1, size))
    else:
        total = np.zeros_like(shared)
        for patch in range(part.patches):
            weight = product(ours.weights[:, patch, None], theirs.weights[:, patch, None])
            total += weight * _similarity(part, ours.vectors[:, patch], theirs.vectors[:, patch], product)
    return normalise(part, total, shared)


def normalise(part: Part, total: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """Eq. 4 from its weighted sum and the sum of its weights."""
    return np.divide(
        total, shared + np.float32(part.prior), out=np.full_like(total, np.nan), where=shared > 0
    )


def _sides(part: Part, probes: Signatures, gallery: Signatures) -> tuple[Patches, Patches]:
    return embed(part, probes.parts[part.name], probe=True), embed(
        part, gallery.parts[part.name], probe=False
    )


def embed(part: Part, patches: Patches, *, probe: bool) -> Patches:
    """One side's weights, and vectors for a Euclidean distance or, for cosines, as long as their weight."""
    vectors, weights = patches.vectors.astype(np.float32), pair_weights(part, patches.weights, probe=probe)
    vectors[~weights.any(axis=-1)] = 0  # whatever a faceless row holds, NaN included
    if part.metric == "cosine":
        norm = np.sqrt(np.vecdot(vectors, vectors))
        vectors *= (weights / np.where(norm > 0, norm, 1))[..., None]
    elif part.metric == "hellinger":
        # Projected descriptors have negative values, so the root keeps the sign.
        mass = 2 * np.abs(vectors).sum(axis=-1, keepdims=True)
        vectors = np.sign(vectors) * np.sqrt(np.abs(vectors) / np.where(mass > 0, mass, 1))
    return Patches(vectors, weights)


def _similarity(part: Part, ours: np.ndarray, theirs: np.ndarray, product: Product) -> np.ndarray:
    if part.metric == "cosine":
        return product(ours, theirs)
    # |a − b|² as one product, (a, |a|², 1)·(−2b, 1, |b|²). Near zero, float32 would cancel to noise.
    a, b = ours.astype(np.float64), theirs.astype(np.float64)
    squared = product(
        np.column_stack([a, _row_by_row(a, a), np.ones(len(a))]),
        np.column_stack([-2 * b, np.ones(len(b)), _row_by_row(b, b)]),
    )
    return -np.sqrt(np.maximum(squared, 0).astype(np.float32))


def _row_by_row(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("nv,nv->n", a, b)
