"""Dou et al.'s other LBP descriptors: three-patch, four-patch and the pyramid."""

from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field, NonNegativeFloat

from dfr.features.blocks import Blocks
from dfr.features.lbp import uniform_bins, uniform_lbp
from dfr.features.patch_lbp import clipped, four_patch_lbp, three_patch_lbp
from dfr.geometry.lifting import Lifted
from dfr.pipeline.stages.base import Count
from dfr.pipeline.stages.descriptors import BlockDescriptor, Describe, Radius, grey
from dfr.weights import Weights

# From the top: sub-blocks along a block's side, neighbours and radius.
_LEVELS = ((1, 24, 3), (2, 16, 2), (4, 8, 1))


def _odd(width: int) -> int:
    if width % 2 == 0:
        raise ValueError("a patch has a centre pixel, so its width is odd")
    return width


PatchWidth = Annotated[int, Field(ge=1, le=15), AfterValidator(_odd)]


class _PatchLbp(BlockDescriptor):
    patches: Annotated[int, Field(ge=4, le=12, multiple_of=2)] = 8  # S
    width: PatchWidth = 3  # w
    margin: NonNegativeFloat = 0.01  # τ

    def codes(self, pixels: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def build(self, shape: tuple[int, int], learned: Weights) -> Describe:
        bins = self.length(shape, learned)
        return lambda image: clipped(self.layout.histograms(self.codes(grey(image)), bins))


class ThreePatchLbp(_PatchLbp):
    method: Literal["tplbp"]
    radius: Radius = 1
    skip: Count = 2  # α

    def length(self, shape: tuple[int, int], learned: Weights) -> int:
        self.check_fits(shape)
        return 2**self.patches

    def codes(self, pixels: np.ndarray) -> np.ndarray:
        return three_patch_lbp(pixels, self.radius, self.patches, self.width, self.skip, self.margin)


class FourPatchLbp(_PatchLbp):
    method: Literal["fplbp"]
    radii: tuple[Radius, Radius] = (1, 2)
    skip: Count = 1  # α

    def length(self, shape: tuple[int, int], learned: Weights) -> int:
        self.check_fits(shape)
        return 2 ** (self.patches // 2)

    def codes(self, pixels: np.ndarray) -> np.ndarray:
        return four_patch_lbp(pixels, self.radii, self.patches, self.width, self.skip, self.margin)


class LbpPyramid(BlockDescriptor):
    """Per block, uniform LBP histograms of the block, its 2 × 2 parts and its 4 × 4 parts."""

    method: Literal["lbp-pyramid"]

    def length(self, shape: tuple[int, int], learned: Weights) -> int:
        self.check_fits(shape, 4)
        return sum(parts**2 * uniform_bins(neighbours) for parts, neighbours, _ in _LEVELS)

    def build(self, shape: tuple[int, int], learned: Weights) -> Describe:
        def level(pixels: np.ndarray, parts: int, neighbours: int, radius: int) -> np.ndarray:
            fine = Blocks(self.layout.rows * parts, self.layout.columns * parts)
            shares = fine.histograms(uniform_lbp(pixels, neighbours, radius), uniform_bins(neighbours))
            return self.layout.split(shares.reshape(*fine, -1))

        def describe(image: Lifted) -> np.ndarray:
            pixels = grey(image)
            return np.hstack([level(pixels, *settings) for settings in _LEVELS])

        return describe
