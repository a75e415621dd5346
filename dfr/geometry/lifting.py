"""Texture lifting and self-occlusion (Dou et al., section 3.2)."""

from typing import NamedTuple

import cv2
import numpy as np

from dfr.compiled import compiled
from dfr.faces.crops import Region
from dfr.geometry.camera import Camera
from dfr.geometry.grid import grid_triangles
from dfr.geometry.raster import facing, unhidden

_BUFFER_SIZE = 72
_DEPTH_TOLERANCE = 0.6  # centimetres


class Lifted(NamedTuple):
    texture: np.ndarray  # size × size × 3, RGB uint8
    visibility: np.ndarray  # the cosine between normal and view; 0 where hidden or outside the photo
    points: np.ndarray  # size × size × 2, the photo's pixel under each texel
    information: np.ndarray | None = None  # a coarse map of how much detail the photo holds, from 0 to 1

    @property
    def mask(self) -> np.ndarray:
        return self.visibility > 0


def lift(
    region: Region, vertices: np.ndarray, camera: Camera, size: int, moves: np.ndarray | None = None
) -> Lifted:
    """Sample the photo under an (h, w, 3) geometry image, whose vertices are moved by (h, w, 2) pixels."""
    projected = camera.project(vertices)
    if moves is not None:
        projected[..., :2] += moves
    x, y = (at_texels(np.ascontiguousarray(projected[..., axis]), size) for axis in (0, 1))
    (left, top), (step_x, step_y) = region.origin.tolist(), region.step.tolist()
    column, row = (x - left) / step_x, (y - top) / step_y
    texture = cv2.remap(region.pixels, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    height, width = region.pixels.shape[:2]
    inside = (column > -1) & (column < width) & (row > -1) & (row < height)
    return Lifted(texture, visibility(projected, camera.scale, size) * inside, cv2.merge([x, y]))


def visibility(projected: np.ndarray, scale: float, size: int) -> np.ndarray:
    """Per texel of a projected grid: the cosine to the view, or 0 where the Z-buffer hides it."""
    shape = projected.shape[:2]
    seen = unhidden(projected.reshape(-1, 3), grid_triangles(*shape), _BUFFER_SIZE, _DEPTH_TOLERANCE * scale)
    clear = at_texels(seen.reshape(shape).astype(np.float32), size) > 0.5
    return np.maximum(at_texels(facing(projected), size), 0) * clear


@compiled(fastmath=True)
def at_texels(values: np.ndarray, size: int) -> np.ndarray:
    """Values at a grid's vertices, interpolated at the centres of `size` × `size` texels."""
    rows, columns = values.shape
    widened, texels = np.empty((rows, size), np.float32), np.empty((size, size), np.float32)
    for x in range(size):
        place = (x + 0.5) * (columns - 1) / size
        left, share = np.uint32(place), np.float32(place % 1)
        for row in range(rows):
            widened[row, x] = values[row, left] + share * (values[row, left + 1] - values[row, left])
    for y in range(size):
        place = (y + 0.5) * (rows - 1) / size
        above, below, share = widened[int(place)], widened[int(place) + 1], np.float32(place % 1)
        for x in range(size):
            texels[y, x] = above[x] + share * (below[x] - above[x])
    return texels
