"""Whether two methods differ on the same trials, and how far groups differ under one method."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

from dfr.errors import UsageError
from dfr.evaluation import rates
from dfr.evaluation.curves import Curve
from dfr.evaluation.grouping import Grouping
from dfr.evaluation.rates import FEWEST_PEOPLE, METRICS, Sample
from dfr.evaluation.rating import RatedTrials
from dfr.evaluation.resampling import testing_draws, variance_between_people

RATIO_METRICS = ("fmr", "frr")
_MOST_GROUPS = 300
# A replicate's threshold is one of those at these multiples of the target rate.
_RATE_STEPS = np.geomspace(1 / 8, 8, 49)


def paired_differences(
    results: Mapping[str, RatedTrials], baseline: RatedTrials, metric: str, by: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """Each result minus `baseline`, per group. A replicate draws the same people for all.

    The interval and `p_value` are corrected for the number of groups, by Bonferroni's rule.
    """
    grouping = baseline.grouping
    theirs = _replicates(baseline, grouping, metric, by)
    return {
        name: _tested([_replicates(result, grouping, metric, by), theirs], metric, grouping.units)
        for name, result in results.items()
    }


def _tested(sides: list[tuple[pd.DataFrame, np.ndarray]], metric: str, units: int) -> pd.DataFrame:
    ours, theirs = (table.assign(place=np.arange(len(table))) for table, _ in sides)
    keys = list(ours.columns[: ours.columns.get_loc("metric")]) or ["metric"]
    both = ours.merge(theirs[[*keys, "value", "supported", "place"]], on=keys, suffixes=("", "_baseline"))
    value, trials = (both["value"] - both["value_baseline"]).to_numpy(), both["trials"].to_numpy(float)
    replicates = sides[0][1][both["place"]] - sides[1][1][both["place_baseline"]]
    variance = variance_between_people(replicates, units)
    people = np.minimum(both["people"].to_numpy(float), units)
    tested = (both["people"].to_numpy() >= FEWEST_PEOPLE) & np.isfinite(value + variance)
    spare, tests = np.where(tested, people - 1, np.nan), max(tested.sum(), 1)
    # One more trial won by each method, as Bonett and Price add, gives a width where no trial differs.
    error = np.sqrt(variance * people / spare + 2 / np.maximum(trials, 1) ** 2)
    half, p_value = error * stdtrit(spare, 1 - 0.025 / tests), 2 * stdtr(spare, -np.abs(value) / error)
    return both[keys].assign(
        metric=metric,
        difference=value,
        low=np.maximum(value - half, -1),
        high=np.minimum(value + half, 1),
        p_value=np.minimum(p_value * tests, 1),
        p_uncorrected=p_value,
        trials=both["trials"],
        people=both["people"],
        supported=both["supported"] & both["supported_baseline"],
    )


def group_ratios(
    result: RatedTrials, by: str, metrics: Sequence[str] = RATIO_METRICS, reference: Any = None
) -> pd.DataFrame:
    """The rates per group, and their ratios to those of `reference`, or else of the largest group."""
    table = result.rates(by, metrics=metrics)
    if reference is None:
        named = table[table[by].notna() & (table[by] != "")]
        sizes = (named if len(named) else table).sort_values(["people", "trials"], ascending=False)
        reference = sizes[by].iloc[0]
    is_reference = table[by].isin([reference])
    if not is_reference.any():
        raise UsageError(f"No trial has the {by} {reference!r}.")
    bases = table[is_reference].set_index("metric").reindex(table["metric"])
    found = ratios(table, bases)
    found.loc[is_reference] = 1, np.nan, np.nan
    return table.join(found).assign(is_reference=is_reference)


def ratios(table: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Each row's rate over that row's of `reference`, with an interval from both rates' own.

    This is Donner and Zou's method, which also holds where a group has no errors.

    >>> groups = pd.DataFrame({"value": [0.2, 0.0], "low": [0.1, 0.0], "high": [0.3, 0.05]})
    >>> ratios(groups, groups * 0 + 0.1).round(2).to_numpy().tolist()
    [[2.0, 1.0, 3.0], [0.0, 0.0, 0.5]]
    """

    def lowest(above: np.ndarray, low: np.ndarray, below: np.ndarray, high: np.ndarray) -> np.ndarray:
        ours, theirs, product = low * (2 * above - low), high * (2 * below - high), above * below
        return np.where(ours > 0, ours / (product + np.sqrt(np.maximum(product**2 - ours * theirs, 0))), 0)

    (value, low, high), (base, base_low, base_high) = (
        np.asarray(each[["value", "low", "high"]], float).T for each in (table, reference)
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        columns = {
            "ratio": value / base,
            "ratio_low": lowest(value, low, base, base_high),
            "ratio_high": 1 / lowest(base, base_low, value, high),
        }
    return pd.DataFrame(columns, table.index)


def _replicates(
    result: RatedTrials, grouping: Grouping, metric: str, by: Sequence[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """The rates per group, and their (groups, replicates) values."""
    table, wrong = result.judged(metric, grouping.within(by))
    sample, groups = _sample(grouping, table, by)
    if len(groups) > _MOST_GROUPS:
        raise UsageError(f"A difference is tested in at most {_MOST_GROUPS} groups, not {len(groups):,}.")
    found = result.rates(*by, metrics=metric, curve_intervals=False)
    numbers = found.merge(groups.assign(number=groups.index), on=list(groups))["number"] if by else [0]
    scores = table["score"].to_numpy()
    if metric in ("auc", "eer"):
        mated, values = table["mated"].to_numpy(), []
        for group in numbers:
            rows = np.flatnonzero(sample.group == group)
            curve = Curve.of(scores[rows], mated[rows], sample.counts[rows])
            values.append(
                rates.resampled_measures(sample.take(rows), scores[rows], mated[rows], curve)[metric]
            )
        return found, np.reshape(values, (len(found), sample.draws.shape[1]))
    errors = sample.resampled(2 * sample.group + wrong, 2 * len(groups)).reshape(len(groups), 2, -1)
    trials, errors = errors.sum(axis=1), errors[:, 1]
    if metric == "fnir":
        scores = np.where(table["rank"] == 1, scores, -np.inf)
    if strata := _threshold_strata(result, metric, table):
        errors = np.zeros_like(trials)
        for rows, strangers, rate in strata:
            cuts, chosen = _resampled_thresholds(_sample(grouping, strangers, ())[0], strangers, rate)
            below = rates.resampled_below(
                sample.take(rows), sample.group[rows], len(groups), scores[rows], cuts
            )
            errors += below[:, chosen, np.arange(len(chosen))]
    with np.errstate(invalid="ignore"):
        values = (errors / trials)[numbers]
    return found, 1 - values if METRICS[metric].higher_is_better else values


def _sample(grouping: Grouping, table: pd.DataFrame, by: Sequence[str]) -> tuple[Sample, pd.DataFrame]:
    sample, groups = grouping.sample(table, by)
    return sample._replace(draws=testing_draws(sample.units)), groups


def _threshold_strata(
    result: RatedTrials, metric: str, table: pd.DataFrame
) -> list[tuple[np.ndarray, pd.DataFrame, float]]:
    """For each threshold chosen on these people: the trials judged at it, its strangers, and its rate.

    A threshold that rests on a few false matches is luck too, so each replicate chooses it again.
    """
    if metric == "fnir":
        searches = result.judged("fpir")[0]
        strangers = searches.assign(score=searches["rival_score"])
        return [(np.arange(len(table)), strangers, result.options.fpir)] * (len(strangers) > 0)
    fixed = result.options.threshold is not None or result.trials.development is not None
    strangers = result.judged("fmr")[0]
    if metric not in ("fnmr", "frr", "tar") or fixed or strangers.empty:
        return []
    own = result.pose_thresholds["own"].to_numpy()
    poses, theirs = result.pose_pairs(table), result.pose_pairs(strangers)
    strata = [(poses == pose, strangers[theirs == pose]) for pose in np.flatnonzero(own)]
    strata.append((~own[poses], strangers))
    return [(np.flatnonzero(rows), each, result.options.fmr) for rows, each in strata if rows.any()]


def _resampled_thresholds(
    sample: Sample, strangers: pd.DataFrame, rate: float
) -> tuple[np.ndarray, np.ndarray]:
    """Some thresholds, and for each replicate the place of the lowest that keeps to `rate`."""
    scores = strangers["score"].to_numpy()
    curve = Curve.of(scores, np.zeros(len(scores), bool), sample.counts)
    cuts = np.unique([curve.threshold_at(min(step * rate, 1)) for step in _RATE_STEPS])
    cuts[cuts == np.inf] = np.nextafter(scores.max(), np.inf)
    (below,) = rates.resampled_below(sample, sample.group, 1, scores, cuts)
    too_low = below[-1] - below[:-1] > rate * below[-1]
    return cuts, np.minimum(too_low.sum(axis=0), len(cuts) - 1)
