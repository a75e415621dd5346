"""A part's `occlusion`: how much each patch counts."""

from typing import Annotated, ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field

from dfr.errors import DfrError
from dfr.features.blocks import Layout
from dfr.geometry.lifting import Lifted
from dfr.geometry.shape_model import Fit
from dfr.pipeline.stages.base import Settings, Share
from dfr.weights import Weights

_LEAST_WEIGHT = 0.01  # a face without any weight would pass for no face


class NoOcclusion(Settings):
    method: Literal["none"] = "none"

    def weigh(self, layout: Layout, image: Lifted, fit: Fit, learned: Weights) -> np.ndarray:
        return np.ones(layout.patches, np.float32)


class OcclusionEncoding(Settings):
    """Dou's Eq. 3: a patch counts if less than `threshold` (δ) of it is hidden."""

    method: Literal["encoding"]
    threshold: Share = 0.35

    def weigh(self, layout: Layout, image: Lifted, fit: Fit, learned: Weights) -> np.ndarray:
        return (layout.means(~image.mask) < np.float32(self.threshold)).astype(np.float32)


class SoftOcclusion(Settings):
    """A patch counts by how squarely it faces the camera; fully from a cosine of `full` on."""

    method: Literal["soft"]
    full: Share = 0.6

    def weigh(self, layout: Layout, image: Lifted, fit: Fit, learned: Weights) -> np.ndarray:
        return layout.means(np.minimum(image.visibility / self.full, 1))


class InformativeOcclusion(SoftOcclusion):
    """`soft`, and by how much of the face's own detail the photo holds there. Blur hides it as a hand does.

    A patch counts from the first of the `between` shares of that detail on, and fully from the second.
    """

    method: Literal["informative"]  # type: ignore[assignment]
    between: tuple[Annotated[float, Field(ge=0, lt=0.5)], Annotated[float, Field(ge=0.5, le=1)]] = (0.25, 0.9)

    def weigh(self, layout: Layout, image: Lifted, fit: Fit, learned: Weights) -> np.ndarray:
        assert image.information is not None
        least, most = self.between
        shares = ((image.information - least) / (most - least)).clip(_LEAST_WEIGHT, 1)
        return layout.means(
            np.minimum(image.visibility / self.full, 1) * cv2.resize(shares, image.visibility.shape[::-1])
        )


class DynamicWeights(Settings):
    """Shao's Eqs. 5 and 6: the probe's yaw picks the weights of both faces' vertical strips."""

    learned: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = True
    weighting: ClassVar[str] = "probe"
    method: Literal["dynamic"]
    yaw_step: Annotated[int, Field(ge=5, le=45)] = 15  # degrees between the poses that have weights
    lowered: Annotated[tuple[Annotated[float, Field(ge=0, lt=1)], ...], Field(min_length=1)] = (0, 0.5)  # λ

    def weigh(self, layout: Layout, image: Lifted, fit: Fit, learned: Weights) -> np.ndarray:
        if not learned:  # they are searched last, so the other stages learn from every strip
            return np.ones(layout.patches, np.float32)
        weights = weights_at(fit.camera.turn, learned)
        if len(weights) != layout.patches:
            raise DfrError("The dynamic weights were fitted for other blocks. Fit them again with `dfr fit`.")
        return weights


def weights_at(yaw: float | np.ndarray, learned: Weights) -> np.ndarray:
    """The dynamic weights of the nearest pose that has any."""
    return learned["weights"][np.abs(np.subtract.outer(yaw, learned["yaws"])).argmin(axis=-1)]


OcclusionStage = Annotated[
    NoOcclusion | DynamicWeights | OcclusionEncoding | SoftOcclusion | InformativeOcclusion,
    Field(discriminator="method"),
]
