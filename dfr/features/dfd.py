"""The discriminant face descriptor (Lei, Pietikäinen and Li 2014). `training.dfd` learns its arrays.

At each pixel, D holds the differences between the patches of its 8 neighbours and its own. Per block,
filters w and neighbour weights v reduce that to wᵀDv, which takes the code of the nearest word.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dfr.features.blocks import Blocks

NEIGHBOURS = ((-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1))
_FLAT = 1e-3  # keeps the direction of a response to plain skin from being noise


def block_patches(grey: np.ndarray, blocks: Blocks, width: int, radius: int) -> np.ndarray:
    """(blocks, width², rows, columns): the patch at each pixel of a block, and `radius` pixels around it."""
    rows, columns = grey.shape[0] // blocks.rows, grey.shape[1] // blocks.columns
    padded = np.pad(grey.astype(np.float32), radius + width // 2, "edge")
    reach = (rows + 2 * radius, columns + 2 * radius)
    windows = sliding_window_view(sliding_window_view(padded, reach), (width, width), axis=(0, 1))
    corners = windows[::rows, ::columns][: blocks.rows, : blocks.columns]
    return np.moveaxis(corners, (4, 5), (2, 3)).reshape(blocks.patches, width * width, *reach)


def neighbour_differences(maps: np.ndarray, radius: int, step: int = 1) -> np.ndarray:
    """(..., 8, pixels) from (..., rows, columns) maps with a margin of `radius`, at every `step` pixels."""
    rows, columns = (side - 2 * radius for side in maps.shape[-2:])

    def shifted(down: int, right: int) -> np.ndarray:
        return maps[..., radius * (1 + down) :, radius * (1 + right) :][..., :rows:step, :columns:step]

    centre = shifted(0, 0)
    differences = np.empty((*maps.shape[:-2], len(NEIGHBOURS), *centre.shape[-2:]), np.float32)
    for index, place in enumerate(NEIGHBOURS):
        np.subtract(shifted(*place), centre, out=differences[..., index, :, :])
    return differences.reshape(*differences.shape[:-2], -1)


def responses(
    patches: np.ndarray, filters: np.ndarray, neighbour_weights: np.ndarray, radius: int, step: int = 1
) -> np.ndarray:
    """wᵀDv as (blocks, pixels, values), scaled to about unit length. w and v are rows, per block."""
    count, area, rows, columns = patches.shape
    filtered = (filters @ patches.reshape(count, area, -1)).reshape(count, -1, rows, columns)
    mixed = neighbour_weights[:, None] @ neighbour_differences(filtered, radius, step)
    values = mixed.reshape(count, -1, mixed.shape[-1])
    values /= np.sqrt(np.einsum("bvp,bvp->bp", values, values) + np.float32(_FLAT))[:, None]
    return values.swapaxes(1, 2)


def word_shares(values: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Per block, the share of its values that lie nearest to each of its (blocks, words, values) words."""
    # With a last column of ones, one product gives x·c − |c|² / 2, which is largest for the nearest c.
    rule = np.concatenate([words, -0.5 * (words**2).sum(axis=2, keepdims=True)], axis=2)
    points = np.ones((values.shape[1], rule.shape[2]), np.float32)
    shares = np.empty(words.shape[:2], np.float32)
    for block in range(len(words)):
        points[:, :-1] = values[block]
        shares[block] = np.bincount((points @ rule[block].T).argmax(axis=1), minlength=words.shape[1])
    return shares / values.shape[1]
