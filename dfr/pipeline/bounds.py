"""The bounds that a pipeline's verdicts rest on where there is no store, and the file that holds them.

The file lies beside the pipeline's arrays. It is no part of the fingerprint, as it changes no score.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from dfr import locations
from dfr.errors import DfrError
from dfr.matching.chance import pose_pair
from dfr.matching.scoring import Scoring
from dfr.matching.verdicts import GOOD, KINDS, Basis, Bounds
from dfr.pipeline.loading import Pipeline
from dfr.weights import SHIPPED

FILE = "bounds.json"
_MEASURED_NETWORK = "sface"
_NEARLY_ONE = 0.9999


def pipeline_bounds(pipeline: Pipeline) -> Bounds:
    scoring = pipeline.scoring
    if scoring.threshold is None:
        return Bounds.unknown()
    if pipeline.is_estimated:
        return _estimated(pipeline.normalised_scoring)
    beside = (SHIPPED / (pipeline.spec.files.arrays or FILE)).parent
    return saved_bounds(scoring, beside) or calibrated_bounds(scoring)


def calibrated_bounds(scoring: Scoring) -> Bounds:
    """All that a lone threshold can say: that two good photos are the same."""
    same = np.full(KINDS, np.inf)
    same[:, GOOD, GOOD] = scoring.threshold
    return Bounds.of(same, -np.inf, Basis.FITTED, scoring.false_match_rate)


def saved_bounds(scoring: Scoring, folder: Path = SHIPPED) -> Bounds | None:
    """Those that were measured for this very calibration."""
    for entry in _read(folder).values():
        if entry["calibration"] == _calibration_digest(scoring):
            basis = Basis.SHIPPED if folder == SHIPPED else Basis.FITTED
            return Bounds.of(*_tables(entry), basis, scoring.false_match_rate)
    return None


def save_bounds(folder: Path, name: str, scoring: Scoring, bounds: Bounds) -> None:
    """Add or replace one pipeline's. The file has a line for each."""
    entry: dict[str, Any] = {"calibration": _calibration_digest(scoring), "threshold": scoring.threshold}
    for side, outward in (("same", np.ceil), ("different", np.floor)):
        table = outward(getattr(bounds, side) * 1e4) / 1e4
        entry[side] = [value if np.isfinite(value) else None for value in table.tolist()]
    entries = sorted((_read(folder) | {name: entry}).items())
    lines = ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries)
    locations.write_bytes(str(folder / FILE), f"{{\n{lines}\n}}\n".encode(), private=False)


def _estimated(normalised: Scoring) -> Bounds:
    """An unknown network's bounds stand to its estimated threshold as a measured network's do to its own.

    Cosines are scaled as correlations are, by Fisher's transformation, which keeps them below 1.
    """
    threshold, tables = normalised.threshold, normalised.calibration
    assert threshold is not None and tables is not None
    measured = _read(SHIPPED)[_MEASURED_NETWORK]
    factor = np.arctanh(np.clip(threshold, 0, _NEARLY_ONE)) / np.arctanh(measured["threshold"])
    same, different = (
        np.where(abs(table) < 1, np.tanh(factor * np.arctanh(table.clip(-_NEARLY_ONE, _NEARLY_ONE))), table)
        for table in _tables(measured)
    )
    # The network's scores are not normalised by pose, so each bound takes its strictest value over its yaws.
    yaws = np.arange(-89.75, 90)
    kinds, bins = pose_pair(yaws[:, None], yaws), np.digitize(yaws, tables.yaw_edges)
    offsets, gains = (np.array(table)[np.ix_(bins, bins)] for table in (tables.offset, tables.gain))
    for kind in range(KINDS[0]):
        offset, gain = offsets[kinds == kind], gains[kinds == kind]
        same[kind] = (same[kind, ..., None] / gain + offset).max(axis=-1)
        different[kind] = (different[kind, ..., None] / gain + offset).min(axis=-1)
    return Bounds.of(same, different, Basis.ESTIMATED)


def _tables(entry: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    same, different = (np.array(entry[side], float).reshape(KINDS) for side in ("same", "different"))
    return np.where(np.isnan(same), np.inf, same), np.where(np.isnan(different), -np.inf, different)


def _calibration_digest(scoring: Scoring) -> str:
    """A pipeline has a threshold only while it is the one that was calibrated, and so has a store of it."""
    tables = scoring.calibration and (scoring.calibration.offset, scoring.calibration.gain)
    return hashlib.sha256(json.dumps([scoring.threshold, tables]).encode()).hexdigest()[:16]


def _read(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / FILE).read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise DfrError(f"{folder / FILE} cannot be read ({error}). Restore it, or fit again.") from None
