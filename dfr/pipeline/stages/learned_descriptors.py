"""The descriptors that are fitted to faces: DFD and hierarchical Gaussianization."""

from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from dfr.errors import DfrError, UsageError
from dfr.features import dfd, hg
from dfr.geometry.lifting import Lifted
from dfr.pipeline.stages.base import Count
from dfr.pipeline.stages.descriptors import BlockDescriptor, Describe, grey
from dfr.pipeline.stages.local_patterns import PatchWidth
from dfr.weights import Weights


def check_fitted(method: str, learned: Weights, **shapes: tuple[int, ...]) -> None:
    if learned and any(name not in learned or learned[name].shape != shapes[name] for name in shapes):
        raise DfrError(f"The {method} arrays were fitted for other settings. Fit them again with `dfr fit`.")


class Dfd(BlockDescriptor):
    """Root histograms of learned codes, less their mean. Neighbours lie `radius` pixels away."""

    learned: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = True
    method: Literal["dfd"]
    width: PatchWidth = 5
    radius: Annotated[int, Field(ge=1, le=16)] = 8
    filters: Annotated[int, Field(ge=1, le=25)] = 5
    neighbour_weights: Annotated[int, Field(ge=1, le=8)] = 4
    words: Annotated[int, Field(ge=2, le=1024)] = 256
    shrinkage: Annotated[float, Field(gt=0, le=1)] = 0.3

    @model_validator(mode="after")
    def _check_filters(self) -> Self:
        if self.filters > self.width**2:
            raise ValueError(f"a width of {self.width} allows {self.width**2} filters at most")
        return self

    def patches(self, image: Lifted) -> np.ndarray:
        return dfd.block_patches(np.sqrt(grey(image)), self.layout, self.width, self.radius)

    def length(self, shape: tuple[int, int], learned: Weights) -> int:
        self.check_fits(shape)
        count, values = self.layout.patches, self.filters * self.neighbour_weights
        check_fitted(
            "dfd", learned, filters=(count, self.filters, self.width**2), words=(count, self.words, values)
        )
        return self.words

    def build(self, shape: tuple[int, int], learned: Weights) -> Describe:
        def describe(image: Lifted) -> np.ndarray:
            values = dfd.responses(
                self.patches(image), learned["filters"], learned["neighbour_weights"], self.radius
            )
            return np.sqrt(dfd.word_shares(values, learned["words"])) - learned["mean"]

        return describe


class Hg(BlockDescriptor):
    """Each block's supervector over the `kept` of the `gaussians` that its patches use most."""

    learned: ClassVar[bool] = True
    method: Literal["hg"]
    step: Count = 2  # pixels between local patches, which are 8 steps wide
    dimensions: Annotated[int, Field(ge=2, le=128)] = 56
    gaussians: Annotated[int, Field(ge=2, le=1024)] = 64
    kept: Count = 40
    relevance: PositiveFloat = 2.0  # the patches that move a mean halfway to theirs

    @model_validator(mode="after")
    def _check_kept(self) -> Self:
        if self.kept > self.gaussians:
            raise ValueError(f"{self.kept} of {self.gaussians} Gaussians cannot be kept")
        return self

    def patches(self, image: Lifted) -> np.ndarray:
        return hg.gradient_patches(grey(image), self.step)

    def length(self, shape: tuple[int, int], learned: Weights) -> int:
        if any(side % (count * self.step) for side, count in zip(shape, self.blocks, strict=True)):
            raise UsageError(
                f"blocks = {list(self.blocks)} times step = {self.step} must divide the size, {shape}."
            )
        means = (self.gaussians, self.dimensions + 2)
        check_fitted("hg", learned, means=means, kept=(self.layout.patches, self.kept))
        return self.kept * (self.dimensions + 2 + hg.BANDS)

    def build(self, shape: tuple[int, int], learned: Weights) -> Describe:
        mixture = hg.Mixture.from_weights(learned)

        def describe(image: Lifted) -> np.ndarray:
            points = hg.with_positions(self.patches(image), learned["patch_mean"], learned["patch_axes"])
            return hg.supervectors(points, mixture, self.layout, learned["kept"], self.relevance)

        return describe
