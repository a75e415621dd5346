"""Where Face Mesh's 468 points lie on the head, found by running it on painted renders."""

import cv2
import numpy as np

from dfr.faces.crops import Region
from dfr.faces.mesh import FaceMesh, window_for
from dfr.geometry.camera import Camera, rotation_of
from dfr.geometry.grid import head_places, places_of
from dfr.geometry.rendering import grid_coordinates, render, shade
from dfr.geometry.shape_model import IDENTITY_LENGTH
from dfr.training.heads import MorphableHead

_SIZE = 320
_TEXELS_PER_CELL = 6


def find_mesh_places(head: MorphableHead, face_mesh: FaceMesh, seed: int, renders: int = 240) -> np.ndarray:
    """468 × 2 azimuths and heights: the median, over renders, of the skin under each point."""
    rng = np.random.default_rng(seed)
    places = head_places().astype(np.float32)
    grid, markup = head.sample(places), head.markup
    paint = _paint(places_of(markup.mean)[:, :2], places)
    found = np.full((renders, 468, 2), np.nan)
    for index in range(renders):
        shape = 0.7 * rng.standard_normal(IDENTITY_LENGTH)
        yaw = rng.uniform(0, 25) * (-1) ** index
        camera = Camera(rotation_of(yaw, rng.uniform(-8, 8), 0), 10.0, np.full(2, _SIZE / 2))
        vertices = grid.at(shape)
        light = camera.rotation.T @ (rng.normal(0, 0.4), 0.6, 1.0)
        projected = camera.project(vertices)
        image, covered = render(projected, shade(paint, vertices, light, 0.4), _SIZE, _SIZE)
        image[~covered] = rng.uniform(20, 120, 3)
        region = Region(
            cv2.GaussianBlur(image, (0, 0), 1).clip(0, 255).astype(np.uint8), np.zeros(2), np.ones(2)
        )
        points = camera.project(markup.at(shape))
        for _ in range(2):
            points, _presence = face_mesh(region, window_for(points, 0.0))
        coordinates, covered = grid_coordinates(projected, _SIZE, _SIZE)
        x, y = np.rint(points[:, :2]).astype(int).clip(0, _SIZE - 1).T
        under = cv2.remap(places, coordinates[y, x, 0][None], coordinates[y, x, 1][None], cv2.INTER_LINEAR)[0]
        # Points on the far side lie on the outline or behind it, and say nothing of their place.
        side = (points - points.mean(axis=0)) @ (camera.rotation[:, 0] * (1, -1, 1)) / camera.scale
        usable = covered[y, x] & (side * np.sign(yaw) > -2.5)
        found[index, usable] = under[usable]
    return np.nanmedian(found, axis=0)


def _paint(markup: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Skin with hair, brows, eyes and lips where the markup has them. It shows nobody."""
    rows, columns = places.shape[:2]
    column = np.interp(markup[:, 0], places[0, :, 0], np.arange(columns))
    row = np.interp(-markup[:, 1], -places[:, 0, 1], np.arange(rows))
    at = np.rint(np.column_stack([column, row]) * _TEXELS_PER_CELL - 0.5).astype(np.int32)
    size = ((columns - 1) * _TEXELS_PER_CELL, (rows - 1) * _TEXELS_PER_CELL)
    azimuth, height = cv2.split(cv2.resize(places, size))
    paint = np.full((*size[::-1], 3), (205, 160, 135), np.uint8)
    paint[height > np.interp(np.abs(azimuth), [40, 85, 110, 125], [10.5, 5, 5, -4])] = (50, 38, 30)
    cv2.polylines(paint, [at[17:22], at[22:27]], False, (85, 62, 48), 13)
    for eye in (at[36:42], at[42:48]):
        cv2.fillPoly(paint, [eye], (215, 205, 200))
        cv2.circle(paint, tuple(eye[[1, 2, 4, 5]].mean(axis=0).astype(int)), 12, (50, 35, 28), -1)
        cv2.polylines(paint, [eye[:4]], False, (55, 38, 32), 4)
    cv2.fillPoly(paint, [at[48:60]], (175, 105, 100))
    cv2.polylines(paint, [at[60:68]], True, (80, 40, 40), 3)
    for nostril in at[[32, 34]]:
        cv2.circle(paint, tuple(nostril), 6, (90, 55, 45), -1)
    return cv2.GaussianBlur(paint, (0, 0), 1.5).astype(np.float32)
