"""Error against discard: whether leaving out the poorest images removes the errors."""

import numpy as np
import pandas as pd

from dfr.errors import UsageError
from dfr.evaluation.rating import RatedTrials

_SHARES = np.arange(51) / 100


def can_discard(result: RatedTrials, column: str = "quality") -> bool:
    """Whether single images were compared, and `column` is a number that tells them apart."""
    values = result.images.table.get(column)
    if values is None or not result.protocol or result.trials.is_histogram or result.trials.pooled:
        return False
    is_number = pd.api.types.is_numeric_dtype(values)
    return bool(is_number and values.min() < values.max() and result.acquired_curve.mated)


def error_against_discard(result: RatedTrials, column: str) -> pd.DataFrame:
    """FNMR at fixed thresholds, as up to half of the mated pairs are left out, the poorest first."""
    if not can_discard(result, column):
        raise UsageError(
            f"Error against discard needs single pairs of images, and a number in {column!r} that varies."
        )
    table, wrong = result.judged("fnmr")
    values = np.nan_to_num(result.images.table[column].to_numpy(float), nan=-np.inf)
    poorer = np.minimum(*(values[table[side].to_numpy()] for side in ("probe", "reference")))
    order = np.argsort(poorer)
    poorer, errors = poorer[order], np.cumsum(wrong[order][::-1])[::-1]
    # Pairs of equal quality go together, as they would under a real limit.
    dropped = np.unique(np.searchsorted(poorer, poorer[(_SHARES * len(poorer)).astype(int)]))
    kept = len(poorer) - dropped
    columns = {
        "discarded": dropped / len(poorer),
        "lowest_kept": poorer[dropped],
        "fnmr": errors[dropped] / kept,
        "ideal": np.maximum(errors[0] - dropped, 0) / kept,
        "errors": errors[dropped],
        "trials": kept,
    }
    return pd.DataFrame(columns)
