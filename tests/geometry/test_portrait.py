"""A portrait keeps what its photo shows, and turns it as the camera says."""

import cv2
import numpy as np
import pytest

from dfr.faces.decode import Photo
from dfr.geometry.portrait import Portrait
from dfr.geometry.studio import Studio

HAIR, BACKDROP = (200, 30, 30), (40, 90, 200)


@pytest.fixture(scope="module")
def portrait():
    """A rendered head before a blue wall, with red hair that stands 2.5 cm above its crown."""
    studio = Studio(3)
    person = studio.person()
    _, fit = studio.photo(person, 0)
    camera = fit.camera._replace(shift=fit.camera.shift + 72)
    head, covered = studio.head(person, camera, 400)
    reach = 2 * round(2.5 * camera.scale) + 1
    grown = cv2.dilate(covered.view(np.uint8), cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (reach, reach)))
    pixels = np.where(covered[..., None], head, BACKDROP)
    brow = round(camera.project(np.array([0.0, 7.0, 0.0]))[1])
    pixels[:brow][grown[:brow] > 0] = HAIR
    photo = Photo.of_pixels(pixels.clip(0, 255).astype(np.uint8))
    return Portrait.of(photo, fit._replace(camera=camera, shape=np.pad(fit.shape, (0, 100))))


def parts_of(picture):
    red, green, blue = np.moveaxis(picture.astype(int), -1, 0)
    is_hair, is_backdrop = red > 3 * green, blue > red + 60
    return is_hair, is_backdrop, ~is_hair & ~is_backdrop


@pytest.mark.parametrize("yaw", [-80, 0, 45])
def test_hair_keeps_its_height_and_the_backdrop_stays(portrait, yaw):
    is_hair, is_backdrop, _ = parts_of(picture := portrait.turned(yaw, 0))
    above_middle = (len(picture) / 2 - np.flatnonzero(is_hair.any(axis=1))[0]) / portrait.scale
    assert 14.3 < above_middle < 16.5  # a bald crown is at 13
    assert is_backdrop[:3].all() and is_backdrop[: len(picture) // 2, 0 if yaw > 0 else -1].all()


def test_positive_yaw_points_the_face_left_and_positive_pitch_lifts_the_hairline(portrait):
    left, right = (np.nonzero(parts_of(portrait.turned(yaw, 0))[0])[1].mean() for yaw in (70, -70))
    assert left > right + 5 * portrait.scale  # the hair is behind the face
    up, down = (parts_of(portrait.turned(0, pitch))[0].sum() for pitch in (30, -30))
    assert down > 1.5 * up


def test_a_smaller_face_is_the_same_picture_shrunk(portrait):
    small, whole = portrait.turned(30, 10, 30), portrait.turned(30, 10)
    assert small.shape == (68, 68, 3)
    assert np.abs(small.mean(axis=(0, 1)) - whole.mean(axis=(0, 1))).max() < 1
