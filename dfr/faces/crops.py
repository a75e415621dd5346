"""Square windows on a photo.

Pixel coordinates have x to the right and y down, with (0, 0) at the centre of the top left pixel.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from dfr.faces.decode import Photo


class Window(NamedTuple):
    """A square: its centre and side in pixels, turned clockwise by `angle` radians."""

    x: float
    y: float
    side: float
    angle: float = 0.0

    def to_photo(self, size: int) -> np.ndarray:
        """The 2 × 3 map from the pixels of this window's `size` × `size` crop to the photo's."""
        cos, sin = math.cos(self.angle) * self.side / size, math.sin(self.angle) * self.side / size
        middle = (size - 1) / 2
        return np.array(
            [[cos, -sin, self.x - middle * (cos - sin)], [sin, cos, self.y - middle * (sin + cos)]]
        )

    @property
    def box(self) -> np.ndarray:
        half = self.side / 2
        return np.array([self.x - half, self.y - half, self.x + half, self.y + half])

    @classmethod
    def around(cls, box: np.ndarray) -> "Window":
        left, top, right, bottom = map(float, box)
        return cls((left + right) / 2, (top + bottom) / 2, (right - left + bottom - top) / 2)


class Region(NamedTuple):
    """Some of a photo's pixels, perhaps shrunk: photo coordinates = `origin` + `step` · coordinates."""

    pixels: np.ndarray
    origin: np.ndarray
    step: np.ndarray

    def locate(self, points: np.ndarray) -> np.ndarray:
        return ((points - self.origin) / self.step).astype(np.float32)

    def warp(self, to_photo: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """The (width, height) image whose pixels lie at `to_photo`; black outside the photo."""
        matrix = to_photo / self.step[:, None]
        matrix[:, 2] -= self.origin / self.step
        return cv2.warpAffine(self.pixels, matrix, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

    def crop(self, window: Window, size: int) -> np.ndarray:
        return self.warp(window.to_photo(size), (size, size))


def region_of(photo: Photo, window: Window, size: int) -> Region:
    """The pixels under a window, about `size` to 2 · `size` across, so that crops of them do not alias."""
    pixels = photo.pixels(max(1.0, window.side / size))
    step = np.array(photo.size) / pixels.shape[1::-1]
    corner = np.zeros(2)
    shrink = int(window.side / step.max() / size)
    if shrink >= 2:
        reach = window.side / 2 * (abs(math.cos(window.angle)) + abs(math.sin(window.angle)))
        centre, extent = np.array(window[:2]), np.array(pixels.shape[1::-1])
        low = np.clip((centre - reach) / step, 0, extent - 1).astype(int)
        high = np.clip((centre + reach) / step + 1, low + 1, extent).astype(int)
        # A whole factor takes OpenCV's quick path.
        factor = np.minimum(shrink, high - low)
        shrunk = (high - low) // factor
        high = low + shrunk * factor
        inside = pixels[low[1] : high[1], low[0] : high[0]]
        pixels = cv2.resize(inside, tuple(shrunk), interpolation=cv2.INTER_AREA)
        corner, step = low * step, step * factor
    return Region(pixels, corner + (step - 1) / 2, step)
