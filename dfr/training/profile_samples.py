"""Labelled crops for the profile network: real, turned in 3D, and marked by CFP's authors."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from dfr.faces.crops import Region, Window, region_of
from dfr.faces.decode import Photo
from dfr.geometry.camera import Camera, pose_of, rotation_of
from dfr.geometry.grid import AXIS_Z, head_places
from dfr.geometry.markup import MIRRORED, profile_points
from dfr.geometry.pose_fit import fit_landmarks
from dfr.geometry.profile_net import PIVOT, WINDOW_CM, window_of
from dfr.geometry.rendering import render, shade
from dfr.geometry.shape_model import IDENTITY_LENGTH, Fit, LinearPoints
from dfr.training.turning import whole_skin

SAMPLE_SIZE = 144
SAMPLE_CM = 36.0
# Marks stop at the visible edge of an eye or a lip, so a fit to them turns too little: its median is 63°,
# where CFP defines a profile as beyond 60°.
_CFP_YAW_SHORTFALL = 10.0
_CFP_LEAST_YAW = 65.0
# The share of a nod that a fit to Face Mesh shows, on photos turned in 3D by up to 30°.
_MESH_NOD_SHARE = 0.85
_NECK_JOINT = np.array([0.0, -5.0, 0.0])
_INNER_FACE = np.r_[[0.3] * 8, 1.0, [0.3] * 8, [0.5] * 10, [1.0] * 41]


class Sample(NamedTuple):
    pixels: np.ndarray
    camera: Camera
    points: np.ndarray  # 68 × 2
    point_weights: np.ndarray
    # The rotation to learn, where it is not that of `camera`, which places the crops and would give it away.
    aim: np.ndarray | None = None
    axis_weights: tuple[float, float, float] = (0.9, 0.9, 0.9)  # how well the head's x, y and z are known
    is_face: bool = True


def faceless_sample(pixels: np.ndarray) -> Sample:
    camera = Camera(np.eye(3), SAMPLE_SIZE / SAMPLE_CM, np.full(2, SAMPLE_SIZE / 2))
    return Sample(pixels, camera, np.zeros((68, 2)), np.zeros(68), is_face=False)


def mesh_sample(photo: Photo, fit: Fit, markup: LinearPoints) -> Sample:
    """A photo that Face Mesh has fitted, with the whole of its nod."""
    sample, _ = cut_sample(photo, fit, markup)
    unseen = pose_of(fit.camera.rotation).pitch * (1 / _MESH_NOD_SHARE - 1)
    return sample._replace(aim=fit.camera.rotation @ rotation_of(0, unseen, 0))


def cut_sample(photo: Photo, fit: Fit, markup: LinearPoints) -> tuple[Sample, np.ndarray]:
    """The sample around a fitted head, and the map from the photo's pixels to the sample's."""
    window = window_of(fit.camera)._replace(side=SAMPLE_CM * fit.camera.scale, angle=0.0)
    to_sample = cv2.invertAffineTransform(window.to_photo(SAMPLE_SIZE))
    fit = Fit(fit.camera.moved(to_sample), fit.shape)
    pixels = region_of(photo, window, SAMPLE_SIZE).crop(window, SAMPLE_SIZE)
    return Sample(pixels, fit.camera, markup.seen(fit)[:, :2], _weights(fit.camera)), to_sample


def cfp_marks(file: Path) -> tuple[np.ndarray, np.ndarray]:
    """A CFP profile's 30 marked points, and their numbers in the 68-point markup."""
    marks = file.parents[3].joinpath("Fiducials", *file.with_suffix(".txt").parts[-3:])
    points = np.loadtxt(marks, delimiter=",") - 1
    looks_right = points[21, 0] > points[1, 0]
    return points, profile_points(looks_right)


def marked_profiles(file: Path, photo: Photo, fit: Fit, markup: LinearPoints) -> list[Sample]:
    """A CFP profile as it is cropped, and with its edges drawn out, so that the crop gives nothing away."""
    points, numbers = cfp_marks(file)
    side = -1 if numbers[0] == 0 else 1
    marked = fit_landmarks(points, markup.select(numbers), yaw=75 * side, stiffness=0.5).camera
    turn = side * max(abs(marked.turn) + _CFP_YAW_SHORTFALL, _CFP_LEAST_YAW)
    sample, to_sample = cut_sample(photo, fit, markup)
    weights = np.zeros(68)
    weights[numbers] = _INNER_FACE[numbers]
    sample.points[numbers] = points @ to_sample[:, :2].T + to_sample[:, 2]
    # Marks on one side of a head cannot tell a nod from a roll, so they give only the turn.
    aim = fit.camera.rotation @ rotation_of(turn - fit.camera.turn, 0, 0)
    sample = sample._replace(point_weights=weights, aim=aim, axis_weights=(0, 0.4, 0.5))
    corners = np.array([(0, 0), photo.size]) @ to_sample[:, :2].T + to_sample[:, 2]
    columns, rows = (
        np.arange(SAMPLE_SIZE)[:, None]
        .clip(corners[0] + 2, corners[1] - 2)
        .astype(int)
        .T.clip(0, SAMPLE_SIZE - 1)
    )
    return [sample, sample._replace(pixels=np.ascontiguousarray(sample.pixels[rows][:, columns]))]


def turned_samples(
    photo: Photo,
    fit: Fit,
    backdrops: list[np.ndarray],
    grid: LinearPoints,
    markup: LinearPoints,
    count: int,
    rng: np.random.Generator,
) -> Iterator[Sample]:
    skin = whole_skin(photo, fit, grid)
    size = SAMPLE_SIZE * 3 // 2
    for _ in range(count):
        side = np.sign(skin.facing + rng.normal(0, 5))
        yaw = side * (rng.uniform(45, 100) if rng.random() < 0.62 else rng.uniform(0, 45))
        # Real photos already teach the level, near-frontal face.
        is_steep = rng.random() < (0.35 if abs(yaw) > 45 else 0.75)
        pitch = rng.uniform(-60, 60) if is_steep else rng.normal(0, 13)
        shape = fit.shape.copy()
        # One photo says little of the profile's line, which must vary all the same.
        shape[:IDENTITY_LENGTH] += 0.75 * rng.standard_normal(IDENTITY_LENGTH)
        camera = Camera(rotation_of(yaw, pitch, 0), size / SAMPLE_CM, np.zeros(2))
        camera = camera._replace(shift=(size - 1) / 2 - camera.project(PIVOT)[:2])
        vertices = _on_a_body(_with_hair(grid.at(shape), rng), yaw, pitch, rng)
        light = camera.rotation.T @ (rng.normal(0, 0.7), rng.normal(0.5, 0.4), 1.0)
        lit = shade(skin.texture, vertices, light, rng.uniform(0.35, 0.95))
        image, covered = render(camera.project(vertices), lit, size, size)
        image = (
            np.where(covered[..., None], image, _backdrop(backdrops, size, rng)).clip(0, 255).astype(np.uint8)
        )
        shrink = cv2.invertAffineTransform(Window((size - 1) / 2, (size - 1) / 2, size).to_photo(SAMPLE_SIZE))
        camera = camera.moved(shrink)
        pixels = cv2.resize(image, (SAMPLE_SIZE,) * 2, interpolation=cv2.INTER_AREA)
        yield Sample(pixels, camera, camera.project(markup.at(shape))[:, :2], _weights(camera))


def _with_hair(vertices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The head grid with an uneven layer on its scalp, since a real head's outline is seldom its skull's."""
    azimuth, height = np.moveaxis(head_places(), -1, 0)
    hairline = np.interp(np.abs(azimuth), [40, 75, 105, 130], [9, 6, 4, rng.uniform(-14, -2)])
    lumps = cv2.resize(rng.uniform(0.3, 1, (4, 7)), height.shape[::-1], interpolation=cv2.INTER_CUBIC)
    thickness = rng.uniform(-0.1, 0.4) * lumps * ((height - hairline) / 3).clip(0, 1)
    outwards = (vertices - (0, 4, AXIS_Z)) * np.where(height[..., None] > 4, 1, (1, 0, 1))
    return vertices + thickness.clip(0)[..., None] * outwards


def _on_a_body(vertices: np.ndarray, yaw: float, pitch: float, rng: np.random.Generator) -> np.ndarray:
    """The head grid with shoulders that follow only part of its pose, so that they give nothing away."""
    lag = rng.uniform(0, 1, 2) * (min(1, 45 / max(abs(yaw), 1)), min(1, 35 / max(abs(pitch), 1)))
    body = rotation_of(yaw, pitch, 0).T @ rotation_of(yaw * (1 - lag[0]), pitch * (1 - lag[1]), 0)
    below_chin = ((-9.5 - head_places()[..., 1:]) / 5).clip(0, 1)
    return (vertices + below_chin * ((vertices - _NECK_JOINT) @ (body - np.eye(3)).T)).astype(np.float32)


def _backdrop(photos: list[np.ndarray], size: int, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.2:
        return np.full((size, size, 3), rng.uniform(0, 255) + rng.normal(0, 15, 3), np.float32)
    photo = photos[rng.integers(len(photos))]
    corner = photo[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])][
        8 : rng.integers(50, 120), 8 : rng.integers(40, 75)
    ]
    return cv2.resize(corner, (size, size))


def _weights(camera: Camera) -> np.ndarray:
    """Landmarks on the far side of a turned head count less."""
    left = np.arange(68) < MIRRORED
    far = left if camera.turn > 0 else np.arange(68) > MIRRORED
    return _INNER_FACE * np.where(far, np.interp(abs(camera.turn), (25, 60), (1, 0.25)), 1)


def jittered(sample: Sample, rng: np.random.Generator) -> tuple[Region, Window, Sample]:
    """The sample as another photo might have it, and a crop as the detector or a first pass would give."""
    pixels, camera = sample.pixels, sample.camera
    if rng.random() < 0.5:
        mirror = np.diag([-1.0, 1, 1])
        pixels, shift = cv2.flip(pixels, 1), np.array([SAMPLE_SIZE - 1 - camera.shift[0], camera.shift[1]])
        camera = Camera(mirror @ camera.rotation @ mirror, camera.scale, shift)
        if sample.aim is not None:
            sample = sample._replace(aim=mirror @ sample.aim @ mirror)
        points = sample.points[MIRRORED] * (-1, 1) + (SAMPLE_SIZE - 1, 0)
        sample = sample._replace(camera=camera, points=points, point_weights=sample.point_weights[MIRRORED])
    x, y, side, angle = window_of(camera)
    spread = 1.0 if rng.random() < 0.45 else 0.3
    dx, dy, growth, turn = rng.normal(0, spread, 4) * (0.075 * side, 0.065 * side, 0.14, 0.3)
    window = Window(x + dx, y + dy, side * np.exp(growth), angle + turn)
    return Region(_degraded(pixels, rng), np.zeros(2), np.ones(2)), window, sample


def _degraded(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    chances = rng.random(7)
    tone = (np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.3))) * np.exp(
        rng.normal(0.05, 0.15) + rng.normal(0, 0.07, 3)
    )
    if chances[4] < 0.06:  # darkness
        tone *= np.exp(rng.uniform(-3, -0.7))
    pixels = cv2.LUT(pixels, (255 * tone).clip(0, 255).astype(np.uint8)[None])
    if chances[0] < 0.15:
        pixels = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    if chances[1] < 0.2:
        pixels = cv2.GaussianBlur(pixels, (7, 7), rng.uniform(0.6, 2.2))
    if chances[2] < 0.3:  # an occluder
        x, y, width, height = rng.integers((30, 30, 4, 4), (114, 114, 26, 14)).tolist()
        cv2.ellipse(
            pixels,
            (x, y),
            (width, height),
            rng.uniform(0, 180),
            0,
            360,
            (rng.uniform(0, 220) + rng.normal(0, 20, 3)).tolist(),
            -1,
        )
    if chances[5] < 0.05:  # a mask or dark glasses
        y, height, level = (92, 15, 250) if rng.random() < 0.5 else (60, 7, 50)
        centre, reach = rng.normal((72, y), 3).astype(int), rng.normal((26, height), 2).clip(1).astype(int)
        cv2.ellipse(pixels, centre.tolist(), reach.tolist(), 0, 0, 360, rng.uniform(0, level, 3).tolist(), -1)
    if chances[3] < 0.3:  # a tight crop
        top, left, bottom, right = (
            SAMPLE_SIZE / 2 - rng.uniform(0.3, 0.55, 4) * WINDOW_CM * SAMPLE_SIZE / SAMPLE_CM
        ).astype(int)
        pixels[:top], pixels[-bottom:], pixels[:, :left], pixels[:, -right:] = 0, 0, 0, 0
    if chances[6] < 0.06:  # a face cut by the frame
        np.rot90(pixels, int(rng.integers(4)))[: int(SAMPLE_SIZE * rng.uniform(0.33, 0.47))] = 0
    return pixels
