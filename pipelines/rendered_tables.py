"""How well the occlusion mask agrees with ray casting, on heads whose pose and shape are known."""

import io

import numpy as np
from PIL import Image

from dfr.faces.decode import Photo
from dfr.geometry.camera import Camera, rotation_of
from dfr.geometry.grid import grid_triangles
from dfr.geometry.lifting import visibility
from dfr.geometry.shape_model import IDENTITY_LENGTH
from dfr.pipeline.loading import load_pipeline

_CLEARANCE = 1e-3  # centimetres, so that a texel's own triangle does not hide it


def as_photo(pixels: np.ndarray) -> Photo:
    Image.fromarray(pixels).save(data := io.BytesIO(), "PNG", compress_level=1)
    return Photo(data.getvalue())


def cast_rays(projected: np.ndarray, size: int) -> np.ndarray:
    """Per texel of a grid in centimetres: whether its triangle faces the camera and no other is nearer."""
    corners = projected.reshape(-1, 3)[grid_triangles(*projected.shape[:2])].astype(float)
    cells = len(projected) - 1
    (row, column), (down, right) = np.divmod(
        (np.indices((size, size)).reshape(2, -1) + 0.5) * cells / size, 1
    )
    second = down + right > 1
    own = corners[(2 * (row * cells + column) + second).astype(int)]
    shares = np.where(second, [1 - down, 1 - right, down + right - 1], [1 - down - right, down, right])
    texels = np.einsum("ct,tcd->td", shares, own)
    faces_camera = np.cross(own[:, 1] - own[:, 0], own[:, 2] - own[:, 0])[:, 2] < 0
    low, high = corners.min(axis=1), corners.max(axis=1)
    seen = np.ones(len(texels), bool)
    for index, (x, y, z) in enumerate(texels):
        near = corners[(low[:, 0] <= x) & (x <= high[:, 0]) & (low[:, 1] <= y) & (y <= high[:, 1])]
        offsets = near[..., :2] - (x, y)
        after, before = np.roll(offsets, -1, axis=1), np.roll(offsets, 1, axis=1)
        areas = after[..., 0] * before[..., 1] - after[..., 1] * before[..., 0]
        hit = (areas > 0).all(axis=1) | (areas < 0).all(axis=1)
        depths = (areas[hit] * near[hit, :, 2]).sum(axis=1) / areas[hit].sum(axis=1)
        seen[index] = not (depths > z + _CLEARANCE).any()
    return (seen & faces_camera).reshape(size, size)


def mask_agreement(vertices: np.ndarray, yaw: float, pitch: float, size: int = 80) -> float:
    projected = Camera(rotation_of(yaw, pitch, 0), 1.0, np.zeros(2)).project(vertices)
    return float(np.mean((visibility(projected, 1.0, size) > 0) == cast_rays(projected, size)))


def main(people: int = 4, seed: int = 1) -> None:
    grid, rng = load_pipeline().shape_model().grid, np.random.default_rng(seed)
    heads = [grid.at(rng.standard_normal(IDENTITY_LENGTH)) for _ in range(people)]
    for yaw in range(0, 91, 15):
        shares = [
            mask_agreement(head, side * yaw, rng.uniform(-15, 15)) for head in heads for side in (1, -1)
        ]
        print(f"{yaw:>2}°: the mask agrees on {100 * np.mean(shares):.1f}% of texels")


if __name__ == "__main__":
    main()
