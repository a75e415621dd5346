"""Three-patch and four-patch LBP (Wolf, Hassner and Taigman 2008).

Patches are `width` × `width` pixels, at whole-pixel places on rings that run clockwise from the top.
Their distance d is the sum of squared differences. The border is repeated.
"""

from collections.abc import Callable

import cv2
import numpy as np

Place = tuple[int, int]


def three_patch_lbp(
    grey: np.ndarray, radius: float, patches: int, width: int, skip: int, margin: float
) -> np.ndarray:
    """Bit i is set where d(Cᵢ, centre) − d(Cᵢ₊skip, centre) ≥ `margin`."""
    distance = _patch_distance(grey, radius, width)
    away = np.array([distance(place, (0, 0)) for place in _ring(radius, patches)])
    return _packed(away - np.roll(away, -skip, axis=0) >= margin)


def four_patch_lbp(
    grey: np.ndarray, radii: tuple[float, float], patches: int, width: int, skip: int, margin: float
) -> np.ndarray:
    """Bit i is set where d(Aᵢ, Bᵢ₊skip) exceeds that of the opposite pair by `margin`."""
    distance = _patch_distance(grey, max(radii), width)
    inner, outer = (_ring(radius, patches) for radius in radii)
    apart = np.array([distance(inner[i], outer[(i + skip) % patches]) for i in range(patches)])
    return _packed(apart[: patches // 2] - apart[patches // 2 :] >= margin)


def clipped(histograms: np.ndarray, limit: float = 0.2) -> np.ndarray:
    """Rows made unit, cut at `limit`, and made unit again."""
    cut = np.minimum(histograms / np.linalg.norm(histograms, axis=1, keepdims=True), np.float32(limit))
    return cut / np.linalg.norm(cut, axis=1, keepdims=True)


def _ring(radius: float, patches: int) -> list[Place]:
    angles = 2 * np.pi * np.arange(patches) / patches
    return [(round(-radius * np.cos(angle)), round(radius * np.sin(angle))) for angle in angles]


def _patch_distance(grey: np.ndarray, radius: float, width: int) -> Callable[[Place, Place], np.ndarray]:
    reach, half = int(radius) + 1, width // 2
    padded = np.pad(grey.astype(np.float32), reach + half, "edge")
    rows, columns = grey.shape

    def distance(*places: Place) -> np.ndarray:
        a, b = (padded[reach + y :, reach + x :][: rows + 2 * half, : columns + 2 * half] for y, x in places)
        sums = cv2.sqrBoxFilter(a - b, cv2.CV_32F, (width, width), normalize=False)
        return sums[half : half + rows, half : half + columns]

    return distance


def _packed(bits: np.ndarray) -> np.ndarray:
    return (bits << np.arange(len(bits), dtype=np.int32)[:, None, None]).sum(axis=0)
