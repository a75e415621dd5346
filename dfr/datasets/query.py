"""The faces of a single photo that a user asks about."""

import os
from dataclasses import dataclass

import numpy as np
from PIL import Image

from dfr import locations
from dfr.datasets import photos
from dfr.errors import DfrError, UsageError
from dfr.faces.decode import Photo
from dfr.faces.in_memory import as_file
from dfr.matching.verdicts import Conditions
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation, Face
from dfr.status import ImageError, Status
from dfr.words import printable

PhotoInput = locations.Location | bytes | np.ndarray | Image.Image


@dataclass(frozen=True)
class FaceUsed:
    """Which face of a photo was used. The box is left, top, right, bottom, in pixels."""

    photo: str
    faces_found: int
    box: tuple[int, ...]
    yaw: float
    quality: float

    @property
    def conditions(self) -> Conditions:
        return Conditions(self.yaw, self.quality)

    def __str__(self) -> str:
        left, top, right, bottom = self.box
        which = "the only face" if self.faces_found == 1 else f"one of {self.faces_found} faces"
        place = f"x {left} to {right}, y {top} to {bottom}"
        seen = f"yaw {round(self.yaw)}°, quality {self.quality:.2f}"
        return f"{printable(self.photo)}: {which}, at {place}, {seen}"


def find_faces(
    extractor: Extractor, photo: PhotoInput, *, every_face: bool = False, aligned: bool = False
) -> list[tuple[Face, FaceUsed]]:
    """The photo's subject, or all its faces from left to right. Raises DfrError if it has none."""
    if every_face and aligned:
        raise UsageError("An aligned crop shows one face. Leave out --every-face or --aligned.")
    name = os.fspath(photo) if isinstance(photo, str | os.PathLike) else "photo"
    try:
        decoded = _decoded(photo)
        faces = (
            extractor.extract_all(decoded)
            if every_face
            else [extractor.extract(decoded, Annotation(aligned=aligned))]
        )
        if not faces or np.isnan(faces[0].yaw):  # a verdict depends on the pose
            raise ImageError(Status.NO_FACE)
    except OSError as error:
        raise DfrError(f"Cannot read {name}: {error.strerror or 'no such file'}.") from error
    except ImageError as error:
        raise DfrError(f"Cannot use {name} ({error}).") from error
    faces.sort(key=lambda face: face.box[0])
    return [(face, _used(name, face)) for face in faces]


def _decoded(photo: PhotoInput) -> Photo:
    if not isinstance(photo, str | os.PathLike):
        return Photo(photo if isinstance(photo, bytes) else as_file(photo))
    url = locations.absolute(photo)
    if photos.is_clip(url):
        raise DfrError(f"{os.fspath(photo)} is a video. Name a frame by its time: {os.fspath(photo)}#t=0.000")
    if photos.is_clip(photos.file_of(url)):
        return photos.Origin("", photos.escape(url)).picture()
    return Photo(locations.read_bytes(url))


def _used(photo: str, face: Face) -> FaceUsed:
    box = tuple(round(float(side)) for side in face.box)
    return FaceUsed(photo, int(face.face_count), box, float(face.yaw), float(face.quality))
