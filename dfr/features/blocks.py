"""How an image divides into patches."""

from functools import cache
from typing import NamedTuple, Protocol

import numpy as np


class Layout(Protocol):
    @property
    def patches(self) -> int: ...

    def index(self, height: int, width: int) -> np.ndarray:
        """The patch that each pixel belongs to most, or −1."""

    def means(self, values: np.ndarray) -> np.ndarray:
        """The mean of an image over each patch."""


class Blocks(NamedTuple):
    """A grid of blocks that do not overlap, numbered row by row."""

    rows: int
    columns: int

    @property
    def patches(self) -> int:
        return self.rows * self.columns

    def index(self, height: int, width: int) -> np.ndarray:  # type: ignore[override]
        return _block_index(self, height, width)

    def means(self, values: np.ndarray) -> np.ndarray:
        index = self.index(*values.shape).ravel()
        return (np.bincount(index, values.ravel()) / np.bincount(index)).astype(np.float32)

    def histograms(self, codes: np.ndarray, bins: int) -> np.ndarray:
        """Per block, the share of its pixels that have each code."""
        slots = self.index(*codes.shape) * bins + codes
        counts = (
            np.bincount(slots.ravel(), minlength=self.patches * bins).reshape(-1, bins).astype(np.float32)
        )
        return counts / counts.sum(axis=1, keepdims=True)

    def split(self, maps: np.ndarray) -> np.ndarray:
        """Per block, all values of (height, width, channels) maps whose sides the grid divides."""
        height, width, _ = maps.shape
        cut = maps.reshape(self.rows, height // self.rows, self.columns, width // self.columns, -1)
        return cut.swapaxes(1, 2).reshape(self.patches, -1)


@cache
def _block_index(blocks: Blocks, height: int, width: int) -> np.ndarray:
    rows, columns = np.arange(height) * blocks.rows // height, np.arange(width) * blocks.columns // width
    return rows[:, None] * blocks.columns + columns
