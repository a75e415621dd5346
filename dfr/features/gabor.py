"""Gabor magnitudes on a grid of positions."""

import numpy as np

from dfr.compiled import compiled


class GaborBank:
    """Filters exp(−k²r² / 2σ²) · exp(ik·r) with unit gain, for an even number of orientations.

    Each is a product of two 1D filters, so it costs two small matrix products at just the positions
    wanted. Orientations θ and π − θ share those products. Past the border the image is reflected.
    """

    def __init__(
        self,
        size: tuple[int, int],
        positions: tuple[int, int],
        frequencies: np.ndarray,
        orientations: int,
        sigma: float,
    ) -> None:
        angles = np.pi * np.arange(orientations // 2 + 1) / orientations
        self._orientations, self._positions = orientations, positions
        filters = [(k, angle) for k in frequencies for angle in angles]
        self._down = np.vstack([_wave(size[0], positions[0], k * np.sin(a), sigma / k) for k, a in filters])
        across = [_wave(size[1], positions[1], k * np.cos(a), sigma / k).T for k, a in filters]
        self._across = np.ascontiguousarray(across)

    def __call__(self, grey: np.ndarray) -> np.ndarray:
        """Magnitudes, as (scales, orientations, rows, columns)."""
        columns = self._down @ (grey - grey.mean()).astype(np.float32)
        products = columns.reshape(len(self._across), -1, grey.shape[1]) @ self._across
        return _magnitudes(products, self._orientations)


def _wave(length: int, positions: int, frequency: float, width: float) -> np.ndarray:
    """The real rows, then the imaginary rows, of a 1D filter at evenly spread positions."""
    pixels = np.arange(-length, 2 * length)
    offsets = pixels - ((np.arange(positions)[:, None] + 0.5) * length / positions - 0.5)
    envelope = np.exp(-0.5 * (offsets / width) ** 2) * (np.abs(offsets) < 5 * width)
    taps = (envelope / envelope.sum(axis=1, keepdims=True) * np.exp(1j * frequency * offsets)).reshape(
        positions, 3, -1
    )
    folded = taps[:, 0, ::-1] + taps[:, 1] + taps[:, 2, ::-1]
    parts = np.vstack([folded.real, folded.imag])
    return np.where(np.abs(parts) > 1e-9, parts, 0).astype(np.float32)  # denormal products are slow


@compiled(fastmath=True)
def _magnitudes(products: np.ndarray, orientations: int) -> np.ndarray:
    shared, rows, columns = orientations // 2 + 1, products.shape[1] // 2, products.shape[2] // 2
    magnitudes = np.empty((len(products) // shared, orientations, rows, columns), np.float32)
    for index in range(len(products)):
        scale, angle = divmod(index, shared)
        for mirrored in range(2 if 0 < angle < shared - 1 else 1):
            sign = np.float32(1 - 2 * mirrored)
            for y in range(rows):
                out = magnitudes[scale, orientations - angle if mirrored else angle, y]
                real_real, real_imag = products[index, y, :columns], products[index, y, columns:]
                imag_real, imag_imag = (
                    products[index, rows + y, :columns],
                    products[index, rows + y, columns:],
                )
                for x in range(columns):
                    real, imag = real_real[x] - sign * imag_imag[x], imag_real[x] + sign * real_imag[x]
                    out[x] = np.sqrt(real * real + imag * imag)
    return magnitudes
