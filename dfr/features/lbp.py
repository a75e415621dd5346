"""Uniform local binary patterns."""

import numpy as np

from dfr.compiled import compiled


def uniform_bins(neighbours: int) -> int:
    return neighbours * (neighbours - 1) + 3


def uniform_lbp(grey: np.ndarray, neighbours: int, radius: float) -> np.ndarray:
    """The code of each pixel, numbered as scikit-image's `nri_uniform`. The border is repeated."""
    angles = 2 * np.pi * np.arange(neighbours) / neighbours
    margin = int(radius) + 1
    rows, columns = (margin + np.round(radius * wave, 5) for wave in (-np.sin(angles), np.cos(angles)))
    return _codes(np.pad(grey.astype(np.float32), margin, "edge"), rows, columns, margin)


@compiled
def _codes(padded: np.ndarray, rows: np.ndarray, columns: np.ndarray, margin: int) -> np.ndarray:
    height, width, count = padded.shape[0] - 2 * margin, padded.shape[1] - 2 * margin, len(rows)
    codes = np.empty((height, width), np.int32)
    bits = np.empty((count, width), np.int32)
    ones, rises, start = np.empty(width, np.int32), np.empty(width, np.int32), np.empty(width, np.int32)
    for y in range(height):
        centre = padded[y + margin, margin:]
        for bit in range(count):
            top, left = int(rows[bit]), int(columns[bit])
            down, right = np.float32(rows[bit] - top), np.float32(columns[bit] - left)
            a, b = padded[y + top, left:], padded[y + top, left + 1 :]
            c, d = padded[y + top + 1, left:], padded[y + top + 1, left + 1 :]
            for x in range(width):
                upper, lower = a[x] + right * (b[x] - a[x]), c[x] + right * (d[x] - c[x])
                bits[bit, x] = upper + down * (lower - upper) >= centre[x]
        ones[:], rises[:], start[:] = 0, 0, 0
        for bit in range(count):
            current, previous = bits[bit], bits[bit - 1]
            for x in range(width):
                rise = current[x] & (1 - previous[x])
                ones[x] += current[x]
                rises[x] += rise
                start[x] += rise * bit
        for x in range(width):
            if rises[x] == 1:
                codes[y, x] = 1 + (ones[x] - 1) * count + (count - start[x] if start[x] else 0)
            else:
                codes[y, x] = count * (count - 1) + 1 + (rises[x] > 1) if ones[x] else 0
    return codes
