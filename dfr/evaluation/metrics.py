"""The benchmarks' figures from plain arrays. A NaN score is the lowest and never matches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dfr.evaluation.curves import Curve, lowest_if_missing


class FoldAccuracy(NamedTuple):
    mean: float
    standard_error: float
    accuracies: np.ndarray
    thresholds: np.ndarray

    @property
    def standard_deviation(self) -> float:
        """Of the folds as a population, which is InsightFace's ±."""
        return float(self.accuracies.std())


def fold_thresholds(
    scores: ArrayLike, mated: ArrayLike, folds: ArrayLike, candidates: np.ndarray | None = None
) -> np.ndarray:
    """For each pair, the threshold at the equal error rate of the folds that it is not in.

    With `candidates`, it is the first of those that is most often right on the other folds.
    """
    values, is_mated = np.asarray(scores), np.asarray(mated, bool)
    names, fold = np.unique(np.asarray(folds), return_inverse=True)

    def choose(curve: Curve) -> float:
        if candidates is None:
            return curve.eer_threshold
        at = np.searchsorted(curve.thresholds, candidates)
        errors = np.nansum([curve.accepted[at] * curve.non_mated, curve.rejected[at] * curve.mated], axis=0)
        return float(candidates[errors.round().argmin()])

    others = (fold != number for number in range(len(names)))
    return np.array([choose(Curve.of(values[rest], is_mated[rest])) for rest in others])[fold]


def insightface_candidates(low: float = -1.0, high: float = 1.0) -> np.ndarray:
    """InsightFace accepts a squared distance, 2 − 2 cos, below one of 0, 0.01, ... 3.99.

    Scores other than cosines get as many steps between their own `low` and `high`.
    """
    return np.nextafter(high - (high - low) * np.arange(400) / 400, np.inf)


def fold_accuracy(
    scores: ArrayLike, mated: ArrayLike, folds: ArrayLike, *, thresholds: ArrayLike | None = None
) -> FoldAccuracy:
    """LFW's and CFP's accuracy: each fold is decided at the EER threshold of the others.

    >>> fold_accuracy([0.9, 0.2, 0.8, 0.6], [True, False, True, False], [1, 1, 2, 2]).accuracies
    array([1. , 0.5])
    """
    _, first, fold = np.unique(np.asarray(folds), return_index=True, return_inverse=True)
    if len(first) < 2:
        raise ValueError("accuracy by folds needs at least two folds")
    cut = np.asarray(fold_thresholds(scores, mated, fold) if thresholds is None else thresholds, float)
    right = (lowest_if_missing(scores) >= cut) == np.asarray(mated, bool)
    accuracies = np.bincount(fold, right) / np.bincount(fold)
    error = accuracies.std(ddof=1) / np.sqrt(len(first))
    return FoldAccuracy(float(accuracies.mean()), float(error), accuracies, cut[first])


def mate_ranks(scores: ArrayLike, mates: ArrayLike) -> np.ndarray:
    """The rank, from 1, of each probe's own column `mates[i]` among its row of (probes, people) scores.

    A tie goes against the mate. A mate without a score, or numbered -1, has rank inf.

    >>> mate_ranks([[0.9, 0.1], [0.5, 0.5], [np.nan, np.nan]], [0, 1, 0])
    array([ 1.,  2., inf])
    """
    values, columns = lowest_if_missing(scores), np.asarray(mates)
    own = np.where(columns >= 0, values[np.arange(len(values)), columns], -np.inf)
    return np.where(own > -np.inf, (values >= own[:, None]).sum(axis=1), np.inf)


def cumulative_match(ranks: ArrayLike, at: ArrayLike) -> np.ndarray:
    """The CMC: the share of probes whose mate is within each of the ranks `at`."""
    ordered = np.sort(np.asarray(ranks))
    return np.searchsorted(ordered, np.asarray(at), side="right") / len(ordered)
