"""What a sweep adds to a store: a row for each view of a photo that is turned in 3D.

A view's path is its photo's with a fragment, as in `ann/2.jpg#yaw=30&pitch=-15`.
"""

import math
import threading
from collections.abc import Callable, Mapping
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dfr.errors import UsageError
from dfr.faces.decode import Photo
from dfr.status import ImageError, Status

if TYPE_CHECKING:
    from dfr.geometry.portrait import Portrait

ENROLLED, TURNED, TURNED_FROM, FACE_SIZE = "enrolled", "turned", "turned_from", "label_face_size"
MARKS = (ENROLLED, TURNED, TURNED_FROM)

# In points of accept rate at an FMR of 1%, from benchmarks/forecast.py. docs/howto-forecast.md has the table.
MEAN_ERROR, LARGEST_ERROR = 7, 50
FORECAST = (
    "Forecast from frontal photos turned in 3D. In tests, real photos' accept rates differed from it by "
    f"{MEAN_ERROR} points on average, and by up to {LARGEST_ERROR}."
)

_MOST_VALUES = 30  # so that each gets a bin of its own
_RANGES = {"yaws": (-90, 90), "pitches": (-60, 60), "sizes": (8, 128)}
_latest = threading.local()


class Grid(NamedTuple):
    """Degrees, and face sizes in pixels. Without `sizes`, a face is about as large as in its photo."""

    yaws: tuple[float, ...] = tuple(range(-90, 91, 15))
    pitches: tuple[float, ...] = (-30, -15, 0, 15, 30)
    sizes: tuple[float, ...] = ()

    def views(self) -> list[tuple[float, float, float]]:
        """Each view's yaw, pitch and size, which is NaN for the photo's own."""
        return list(product(self.yaws, self.pitches, self.sizes or [math.nan]))

    def record(self) -> dict[str, list[float]]:
        return {name: list(values) for name, values in self._asdict().items()}


def checked_axes(axes: Mapping[str, ArrayLike | None]) -> dict[str, tuple[float, ...]]:
    """Those fields of a `Grid` that the user gave, in rising order, and rounded as paths spell them."""
    checked = {}
    for name, given in axes.items():
        if given is None:
            continue
        (low, high), is_size = _RANGES[name], name == "sizes"
        try:
            values = np.unique(np.asarray(given, float).round(0 if is_size else 1)) + 0
        except TypeError, ValueError:
            values = np.array([math.nan])
        if not ((values >= low) & (values <= high)).all() or not 1 - is_size <= len(values) <= _MOST_VALUES:
            unit = "pixels" if is_size else "degrees"
            raise UsageError(f"Give 1 to {_MOST_VALUES} {name} from {low} to {high} {unit}, not {given!r}.")
        checked[name] = tuple(values.tolist())
    return checked


class Head(NamedTuple):
    """What the store holds of the photo that a view is of."""

    content_hash: str
    camera_parameters: tuple[float, ...]
    shape_coefficients: tuple[float, ...]


def heads_of(parents: np.ndarray, read: Callable[[str, np.ndarray], np.ndarray]) -> list[Head | None]:
    """For rows whose `turned_from` is `parents`. `read` gives some rows of a variable."""
    rows = np.unique(parents[parents >= 0])
    if not len(rows):
        return [None] * len(parents)
    hashes, cameras, shapes = (read(name, rows).tolist() for name in Head._fields)
    heads = map(Head, hashes, map(tuple, cameras), map(tuple, shapes), strict=True)
    return list(map(dict(zip(rows.tolist(), heads, strict=True)).get, parents.tolist()))


def portrait_of(photo: Callable[[], Photo], head: Head | None) -> "Portrait":
    """A photo's views follow one another, so each thread keeps its latest portrait."""
    from dfr.geometry.camera import Camera  # OpenCV is slow to import
    from dfr.geometry.portrait import Portrait
    from dfr.geometry.shape_model import Fit

    if head is None or not np.isfinite(head.camera_parameters).all():
        raise ImageError(Status.UNREADABLE, "the photo that it was turned from is not in this store")
    if getattr(_latest, "head", None) != head:
        camera, shape = np.array(head.camera_parameters), np.array(head.shape_coefficients)
        _latest.portrait, _latest.head = Portrait.of(photo(), Fit(Camera.from_vector(camera), shape)), head
    portrait: Portrait = _latest.portrait
    return portrait


def is_sweep(images: Any) -> bool:
    """Whether a Store, or a DataFrame of its columns, is a sweep's or was imported from one."""
    return set(MARKS) <= set(images.columns)


def turned_rows(images: Any) -> np.ndarray:
    """Which rows of those are views."""
    return np.asarray(images[TURNED]) == 1 if is_sweep(images) else np.zeros(len(images["status"]), bool)
