"""Whether two files hold one photo, by laying one over the other.

Two shots of one sitting have the same backdrop and nearly the same face. Only in a copy do the face and what
surrounds it all fit under one affine map.
"""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from dfr.faces.crops import Region, Window, region_of
from dfr.faces.decode import Photo
from dfr.geometry.markup import MIRRORED

# The most that copies differ by: after heavy compression, after light, and after resampling alone.
_HEAVY_LOSS, _LIGHT_LOSS, _NO_LOSS = 0.2, 0.15, 0.05
_LIGHT_STEP = 15  # a JPEG's mean quantisation step, at a quality of about 87
_SAME_FRAME = 0.98
MOST_LANDMARK_DISTANCE = 0.07
_SIZE = 96  # pixels across the compared square, or as many as the smaller photo has
_SURROUNDINGS = 1.8  # that square's side, in faces
_LEAST_SHOWN = 0.1  # of that square, in both photos
_LEAST_CORRELATION = 0.4  # that the landmarks' own rough fit gives a copy
_LOOKS, _HOPELESS = 3, 0.6  # how often the fit is refined, and the difference at which that is given up
_FLAT = 0.5  # added to the detail of each place, so that a plain wall's noise does not count
_STEPS = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 1e-4)


class Picture:
    """A photo, and the 68 landmarks of the face that it is filed for."""

    def __init__(self, photo: Photo, landmarks: np.ndarray) -> None:
        self.photo, self.landmarks = photo, landmarks.astype(float)
        x, y = self.landmarks.mean(axis=0)
        self.window = Window(x, y, _SURROUNDINGS * np.ptp(self.landmarks, axis=0).max())

    @property
    def coarseness(self) -> float:
        """A JPEG's mean quantisation step, 0 for a lossless file, and a usual JPEG's for any other."""
        steps = self.photo.jpeg_steps
        return 0.0 if self.photo.is_lossless else 2.0 * _LIGHT_STEP if steps is None else float(steps.mean())

    @cached_property
    def grey(self) -> Region:
        wider = self.window._replace(side=1.5 * self.window.side)
        region = region_of(self.photo, wider, 3 * _SIZE // 2)
        return region._replace(pixels=cv2.cvtColor(region.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32))


class Overlay(NamedTuple):
    to_second: np.ndarray  # 3 × 3, from the first photo's pixels to the second's
    difference: float  # what is left where they differ most, as a share of the detail there

    @property
    def is_mirrored(self) -> bool:
        return bool(np.linalg.det(self.to_second) < 0)


def landmark_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(2, ...) distances between (..., 68, 2) landmarks, as they are and with the first mirrored.

    Place, size and roll do not count. The unit is the landmarks' own spread.
    """
    ours, theirs = (points @ [1, 1j] for points in (first, second))
    ours, theirs = (points - points.mean(axis=-1, keepdims=True) for points in (ours, theirs))
    fits = np.abs([np.vecdot(ours, theirs), np.vecdot(ours[..., MIRRORED].conj(), theirs)])
    fits /= np.linalg.norm(ours, axis=-1) * np.linalg.norm(theirs, axis=-1)
    return np.sqrt((1 - fits**2).clip(0))


def as_copies(first: Picture, second: Picture) -> Overlay | None:
    """How one lies over the other, perhaps mirrored, if they are the same photo."""
    distances = landmark_distances(first.landmarks, second.landmarks)
    for mirrored in np.argsort(distances):
        if distances[mirrored] <= MOST_LANDMARK_DISTANCE:
            fit = _overlay(first, second, bool(mirrored))
            if fit and fit.difference <= _allowed(first, second, fit.to_second):
                return fit
    return None


def share_within(ours: Picture, theirs: Picture, to_theirs: np.ndarray) -> float:
    """How much of our photo the other shows."""

    def corners(picture: Picture) -> np.ndarray:
        return (np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * picture.photo.size - 0.5).astype(np.float32)

    frame = cv2.transform(corners(ours)[None], to_theirs[:2])[0]
    return cv2.intersectConvexConvex(frame, corners(theirs))[0] / cv2.contourArea(frame)


def _allowed(first: Picture, second: Picture, to_second: np.ndarray) -> float:
    """The difference that the files' own losses explain. More means two shots, if only a moment apart."""
    if first.photo.is_lossless and second.photo.is_lossless:
        shares = share_within(first, second, to_second), share_within(second, first, np.linalg.inv(to_second))
        return _LIGHT_LOSS if min(shares) >= _SAME_FRAME else _NO_LOSS
    return _LIGHT_LOSS if max(first.coarseness, second.coarseness) < _LIGHT_STEP else _HEAVY_LOSS


def _overlay(first: Picture, second: Picture, mirrored: bool) -> Overlay | None:
    to_second = _similarity(first.landmarks, second.landmarks, mirrored)
    size = int(np.clip(first.window.side * min(scale_of(to_second), 1), 24, _SIZE))
    to_first = np.vstack([first.window.to_photo(size), [0, 0, 1]])
    ours, we_show = _sample(first, to_first, size)
    for look in range(_LOOKS + 1):
        theirs, they_show = _sample(second, to_second @ to_first, size)
        if (shown := we_show & they_show).mean() < _LEAST_SHOWN:
            return None
        details = _detail(ours, shown), _detail(theirs, shown)
        if np.mean((details[0] * details[1])[shown]) < _LEAST_CORRELATION:
            return None
        difference = _difference(*details, shown)
        is_plain = difference < _allowed(first, second, to_second) / 2 or (look and difference > _HOPELESS)
        if is_plain or look == _LOOKS:
            break
        if (nudge := refine(*details)) is None:
            return None
        to_second = to_second @ to_first @ nudge @ np.linalg.inv(to_first)
    return Overlay(to_second, difference)


def refine(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray | None:
    """The 3 × 3 affine map from `ours` to `theirs`, which nearly fit. None if the search goes astray."""
    start = np.eye(2, 3, dtype=np.float32)
    try:
        _, nudge = cv2.findTransformECC(ours, theirs, start, cv2.MOTION_AFFINE, _STEPS, None, 3)  # type: ignore[call-overload]
    except cv2.error:
        return None
    return np.vstack([nudge, [0, 0, 1]])


def scale_of(matrix: np.ndarray) -> float:
    return float(np.sqrt(abs(np.linalg.det(matrix))))


def inside(size: tuple[int, int], to_photo: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Which pixels of a crop of this (height, width) lie within a photo of this (width, height)."""
    down, across = np.ogrid[: shape[0], : shape[1]]
    x, y = (row[0] * across + row[1] * down + row[2] for row in to_photo[:2])
    return (x > -0.01) & (y > -0.01) & (x < size[0] - 0.99) & (y < size[1] - 0.99)


def _similarity(first: np.ndarray, second: np.ndarray, mirrored: bool) -> np.ndarray:
    flip = np.diag([-1.0 if mirrored else 1.0, 1, 1])
    ours, theirs = (first[MIRRORED] * [-1, 1] if mirrored else first) @ [1, 1j], second @ [1, 1j]
    centred = ours - ours.mean()
    factor = np.vdot(centred, theirs - theirs.mean()) / np.vdot(centred, centred)
    shift = theirs.mean() - factor * ours.mean()
    return [[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]] @ flip


def _sample(picture: Picture, to_photo: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Equally smooth whatever the photo's size, with the pixels that are well inside it."""
    region = picture.grey
    smooth = cv2.GaussianBlur(region.pixels, (0, 0), 0.8 * scale_of(to_photo) / region.step.mean())
    shown = inside(picture.photo.size, to_photo, (size, size)).view(np.uint8)
    crop = region._replace(pixels=smooth).warp(to_photo[:2], (size, size))
    return crop, cv2.erode(shown, np.ones((5, 5), np.uint8)).view(bool)


def _around(values: np.ndarray, shown: np.ndarray, sigma: float) -> np.ndarray:
    weight = shown.astype(np.float32)
    blurred, share = (cv2.GaussianBlur(each, (0, 0), sigma) for each in (values * weight, weight))
    return blurred / np.maximum(share, 1e-3)


def _detail(crop: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """At unit contrast and without shading, so that exposure and colour do not count."""
    detail = (crop - _around(crop, shown, 3)) * shown
    return detail / max(detail[shown].std(), 1e-3)


def _difference(ours: np.ndarray, theirs: np.ndarray, shown: np.ndarray) -> float:
    left = _around((ours - theirs) ** 2, shown, 4) / (_around(ours**2 + theirs**2, shown, 4) / 2 + _FLAT)
    # A caption may cover a little of the surroundings, but a blink or a smile makes another photo.
    middle = (slice(len(left) // 4, -len(left) // 4),) * 2
    return float(np.sqrt(max(np.quantile(left[shown], 0.8), left[middle][shown[middle]].max(initial=0))))
