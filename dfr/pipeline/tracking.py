"""Following a clip's subject among other faces, and choosing the frames that cover their poses.

From frame to frame, a face is followed by its place, size and colours. A signature would drop the frames that
are hard to recognise, which are the ones to be measured. It only joins whole tracks, where a face was lost,
covered or cut away from.
"""

import math
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import linear_sum_assignment

from dfr.faces.crops import Window, region_of
from dfr.faces.decode import Photo
from dfr.faces.detector import prominence, whole_of
from dfr.faces.video import Video
from dfr.geometry.profile_net import window_of
from dfr.matching.tiles import Signatures, score_pairs
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation, Face
from dfr.pipeline.found import Found
from dfr.status import ImageError

CELL_DEGREES = 10  # of yaw and of pitch, with one frame kept for each cell
_FRAMES_EXAMINED, _FRAME_RATES = 1000, (5, 30)  # a longer clip is looked at less often, within these rates
_MOST_FACES, _MOST_PEOPLE = 6, 16  # in a frame, and among whom the subject is chosen
_THOROUGH_MS = 1000  # between the slow searches of a picture that seems empty
_LOST_MS = 500  # for so long, a lost face is expected to go on as it moved
_FACE_SHARE = 0.7  # of the aligner's crop
_SAME_FACE, _MOST_SHIFT, _CROWDED = 0.3, 0.8, 1.0  # distances, in sides of a face
_MOST_GROWTH = 1.5
_MOST_UNLIKE = 0.3  # the Hellinger distance between a head's colours in two frames
# Strangers in one room score higher than the threshold allows for, and a person in one clip far higher.
_JOINING_THRESHOLDS, _JOINING_PAIRS = 2.25, 5
_IMPOSSIBLE = 1e3

Cell = tuple[int, int]


class Frame(NamedTuple):
    time: int  # milliseconds
    box: tuple[int, ...]  # left, top, right, bottom


class _Sighting(NamedTuple):
    frame: Frame
    found: Found
    head: Window
    prominence: float
    colours: np.ndarray


class _Choice(NamedTuple):
    """The frame nearest to the middle of its cell wins. The sharpest or surest would flatter the results."""

    off_middle: float
    frame: Frame
    pose: tuple[float, float]


class _Track:
    """One face for as long as it stays in plain sight, or several such tracks of one person."""

    def __init__(self, first: _Sighting) -> None:
        self.start, self.end = first.frame.time, first.frame.time
        self.entrance = self.head = first.head
        self.colours, self.speed, self.prominence = first.colours, np.zeros(2), 0.0
        self.choices: dict[Cell, _Choice] = {}
        self.faces: dict[Cell, Face] = {}

    def expected(self, time: int) -> Window:
        x, y = self.head[:2] + self.speed * (time - self.end)
        return self.head._replace(x=x, y=y)

    def cost(self, seen: _Sighting) -> float:
        expected = self.expected(seen.frame.time)
        shares = (
            math.dist(expected[:2], seen.head[:2]) / expected.side / _MOST_SHIFT,
            abs(math.log(seen.head.side / expected.side, _MOST_GROWTH)),
            math.sqrt(max(1 - self.colours @ seen.colours, 0)) / _MOST_UNLIKE,
        )
        return sum(shares) if max(shares) < 1 else _IMPOSSIBLE

    def add(self, seen: _Sighting, extractor: Extractor) -> None:
        if elapsed := seen.frame.time - self.end:
            self.speed = (self.speed + np.subtract(seen.head[:2], self.head[:2]) / elapsed) / 2
        self.end, self.head, self.colours = seen.frame.time, seen.head, seen.colours
        self.prominence += seen.prominence
        pose = seen.found.pose[:2]
        cell = round(pose[0] / CELL_DEGREES), round(pose[1] / CELL_DEGREES)
        self._offer(cell, _Choice(math.dist(pose, np.multiply(cell, CELL_DEGREES)), seen.frame, pose))
        if cell not in self.faces:
            self.faces[cell] = extractor.face(seen.found)

    def join(self, other: "_Track") -> None:
        self.prominence, self.faces = self.prominence + other.prominence, other.faces | self.faces
        for cell, choice in other.choices.items():
            self._offer(cell, choice)

    def frames(self) -> list[Frame]:
        """A head that rests on the border of two cells gets one frame."""
        kept: list[_Choice] = []
        for choice in sorted(self.choices.values()):
            if all(math.dist(choice.pose, other.pose) > CELL_DEGREES / 3 for other in kept):
                kept.append(choice)
        return sorted(choice.frame for choice in kept)

    def _offer(self, cell: Cell, choice: _Choice) -> None:
        self.choices[cell] = min(self.choices.get(cell, choice), choice)


class Tracker:
    """Takes one clip."""

    def __init__(self, extractor: Extractor) -> None:
        self._extractor = extractor
        self._box: np.ndarray | None = None
        self._tracks: list[_Track] = []
        self._open: list[_Track] = []
        self._searched = -_THOROUGH_MS

    def watch(self, video: Video, box: np.ndarray | None = None) -> None:
        """The subject is the person who is most prominent over the whole clip, or who first appears in `box`.

        Raises ImageError at damage. The frames before it stay.
        """
        step = 1000 / float(np.clip(_FRAMES_EXAMINED / max(video.seconds, 1), *_FRAME_RATES))
        self._box, previous = box, -math.inf
        for time in video.times():
            if time - previous >= 0.9 * step:
                self._open = [track for track in self._open if track.end >= min(previous, time - _LOST_MS)]
                self._link(list(self._sightings(Photo.of_pixels(video.pixels()), time)), time)
                previous = time

    def frames(self) -> list[Frame]:
        """Those of the subject that are kept, in the order of time."""
        tracks, box = sorted(self._tracks, key=lambda track: -track.prominence), self._box
        if box is not None:
            named = [track for track in self._tracks if _is_in(track.entrance, box)][:1]
            tracks = named and named + [track for track in tracks if track not in named]
        people: list[list[_Track]] = []  # the first track of each takes in the others
        for track in tracks:
            scores = [self._likeness(track, person) for person in people]
            if max(scores, default=0) >= _JOINING_THRESHOLDS:
                (person := people[int(np.argmax(scores))]).append(track)
                person[0].join(track)
            elif len(people) < _MOST_PEOPLE:
                people.append([track])
        wholes = [person[0] for person in (people if box is None else people[:1])]
        return max(wholes, key=lambda track: track.prominence).frames() if wholes else []

    def _likeness(self, track: _Track, person: list[_Track]) -> float:
        """In multiples of the pipeline's threshold, from the pairs of faces that are nearest in pose."""
        if any(track.start <= other.end and other.start <= track.end for other in person):
            return 0
        pairs = sorted(product(track.faces, person[0].faces), key=lambda cells: math.dist(*cells))
        sides = zip((track, person[0]), zip(*pairs[:_JOINING_PAIRS], strict=True), strict=True)
        ours, theirs = (Signatures.of_faces([side.faces[cell] for cell in cells]) for side, cells in sides)
        scoring = self._extractor.pipeline.scoring
        return float(np.median(np.nan_to_num(score_pairs(scoring, ours, theirs))) / (scoring.threshold or 1))

    def _sightings(self, photo: Photo, time: int) -> Iterator[_Sighting]:
        expected = [track.expected(time) for track in self._open]
        heads: list[Window] = []
        for face in self._extractor.finder.detector.upright(photo, expected)[:_MOST_FACES]:
            seen = self._sighting(photo, time, face.window.box)
            if seen and not any(_are_near(seen.head, other, _SAME_FACE) for other in heads):
                heads.append(seen.head)
                yield seen
        # A face that the quick search has only just lost is sought as in a photo.
        if not heads and (expected or time - self._searched >= _THOROUGH_MS):
            self._searched = time
            if seen := self._sighting(photo, time, None):
                yield seen

    def _sighting(self, photo: Photo, time: int, box: np.ndarray | None) -> _Sighting | None:
        """The box is rounded first, so that extraction will find this very pose."""
        finder = self._extractor.finder
        try:
            box = np.rint(finder.subject(photo, Annotation()).box if box is None else box)
            found = finder.subject(photo, Annotation(box))
        except ImageError:
            return None
        head = window_of(found.fit.camera)
        head = head._replace(side=_FACE_SHARE * head.side)
        frame = Frame(time, tuple(map(int, box)))
        return _Sighting(frame, found, head, prominence(head, whole_of(photo)), _colours(photo, head))

    def _link(self, sightings: list[_Sighting], time: int) -> None:
        """Faces that may cover each other are not kept, and end their tracks, which could change places."""
        costs = [[track.cost(seen) for seen in sightings] for track in self._open]
        table = np.reshape(costs, (len(self._open), len(sightings)))
        pairs = zip(*linear_sum_assignment(table), strict=True)
        linked = {place: self._open[number] for number, place in pairs if table[number, place] < _IMPOSSIBLE}
        for place, seen in enumerate(sightings):
            track = linked.get(place)
            hidden = [each for each in self._open if each not in linked.values() and each.end > each.start]
            others = [each.head for each in sightings if each is not seen]
            # A new face in the place of a lost one is a cut, or the same face in another light.
            others += [each.expected(time) for each in hidden if track]
            if any(_are_near(seen.head, other, _CROWDED) for other in others):
                covered = [each for each in hidden if _are_near(seen.head, each.expected(time), _CROWDED)]
                self._open = [each for each in self._open if each is not track and each not in covered]
                continue
            if track is None:
                self._open = [each for each in self._open if not _are_near(seen.head, each.head, _CROWDED)]
                self._tracks.append(track := _Track(seen))
                self._open.append(track)
            track.add(seen, self._extractor)


def _are_near(first: Window, second: Window, sides: float) -> bool:
    return math.dist(first[:2], second[:2]) < sides * (first.side + second.side) / 2


def _is_in(head: Window, box: np.ndarray) -> bool:
    return bool((box[:2] <= head[:2]).all() and (head[:2] <= box[2:]).all())


def _colours(photo: Photo, head: Window) -> np.ndarray:
    """The roots of histograms of the hair, the face and the neck with the clothes, as one unit vector."""
    window = head._replace(y=head.y + 0.15 * head.side, side=1.5 * head.side, angle=0)
    pixels = cv2.cvtColor(region_of(photo, window, 48).crop(window, 48), cv2.COLOR_RGB2LAB)
    low, high = np.array([0, 96, 96]), np.array([255, 160, 160])
    bands = []
    for band in np.split(pixels[:, 12:36].clip(low, high), 3):
        counts = np.histogramdd(band.reshape(-1, 3), 8, list(zip(low, high + 1, strict=True)))[0]
        bands.append(gaussian_filter(counts, 0.5).ravel())
    return np.sqrt(np.concatenate(bands) / np.sum(bands))
