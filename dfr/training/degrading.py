"""Faces as worse photos would show them. Sizes are in centimetres on the face, whatever the resolution."""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from dfr.faces.crops import Region
from dfr.geometry.camera import Camera, rotation_of
from dfr.geometry.lifting import lift
from dfr.geometry.profile_net import PIVOT, WINDOW_CM
from dfr.geometry.rendering import render, shade
from dfr.geometry.shape_model import IDENTITY_LENGTH, Fit, ShapeModel
from dfr.pipeline.finder import Found

_SKIN_SIZE, _DRAWN_SIZE = 128, 176
_REACH_CM = 17.0  # from the middle of the face, which leaves a detector some surroundings
# Takes RGB pixels, the 68 landmarks in them, and their pixels per centimetre.
Degradation = Callable[[np.ndarray, np.ndarray, float, Generator], np.ndarray]


def close_up(found: Found) -> Found:
    """The face without the rest of its region."""
    pixels, origin, step = found.region
    centre = found.region.locate(found.fit.camera.project(PIVOT)[:2])
    reach = _REACH_CM * found.fit.camera.scale / step
    low = np.clip(centre - reach, 0, np.subtract(pixels.shape[1::-1], 1)).astype(int)
    high = np.maximum(centre + reach, low + 1).astype(int)
    kept = pixels[low[1] : high[1], low[0] : high[0]].copy()
    return found._replace(region=Region(kept, origin + step * low, step))


def changed(found: Found, degradation: Degradation, rng: Generator) -> Found:
    region = found.region
    scale = found.fit.camera.scale / float(region.step.mean())
    pixels = degradation(region.pixels, region.locate(found.landmarks), scale, rng)
    return found._replace(region=region._replace(pixels=pixels))


def degraded(found: Found, rng: Generator) -> Found:
    """With one flaw, or now and then two, of any strength."""
    for choice in np.sort(rng.choice(len(FLAWS), 1 + (rng.random() < 0.2), replace=False)):
        found = changed(found, FLAWS[choice], rng)
    return found


def in_profile(found: Found, model: ShapeModel, rng: Generator) -> Found:
    """A near-frontal face, drawn from the side that it shows better, and then aligned imperfectly."""
    skin = lift(found.region, model.grid.at(found.fit.shape), found.fit.camera, _SKIN_SIZE).texture
    # One photo says little of the profile's line, and the alignment of the profile finds only some of it.
    unknown = np.zeros_like(found.fit.shape)
    unknown[:IDENTITY_LENGTH] = rng.normal(0, 0.6, IDENTITY_LENGTH)
    vertices = model.grid.at(found.fit.shape + unknown)
    yaw = math.copysign(rng.uniform(60, 95), found.fit.camera.turn)
    camera = Camera(rotation_of(yaw, rng.normal(0, 7), 0), _DRAWN_SIZE / WINDOW_CM, np.zeros(2))
    camera = camera._replace(shift=_DRAWN_SIZE / 2 - camera.project(PIVOT)[:2])
    light = camera.rotation.T @ (rng.normal(0, 0.5), rng.normal(0.5, 0.3), 1.0)
    lit = _bytes(shade(skin, vertices, light, rng.uniform(0.6, 1)))
    drawn, covered = render(camera.project(vertices), lit, _DRAWN_SIZE, _DRAWN_SIZE)
    region = Region(cv2.copyTo(drawn, covered.view(np.uint8), _material(drawn, rng)), np.zeros(2), np.ones(2))
    fit = Fit(camera, found.fit.shape + unknown / 3)
    landmarks = model.markup.seen(Fit(camera, found.fit.shape + unknown))[:, :2]
    return misaligned(found._replace(region=region, fit=fit, landmarks=landmarks), rng)


def misaligned(found: Found, rng: Generator) -> Found:
    """With the camera off by about as much as the alignment errs."""
    camera, (yaw, pitch, roll, growth, *shift) = found.fit.camera, rng.standard_normal(6)
    rotation = rotation_of(0, 0, 1.5 * roll) @ camera.rotation @ rotation_of(4 * yaw, 3 * pitch, 0)
    moved = camera._replace(rotation=rotation, scale=camera.scale * math.exp(0.02 * growth))
    # It pivots about the middle of the face, which the alignment places best.
    offset = (camera.project(PIVOT) - moved.project(PIVOT))[:2] + 0.15 * camera.scale * np.array(shift)
    return found._replace(fit=Fit(moved._replace(shift=moved.shift + offset), found.fit.shape))


def relit(pixels: np.ndarray, landmarks: np.ndarray, scale: float, rng: Generator) -> np.ndarray:
    """Under another light and another camera's tones, none of which hides anything."""
    exposure = np.exp(rng.normal(-0.1, 0.2) + rng.normal(0, 0.06, 3))
    tones = 255 * exposure * np.linspace(0, 1, 256)[:, None] ** math.exp(rng.normal(0, 0.2))
    light = cv2.resize(np.exp(rng.normal(0, 0.2, (4, 4))).astype(np.float32), pixels.shape[1::-1])
    pixels = cv2.multiply(cv2.LUT(pixels, _bytes(tones)[None]), cv2.merge([light] * 3), dtype=cv2.CV_8U)
    if rng.random() < 0.1:
        pixels = cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return pixels


def _covered(pixels: np.ndarray, landmarks: np.ndarray, scale: float, rng: Generator) -> np.ndarray:
    """By something anywhere on the face, such as a hand, a microphone or a label."""
    centre = landmarks[rng.integers(68)] + rng.normal(0, scale, 2)
    box = (centre.tolist(), (scale * rng.uniform(2, 14, 2)).tolist(), rng.uniform(0, 180))
    shape = np.zeros(pixels.shape[:2], np.uint8)
    if rng.random() < 0.5:
        cv2.ellipse(shape, box, 255, -1)
    else:
        cv2.fillConvexPoly(shape, cv2.boxPoints((*box[:2], box[2] * rng.integers(2))).astype(np.int32), 255)
    return _overlaid(pixels, shape, _material(pixels, rng), scale, rng)


def _masked(pixels: np.ndarray, landmarks: np.ndarray, scale: float, rng: Generator) -> np.ndarray:
    """By a mask or a scarf, from the nose down."""
    ear = rng.integers(1, 5)
    outline = landmarks[np.r_[ear : 17 - ear, rng.choice([28, 29, 30, 33]), 30]]
    outline = outline + rng.normal(0, 0.4 * scale, outline.shape)
    shape = np.zeros(pixels.shape[:2], np.uint8)
    cv2.fillConvexPoly(shape, cv2.convexHull(outline.astype(np.int32)), 255)
    return _overlaid(pixels, shape, _material(pixels, rng), scale, rng)


def _in_sunglasses(pixels: np.ndarray, landmarks: np.ndarray, scale: float, rng: Generator) -> np.ndarray:
    eyes = landmarks[36:48].reshape(2, 6, 2).mean(axis=1) + np.array([0, rng.uniform(0, 0.6) * scale])
    across = eyes[1] - eyes[0]
    size = (max(math.hypot(*across), 3 * scale) * rng.uniform(0.75, 1.05), rng.uniform(3, 5.5) * scale)
    shape = np.zeros(pixels.shape[:2], np.uint8)
    for eye in eyes:
        cv2.ellipse(shape, (eye.tolist(), size, math.degrees(math.atan2(*across[::-1]))), 255, -1)
    frame = np.array([landmarks[0], *eyes, landmarks[16]]) - (0, scale)
    cv2.polylines(shape, [frame.astype(np.int32)], False, 255, max(1, round(rng.uniform(0.1, 0.7) * scale)))
    seen_through, reflected = rng.uniform(0, 0.25, 2)
    lenses = cv2.addWeighted(pixels, seen_through, _material(pixels, rng), reflected, rng.uniform(0, 20))
    return _overlaid(pixels, shape, lenses, scale, rng)


def _material(pixels: np.ndarray, rng: Generator) -> np.ndarray:
    """Plain, shaded or patterned, in any colour or in one that the photo has."""
    own = pixels[rng.integers(pixels.shape[0]), rng.integers(pixels.shape[1])]
    colour = (own, rng.uniform(0, 255, 3), rng.uniform(0, 255) + rng.normal(0, 10, 3))[rng.integers(3)]
    pattern = rng.normal(0, rng.choice([0, 8, 40]), (*rng.integers(2, 40, 2), rng.choice([1, 3])))
    return cv2.resize(_bytes(colour + pattern), pixels.shape[1::-1])


def _overlaid(
    pixels: np.ndarray, shape: np.ndarray, material: np.ndarray, scale: float, rng: Generator
) -> np.ndarray:
    cover = cv2.GaussianBlur(shape, (0, 0), rng.uniform(0.02, 0.2) * scale).astype(np.float32) / 255
    return cv2.blendLinear(material, pixels, cover, 1 - cover)


def _blurred(pixels: np.ndarray, landmarks: np.ndarray, scale: float, rng: Generator) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), _between(0.12, 1.0, rng) * scale)


def _shaken(pixels: np.ndarray, landmarks: np.ndarray, scale: float, rng: Generator) -> np.ndarray:
    length, angle = _between(0.5, 3.5, rng) * scale, rng.uniform(0, math.pi)
    end = np.rint(length / 2 * np.array([math.cos(angle), math.sin(angle)])).astype(int)
    trail = np.zeros(2 * np.abs(end[::-1]) + 1, np.float32)
    cv2.line(trail, (np.abs(end) - end).tolist(), (np.abs(end) + end).tolist(), 1)
    return cv2.filter2D(pixels, -1, trail / trail.sum())


def _tiny(pixels: np.ndarray, landmarks: np.ndarray, scale: float, rng: Generator) -> np.ndarray:
    """Shrunk, and enlarged again smoothly or in blocks."""
    size = np.ceil(np.multiply(pixels.shape[1::-1], min(1.0, _between(0.6, 3.5, rng) / scale))).astype(int)
    small = cv2.resize(pixels, size.tolist(), interpolation=cv2.INTER_AREA)
    enlarging = rng.choice([cv2.INTER_LINEAR, cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_NEAREST_EXACT])
    small = _as_jpeg(small, rng.uniform(50, 95)) if rng.random() < 0.4 else small
    return cv2.resize(small, pixels.shape[1::-1], interpolation=int(enlarging))


def _dark(pixels: np.ndarray, landmarks: np.ndarray, scale: float, rng: Generator) -> np.ndarray:
    pixels = cv2.convertScaleAbs(pixels, alpha=_between(0.02, 0.3, rng))
    pixels = _with_noise(pixels, rng.uniform(0.5, 4), rng) if rng.random() < 0.3 else pixels
    return _as_jpeg(pixels, rng.uniform(60, 95)) if rng.random() < 0.3 else pixels


def _overexposed(pixels: np.ndarray, landmarks: np.ndarray, scale: float, rng: Generator) -> np.ndarray:
    return cv2.convertScaleAbs(pixels, alpha=_between(1.3, 4, rng), beta=rng.uniform(0, 60))


def _noisy(pixels: np.ndarray, landmarks: np.ndarray, scale: float, rng: Generator) -> np.ndarray:
    return _with_noise(pixels, _between(1.2, 12, rng) * scale, rng)


def _compressed(pixels: np.ndarray, landmarks: np.ndarray, scale: float, rng: Generator) -> np.ndarray:
    return _as_jpeg(pixels, _between(1, 25, rng))


def _with_noise(pixels: np.ndarray, spread: float, rng: Generator) -> np.ndarray:
    noise = rng.standard_normal((*pixels.shape[:2], rng.choice([1, 3])), np.float32)
    return _bytes(pixels + np.float32(spread) * noise)


def _as_jpeg(pixels: np.ndarray, quality: float) -> np.ndarray:
    data = cv2.imencode(
        ".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, int(quality)]
    )
    return np.asarray(cv2.imdecode(data[1], cv2.IMREAD_COLOR_RGB))


def _bytes(levels: np.ndarray) -> np.ndarray:
    return np.rint(levels.clip(0, 255)).astype(np.uint8)


def _between(least: float, most: float, rng: Generator) -> float:
    """Evenly on a logarithmic scale."""
    return math.exp(rng.uniform(math.log(least), math.log(most)))


# In the order in which they befall a photo.
FLAWS: tuple[Degradation, ...] = (
    _masked,
    _in_sunglasses,
    _covered,
    _blurred,
    _shaken,
    _tiny,
    _overexposed,
    _dark,
    _noisy,
    _compressed,
)
