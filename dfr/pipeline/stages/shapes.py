"""The `[shape]` stage: which head is laid on the photo."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat

from dfr.geometry.dou import LANDMARKS_28, DouReconstruction
from dfr.geometry.pose_fit import estimate_pose
from dfr.geometry.shape_model import SHAPE_LENGTH, Fit, ShapeModel
from dfr.pipeline.finder import Found
from dfr.pipeline.stages.base import Settings
from dfr.weights import Weights

Reconstruct = Callable[[Found], Fit]


class AlignedShape(Settings):
    """The alignment's own dense fit, with expression."""

    method: Literal["aligned"] = "aligned"

    def build(self, model: ShapeModel, shape_weights: Weights, learned: Weights) -> Reconstruct:
        return lambda found: found.fit


class DouShape(Settings):
    """Algorithm 2, with the penalties β₂ and β₃ of Eq. 2."""

    method: Literal["dou"]
    lasso: NonNegativeFloat = 0.3
    ridge: NonNegativeFloat = 0.7

    def build(self, model: ShapeModel, shape_weights: Weights, learned: Weights) -> Reconstruct:
        reconstruct = DouReconstruction(shape_weights, self.lasso, self.ridge)
        return lambda found: reconstruct(found.landmarks)


class MeanShape(Settings):
    """The mean head, posed on Dou's 28 landmarks."""

    method: Literal["mean"]

    def build(self, model: ShapeModel, shape_weights: Weights, learned: Weights) -> Reconstruct:
        sparse, shape = model.markup.mean[LANDMARKS_28], np.zeros(SHAPE_LENGTH, np.float32)
        return lambda found: Fit(estimate_pose(found.landmarks[LANDMARKS_28], sparse), shape)


ShapeStage = Annotated[AlignedShape | DouShape | MeanShape, Field(discriminator="method")]
