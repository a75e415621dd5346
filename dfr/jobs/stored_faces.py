"""A store's faces with the way back to their photos, for jobs that draw them again."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dfr.datasets import photos
from dfr.errors import DfrError
from dfr.faces.decode import Photo
from dfr.matching.blocks import spans
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.views import FaceView, view_face
from dfr.store.reading import Store
from dfr.words import count

_SLAB_ROWS = 16384


class StoredFace(NamedTuple):
    row: int
    file: photos.Origin
    content_hash: str
    landmarks: np.ndarray
    camera: np.ndarray
    shape: np.ndarray

    def photo(self) -> Photo:
        """Raises OSError if the file is gone or has changed."""
        return self.file.picture(self.content_hash)

    def view(self, extractor: Extractor, size: int) -> FaceView:
        """Raises as `photo` does."""
        geometry = self.landmarks, self.camera, self.shape
        return view_face(extractor.pipeline, extractor.model, self.photo(), *geometry, size)


def stored_faces(store: Store, rows: np.ndarray, together: int) -> Iterator[list[StoredFace]]:
    for slab in spans(len(rows), _SLAB_ROWS):
        own = rows[slab]
        facts = (
            store.read(name, own)
            for name in ("content_hash", "landmarks", "camera_parameters", "shape_coefficients")
        )
        faces = list(map(StoredFace, own.tolist(), store.origins(own), *facts))
        yield from (faces[span] for span in spans(len(faces), together))


def report_unread(unread: int, wanted: int, example: str = "") -> None:
    """Warn of photos that could not be read, or fail if that is all of them."""
    if not unread:
        return
    problem = (
        f"Cannot read {count(unread, 'photo')}{f', such as {example}' if example else ''}. "
        "If the source has moved or changed, run `dfr extract` on it."
    )
    if unread == wanted:
        raise DfrError(problem)
    logging.getLogger("dfr").warning(problem)
