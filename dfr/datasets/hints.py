"""A face's box and landmarks, as a manifest supplies them."""

import re
from typing import TYPE_CHECKING

import numpy as np

from dfr.datasets import photos
from dfr.pipeline.face import Hints
from dfr.status import ImageError, Status

if TYPE_CHECKING:
    import pandas as pd

BOX, LANDMARKS = "label_box", "label_landmarks"
ALIGNED = "aligned"  # in place of landmarks, for a photo that is a network's crop
_SEPARATORS = re.compile(r"[\s,;()\[\]]+")


def hint_stamp(box: str, landmarks: str, path: str = "") -> int:
    """Tells apart the rows of one file: by the face in its picture, and by which picture the path names."""
    fragment = path[len(photos.file_of(path)) :]
    return photos.stamp(f"{box}|{landmarks}{fragment}") if box or landmarks or fragment else 0


def hint_stamps(table: "pd.DataFrame") -> np.ndarray:
    """The stamp of each row of a source's table."""
    cells = [
        table[name].tolist() if name in table else [""] * len(table) for name in (BOX, LANDMARKS, "path")
    ]
    return np.array(list(map(hint_stamp, *cells)), np.int64)


def parse_hints(box: str, landmarks: str) -> Hints:
    """From the text of two cells, either of which may be empty. Raises ImageError for a bad one."""
    if landmarks == ALIGNED:
        return Hints(aligned=True)
    corners = _values(box, (4,), "the box")
    if corners is not None and (corners[2:] <= corners[:2]).any():
        raise ImageError(Status.INVALID_LANDMARKS, "the box is not left, top, right, bottom")
    points = _values(landmarks, (2 * 68, 2 * 5), "the landmarks")
    return Hints(corners, None if points is None else points.reshape(-1, 2))


def _values(text: str, counts: tuple[int, ...], name: str) -> np.ndarray | None:
    if not text:
        return None
    try:
        values = np.array([float(piece) for piece in _SEPARATORS.split(text) if piece])
    except ValueError:
        values = np.empty(0)
    if len(values) not in counts or not np.isfinite(values).all():
        raise ImageError(Status.INVALID_LANDMARKS, f"{name} must be {' or '.join(map(str, counts))} numbers")
    return values
