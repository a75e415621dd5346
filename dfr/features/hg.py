"""Hierarchical Gaussianization (Zhou et al. 2009). `training.hg` learns its arrays."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dfr.features.blocks import Blocks
from dfr.weights import Weights

ORIENTATIONS = 8
CELLS = 4  # along each side of a local patch
BANDS = 4  # of a block, from top to bottom, in which each component's posterior is summed
_FLAT = 1.0  # grey levels per pixel, summed over a patch's cells


def gradient_patches(grey: np.ndarray, step: int) -> np.ndarray:
    """(rows, columns, 128) SIFT-like patches at every `step` pixels, as square roots of shares.

    Each has 4 × 4 cells, 2 · `step` pixels apart, of 8 orientations. Past the border there is no gradient.
    """
    across, down = (
        cv2.Sobel(grey, cv2.CV_32F, dx, 1 - dx, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE)
        for dx in (1, 0)
    )
    turn = np.arctan2(down, across) * np.float32(ORIENTATIONS / (2 * np.pi))
    apart = np.abs(turn - np.arange(-ORIENTATIONS // 2, ORIENTATIONS // 2, dtype=np.float32)[:, None, None])
    maps = np.hypot(across, down) * np.maximum(1 - np.minimum(apart, ORIENTATIONS - apart), 0)
    cells = _pooling(grey.shape[0], step) @ maps @ _pooling(grey.shape[1], step).T
    span = 2 * CELLS - 1
    windows = sliding_window_view(np.ascontiguousarray(cells.transpose(1, 2, 0)), (span, span), axis=(0, 1))
    patches = np.moveaxis(windows[..., ::2, ::2], 2, -1).reshape(*windows.shape[:2], -1)
    return np.sqrt(patches / (patches.sum(axis=2, keepdims=True) + np.float32(_FLAT)))


def _pooling(side: int, step: int) -> np.ndarray:
    centres = (np.arange(1 - CELLS, side // step + CELLS - 1) + 0.5) * step - 0.5
    tent = np.maximum(0, 1 - np.abs(np.arange(side) - centres[:, None]) / (2 * step))
    return (tent / (2 * step)).astype(np.float32)


def with_positions(patches: np.ndarray, mean: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """A grid of patches, reduced by PCA, each with its row and column from −0.5 to 0.5."""
    rows, columns, length = patches.shape
    reduced = (patches.reshape(-1, length) @ axes.T - mean @ axes.T).reshape(rows, columns, -1)
    positions = (np.moveaxis(np.indices((rows, columns)), 0, -1) + 0.5) / (rows, columns) - 0.5
    return np.concatenate([reduced, positions], axis=2, dtype=np.float32)


class Mixture(NamedTuple):
    """Gaussians with diagonal covariance."""

    shares: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def posteriors(self, points: np.ndarray) -> np.ndarray:
        precision = 1 / self.variances
        level = np.log(self.shares) - 0.5 * (self.means**2 * precision + np.log(self.variances)).sum(axis=1)
        odds = np.hstack([points, points**2]) @ np.hstack([self.means * precision, -0.5 * precision]).T
        odds += level
        odds -= odds.max(axis=1, keepdims=True)
        np.exp(np.maximum(odds, -30, out=odds), out=odds)  # smaller ones would make slow denormal products
        return np.divide(odds, odds.sum(axis=1, keepdims=True), out=odds)

    @classmethod
    def from_weights(cls, weights: Weights) -> "Mixture":
        return cls(*(weights[name] for name in cls._fields))


def supervectors(
    points: np.ndarray, mixture: Mixture, blocks: Blocks, kept: np.ndarray, relevance: float
) -> np.ndarray:
    """One vector per block of a (rows, columns, values) grid, over the block's `kept` components.

    For each: the shift of its mean by MAP adaptation, times √share / σ, then its posterior in each band.
    """
    rows, columns, length = points.shape
    posteriors = mixture.posteriors(points.reshape(-1, length)).reshape(rows, columns, -1)
    own = blocks.split(points).reshape(blocks.patches, -1, length)
    posteriors = blocks.split(posteriors).reshape(blocks.patches, own.shape[1], -1)
    posteriors = np.array([block[:, chosen].T for block, chosen in zip(posteriors, kept, strict=True)])
    counts = posteriors.sum(axis=2, keepdims=True)
    shifts = (posteriors @ own - counts * mixture.means[kept]) / (counts + np.float32(relevance))
    bands = np.eye(BANDS, dtype=np.float32)[np.arange(own.shape[1]) * BANDS // own.shape[1]]
    whitened = np.concatenate(
        [shifts / np.sqrt(mixture.variances[kept]), np.sqrt(posteriors @ bands)], axis=2
    )
    return (whitened * np.sqrt(mixture.shares[kept])[..., None]).reshape(blocks.patches, -1)
