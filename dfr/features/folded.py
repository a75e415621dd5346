"""Gabor, gradient and colour maps of a lifted texture, folded onto one half of the face.

Whichever way a head turns, one half stays in view. Averaging each cell with its mirror image, by how
well the photo shows each, gives every pose the same signature.
"""

from functools import cache

import cv2
import numpy as np

from dfr.compiled import compiled
from dfr.features.blocks import Blocks
from dfr.features.gabor import GaborBank

CELLS = 24  # per side of the texture
_SCALES, _ORIENTATIONS, _DIRECTIONS = 4, 8, 12
CHANNELS = _SCALES * _ORIENTATIONS + _DIRECTIONS + 3
_GRADIENT_SHARE, _COLOUR_SHARE = 0.6, 0.3
_EXPOSURE, _LEAST_CONTRAST = 130, 0.15  # in the middle of the face: the mean green, and its spread over that
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# The channel that each one becomes in a mirror.
_MIRRORED = np.concatenate(
    [
        (np.arange(_SCALES)[:, None] * _ORIENTATIONS + -np.arange(_ORIENTATIONS) % _ORIENTATIONS).ravel(),
        _SCALES * _ORIENTATIONS + (_DIRECTIONS // 2 - np.arange(_DIRECTIONS)) % _DIRECTIONS,
        np.arange(CHANNELS - 3, CHANNELS),
    ]
)


class FoldedBlocks(Blocks):
    """A grid of blocks on half the face. Each also covers its mirror image."""

    def index(self, height: int, width: int) -> np.ndarray:  # type: ignore[override]
        from_edge = np.minimum(np.arange(width), np.arange(width)[::-1])
        rows = np.arange(height) * self.rows // height
        return rows[:, None] * self.columns + from_edge * self.columns // ((width + 1) // 2)

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean over each block of the larger of a value and its mirror image."""
        values = values.astype(np.float32, copy=False)
        half = np.maximum(values, values[:, ::-1])[:, : values.shape[1] // 2]
        return cv2.resize(half, (self.columns, self.rows), interpolation=cv2.INTER_AREA).ravel()


class FoldedMaps:
    def __init__(self, size: int) -> None:
        texels = size / 96  # the widths below are for a texture of 96 texels
        frequencies = 1.3 / texels / 1.55 ** np.arange(_SCALES)
        self._gabor = GaborBank((size, size), (CELLS, CELLS), frequencies, _ORIENTATIONS, 1.25 * np.pi)
        self._pool = _gaussian_rows(size, CELLS, 2.5 * texels)
        self._grain = 0.5 * texels
        angles = 2 * np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS
        self._directions = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)

    def __call__(
        self, texture: np.ndarray, visibility: np.ndarray, information: np.ndarray | None = None
    ) -> np.ndarray:
        """CELLS × CELLS / 2 × CHANNELS values, from the texture's left edge to its middle.

        With a map of `information`, a side that something covers gives way to the other one.
        """
        seen = _blurred(cv2.resize(visibility, (CELLS, CELLS), interpolation=cv2.INTER_AREA), 1.0)
        if information is not None:
            seen *= cv2.resize(information, (CELLS, CELLS)) ** 2
        return _fold(self.unfolded(texture, visibility), seen**2 + 1e-4, _MIRRORED)

    def unfolded(self, texture: np.ndarray, visibility: np.ndarray) -> np.ndarray:
        """CHANNELS × CELLS × CELLS values, which are the same at any exposure."""
        planes = _exposed(_filled(texture, visibility))
        grey = cv2.sqrt((_LUMA @ planes.reshape(3, -1)).reshape(visibility.shape) + 4)
        gabor = _levelled(self._gabor(grey).reshape(-1, CELLS, CELLS), 1.5, 0.15)
        gradients = _rectified_gradients(cv2.GaussianBlur(grey, (0, 0), self._grain), self._directions)
        gradients = _levelled(self._pool @ gradients @ self._pool.T, 1.0, 0.01)
        return np.concatenate([gabor, _GRADIENT_SHARE * gradients, _COLOUR_SHARE * _colour(planes)])


def _filled(texture: np.ndarray, visibility: np.ndarray) -> np.ndarray:
    """Hidden and grazing texels show the backdrop, whose edges would swamp the skin's. Skin replaces them.

    Returns the red, green and blue planes.
    """
    size = len(texture)
    trust = cv2.GaussianBlur(np.clip((visibility - 0.1) / 0.3, 0, 1), (5, 5), 1.0)
    planes = _trusted_planes(texture, trust)
    shrink, spread = _gaussian_rows(size, CELLS, size / 19), _gaussian_rows(CELLS, size, 0.5)
    sums = shrink @ (planes.reshape(-1, size) @ shrink.T).reshape(4, size, CELLS)
    sums += 0.02 * sums.mean(axis=(1, 2), keepdims=True) + 1e-6
    return planes[:3] + (1 - trust) * (spread @ (sums[:3] / sums[3]) @ spread.T)


def _exposed(planes: np.ndarray) -> np.ndarray:
    """Every face is made as bright as any other, and a hazy one gets some of its contrast back."""
    margin = planes.shape[1] // 4
    mean, spread = (each.item() for each in cv2.meanStdDev(planes[1, margin:-margin, margin:-margin]))
    haze = max(0.0, mean - (spread + 1) / _LEAST_CONTRAST)
    return np.maximum(planes - haze, 0) * np.float32(_EXPOSURE / (mean - haze + 2))


def _levelled(energies: np.ndarray, reach: float, floor: float) -> np.ndarray:
    """The roots of the channels' shares of the energy around each cell, which takes out the contrast."""
    return np.sqrt(energies / (_blurred(energies.sum(axis=0), reach) + floor))


def _colour(planes: np.ndarray) -> np.ndarray:
    """Local lightness, and two hues against those of the middle of the face."""
    cells = np.array([cv2.resize(plane, (CELLS, CELLS), interpolation=cv2.INTER_AREA) for plane in planes])
    logs = np.log(cells + 10)
    middle = slice(CELLS // 4, -CELLS // 4)
    red, green, blue = logs - logs[:, middle, middle].mean(axis=(1, 2), keepdims=True)
    lightness = (red + green + blue) / 3
    return np.stack([lightness - _blurred(lightness, 2.0), 2 * (red - green), 2 * (blue - green)])


def _blurred(cells: np.ndarray, width: float) -> np.ndarray:
    rows = _gaussian_rows(CELLS, CELLS, width)
    return rows @ cells @ rows.T


@cache
def _gaussian_rows(length: int, positions: int, width: float) -> np.ndarray:
    offsets = np.arange(length) - ((np.arange(positions)[:, None] + 0.5) * length / positions - 0.5)
    taps = np.exp(-0.5 * (offsets / width) ** 2) * (np.abs(offsets) < 4 * width)
    return (taps / taps.sum(axis=1, keepdims=True)).astype(np.float32)


@compiled(fastmath=True)
def _trusted_planes(texture: np.ndarray, trust: np.ndarray) -> np.ndarray:
    """Red, green and blue times the trust, and the trust itself."""
    planes = np.empty((4, *trust.shape), np.float32)
    pixels, weights, flat = texture.ravel(), trust.ravel(), planes.reshape(4, -1)
    for index in range(len(weights)):
        for channel in range(3):
            flat[channel, index] = weights[index] * pixels[3 * index + channel]
        flat[3, index] = weights[index]
    return planes


@compiled(fastmath=True)
def _rectified_gradients(grey: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Per direction, the part of the gradient that points within 53° of it."""
    size = len(grey)
    rectified = np.empty((len(directions), size, size), np.float32)
    across, down, floor = np.zeros(size, np.float32), np.zeros(size, np.float32), np.zeros(size, np.float32)
    for y in range(size):
        above, row, below = grey[max(y - 1, 0)], grey[y], grey[min(y + 1, size - 1)]
        for x in range(1, size - 1):
            across[x] = row[x + 1] - row[x - 1]
        for x in range(size):
            down[x] = below[x] - above[x]
            floor[x] = np.float32(0.6) * np.sqrt(across[x] * across[x] + down[x] * down[x])
        for index in range(len(directions)):
            cos, sin, out = directions[index, 0], directions[index, 1], rectified[index, y]
            for x in range(size):
                out[x] = max(cos * across[x] + sin * down[x] - floor[x], np.float32(0))
    return rectified


@compiled(fastmath=True)
def _fold(maps: np.ndarray, weights: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    channels, rows, columns = maps.shape
    folded = np.empty((rows, columns // 2, channels), np.float32)
    for y in range(rows):
        for x in range(columns // 2):
            twin = columns - 1 - x
            share = weights[y, x] / (weights[y, x] + weights[y, twin])
            for channel in range(channels):
                folded[y, x, channel] = (
                    share * maps[channel, y, x] + (1 - share) * maps[mirrored[channel], y, twin]
                )
    return folded
