"""A store's faces with the way back to their photos, for jobs that draw them again."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dfr.datasets import annotated, photos
from dfr.errors import DfrError
from dfr.faces.decode import Photo
from dfr.geometry.camera import Camera, pose_of
from dfr.geometry.profile_net import window_of
from dfr.geometry.shape_model import Fit
from dfr.matching.blocks import spans
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.finder import Found, surroundings
from dfr.pipeline.given_crops import GivenCrop
from dfr.pipeline.views import FaceView, view_face
from dfr.store.reading import Store
from dfr.words import count

_BATCH_ROWS = 16384


class StoredFace(NamedTuple):
    row: int
    file: photos.Origin
    content_hash: str
    landmarks: np.ndarray
    camera: np.ndarray
    shape: np.ndarray
    marks: str = ""  # the source's own landmarks, or that the photo is an aligned crop

    def photo(self) -> Photo:
        """Raises OSError if the file is gone or has changed."""
        return self.file.picture(self.content_hash)

    def found(self, photo: Photo | None = None) -> Found:
        """The face as extraction had it. Unless it is given, the photo is read."""
        photo, fit = photo or self.photo(), Fit(Camera.from_vector(self.camera), self.shape)
        window, pose = window_of(fit.camera), pose_of(fit.camera.rotation)
        given = GivenCrop.of(photo, annotated.parse_annotation("", self.marks))
        return Found(
            photo.size, surroundings(photo, window), window.box, fit, pose, self.landmarks, 1.0, 1, given
        )

    def view(self, extractor: Extractor, size: int) -> FaceView:
        return view_face(extractor.pipeline, extractor.model, self.found(), size)


def stored_faces(store: Store, rows: np.ndarray, together: int) -> Iterator[list[StoredFace]]:
    names = ["content_hash", "landmarks", "camera_parameters", "shape_coefficients"]
    names += [annotated.LANDMARKS] * (annotated.LANDMARKS in store.documents)
    for batch in spans(len(rows), _BATCH_ROWS):
        own = rows[batch]
        facts = (store.read(name, own) for name in names)
        faces = list(map(StoredFace, own.tolist(), store.origins(own), *facts, strict=True))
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
