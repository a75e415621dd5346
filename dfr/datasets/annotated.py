"""A face's box and landmarks, as a manifest supplies them."""

import re
from typing import TYPE_CHECKING

import numpy as np

from dfr.datasets import photos
from dfr.pipeline.face import Annotation
from dfr.status import ImageError, Status

if TYPE_CHECKING:
    import pandas as pd

BOX, LANDMARKS = "label_box", "label_landmarks"
ALIGNED = "aligned"  # in place of landmarks, for a photo that is a network's crop
_SEPARATORS = re.compile(r"[\s,;()\[\]]+")


def annotation_digest(box: str, landmarks: str, path: str = "") -> int:
    """Tells apart the rows of one file: by the face in its picture, and by which picture the path names."""
    fragment = path[len(photos.file_of(path)) :]
    return photos.digest(f"{box}|{landmarks}{fragment}") if box or landmarks or fragment else 0


def annotation_digests(table: "pd.DataFrame") -> np.ndarray:
    """The digest of each row of a source's table."""
    cells = [
        table[name].tolist() if name in table else [""] * len(table) for name in (BOX, LANDMARKS, "path")
    ]
    return np.array(list(map(annotation_digest, *cells, strict=True)), np.int64)


def parse_annotation(box: str, landmarks: str) -> Annotation:
    """From the text of two cells, either of which may be empty. Raises ImageError for a bad one."""
    if landmarks == ALIGNED:
        return Annotation(aligned=True)
    corners = _values(box, (4,), "the box")
    if corners is not None and (corners[2:] <= corners[:2]).any():
        raise ImageError(Status.INVALID_LANDMARKS, "the box is not left, top, right, bottom")
    points = _values(landmarks, (2 * 68, 2 * 5), "the landmarks")
    return Annotation(corners, None if points is None else points.reshape(-1, 2))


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
