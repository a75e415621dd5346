"""A learned linear map per patch, and the form in which patch vectors are stored."""

import numpy as np

from dfr.compiled import compiled
from dfr.weights import Weights


class Projection:
    """(vector − mean) · matrix per patch. The matrix stays int8, as reading it is the whole cost."""

    def __init__(self, stored: Weights) -> None:
        self._mean, self._matrix = stored["mean"].astype(np.float32), stored["matrix"]
        self._scale = stored["matrix.scale"][..., 0]

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return _project(vectors.astype(np.float32, copy=False) - self._mean, self._matrix) * self._scale


@compiled(fastmath=True)
def _project(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    patches, components, length = matrix.shape
    projected = np.empty((patches, components), np.float32)
    for patch in range(patches):
        vector = vectors[patch]
        for component in range(components):
            row, total = matrix[patch, component], np.float32(0)
            for index in range(length):
                total += vector[index] * np.float32(row[index])
            projected[patch, component] = total
    return projected


def to_int8(vectors: np.ndarray) -> np.ndarray:
    """Each vector scaled to fill ±127, which leaves its cosines as they are."""
    return np.rint(vectors * (127 / np.abs(vectors).max(axis=-1, keepdims=True).clip(1e-20))).astype(np.int8)
