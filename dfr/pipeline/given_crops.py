"""Faces whose crop the user has settled: photos that are crops already, and photos with five points."""

from typing import NamedTuple

import cv2
import numpy as np

from dfr.faces.crops import Region, Window
from dfr.faces.decode import Photo
from dfr.features.embedding import CROP_SIZE, five_point_map
from dfr.pipeline.face import Annotation
from dfr.status import ImageError, Status

# Where a detector sees the face in a five-point crop: x, y and side. A profile's head lies to one side.
_WINDOWS = ((56, 66, 84), (40, 66, 84), (72, 66, 84))
_BLACK = 20  # JPEG leaves ripples in it


class GivenCrop(NamedTuple):
    """Without `points`, the photo is the crop."""

    photo: Photo
    points: np.ndarray | None = None

    @classmethod
    def of(cls, photo: Photo, annotation: Annotation) -> "GivenCrop | None":
        has_five = annotation.landmarks is not None and len(annotation.landmarks) == 5
        return cls(photo, annotation.landmarks) if annotation.aligned or has_five else None

    def to_photo(self, size: int) -> np.ndarray:
        """The 2 × 3 map from the pixels of the crop, at this size, to the photo's."""
        if self.points is not None:
            return five_point_map(self.points, size)
        width, height = self.photo.size
        if width != height:
            raise ImageError(Status.INVALID_LANDMARKS, f"an aligned crop is square, not {width} × {height}")
        return np.column_stack([np.eye(2) * width / size, np.full(2, (width / size - 1) / 2)])

    def pixels(self, size: int) -> np.ndarray:
        """A crop of this size is left as it is. One from five points is InsightFace's, without smoothing."""
        whole = self.photo.pixels()
        if self.points is not None:
            return Region(whole, np.zeros(2), np.ones(2)).warp(self.to_photo(size), (size, size))
        smoothing = cv2.INTER_AREA if len(whole) > size else cv2.INTER_LINEAR
        return whole if len(whole) == size else cv2.resize(whole, (size, size), interpolation=smoothing)

    def shown_at(self, points: np.ndarray) -> np.ndarray:
        """1 at those points of the photo that are not the black with which its cropping padded it, else 0.

        What is left of a rectangle in a square is convex, so dark hair or shadow within it still counts.
        """
        if self.points is not None:
            return np.ones(points.shape[:2], np.uint8)
        brightest = self.photo.pixels().max(axis=2)
        lit = cv2.findNonZero((brightest > min(_BLACK, brightest.max() / 8)).astype(np.uint8))
        if lit is None:
            return np.ones(points.shape[:2], np.uint8)
        inside = cv2.fillConvexPoly(np.zeros_like(brightest), cv2.convexHull(lit), 1)
        inside = cv2.erode(inside, np.ones((3, 3), np.uint8))
        return cv2.remap(inside, points, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)

    def windows(self) -> list[Window]:
        """Where to look for the head's pose, the likeliest first."""
        to_photo = self.to_photo(CROP_SIZE)
        scale, angle = np.hypot(*to_photo[:, 0]), np.arctan2(to_photo[1, 0], to_photo[0, 0])
        placed = ((to_photo @ (x, y, 1), side * scale) for x, y, side in _WINDOWS)
        return [Window(x, y, side, angle) for (x, y), side in placed]
