"""Exact cosine scores of a few probes, in one pass over a gallery's stored bytes."""

import numpy as np

from dfr.compiled import compiled
from dfr.matching.scoring import Scoring
from dfr.matching.tiles import Signatures, calibrate, embed, normalise, pair_weights

MOST_PROBES = 16  # beyond this, converting the gallery for a matrix product pays


def applies(scoring: Scoring, probes: int) -> bool:
    return probes <= MOST_PROBES and [(part.metric, part.dtype) for part in scoring.parts] == [
        ("cosine", "int8")
    ]


def score_few(scoring: Scoring, probes: Signatures, gallery: Signatures) -> np.ndarray:
    """The same as `score_tile`."""
    (part,) = scoring.parts
    ours, theirs = embed(part, probes.parts[part.name], probe=True), gallery.parts[part.name]
    weights = pair_weights(part, theirs.weights, probe=False)
    total = _numerators(ours.vectors, np.ascontiguousarray(theirs.vectors), weights)
    scores = normalise(part, total, ours.weights @ weights.T)
    return calibrate(scoring.calibration, scores, probes.yaw[:, None], gallery.yaw[None, :])


@compiled(fastmath={"reassoc", "contract"})
def _numerators(probes: np.ndarray, gallery: np.ndarray, weights: np.ndarray) -> np.ndarray:
    faces, patches, length = gallery.shape
    total, values = np.zeros((len(probes), faces), np.float32), np.empty(length, np.float32)
    for face in range(faces):
        for patch in range(patches):
            squares = np.float32(0)
            for i in range(length):
                values[i] = gallery[face, patch, i]
                squares += values[i] * values[i]
            scale = weights[face, patch] / np.sqrt(squares) if squares > 0 else np.float32(0)
            for probe in range(len(probes)):
                dot = np.float32(0)
                for i in range(length):
                    dot += probes[probe, patch, i] * values[i]
                total[probe, face] += dot * scale
    return total
