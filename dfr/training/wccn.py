"""The papers' other projections: WCCN, and whitened PCA by energy."""

import numpy as np

from dfr.pipeline.stages.projections import EnergyWpca, Wccn
from dfr.training.examples import groups_of
from dfr.training.projections import principal_axes, weighted_rows
from dfr.weights import Weights, quantised


def within_covariance(rows: np.ndarray, people: np.ndarray) -> np.ndarray:
    """The pooled covariance of rows about their own person's mean."""
    groups = groups_of(people)
    offsets = np.vstack([rows[group] - rows[group].mean(axis=0) for group in groups])
    return offsets.T @ offsets / (len(offsets) - len(groups))


def shrunk(covariance: np.ndarray, share: float) -> np.ndarray:
    """Moved by `share` towards the sphere of the same trace."""
    sphere = (np.trace(covariance) / len(covariance) + 1e-12) * np.eye(len(covariance))
    return (1 - share) * covariance + share * sphere


def fit_wccn(stage: Wccn, vectors: np.ndarray, weights: np.ndarray, people: np.ndarray) -> Weights:
    """Per patch: PCA, then the Cholesky factor of the inverse covariance within people."""
    means, matrices = [], []
    for patch in range(vectors.shape[1]):
        mean, rows = weighted_rows(vectors[:, patch], weights[:, patch])
        axes = principal_axes(rows, stage.components)[1]
        within = shrunk(within_covariance((vectors[:, patch] - mean) @ axes.T, people), stage.shrinkage)
        means.append(mean)
        matrices.append(np.linalg.cholesky(np.linalg.inv(within)).T @ axes)
    return quantised({"mean": np.array(means), "matrix": np.array(matrices, np.float32)}, "matrix")


def fit_energy_wpca(
    stage: EnergyWpca, vectors: np.ndarray, weights: np.ndarray, people: np.ndarray
) -> Weights:
    """Patches that need fewer components than others are padded with zeros."""
    count, patches, length = vectors.shape
    most = min(count - 1, length)
    means, matrices, longest = np.empty((patches, length)), np.zeros((patches, most, length), np.float32), 1
    for patch in range(patches):
        means[patch], rows = weighted_rows(vectors[:, patch], weights[:, patch])
        variance, axes = principal_axes(rows, most)
        kept = min(int(np.searchsorted(np.cumsum(variance), stage.energy * np.vdot(rows, rows))) + 1, most)
        matrices[patch, :kept], longest = axes[:kept] / np.sqrt(variance[:kept, None]), max(longest, kept)
    return quantised({"mean": means, "matrix": matrices[:, :longest]}, "matrix")
