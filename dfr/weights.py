"""Learned arrays on disk: plain `.npz`, with large matrices as int8."""

import io
import os
from importlib.resources import files
from pathlib import Path

import numpy as np

from dfr import locations

Weights = dict[str, np.ndarray]

FOLDER_VARIABLE = "DFR_RETRAINED"  # names a folder from `retrain --out`, to use in place of the package's
SHIPPED = Path(os.environ.get(FOLDER_VARIABLE) or Path(str(files("dfr"))) / "models").resolve()
_SCALE = ".scale"


def quantised(weights: Weights, *names: str) -> Weights:
    """The stored form: float32, and the named arrays as int8 with a scale per vector of the last axis."""
    stored = {name: a.astype(np.float32) if a.dtype == np.float64 else a for name, a in weights.items()}
    for name in names:
        scale = np.abs(stored[name]).max(axis=-1, keepdims=True).clip(1e-30) / np.float32(127)
        stored[name], stored[name + _SCALE] = np.rint(stored[name] / scale).astype(np.int8), scale
    return stored


def save_weights(path: Path, stored: Weights) -> None:
    """Replace the file in one step."""
    np.savez(data := io.BytesIO(), allow_pickle=False, **stored)
    locations.write_bytes(str(path), data.getvalue(), private=False)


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
