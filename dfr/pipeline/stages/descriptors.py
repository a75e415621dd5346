"""A part's `descriptor`: an image of the face to one vector per patch."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Literal

import cv2
import numpy as np
from pydantic import Field

from dfr.errors import UsageError
from dfr.features.blocks import Blocks, Layout
from dfr.features.gabor import GaborBank
from dfr.features.lbp import uniform_bins, uniform_lbp
from dfr.geometry.lifting import Lifted
from dfr.pipeline.stages.base import Count, Settings
from dfr.weights import Weights

Describe = Callable[[Lifted], np.ndarray]
DescribeBatch = Callable[[Sequence[Lifted]], Sequence[np.ndarray]]
Radius = Annotated[float, Field(gt=0, le=32)]


def grey(image: Lifted) -> np.ndarray:
    return cv2.cvtColor(image.texture.astype(np.float32), cv2.COLOR_RGB2GRAY)


class Descriptor(Settings):
    # Whether it weighs texels by their visibility, which a part without occlusion then withholds.
    uses_occlusion: ClassVar[bool] = False

    @property
    def layout(self) -> Layout:
        raise NotImplementedError

    @property
    def keeps_floats(self) -> bool:
        """Whether its vectors are stored in float32, as they come, and not rounded to int8."""
        return False

    def fingerprinted(self) -> dict[str, Any]:
        """The settings that change its output."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def length(self, shape: tuple[int, int], learned: Weights) -> int:
        """The values per patch, on an image of this height and width."""
        raise NotImplementedError

    def build(self, shape: tuple[int, int], learned: Weights) -> Describe:
        raise NotImplementedError

    def build_for_batches(self, shape: tuple[int, int], learned: Weights) -> DescribeBatch:
        describe = self.build(shape, learned)
        return lambda images: list(map(describe, images))


class BlockDescriptor(Descriptor):
    blocks: tuple[Count, Count]  # rows and columns

    @property
    def layout(self) -> Blocks:
        return Blocks(*self.blocks)

    def check_fits(self, shape: tuple[int, int], least: int = 1) -> None:
        """Refuse blocks of fewer than `least` pixels a side."""
        if any(count * least > side for side, count in zip(shape, self.blocks, strict=True)):
            choices = " and ".join(f"1 to {side // least}" for side in shape)
            raise UsageError(
                f"blocks = {list(self.blocks)} is too fine for the image, which allows {choices}."
            )


class Lbp(BlockDescriptor):
    """Histograms of uniform LBP, one per radius. `root` takes their square roots."""

    method: Literal["lbp"]
    neighbours: Annotated[int, Field(ge=4, le=24)] = 8
    radii: Annotated[tuple[Radius, ...], Field(min_length=1)] = (1,)
    root: bool = True
    smoothing: Annotated[float, Field(ge=0, le=8)] = 0.0  # σ of a Gaussian blur beforehand, in pixels

    def length(self, shape: tuple[int, int], learned: Weights) -> int:
        self.check_fits(shape)
        return len(self.radii) * uniform_bins(self.neighbours)

    def build(self, shape: tuple[int, int], learned: Weights) -> Describe:
        def describe(image: Lifted) -> np.ndarray:
            pixels = cv2.GaussianBlur(grey(image), (0, 0), self.smoothing) if self.smoothing else grey(image)
            codes = (uniform_lbp(pixels, self.neighbours, radius) for radius in self.radii)
            counts = np.hstack(
                [self.layout.histograms(code, uniform_bins(self.neighbours)) for code in codes]
            )
            return np.sqrt(counts) if self.root else counts

        return describe


class Gabor(BlockDescriptor):
    """Magnitudes at every `step` pixels, normalised across the bank and square-rooted."""

    method: Literal["gabor"]
    scales: Annotated[int, Field(ge=1, le=10)] = 5
    orientations: Annotated[int, Field(ge=2, le=32, multiple_of=2)] = 8
    step: Count = 2

    def _per_block(self, shape: tuple[int, int]) -> list[int]:
        return [max(1, side // (count * self.step)) for side, count in zip(shape, self.blocks, strict=True)]

    def length(self, shape: tuple[int, int], learned: Weights) -> int:
        self.check_fits(shape)
        return int(np.prod(self._per_block(shape))) * self.scales * self.orientations

    def build(self, shape: tuple[int, int], learned: Weights) -> Describe:
        rows, columns = np.multiply(self._per_block(shape), self.blocks).tolist()
        frequencies = np.pi / 2 / np.sqrt(2) ** np.arange(self.scales)
        bank = GaborBank(shape, (rows, columns), frequencies, self.orientations, 1.25 * np.pi)

        def describe(image: Lifted) -> np.ndarray:
            magnitudes = bank(np.sqrt(grey(image))).reshape(-1, rows, columns)
            magnitudes /= magnitudes.sum(axis=0) + 1e-3
            return self.layout.split(np.sqrt(magnitudes).transpose(1, 2, 0))

        return describe
