"""What the pairs within one collection of faces say about its strangers, with or without labels."""

from functools import cached_property

import numpy as np

from dfr.matching.chance import POSE_PAIRS, Chance, deviations, threshold_for
from dfr.matching.verdicts import (
    GOOD_FRONTAL,
    KINDS,
    MISSED_MATE_RATE,
    Basis,
    Bounds,
    Conditions,
    kind_of_pair,
)

FEWEST_PEOPLE = 8  # fewer say little about anyone else
USUAL_RATE = 0.01  # for scores that come without a false match rate
_FEWEST_FOR_QUARTILES = 100  # pairs
# In spreads above the strangers' centre. Lower takes look-alikes for one person; higher splits people, whose
# pairs then make the thresholds stricter.
_ONE_PERSON = 3.5
_LOWEST = (0.05, 0.25)  # quantiles
MARGIN = 2  # a bound aims at a rate so many times lower, so that it holds for other photos of the kind


class Collection:
    """All `scores` among some faces. `people` has a code for each, or -1 where there is no label.

    `fallback` serves for the kinds of pair of which the collection has too few.
    """

    def __init__(self, scores: np.ndarray, faces: Conditions, people: np.ndarray, fallback: Bounds) -> None:
        self._fallback, self._labels = fallback, people
        self._ends = np.triu_indices(len(people), 1)
        self._scores = scores[self._ends]
        self._kinds = kind_of_pair(*(Conditions(*(np.asarray(x)[end] for x in faces)) for end in self._ends))

    def bounds(self, rate: float | None, basis: Basis = Basis.STORE) -> Bounds:
        rate = rate or USUAL_RATE
        same, different = self._fallback.same.copy(), self._fallback.different.copy()
        bases = self._fallback.basis.copy()
        for kind in np.flatnonzero(self.has_kind).tolist():
            own = np.flatnonzero(self._kinds == kind)
            threshold = self._threshold(own, rate)
            if np.isnan(threshold):
                threshold = self._threshold(np.flatnonzero(_no_better(kind)[self._kinds]), rate)
            if not np.isnan(threshold):
                same[kind], bases[kind] = threshold, basis
            elif len(strangers := self._scores[own[self._strangers[own]]]):
                # Too few to lower the threshold, but none of them may pass it.
                same[kind] = max(same[kind], np.nextafter(strangers.max(), np.inf))
            if len(mates := self._scores[own[self._mates[own]]]) * MISSED_MATE_RATE >= 1:
                different[kind] = np.quantile(mates, MISSED_MATE_RATE / MARGIN, method="lower")
        return Bounds(same, np.minimum(different, same), bases, rate)

    def chance_by_pose(self) -> tuple[np.ndarray, np.ndarray]:
        """The strangers' centre and spread for each of POSE_PAIRS. A rare one gets those of all strangers."""
        usual = self._fallback.same[GOOD_FRONTAL]
        if not _has_quartiles(self._scores[self._strangers]) and 0 < usual < np.inf:
            # As in one person's album. The pipeline's threshold says where strangers would lie.
            spread = usual / deviations(self._fallback.false_match_rate or USUAL_RATE)
            return np.zeros(len(POSE_PAIRS), np.float32), np.full(len(POSE_PAIRS), spread, np.float32)
        among = self._strangers if self._strangers.any() else slice(None)
        scores, poses = self._scores[among], np.unravel_index(self._kinds[among], KINDS)[0]
        each = (scores[poses == pose] for pose in range(len(POSE_PAIRS)))
        chances = [Chance.of(own if _has_quartiles(own) else scores) for own in each]
        centre, spread = np.array(chances, np.float32).T
        return centre, spread

    @property
    def has_kind(self) -> np.ndarray:
        """For each kind of pair, whether there is one."""
        return np.bincount(self._kinds, minlength=len(self._fallback.same)) > 0

    def _threshold(self, pairs: np.ndarray, rate: float) -> float:
        pairs = pairs[self._strangers[pairs]]
        people = np.count_nonzero(
            np.bincount(np.concatenate([self._people[end[pairs]] for end in self._ends]))
        )
        if people < FEWEST_PEOPLE:
            return np.nan
        # Many photos of a few people make many pairs, but say no more about other people.
        room = Chance.of(self._scores[pairs]).spread / np.sqrt(people)
        return threshold_for(self._scores[pairs], rate / MARGIN) + room

    @cached_property
    def _strangers(self) -> np.ndarray:
        first, second = (self._people[end] for end in self._ends)
        return (first != second) & (first >= 0) & (second >= 0) & ~self._mates & ~np.isnan(self._scores)

    @cached_property
    def _mates(self) -> np.ndarray:
        """By labels alone, since grouping finds only the pairs that score high."""
        first, second = (self._labels[end] for end in self._ends)
        return (first == second) & (first >= 0) & ~np.isnan(self._scores)

    @cached_property
    def _people(self) -> np.ndarray:
        """The labels if most faces have one, and otherwise groups of faces that look like one person."""
        if np.count_nonzero(self._labels >= 0) * 2 > len(self._labels) or len(self._labels) < 2:
            return self._labels
        from scipy.cluster.hierarchy import fcluster, linkage  # slow to import

        level = self._fallback.same.copy()
        for kind in np.flatnonzero(self.has_kind).tolist():
            if _has_quartiles(own := self._scores[self._kinds == kind]):
                level[kind] = min(level[kind], _one_person_from(own))
        level[np.isinf(level)] = _one_person_from(self._scores)
        shortfall = np.nan_to_num(level[self._kinds] - self._scores)
        least = min(shortfall.min(), 0)
        return fcluster(linkage(shortfall - least, "average"), -least, "distance")


def _one_person_from(scores: np.ndarray) -> float:
    """Where one person fills much of the set, their pairs reach the upper quartile, but no lower."""
    centre, spread = Chance.of(scores)
    if _has_quartiles(scores):
        low, high = np.nanquantile(scores, _LOWEST).tolist()
        if 0 < (narrow := (high - low) / (deviations(_LOWEST[0]) - deviations(_LOWEST[1]))) < spread / 2:
            centre, spread = high + narrow * deviations(_LOWEST[1]), narrow
    return centre + _ONE_PERSON * spread


def _has_quartiles(scores: np.ndarray) -> bool:
    return int(np.count_nonzero(~np.isnan(scores))) >= _FEWEST_FOR_QUARTILES


def _no_better(kind: int) -> np.ndarray:
    """Which kinds have the same poses and no higher quality. Their strangers score no lower."""
    pose, lower, higher = np.unravel_index(kind, KINDS)
    poses, lowers, highers = np.indices(KINDS).reshape(3, -1)
    return (poses == pose) & (lowers <= lower) & (highers <= higher)
