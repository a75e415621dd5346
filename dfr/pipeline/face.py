"""What the extractor is told about a photo, and what it finds there."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from dfr.matching.scoring import Patches

if TYPE_CHECKING:
    from dfr.pipeline.found import Found
    from dfr.status import ImageError


@dataclass(frozen=True)
class Annotation:
    """The user's own box (left, top, right, bottom) or 68 or 5 landmarks, in place of the detector's."""

    box: np.ndarray | None = None
    landmarks: np.ndarray | None = None
    found: "Found | ImageError | None" = None  # what another pipeline's search gave, given the same box
    aligned: bool = False  # whether the photo is a network's crop already


@dataclass(frozen=True)
class Face:
    """One face. Angles are degrees; pixels are those of the upright photo at full size."""

    face_count: int  # faces found in the photo
    box: np.ndarray  # left, top, right, bottom
    landmarks: np.ndarray  # 68 × 2
    yaw: float
    pitch: float
    roll: float
    confidence: float  # of the alignment, from 0 to 1
    face_size: float  # pixels
    sharpness: float
    quality: float  # from 0 to 1; the lower, the likelier any pipeline is to miss this person
    camera: np.ndarray  # yaw, pitch, roll, pixels per centimetre, x, y
    shape: np.ndarray  # SHAPE_LENGTH coefficients
    signature: dict[str, Patches]
