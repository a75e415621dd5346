"""BlazeFace, and the order in which a photo is searched."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from dfr.faces.blaze import BlazeNetwork
from dfr.faces.crops import Window, region_of
from dfr.faces.decode import Photo
from dfr.faces.downloads import FULL_RANGE, SHORT_RANGE
from dfr.faces.runtime import Network, read_model

MIN_SCORE = 0.4
_PIXELS = (1 / 127.5, -1.0)
_SAME_FACE_OVERLAP = 0.3
_SHORT_RANGE_SMALLEST = 0.22  # of the photo's longer side; the network misses smaller faces
_SMALLEST_TILE = 256
_PADDING = 1.6


class Detection(NamedTuple):
    window: Window
    score: float


class BlazeFace:
    def __init__(self, network: Network | BlazeNetwork, grids: tuple[tuple[int, int], ...]) -> None:
        """`grids` has the cells per side and anchors per cell of each output layer."""
        self._network, self._size = network, network.size
        centres = [(np.mgrid[:cells, :cells][::-1].reshape(2, -1).T + 0.5) / cells for cells, _ in grids]
        repeated = [np.repeat(c, anchors, axis=0) for c, (_, anchors) in zip(centres, grids, strict=True)]
        self._anchors = np.concatenate(repeated) * self._size - 0.5

    def __call__(self, photo: Photo, window: Window) -> list[Detection]:
        crop = region_of(photo, window, self._size).crop(window, self._size)
        offsets, logits = self._network(crop)
        hits = np.flatnonzero(logits[:, 0] > math.log(MIN_SCORE / (1 - MIN_SCORE)))
        scores = 1 / (1 + np.exp(-logits[hits, 0]))
        offsets = offsets[hits]
        squares = np.column_stack([offsets[:, :2] + self._anchors[hits], offsets[:, 2]])
        to_photo = window.to_photo(self._size)
        found = []
        for group in _overlapping_groups(squares, scores):
            share = scores[group] / scores[group].sum()
            x, y, side = share @ squares[group]
            eyes = share @ (offsets[group, 6:8] - offsets[group, 4:6])
            down = share @ (offsets[group, 10:12] - (offsets[group, 4:6] + offsets[group, 6:8]) / 2)
            # The eyes nearly coincide in a profile, and the line down to the mouth then decides.
            angle = math.atan2(eyes[1] - down[0], eyes[0] + down[1])
            centre = to_photo @ (x, y, 1.0)
            face = Window(centre[0], centre[1], side * window.side / self._size, window.angle + angle)
            found.append(Detection(face, float(scores[group].max())))
        return found


class Detector:
    def __init__(self, networks: dict[str, bytes]) -> None:
        self._networks = networks
        network = BlazeNetwork(read_model(networks[SHORT_RANGE], ".tflite"), _PIXELS)
        self._short_range = BlazeFace(network, ((16, 2), (8, 6)))

    @cached_property
    def _full_range(self) -> BlazeFace:
        return BlazeFace(Network(read_model(self._networks[FULL_RANGE], ".tflite"), _PIXELS), ((48, 1),))

    def searches(self, photo: Photo) -> Iterator[list[Detection]]:
        """Ever more thorough searches, each with the likeliest subject first. Most photos need one."""
        whole = whole_of(photo)
        near = self._short_range(photo, whole)
        is_portrait = any(face.window.side > _SHORT_RANGE_SMALLEST * whole.side for face in near)
        if is_portrait:
            yield _by_prominence(near, whole)
        yield _by_prominence(near + self._full_range(photo, whole), whole)
        # A face that touches the edges is found only with a margin.
        padded = whole._replace(side=_PADDING * whole.side)
        yield _by_prominence(self._short_range(photo, padded), whole)
        for degrees in (90, -90, 180, 45, -45):
            turned = whole._replace(side=1.15 * whole.side, angle=math.radians(degrees))
            found = self._short_range(photo, turned) or self._full_range(photo, turned)
            yield _by_prominence(found, whole)
        for divisions in (3, 8):
            found = [face for tile in _tiles(photo, divisions) for face in self._full_range(photo, tile)]
            yield _by_prominence(found, whole)

    def upright(self, photo: Photo, expected: Sequence[Window] = ()) -> list[Detection]:
        """The faces that either network finds in the whole photo, or on a closer look where `expected`."""
        whole = whole_of(photo)
        found = self._short_range(photo, whole) + self._full_range(photo, whole)
        for place in expected:
            if not any(math.dist(place[:2], face.window[:2]) < place.side / 2 for face in found):
                found += self._short_range(photo, place._replace(side=2.5 * place.side))
        return _by_prominence(found, whole)

    def every_face(self, photo: Photo) -> Iterator[Detection]:
        """All that may be a face in a group photo, whichever way up. One face may come more than once."""
        whole = whole_of(photo)
        # A face that is cut by the frame is found only by a window that reaches well beyond it.
        large = [whole, whole._replace(side=_PADDING * whole.side), *_tiles(photo, 2, to_edges=True)]
        small = [whole, *_tiles(photo, 3, to_edges=True), *_tiles(photo, 8, to_edges=True)]
        for degrees in (0, 90, -90, 180):
            found = [
                face
                for network, windows in ((self._short_range, large), (self._full_range, small))
                for window in windows
                for face in network(photo, window._replace(angle=math.radians(degrees)))
            ]
            yield from sorted(found, key=lambda face: -face.score)


def _tiles(photo: Photo, divisions: int, *, to_edges: bool = False) -> list[Window]:
    """Overlapping squares, `divisions` to the longer side. `to_edges` centres the outer ones on the frame."""
    side = 1.25 * max(photo.size) / divisions
    if side < _SMALLEST_TILE and divisions > 2:
        return []
    counts = [math.ceil(length * divisions / max(photo.size)) for length in photo.size]
    xs, ys = (
        (np.arange(n + 1) if to_edges else np.arange(n) + 0.5) * length / n
        for n, length in zip(counts, photo.size, strict=True)
    )
    return [Window(x, y, side) for x in xs for y in ys]


def whole_of(photo: Photo) -> Window:
    width, height = photo.size
    return Window((width - 1) / 2, (height - 1) / 2, max(width, height))


def _overlapping_groups(squares: np.ndarray, scores: np.ndarray) -> Iterator[np.ndarray]:
    """The rows of (x, y, side) that show one face, best score first."""
    left = np.argsort(-scores, kind="stable")
    left = left[squares[left, 2] > 1]
    while len(left):
        best, others = squares[left[0]], squares[left]
        span = (others[:, 2:] + best[2]) / 2 - np.abs(others[:, :2] - best[:2])
        shared = span.clip(0, np.minimum(others[:, 2:], best[2])).prod(axis=1)
        same = shared > _SAME_FACE_OVERLAP * (others[:, 2] ** 2 + best[2] ** 2 - shared)
        yield left[same]
        left = left[~same]


def prominence(face: Window, whole: Window) -> float:
    """The face's side × a Gaussian of its distance from the centre (σ = 1/4 photo)."""
    return face.side * math.exp(-8 * (math.dist(face[:2], whole[:2]) / whole.side) ** 2)


def _by_prominence(found: list[Detection], whole: Window) -> list[Detection]:
    """Distinct faces, by score × prominence."""
    if len(found) < 2:
        return found
    squares, scores = np.array([face.window[:3] for face in found]), np.array([face.score for face in found])
    distinct = [group[0] for group in _overlapping_groups(squares, scores)]
    faces = (found[index] for index in distinct)
    return sorted(faces, key=lambda face: -face.score * prominence(face.window, whole))
