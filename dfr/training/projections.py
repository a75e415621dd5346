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


def fit_wpca(stage: Wpca, vectors: np.ndarray, weights: np.ndarray, people: np.ndarray) -> Weights:
    """Whitened PCA of N × patches × length vectors. Each patch learns from the faces that show it."""
    means, matrices = [], []
    for patch in range(vectors.shape[1]):
        rows, shares = vectors[:, patch].astype(np.float32), weights[:, patch].astype(np.float32) + 1e-3
        shares /= shares.sum()
        means.append(shares @ rows)
        variance, axes = principal_axes((rows - means[-1]) * np.sqrt(shares)[:, None], stage.components)
        matrices.append(axes / variance[:, None] ** stage.whitening)
    return quantised({"mean": np.array(means), "matrix": np.array(matrices)}, "matrix")
