"""The descriptor of `default` and `label-free`."""

from typing import ClassVar, Literal

import numpy as np

from dfr.errors import UsageError
from dfr.features.folded import CELLS, CHANNELS, FoldedBlocks, FoldedMaps
from dfr.pipeline.stages.descriptors import Describe, Descriptor
from dfr.weights import Weights

_Divisor = Literal[1, 2, 3, 4, 6, 12]


class Folded(Descriptor):
    """Gabor, gradient and colour maps, averaged with their mirror image. `blocks` divide half the face."""

    version: ClassVar[int] = 2
    uses_occlusion: ClassVar[bool] = True
    method: Literal["folded"]
    blocks: tuple[_Divisor, _Divisor] = (4, 2)

    @property
    def layout(self) -> FoldedBlocks:
        return FoldedBlocks(*self.blocks)

    def length(self, shape: tuple[int, int], learned: Weights) -> int:
        if shape[0] != shape[1]:
            raise UsageError('A folded descriptor needs a square image: set image.method = "lifted".')
        return CELLS * CELLS // 2 * CHANNELS // self.layout.patches

    def build(self, shape: tuple[int, int], learned: Weights) -> Describe:
        maps, blocks = FoldedMaps(shape[0]), self.layout
        return lambda image: blocks.split(
            maps(image.texture, image.visibility.astype(np.float32, copy=False), image.information)
        )
