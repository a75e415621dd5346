"""Draw a textured grid."""

import cv2
import numpy as np

from dfr.geometry.grid import grid_triangles
from dfr.geometry.raster import rasterise


def grid_coordinates(projected: np.ndarray, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Per pixel: the (column, row) of a projected grid that it shows, and whether it shows any."""
    rows, columns = projected.shape[:2]
    points = np.ascontiguousarray(projected.reshape(-1, 3), np.float32)
    _, owner, weights = rasterise(points, grid_triangles(rows, columns), height, width)
    row, column = np.divmod(owner >> 1, columns - 1)
    u, v, second = weights[..., 0], weights[..., 1], (owner & 1).astype(bool)
    coordinates = np.dstack([column + np.where(second, 1 - u, v), row + np.where(second, u + v, u)])
    return coordinates.astype(np.float32), owner >= 0


def render(
    projected: np.ndarray, texture: np.ndarray, height: int, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The image of a grid that wears `texture`, and the pixels that it covers. The rest is zero."""
    coordinates, covered = grid_coordinates(projected, height, width)
    texels_per_cell = np.divide(
        texture.shape[1::-1], np.subtract(projected.shape[1::-1], 1), dtype=np.float32
    )
    image = cv2.remap(
        texture, coordinates * texels_per_cell - 0.5, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
    )
    image[~covered] = 0
    return image, covered


def normals(vertices: np.ndarray) -> np.ndarray:
    """Outward unit normals of an (h, w, 3) grid, in the head's frame."""
    normal = np.cross(np.gradient(vertices, axis=0), np.gradient(vertices, axis=1))
    return normal / np.linalg.norm(normal, axis=-1, keepdims=True).clip(1e-9)


def shade(texture: np.ndarray, vertices: np.ndarray, light: np.ndarray, ambient: float) -> np.ndarray:
    """A float texture under one distant light, whose direction is in the head's frame."""
    diffuse = (normals(vertices) @ (light / np.linalg.norm(light))).clip(0).astype(np.float32)
    return texture * cv2.resize(ambient + (1 - ambient) * 1.2 * diffuse, texture.shape[1::-1])[..., None]
