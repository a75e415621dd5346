"""Which of two files of one photo the other was made from.

Sharpness and size mislead: JPEG's blocks look sharp, and an enlargement is large. So this looks for what
each edit leaves behind.
"""

import cv2
import numpy as np
from scipy.fft import dctn

from dfr.geometry.overlay import Picture, inside, refine, scale_of, share_within

_PATCH = 192  # pixels across the square around the face that is studied at full size
_GREY = 1.0  # the spread of colour below which a photo is grey
_CLEAR_TRACE = 4.0  # standard errors
_SAME_SIZE = 1.03
# The `_detail_gained` below which the larger file is an enlargement. A JPEG's mostly shows by its trace.
_LEAST_GAIN, _LEAST_GAIN_OVER_JPEG = 0.98, 0.88
_LOW_FREQUENCIES = np.add.outer(range(8), range(8)) <= 3  # these outlast resizing and another compression
_LOW_FREQUENCIES[0, 0] = False


def preference(first: Picture, second: Picture, to_second: np.ndarray) -> tuple[int, str]:
    """1 if the first is the better file, -1 if the second is, or 0; and what is wrong with the other."""
    to_first = np.linalg.inv(to_second)
    if sign := _has_colour(first) - _has_colour(second):
        return sign, "grey"
    wider = np.log(share_within(second, first, to_first) / share_within(first, second, to_second))
    if abs(wider) > np.log(_SAME_SIZE):
        return int(np.sign(wider)), "cropped"
    patches = _patches(first, second, to_second), _patches(second, first, to_first)
    scale = scale_of(to_second)
    larger = 1 if scale * _SAME_SIZE < 1 else -1 if scale > _SAME_SIZE else 0
    ours, theirs = _trace(first, patches[0][1]), _trace(second, patches[1][1])
    if max(ours, theirs) >= _CLEAR_TRACE:
        sign = 1 if ours > theirs else -1
        return sign, {-1: "enlarged", 0: "saved again", 1: "smaller"}[sign * larger]
    if larger:
        least = _LEAST_GAIN_OVER_JPEG if (first, second)[larger > 0].coarseness > 2 else _LEAST_GAIN
        return (larger, "smaller") if _detail_gained(*patches[larger > 0]) >= least else (-larger, "enlarged")
    if coarser := second.coarseness - first.coarseness:
        return int(np.sign(coarser)), "more compressed"
    return int(np.sign(_seams(patches[0][1]) - _seams(patches[1][1]))), "saved again"


def _has_colour(picture: Picture) -> int:
    sparse = picture.photo.pixels(8)[::4, ::4].astype(np.float32)
    return int(np.diff(sparse).std(axis=(0, 1)).max() >= _GREY)


def _patches(ours: Picture, theirs: Picture, to_theirs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole JPEG blocks of our photo, and the other's view of them, which is NaN where it has none."""
    extent = np.minimum(ours.photo.size, _PATCH) // 8 * 8
    corner = np.clip(ours.window[:2] - extent / 2, 0, ours.photo.size - extent).astype(int) // 8 * 8
    (left, top), (right, bottom) = corner, corner + extent
    own = _luma(ours.photo.pixels()[top:bottom, left:right])
    to_theirs = to_theirs @ [[1, 0, left], [0, 1, top], [0, 0, 1]]

    def seen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        flags, border = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        pixels = cv2.warpAffine(theirs.photo.pixels(), matrix[:2], extent, None, flags, border)
        return _luma(pixels), inside(theirs.photo.size, matrix, own.shape)

    other, shown = seen(to_theirs)
    if (nudge := refine(own * shown, other * shown)) is not None:
        other, shown = seen(to_theirs @ nudge)
    return own, np.where(shown, other, np.nan)


def _luma(pixels: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(pixels.astype(np.float32), cv2.COLOR_RGB2GRAY)


def _trace(picture: Picture, other: np.ndarray) -> float:
    """How surely `other` went through this picture's JPEG compression, in standard errors.

    If it did, its cosine coefficients on the picture's grid of blocks gather at multiples of the picture's
    quantisation steps. A shifted grid shows what chance gives.
    """
    if (steps := picture.photo.jpeg_steps) is None or min(other.shape) < 16:
        return 0.0
    used = _LOW_FREQUENCIES & (steps > 1)

    def phases(patch: np.ndarray) -> np.ndarray:
        blocks = patch.reshape(len(patch) // 8, 8, -1, 8).swapaxes(1, 2)
        multiples = dctn(blocks, axes=(2, 3), norm="ortho")[..., used] / steps[used]
        return np.cos(2 * np.pi * multiples[np.abs(multiples) > 0.5])

    on_grid, shifted = phases(other), phases(other[3:-5, 3:-5])
    if not len(on_grid) or not len(shifted):
        return 0.0
    return float((on_grid.mean() - shifted.mean()) / np.sqrt(0.5 / len(on_grid) + 0.5 / len(shifted)))


def _detail_gained(small: np.ndarray, large: np.ndarray) -> float:
    """The large file's finest detail over the small one's, on the small one's grid. Resizing weakens it."""
    frequency = np.maximum.outer(*(np.arange(side) / side for side in small.shape))
    band = (frequency > 0.5) & (frequency < 0.9)
    large = np.where(np.isnan(large), small, large)
    ours, theirs = (np.linalg.norm(dctn(each / each.std())[band]) for each in (small, large))
    return float(theirs / ours)


def _seams(other: np.ndarray) -> float:
    """How much more a patch changes across the edges of JPEG's blocks than within them."""
    changes = [np.nan_to_num(np.abs(np.diff(each, axis=0))).clip(0, 4) for each in (other, other.T)]
    return float(sum(each[7::8].mean() - each.mean() for each in changes)) if min(other.shape) > 8 else 0.0
