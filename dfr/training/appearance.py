"""The low-rank model from which the demo's people are drawn."""

from collections.abc import Iterable

import cv2
import numpy as np

from dfr.geometry.grid import head_places
from dfr.training.heads import MorphableHead
from dfr.training.projections import principal_axes
from dfr.weights import Weights, quantised

# So few components of some thousand faces leave out all that makes any one of them recognisable.
RANK = 48
_SHAPE_RANK = 24


def fit_appearance(skins: Iterable[np.ndarray], head: MorphableHead) -> Weights:
    """The mean and leading components of whole-head textures, with the shape that wears them."""
    # Averaged with their mirror images, which takes out most of the lighting.
    halves = np.array([(skin + skin[:, ::-1])[:, : skin.shape[1] // 2] / 2 for skin in skins], np.float32)
    height, width = halves.shape[1:3]
    # Behind the ears the hair is a repeated patch, whose seams would show.
    behind = np.clip((0.46 - np.arange(width) / width) * 12, 0, 1).astype(np.float32)[:, None]
    for half in halves:
        half += behind * (cv2.GaussianBlur(half, (0, 0), 7) - half)
    face = (slice(height // 5, 3 * height // 4), slice(3 * width // 5, None))
    halves *= 150 / halves[:, face[0], face[1]].mean(axis=(1, 2, 3), keepdims=True)
    mean = halves.mean(axis=0)
    importance = np.full((height, width), 0.08, np.float32)
    importance[face] = 1
    centred = (halves - mean).reshape(len(halves), -1)
    weighted = centred * np.repeat(cv2.GaussianBlur(importance, (0, 0), 3).ravel(), 3)
    energy, axes = principal_axes(weighted, RANK)
    components = (weighted @ axes.T / np.sqrt(energy * len(halves))).T @ centred
    grid = head.sample(head_places())
    arrays = {
        "skin_mean": mean,
        "skin_basis": components,
        "head_mean": grid.mean,
        "head_basis": grid.basis[:_SHAPE_RANK],
    }
    return quantised(arrays, "skin_basis", "head_basis")
