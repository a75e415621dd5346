"""Pointing out photos that look like a network's crops, but were not said to be."""

import logging
from contextlib import suppress

import numpy as np

from dfr.datasets import annotated
from dfr.errors import DfrError
from dfr.features.embedding import five_point_map
from dfr.status import ImageError, Status
from dfr.store.writing import Writer

_SAMPLE, _FEWEST = 16, 4
_NEAR = 0.2  # of the photo's side, at each corner of the crop


def warn_if_aligned(writer: Writer, extracted: np.ndarray) -> None:
    """Of the rows just `extracted`, a few of each source are looked at."""
    extracted = extracted[writer.status[extracted] == Status.OK]
    origins = writer.read("source_index", extracted)
    for index in np.unique(origins)[:_SAMPLE]:
        rows, source = extracted[origins == index], writer.attrs["sources"][index]
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _SAMPLE)).astype(int)]
        if len(rows) < _FEWEST or (
            annotated.LANDMARKS in writer.documents and any(writer.read(annotated.LANDMARKS, rows))
        ):
            continue
        if _are_crops(writer, rows):
            logging.getLogger("dfr").warning(
                "The photos of %s look like aligned crops, and dfr has aligned them again. "
                "To give them to the pipeline as they are, run this again with --aligned.",
                source["url"],
            )


def _are_crops(writer: Writer, rows: np.ndarray) -> bool:
    """Whether they are square, and for most of them dfr's own crop is about the whole photo."""
    fitting = 0
    for origin, landmarks in zip(writer.origins(rows), writer.read("landmarks", rows), strict=True):
        with suppress(OSError, DfrError, ImageError):
            width, height = origin.picture().size
            if width != height:
                return False
            corners = np.array([[0, 0], [0, width], [width, 0], [width, width]])
            to_photo = five_point_map(landmarks, width)
            moves = corners @ to_photo[:, :2].T + to_photo[:, 2] - corners
            fitting += np.linalg.norm(moves, axis=1).max() < _NEAR * width
    return 2 * fitting > len(rows)
