"""The `[shape]` stage: which head is laid on the photo."""

from collections.abc import Callable
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from dfr.geometry.camera import pose_of, rotation_of
from dfr.geometry.dou import LANDMARKS_28, DouReconstruction
from dfr.geometry.pose_fit import estimate_pose
from dfr.geometry.shao import INNER_LANDMARKS, TRAINED_YAWS, fit_under_rotation
from dfr.geometry.shape_model import IDENTITY_LENGTH, SHAPE_LENGTH, Fit, ShapeModel
from dfr.pipeline.finder import Found
from dfr.pipeline.stages.base import Settings
from dfr.pipeline.stages.hg_yaw import HgYaw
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


class ShaoShape(Settings):
    """The PCA model under the yaw of HG features. Pitch, roll and yaws past its range are the alignment's."""

    learned: ClassVar[bool] = True
    method: Literal["shao"]
    stiffness: PositiveFloat = 0.15

    def build(self, model: ShapeModel, shape_weights: Weights, learned: Weights) -> Reconstruct:
        estimate_yaw, sparse = HgYaw(learned), model.markup.select(INNER_LANDMARKS)

        def reconstruct(found: Found) -> Fit:
            rotation = found.fit.camera.rotation
            yaw, pitch, roll = pose_of(rotation)
            if abs(yaw) <= TRAINED_YAWS[-1] + TRAINED_YAWS.step:
                rotation = rotation_of(estimate_yaw(found), pitch, roll)
            return fit_under_rotation(found.landmarks[INNER_LANDMARKS], sparse, rotation, self.stiffness)

        return reconstruct


def with_identity(fit: Fit, landmarks: np.ndarray, shape: np.ndarray, model: ShapeModel) -> Fit:
    """A face's fit with another person's shape, posed again on the 28 landmarks. It keeps its expression."""
    mixed = np.concatenate([shape[:IDENTITY_LENGTH], fit.shape[IDENTITY_LENGTH:]])
    return Fit(
        estimate_pose(landmarks[LANDMARKS_28], model.markup.at(mixed)[LANDMARKS_28], fit.camera), mixed
    )


ShapeStage = Annotated[AlignedShape | DouShape | MeanShape | ShaoShape, Field(discriminator="method")]
