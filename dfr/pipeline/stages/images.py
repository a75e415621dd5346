"""The `[image]` stage: the picture of the face that descriptors see."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from dfr.features.embedding import CROP_SIZE, five_point_map
from dfr.geometry.lifting import Lifted, lift
from dfr.geometry.shape_model import Fit, ShapeModel
from dfr.pipeline.finder import Found
from dfr.pipeline.stages.base import Settings, Side


class LiftedImage(Settings):
    """The texture in geometry-image space, with its occlusion mask."""

    method: Literal["lifted"] = "lifted"
    size: Side = 80

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def draw(self, found: Found, fit: Fit, model: ShapeModel) -> Lifted:
        return lift(found.region, model.grid.at(fit.shape), fit.camera, self.size)


class FivePointImage(Settings):
    """The 112 × 112 crop that neural embeddings expect."""

    method: Literal["five-point"]

    @property
    def shape(self) -> tuple[int, int]:
        return CROP_SIZE, CROP_SIZE

    def draw(self, found: Found, fit: Fit, model: ShapeModel) -> Lifted:
        return flat_image(found, five_point_map(found.landmarks), self.shape)


def flat_image(found: Found, to_photo: np.ndarray, shape: tuple[int, int]) -> Lifted:
    """A 2D crop, all of which counts as visible."""
    rows, columns = (np.arange(side, dtype=np.float32) for side in shape)
    points = np.dstack([a * columns + (b * rows + c)[:, None] for a, b, c in to_photo.tolist()])
    return Lifted(found.region.warp(to_photo, shape[::-1]), np.ones(shape, np.float32), points)


ImageStage = Annotated[LiftedImage | FivePointImage, Field(discriminator="method")]
