"""Pictures without a face, from which the profile network learns to say so.

They are drawn from scraps of photos and from random shapes, so that training needs no further dataset.
"""

import string
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw

from dfr.training.profile_samples import SAMPLE_SIZE

_SIZE = (SAMPLE_SIZE, SAMPLE_SIZE)
_SKIN = np.array([205.0, 150, 125])


def faceless_picture(portraits: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """RGB pixels. Each of `portraits` is square, and has its only face in the middle, as in LFW."""
    picture = _surface(portraits, rng)
    if rng.random() < 0.45:
        picture = _with_object(picture, _surface(portraits, rng), rng)
    if rng.random() < 0.25:
        _add_shapes(picture, int(rng.integers(2, 30)), rng)
    if rng.random() < 0.15:
        picture = _with_lettering(picture, rng)
    if rng.random() < 0.25:
        _add_spots(picture, rng)
    # Detectors are drawn to what is symmetric or round: animals, flowers, wheels.
    if (symmetry := rng.random()) < 0.3:
        picture[:, SAMPLE_SIZE // 2 :] = picture[:, SAMPLE_SIZE // 2 - 1 :: -1]
    elif symmetry < 0.38:
        wedge = cv2.resize(picture, (SAMPLE_SIZE, 24), interpolation=cv2.INTER_AREA)
        rays = np.tile(np.vstack([wedge, wedge[::-1]]), (int(rng.integers(1, 8)), 1, 1))
        flags = cv2.WARP_INVERSE_MAP | cv2.WARP_FILL_OUTLIERS | cv2.INTER_LINEAR
        picture = cv2.warpPolar(rays, _SIZE, (SAMPLE_SIZE / 2,) * 2, 0.75 * SAMPLE_SIZE, flags)
    return picture


def _surface(portraits: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    if (kind := rng.random()) < 0.4:
        return _patchwork(portraits, rng)
    if kind < 0.65:
        photo = np.rot90(portraits[int(rng.integers(len(portraits)))], int(rng.integers(4)))
        side = int(len(photo) * rng.uniform(0.16, 0.32))
        left = rng.integers(len(photo) - side)
        return cv2.resize(np.rot90(photo[:side, left : left + side], int(rng.integers(4))), _SIZE)
    if kind < 0.8:
        return np.full((*_SIZE, 3), _colour(rng), np.uint8)
    colours = np.array([[_colour(rng)] for _ in range(rng.integers(2, 5))], np.uint8)
    levels = (128 + 50 * _clouds(rng, rng.uniform(0.35, 0.85))).clip(0, 255).astype(np.uint8)
    return cv2.LUT(cv2.merge([levels] * 3), cv2.resize(colours, (1, 256)))


def _patchwork(portraits: Sequence[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Warped scraps of photos, none of them upright: as detailed as a face, and with its parts misplaced."""
    warp = rng.uniform(2, 10) * cv2.merge([_clouds(rng, 0.4), _clouds(rng, 0.4)])
    places = np.dstack(np.meshgrid(*[np.arange(SAMPLE_SIZE, dtype=np.float32) - SAMPLE_SIZE / 2] * 2)) + warp
    picture: np.ndarray = np.zeros((*_SIZE, 3), np.uint8)
    for layer in range(rng.integers(1, 4)):
        photo = portraits[int(rng.integers(len(portraits)))]
        to_photo = cv2.getRotationMatrix2D((0, 0), rng.uniform(100, 260), np.exp(rng.uniform(-0.6, 0.8)))
        to_photo[:, 2] = len(photo) * rng.uniform(0.25, 0.75, 2)
        x, y = cv2.split(cv2.transform(places, to_photo))
        scrap = cv2.remap(photo, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        share = (0.5 + 2 * _clouds(rng, 0.6)).clip(0, 1) if layer else np.ones(_SIZE, np.float32)
        picture = cv2.blendLinear(scrap, picture, share, 1 - share)
    return picture


def _clouds(rng: np.random.Generator, roughness: float) -> np.ndarray:
    """Noise of unit spread, in which each finer octave is weaker by the factor `roughness`."""
    noise: np.ndarray = np.zeros((2, 2), np.float32)
    for octave, cells in enumerate((5, 10, 20, 40, 72)):
        noise = cv2.resize(noise, (cells, cells), interpolation=cv2.INTER_CUBIC)
        noise = noise + roughness**octave * rng.standard_normal((cells, cells), np.float32)
    return cv2.resize(noise / noise.std(), _SIZE)


def _colour(rng: np.random.Generator) -> list[int]:
    grey = np.full(3, rng.uniform(-40, 300))
    choices = grey, grey + rng.normal(0, 25, 3), rng.uniform(-30, 285, 3), _SKIN * rng.uniform(0.3, 1.25)
    return choices[rng.integers(len(choices))].clip(0, 255).astype(int).tolist()


def _with_object(backdrop: np.ndarray, surface: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A shaded lump of about a head's size, in front of the backdrop."""
    x, y = (np.arange(SAMPLE_SIZE) - rng.normal(SAMPLE_SIZE / 2, 10, (2, 1))) / rng.uniform(25, 60, (2, 1))
    lumps = rng.uniform(0, 0.5) * _clouds(rng, rng.uniform(0.2, 0.6))
    height = (1 - x**2 - y[:, None] ** 2 + lumps).clip(0).astype(np.float32) ** 0.5
    slope = sum(rng.normal(0, 0.6) * cv2.Sobel(height, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    lit = cv2.convertScaleAbs(surface * (0.75 + 0.3 * height + slope).clip(0.1)[..., None])
    return cv2.copyTo(lit, (height > 0).view(np.uint8), backdrop)


def _add_shapes(picture: np.ndarray, count: int, rng: np.random.Generator) -> None:
    colours = [_colour(rng) for _ in range(4)]
    for _ in range(count):
        centre, reach = rng.uniform(15, SAMPLE_SIZE - 15, 2), 3 + rng.exponential(14, 2)
        angle, step = int(rng.choice([0, int(rng.integers(180))])), int(rng.choice([10, 10, 90, 120, 180]))
        outline = cv2.ellipse2Poly(
            centre.astype(int).tolist(), reach.astype(int).tolist(), angle, 45, 405, step
        )
        if rng.random() < 0.6:
            cv2.fillPoly(picture, [np.asarray(outline)], colours[rng.integers(4)], cv2.LINE_AA)
        else:
            width = int(rng.integers(1, 6))
            cv2.polylines(picture, [np.asarray(outline)], True, colours[rng.integers(4)], width, cv2.LINE_AA)


def _with_lettering(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size = int(np.exp(rng.uniform(2.6, 5)))
    letters = rng.choice(list(string.ascii_letters + string.digits + " &@?"), (max(1, 90 // size),) * 2)
    image = Image.fromarray(picture)
    ImageDraw.Draw(image).text(
        tuple(rng.normal(SAMPLE_SIZE / 2, 6, 2)),
        "\n".join(map("".join, letters)),
        tuple(_colour(rng)),
        anchor="mm",
        font_size=size,
        stroke_width=int(rng.integers(1 + size // 20)),
        stroke_fill=tuple(_colour(rng)),
    )
    return np.array(image.rotate(int(rng.choice([0, 0, 90, 180])), Image.Resampling.BILINEAR))


def _add_spots(picture: np.ndarray, rng: np.random.Generator) -> None:
    """Two spots above a third, which is all that a detector asks of a face."""
    apart, colour = rng.uniform(8, 24), (rng.uniform(0, 90) + rng.normal(0, 20, 3)).tolist()
    for place in ((-apart, -10), (apart, -10), (0, rng.uniform(5, 30))):
        centre, reach = SAMPLE_SIZE / 2 + rng.normal(place, 3), rng.uniform(2, 10) * rng.uniform(0.7, 1.4, 2)
        cv2.ellipse(
            picture,
            centre.astype(int).tolist(),
            reach.astype(int).tolist(),
            0,
            0,
            360,
            colour,
            -1,
            cv2.LINE_AA,
        )
