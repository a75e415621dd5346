"""A part's `occlusion`: how much each patch counts."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from dfr.features.blocks import Layout
from dfr.geometry.lifting import Lifted
from dfr.geometry.shape_model import Fit
from dfr.pipeline.stages.base import Settings, Share
from dfr.weights import Weights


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


OcclusionStage = Annotated[NoOcclusion | OcclusionEncoding | SoftOcclusion, Field(discriminator="method")]
