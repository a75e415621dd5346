"""Following a clip's subject among other faces, and choosing the frames that cover their poses.

Faces are linked by place, size and colour, and never by a signature: that would drop the frames that are
hard to recognise, which are the ones to be measured.
"""

import math
from collections import deque
from collections.abc import Iterator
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
from dfr.pipeline.face import Hints
from dfr.pipeline.finder import FaceFinder
from dfr.status import ImageError

CELL_DEGREES = 10  # of yaw and of pitch, with one frame kept for each cell
_FRAMES_EXAMINED, _FRAME_RATES = 1000, (5, 30)  # a longer clip is looked at less often, within these rates
_MOST_FACES = 6  # in a frame
_THOROUGH_MS = 1000  # between the slow searches of a picture that seems empty
_RECENT_MS = 500  # for so long, a lost face is expected to go on as it moved
_LOOKS = 60  # remembered of a face
_LIKE_RECENT, _LIKE = 0.5, 0.33  # the most that colours may differ: near the expected place, and elsewhere
_NEAR = 0.8  # of a face's side
_CROWDED = 1.0  # faces this near, by their mean side, may cover each other
_IMPOSSIBLE = 1e3
_FACE_SHARE = 0.7  # of the aligner's crop


class Frame(NamedTuple):
    time: int  # milliseconds
    box: tuple[int, ...]  # left, top, right, bottom


class _Sighting(NamedTuple):
    frame: Frame
    head: Window
    pose: tuple[float, float]  # yaw and pitch
    prominence: float
    colours: np.ndarray


class _Track:
    """One face through the clip. `cells` has the sighting nearest to the middle of each cell of poses."""

    def __init__(self, first: _Sighting) -> None:
        self.first = self.last = first
        self.speed, self.prominence = np.zeros(2), 0.0
        self.cells: dict[tuple[int, int], tuple[float, Frame, tuple[float, float]]] = {}
        self._looks = deque([first.colours], _LOOKS)

    def expected(self, time: int) -> Window:
        x, y = self.last.head[:2] + self.speed * min(time - self.last.frame.time, _RECENT_MS)
        return self.last.head._replace(x=x, y=y)

    def cost(self, seen: _Sighting, is_recent: bool) -> float:
        expected = self.expected(seen.frame.time)
        shift = math.dist(expected[:2], seen.head[:2]) / expected.side
        growth = abs(math.log(seen.head.side / expected.side))
        unlike = self._unlikeness(seen)
        if unlike > (_LIKE_RECENT if is_recent and shift < _NEAR and growth < 0.4 else _LIKE):
            return _IMPOSSIBLE
        return 4 * unlike + 0.5 * min(shift, 2) + growth

    def add(self, seen: _Sighting, is_crowded: bool) -> None:
        """A face that another may cover is followed, but neither kept nor learned from."""
        if elapsed := seen.frame.time - self.last.frame.time:
            self.speed = (self.speed + np.subtract(seen.head[:2], self.last.head[:2]) / elapsed) / 2
        self.last = seen
        self.prominence += seen.prominence
        if is_crowded:
            return
        if self._unlikeness(seen) > _LIKE / 3:
            self._looks.append(seen.colours)
        cell = round(seen.pose[0] / CELL_DEGREES), round(seen.pose[1] / CELL_DEGREES)
        # Choosing the sharpest or the surest frame would flatter the results.
        entry = math.dist(seen.pose, np.multiply(cell, CELL_DEGREES)), seen.frame, seen.pose
        self.cells[cell] = min(self.cells.get(cell, entry), entry)

    def frames(self) -> list[Frame]:
        """A head that rests on the border of two cells gets one frame."""
        kept: dict[Frame, tuple[float, float]] = {}
        for _, frame, pose in sorted(self.cells.values()):
            if all(math.dist(pose, other) > CELL_DEGREES / 3 for other in kept.values()):
                kept[frame] = pose
        return sorted(kept)

    def _unlikeness(self, seen: _Sighting) -> float:
        """The least Hellinger distance to how the face has looked."""
        return math.sqrt(max(1 - float((np.array(self._looks) @ seen.colours).max()), 0))


class Tracker:
    """Takes one clip."""

    def __init__(self, finder: FaceFinder) -> None:
        self._finder = finder
        self._box: np.ndarray | None = None
        self._tracks: list[_Track] = []
        self._previous = self._searched = -_THOROUGH_MS

    def watch(self, video: Video, box: np.ndarray | None = None) -> None:
        """The subject is the face that is most prominent over the whole clip, or that first appears in `box`.

        Raises ImageError at damage. The frames before it stay.
        """
        self._box = box
        step = 1000 / float(np.clip(_FRAMES_EXAMINED / max(video.seconds, 1), *_FRAME_RATES))
        for time in video.times():
            if time - self._previous >= 0.9 * step:
                self._link(list(self._sightings(Photo.of_pixels(video.pixels()), time)), time)
                self._previous = time

    def frames(self) -> list[Frame]:
        """Those of the subject that are kept, in the order of time."""
        if self._box is None:
            subject = max(self._tracks, key=lambda track: track.prominence, default=None)
        else:
            subject = next((track for track in self._tracks if _is_in(track.first.head, self._box)), None)
        return subject.frames() if subject else []

    def _is_recent(self, track: _Track, time: int) -> bool:
        return track.last.frame.time >= min(self._previous, time - _RECENT_MS)

    def _sightings(self, photo: Photo, time: int) -> Iterator[_Sighting]:
        recent = [track.expected(time) for track in self._tracks if self._is_recent(track, time)]
        windows = [face.window for face in self._finder.detector.upright(photo, recent)]
        heads: list[Window] = []
        for window in windows[:_MOST_FACES]:
            seen = self._sighting(photo, time, window.box)
            if seen and not any(_are_near(seen.head, other, 0.3) for other in heads):
                heads.append(seen.head)
                yield seen
        # A face that the quick search has only just lost is sought as in a photo.
        if not heads and (recent or time - self._searched >= _THOROUGH_MS):
            self._searched = time
            if seen := self._sighting(photo, time, None):
                yield seen

    def _sighting(self, photo: Photo, time: int, box: np.ndarray | None) -> _Sighting | None:
        """The box is rounded first, so that extraction will find this very pose."""
        try:
            box = np.rint(self._finder.subject(photo, Hints()).box if box is None else box)
            found = self._finder.subject(photo, Hints(box))
        except ImageError:
            return None
        head = window_of(found.fit.camera)
        head = head._replace(side=_FACE_SHARE * head.side)
        frame = Frame(time, tuple(map(int, box)))
        return _Sighting(
            frame, head, found.pose[:2], prominence(head, whole_of(photo)), _colours(photo, head)
        )

    def _link(self, sightings: list[_Sighting], time: int) -> None:
        recent = [self._is_recent(track, time) for track in self._tracks]
        costs = [
            [track.cost(seen, now) for seen in sightings]
            for track, now in zip(self._tracks, recent, strict=True)
        ]
        table = np.reshape(costs, (len(self._tracks), len(sightings)))
        linked = {
            place: self._tracks[number]
            for number, place in zip(*linear_sum_assignment(table), strict=True)
            if table[number, place] < _IMPOSSIBLE
        }
        hidden = [
            track.expected(time)
            for track, now in zip(self._tracks, recent, strict=True)
            if now and track not in linked.values() and len(track.cells) and track.last is not track.first
        ]
        for place, seen in enumerate(sightings):
            if place not in linked:
                linked[place] = _Track(seen)
                self._tracks.append(linked[place])
            others = [other.head for other in sightings if other is not seen] + hidden
            linked[place].add(seen, any(_are_near(seen.head, other, _CROWDED) for other in others))


def _are_near(first: Window, second: Window, sides: float) -> bool:
    return math.dist(first[:2], second[:2]) < sides * (first.side + second.side) / 2


def _is_in(head: Window, box: np.ndarray) -> bool:
    return bool((box[:2] <= head[:2]).all() and (head[:2] <= box[2:]).all())


def _colours(photo: Photo, head: Window) -> np.ndarray:
    """The roots of histograms of the hair, the face and the neck with the clothes, as one unit vector."""
    window = head._replace(y=head.y + 0.15 * head.side, side=1.5 * head.side, angle=0)
    pixels = cv2.cvtColor(region_of(photo, window, 48).crop(window, 48), cv2.COLOR_RGB2LAB)
    bands = []
    for band in np.split(pixels[:, 12:36], 3):
        counts = np.histogramdd(
            band.reshape(-1, 3).clip((0, 96, 96), (255, 160, 160)), 8, [(0, 256), (96, 161), (96, 161)]
        )[0]
        bands.append(gaussian_filter(counts, 0.5).ravel())
    return np.sqrt(np.concatenate(bands) / np.sum(bands)).astype(np.float32)
