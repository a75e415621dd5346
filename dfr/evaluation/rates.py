"""Each metric per group of trials, with its counts and an interval that resamples people."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dfr.evaluation.curves import Curve, area_under, equal_error
from dfr.evaluation.resampling import percentiles, resampled_sums, wilson

# With fewer trials or people than these, a rate is flagged as unsupported.
FEWEST_TRIALS = 30
FEWEST_PEOPLE = 5
# The rule of three: showing a false match rate of p takes 3 / p trials.
FEWEST_FALSE_MATCHES = 3

COLUMNS = ["metric", "value", "low", "high", "errors", "trials", "people", "supported"]


class Metric(NamedTuple):
    label: str
    higher_is_better: bool = False


METRICS = {
    "rank1": Metric("Rank-1", True),
    "rank1_acquired": Metric("Rank-1 among detected faces", True),
    "rank5": Metric("Rank-5", True),
    "rank10": Metric("Rank-10", True),
    "accuracy": Metric("Accuracy", True),
    "auc": Metric("AUC", True),
    "eer": Metric("EER"),
    "fmr": Metric("FMR"),
    "fnmr": Metric("FNMR"),
    "fta": Metric("Failure to acquire"),
    "frr": Metric("FRR"),
    "tar": Metric("TAR", True),
    "fpir": Metric("FPIR"),
    "fnir": Metric("FNIR"),
}


class Sample(NamedTuple):
    """Per trial: its group, how many pairs it stands for, its probe's person, and both people's units."""

    group: np.ndarray
    counts: np.ndarray
    person: np.ndarray
    first: np.ndarray
    second: np.ndarray
    units: int
    draws: np.ndarray

    def take(self, rows: np.ndarray) -> "Sample":
        group, counts, person, first, second = (values[rows] for values in self[:5])
        return Sample(group, counts, person, first, second, self.units, self.draws)

    def resampled(self, cell: np.ndarray, cells: int) -> np.ndarray:
        return resampled_sums(self.first, self.second, cell, self.counts, self.draws, cells)


def error_rates(sample: Sample, wrong: np.ndarray, groups: int) -> pd.DataFrame:
    """The share of wrong trials in each group. The interval is never narrower than Wilson's."""
    cell = 2 * sample.group + wrong
    right, errors = np.bincount(cell, sample.counts, 2 * groups).reshape(groups, 2).T
    sums = sample.resampled(cell, 2 * groups).reshape(groups, 2, sample.draws.shape[1])
    with np.errstate(invalid="ignore"):
        value, (low, high) = (
            errors / (right + errors),
            percentiles(sums[:, 1] / sums.sum(axis=1), sample.units),
        )
    floor, ceiling = wilson(errors, right + errors)
    return pd.DataFrame(
        {
            "value": value,
            "low": np.fmin(low, floor),
            "high": np.fmax(high, ceiling),
            "errors": pd.array(errors.astype(int), "Int64"),
            "trials": (right + errors).astype(int),
            "people": _count_people(sample, groups),
        }
    )


def curve_rates(
    sample: Sample, scores: np.ndarray, mated: np.ndarray, groups: int, *, intervals: bool
) -> dict[str, pd.DataFrame]:
    """AUC and EER in each group, from rising scores. Their `trials` are of the rarer kind."""
    found = {name: np.full((groups, 3), np.nan) for name in ("auc", "eer")}
    trials = np.zeros(groups, int)
    order = np.argsort(sample.group.astype(np.min_scalar_type(groups)), kind="stable")
    for group, rows in enumerate(
        np.split(order, np.cumsum(np.bincount(sample.group, minlength=groups))[:-1])
    ):
        curve = Curve.of(scores[rows], mated[rows], sample.counts[rows])
        trials[group] = min(curve.mated, curve.non_mated)
        found["auc"][group, 0], found["eer"][group, 0] = curve.auc, curve.eer
        if not (trials[group] and intervals):
            continue
        for name, replicates in resampled_measures(
            sample.take(rows), scores[rows], mated[rows], curve
        ).items():
            value, (low, high) = found[name][group, 0], percentiles(replicates, sample.units)
            if not high - low > 1e-9:
                low, high = wilson(np.array(value * trials[group]), trials[group])
            found[name][group] = value, np.clip(low, 0, value), np.clip(high, value, 1)
    counts = {
        "errors": pd.array([None] * groups, "Int64"),
        "trials": trials,
        "people": _count_people(sample, groups),
    }
    return {
        name: pd.DataFrame(v, columns=["value", "low", "high"]).assign(**counts) for name, v in found.items()
    }


def resampled_measures(
    sample: Sample, scores: np.ndarray, mated: np.ndarray, curve: Curve
) -> dict[str, np.ndarray]:
    """The AUC and the EER of `curve` in each replicate."""
    coarse = curve.thinned(60)
    below = resampled_below(sample, mated, 2, scores, coarse.thresholds[:-1])
    with np.errstate(invalid="ignore"):
        others, mates = below / below[:, -1:]
    # The replicates use few thresholds, so their spread is moved onto the exact value.
    return {
        name: measure(1 - others, mates) + getattr(curve, name) - getattr(coarse, name)
        for name, measure in (("auc", area_under), ("eer", equal_error))
    }


def resampled_below(
    sample: Sample, group: np.ndarray, groups: int, scores: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    """Counts of the scores below each threshold and then of all, as (groups, thresholds + 1, replicates)."""
    steps = len(thresholds) + 1
    sums = sample.resampled(group * steps + np.searchsorted(thresholds, scores, side="right"), groups * steps)
    return sums.reshape(groups, steps, -1).cumsum(axis=1)


def _count_people(sample: Sample, groups: int) -> np.ndarray:
    people = sample.person.max(initial=0) + 1
    cells = sample.group * people + sample.person
    if groups * people > 8 * len(cells):
        return np.bincount(pd.unique(cells) // people, minlength=groups)
    occurs = np.zeros(groups * people, bool)
    occurs[cells] = True
    return np.count_nonzero(occurs.reshape(groups, people), axis=1)
