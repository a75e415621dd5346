"""How high the scores of different people get by chance."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

WRONG_NAME_RATE = 0.01  # how often a stranger may be given some enrolled person's name
FEWEST_FALSE_MATCHES = 3  # that a threshold may rest on

# Degrees of yaw at which a face counts as turned, and as in profile. They are edges of a report's bins too.
TURNED, IN_PROFILE = 22.5, 52.5
POSE_PAIRS = (
    "both frontal",
    "frontal and turned",
    "frontal and profile",
    "both turned, to one side",
    "both turned, to opposite sides",
    "turned and profile, to one side",
    "turned and profile, to opposite sides",
    "both in profile, to one side",
    "both in profile, to opposite sides",
)
_POSE_PAIR = np.array(
    [[7, 5, 2, 6, 8], [5, 3, 1, 4, 6], [2, 1, 0, 1, 2], [6, 4, 1, 3, 5], [8, 6, 2, 5, 7]], np.int8
)


class Chance(NamedTuple):
    """The centre and spread of non-mated scores."""

    centre: float
    spread: float

    @classmethod
    def of(cls, scores: np.ndarray) -> "Chance":
        """From scores that are mostly non-mated. Quartiles are not moved by a few mates."""
        scores = scores[~np.isnan(scores)]
        if not scores.size:
            return cls(0.0, 1.0)
        low, centre, high = np.quantile(scores, [0.25, 0.5, 0.75]).tolist()
        return cls(centre, (high - low) / (2 * deviations(0.25)) or 1.0)


def deviations(rate: float) -> float:
    """The number of standard deviations that a normal variable exceeds at this rate."""
    return -NormalDist().inv_cdf(rate)


def pose_of(yaw: ArrayLike) -> np.ndarray:
    """From 0 for one profile, through 2 for a frontal face or an unknown yaw, to 4 for the other profile."""
    yaw = np.nan_to_num(yaw)
    return 2 + np.sign(yaw).astype(np.int8) * np.digitize(np.abs(yaw), (TURNED, IN_PROFILE), right=True)


def pose_pair(first_yaw: ArrayLike, second_yaw: ArrayLike) -> np.ndarray:
    """Each pair's place in POSE_PAIRS. The yaws broadcast.

    >>> [POSE_PAIRS[place] for place in pose_pair([5, -40], [80, 35])]
    ['frontal and profile', 'both turned, to opposite sides']
    """
    return _POSE_PAIR[pose_of(first_yaw), pose_of(second_yaw)]


def threshold_for(strangers: np.ndarray, rate: float, counts: np.ndarray | None = None) -> float:
    """The lowest threshold that at most `rate` of these non-mated scores reach. NaN if they are too few.

    `counts` says how many pairs each score stands for, as in a histogram.
    """
    total = len(strangers) if counts is None else counts.sum()
    if total * rate < FEWEST_FALSE_MATCHES:
        return math.nan
    scores = np.where(np.isnan(strangers), -np.inf, strangers)
    highest_refused = np.quantile(scores, 1 - rate, weights=counts, method="inverted_cdf")
    return float(np.nextafter(np.asarray(highest_refused, scores.dtype), np.inf))


def thresholds_by_pose(
    strangers: np.ndarray, poses: np.ndarray, rate: float, counts: np.ndarray | None = None
) -> np.ndarray:
    """`threshold_for` each of POSE_PAIRS, from non-mated scores and their `pose_pair`."""
    chosen = (poses == pose for pose in range(len(POSE_PAIRS)))
    return np.array(
        [threshold_for(strangers[own], rate, None if counts is None else counts[own]) for own in chosen]
    )


def naming_threshold(
    threshold: float, false_match_rate: float, strangers: np.ndarray, comparisons: int
) -> float:
    """The threshold for picking one of many, where each comparison is another chance of a false match.

    It aims at WRONG_NAME_RATE over all comparisons, along an exponential tail from the median of the face's
    scores with `strangers` through the threshold. Look-alikes make real tails heavier than a normal one.
    """
    centre, strangers = 0.0, strangers[~np.isnan(strangers)]
    if strangers.size:
        # Photos of one room or camera score higher than those that the threshold was calibrated on.
        centre, upper = np.quantile(strangers, [0.5, 0.9]).tolist()
        threshold = max(threshold, centre + (upper - centre) * deviations(false_match_rate) / deviations(0.1))
    rate = WRONG_NAME_RATE / max(comparisons, 1)
    if not rate < false_match_rate < 0.5 or centre >= threshold:
        return threshold
    return centre + (threshold - centre) * math.log(2 * rate) / math.log(2 * false_match_rate)
