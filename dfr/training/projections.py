"""Fit the linear map of each patch."""

import numpy as np
from scipy.linalg import eigh

from dfr.pipeline.stages.projections import Wpca
from dfr.weights import Weights, quantised


def principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The `count` largest sums of squares of centred rows, and their unit axes as rows."""
    by_rows = len(centred) < centred.shape[1]
    gram = centred @ centred.T if by_rows else centred.T @ centred
    energy, vectors = eigh(gram, subset_by_index=(len(gram) - count, len(gram) - 1), check_finite=False)
    energy, vectors = energy[::-1].clip(1e-7 * energy[-1] + 1e-20), vectors[:, ::-1].T
    return energy, vectors @ centred / np.sqrt(energy)[:, None] if by_rows else vectors


def weighted_rows(vectors: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weighted mean of N × length vectors, and the rows R for which RᵀR is their weighted covariance."""
    rows, shares = vectors.astype(np.float32), weights.astype(np.float32) + 1e-3
    shares /= shares.sum()
    mean = shares @ rows
    return mean, (rows - mean) * np.sqrt(shares)[:, None]


def fit_wpca(stage: Wpca, vectors: np.ndarray, weights: np.ndarray, people: np.ndarray) -> Weights:
    """Whitened PCA of N × patches × length vectors. Each patch learns from the faces that show it."""
    means, matrices = [], []
    for patch in range(vectors.shape[1]):
        mean, rows = weighted_rows(vectors[:, patch], weights[:, patch])
        variance, axes = principal_axes(rows, stage.skip + stage.components)
        means.append(mean)
        matrices.append((axes / variance[:, None] ** stage.whitening)[stage.skip :])
    return quantised({"mean": np.array(means), "matrix": np.array(matrices)}, "matrix")
