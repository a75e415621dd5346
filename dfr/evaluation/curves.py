"""Error rates as the threshold moves. Scores from the threshold up match; NaN and −inf never do."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri


def lowest_if_missing(scores: ArrayLike) -> np.ndarray:
    """Scores with −inf in place of NaN, which is what a pair without a face scores."""
    values = np.asarray(scores)
    return np.where(np.isnan(values), -np.inf, values)


@dataclass(frozen=True)
class Curve:
    """The shares of non-mated scores accepted and of mated scores rejected, at every distinct score.

    Thresholds rise from the lowest score to +inf. A rate is NaN without scores of its kind.

    >>> curve = Curve.of([0.9, 0.6, 0.6, 0.1], [True, True, False, False])
    >>> curve.auc, curve.eer
    (0.875, 0.25)
    """

    thresholds: np.ndarray
    accepted: np.ndarray
    rejected: np.ndarray
    mated: float
    non_mated: float

    @classmethod
    def of(cls, scores: ArrayLike, mated: ArrayLike, counts: ArrayLike | None = None) -> "Curve":
        """`counts` says how many pairs each score stands for, as in a histogram."""
        values, is_mated = lowest_if_missing(scores), np.asarray(mated, bool)
        weights = np.ones(len(values)) if counts is None else np.asarray(counts, float)
        if np.any(values[1:] < values[:-1]):
            order = np.argsort(values)
            values, is_mated, weights = values[order], is_mated[order], weights[order]
        starts = np.flatnonzero(np.r_[len(values) > 0, values[1:] != values[:-1]])
        cuts = np.r_[starts, len(values)]
        mated_below = np.r_[0, np.cumsum(weights * is_mated)][cuts]
        others_below = np.r_[0, np.cumsum(weights * ~is_mated)][cuts]
        with np.errstate(invalid="ignore"):
            return cls(
                np.r_[values[starts], np.inf].astype(float),
                (others_below[-1] - others_below) / others_below[-1],
                mated_below / mated_below[-1],
                float(mated_below[-1]),
                float(others_below[-1]),
            )

    @cached_property
    def auc(self) -> float:
        """The area under the ROC curve. A tie counts half."""
        return float(area_under(self.accepted, self.rejected)) if self._two_sided else np.nan

    @cached_property
    def eer(self) -> float:
        """The rate at which the two errors are equal, on the line between the two nearest thresholds."""
        return float(equal_error(self.accepted, self.rejected)) if self._two_sided else np.nan

    @cached_property
    def eer_threshold(self) -> float:
        """The threshold with the most nearly equal errors, halfway down to the next score."""
        if not self._two_sided:
            return np.nan
        gap = np.where(np.isfinite(self.thresholds), np.abs(self.accepted - self.rejected), np.inf)
        best = int(gap.argmin())
        here, below = self.thresholds[best], self.thresholds[max(best - 1, 0)]
        if not np.isfinite(here):
            return np.inf
        return float((here + below) / 2 if np.isfinite(below) else here)

    def threshold_at(self, rate: float) -> float:
        """The lowest score that accepts at most `rate` of the non-mated pairs; inf if none does."""
        if not self.non_mated:
            return np.nan
        return float(self.thresholds[np.argmax((self.accepted <= rate) & (self.thresholds > -np.inf))])

    def threshold_nearest(self, rate: float) -> float:
        """The corner of the ROC curve nearest to `rate`, which may lie above it. IJB's script reads it so."""
        counts = np.rint([self.accepted * self.non_mated, self.rejected * self.mated])
        corners = np.flatnonzero(
            np.r_[True, np.diff(counts[:, :-1], 2).any(axis=0), True, True][: counts.shape[1]]
        )
        corners = corners[self.thresholds[corners] > -np.inf]
        return float(self.thresholds[corners[np.abs(self.accepted[corners] - rate).argmin()]])

    def at(self, threshold: float) -> tuple[float, float]:
        """The shares wrongly accepted and wrongly rejected at a threshold."""
        if np.isnan(threshold):
            return np.nan, np.nan
        index = np.searchsorted(self.thresholds, max(threshold, np.finfo(float).min))
        return float(self.accepted[index]), float(self.rejected[index])

    def thinned(self, points: int = 300) -> "Curve":
        """At most about `points` thresholds, spread so that the tails keep their detail."""
        if len(self.thresholds) <= points:
            return self
        rising, falling = (r if self._two_sided else np.nan_to_num(r) for r in (self.rejected, self.accepted))
        steps = 1 / (1 + np.exp(-np.linspace(-1, 1, points // 3) * np.log(max(self.mated, self.non_mated))))
        keep = np.unique(
            np.r_[
                0,
                np.searchsorted(rising, steps),
                np.searchsorted(-falling, -steps),
                np.searchsorted(rising - falling, np.linspace(-1, 1, points // 3)),
                len(rising) - 1,
            ].clip(0, len(rising) - 1)
        )
        return Curve(
            self.thresholds[keep], self.accepted[keep], self.rejected[keep], self.mated, self.non_mated
        )

    @property
    def _two_sided(self) -> bool:
        return self.mated > 0 and self.non_mated > 0


def area_under(accepted: np.ndarray, rejected: np.ndarray) -> np.ndarray:
    """The AUC of curves whose thresholds run along the first axis."""
    return np.asarray(-np.trapezoid(1 - rejected, accepted, axis=0))


def equal_error(accepted: np.ndarray, rejected: np.ndarray) -> np.ndarray:
    """The EER of curves whose thresholds run along the first axis."""
    gap = accepted - rejected
    after = np.argmax(gap <= 0, axis=0, keepdims=True)
    (gap0, rate0), (gap1, rate1) = (
        [np.take_along_axis(values, index, axis=0)[0] for values in (gap, accepted)]
        for index in (after - 1, after)
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(rate0 + (rate1 - rate0) * gap0 / (gap0 - gap1))


def probit(rates: np.ndarray) -> np.ndarray:
    """The DET curve's axis. Rates of 0 and 1 lie off it and become NaN."""
    return np.where((rates > 0) & (rates < 1), ndtri(rates), np.nan)
