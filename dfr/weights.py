"""Learned arrays on disk: plain `.npz`, with large matrices as int8."""

from importlib.resources import files
from pathlib import Path

import numpy as np

Weights = dict[str, np.ndarray]

SHIPPED = Path(str(files("dfr"))) / "models"
_SCALE = ".scale"


def save_weights(path: Path, weights: Weights, *, quantise: tuple[str, ...] = ()) -> None:
    """Arrays named in `quantise` become int8, with one scale per vector along their last axis."""
    stored = {name: a.astype(np.float32) if a.dtype == np.float64 else a for name, a in weights.items()}
    for name in quantise:
        scale = np.abs(stored[name]).max(axis=-1, keepdims=True).clip(1e-30) / np.float32(127)
        stored[name], stored[name + _SCALE] = np.rint(stored[name] / scale).astype(np.int8), scale
    np.savez(path, allow_pickle=False, **stored)


def read_stored(path: Path) -> Weights:
    """The arrays as they are stored, which is the form to hash and to send to workers."""
    with np.load(path) as archive:
        return dict(archive)


def expand(stored: Weights) -> Weights:
    return {
        name: array * stored[name + _SCALE] if name + _SCALE in stored else array
        for name, array in stored.items()
        if not name.endswith(_SCALE)
    }


def load_weights(path: Path) -> Weights:
    return expand(read_stored(path))
