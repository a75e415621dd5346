"""A face that has been found in a photo and fitted, but not yet described."""

from typing import NamedTuple

import numpy as np

from dfr.faces.crops import Region
from dfr.geometry.camera import Pose
from dfr.geometry.shape_model import Fit
from dfr.pipeline.given_crops import GivenCrop


class Found(NamedTuple):
    photo_size: tuple[int, int]
    region: Region
    box: np.ndarray
    fit: Fit
    pose: Pose
    landmarks: np.ndarray
    confidence: float
    face_count: int
    given: GivenCrop | None = None
