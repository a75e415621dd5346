"""Draw a textured grid."""

import cv2
import numpy as np

from dfr.compiled import compiled
from dfr.geometry.grid import grid_triangles
from dfr.geometry.raster import rasterise


def grid_coordinates(
    projected: np.ndarray, height: int, width: int, cull: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Per pixel: the (column, row) of a projected grid that it shows, and whether it shows any."""
    rows, columns = projected.shape[:2]
    points = np.ascontiguousarray(projected.reshape(-1, 3), np.float32)
    _, owner, weights = rasterise(points, grid_triangles(rows, columns), height, width, cull)
    _to_grid(owner, weights, columns - 1)
    return weights, owner >= 0


@compiled
def _to_grid(owner: np.ndarray, weights: np.ndarray, cells: int) -> None:
    """Turn each pixel's weights in its triangle into its column and row, in place."""
    for y in range(owner.shape[0]):
        for x in range(owner.shape[1]):
            row, column = divmod(owner[y, x] >> 1, cells)
            u, v = weights[y, x, 0], weights[y, x, 1]
            across, down = (np.float32(1) - u, u + v) if owner[y, x] & 1 else (v, u)
            weights[y, x, 0], weights[y, x, 1] = column + across, row + down


def render(
    projected: np.ndarray, texture: np.ndarray, height: int, width: int, cull: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The image of a grid that wears `texture`, and the pixels that it covers. The rest is zero.

    `cull` leaves out the grid's inside, which is quicker.
    """
    coordinates, covered = grid_coordinates(projected, height, width, cull)
    texels_per_cell = np.divide(
        texture.shape[1::-1], np.subtract(projected.shape[1::-1], 1), dtype=np.float32
    )
    column, row = (coordinates[..., axis] * texels_per_cell[axis] - 0.5 for axis in (0, 1))
    image = cv2.remap(texture, column, row, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.copyTo(image, covered.view(np.uint8)), covered


def normals(vertices: np.ndarray) -> np.ndarray:
    """Outward unit normals of an (h, w, 3) grid, in the head's frame."""
    normal = np.cross(np.gradient(vertices, axis=0), np.gradient(vertices, axis=1))
    return normal / np.linalg.norm(normal, axis=-1, keepdims=True).clip(1e-9)


def shade(texture: np.ndarray, vertices: np.ndarray, light: np.ndarray, ambient: float) -> np.ndarray:
    """A float texture under one distant light, whose direction is in the head's frame."""
    diffuse = (normals(vertices) @ (light / np.linalg.norm(light))).clip(0).astype(np.float32)
    return texture * cv2.resize(ambient + (1 - ambient) * 1.2 * diffuse, texture.shape[1::-1])[..., None]
