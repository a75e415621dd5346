"""Whether two faces show one person: same, different or undecided. Every command and page decides here."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dfr.errors import UsageError
from dfr.matching.chance import POSE_PAIRS, pose_pair

# A turned face shows less of itself, however clear the photo: its usual quality at these degrees of yaw.
_CLEAR_QUALITY = (15, 45, 90), (1.0, 0.92, 0.73)
# Between poor, fair and good photos, as shares of that. Saved bounds depend on these.
QUALITY_EDGES = (0.7, 0.88)
GOOD = len(QUALITY_EDGES)
# The kinds of pair that have bounds of their own: by poses, the lower quality and the higher.
KINDS = (len(POSE_PAIRS), GOOD + 1, GOOD + 1)
MISSED_MATE_RATE = 0.02  # how often two photos of one person may be called different
WORDS = {True: "Same person", False: "Different people", None: "Undecided"}

_BORROW = "take thresholds from a run of many photos like these (`dfr compare --run`)"
_RETAKE = "Use a photo that is sharp, well lit and large, with nothing over the face."


class Conditions(NamedTuple):
    """What a face's scores depend on, besides who it is. Unknown values count as frontal and good."""

    yaw: ArrayLike
    quality: ArrayLike

    @property
    def relative_quality(self) -> np.ndarray:
        """The quality as a share of a clear photo's at this pose."""
        return np.divide(self.quality, np.interp(np.abs(np.nan_to_num(self.yaw)), *_CLEAR_QUALITY))

    @property
    def grade(self) -> np.ndarray:
        """From 0 for a poor photo to GOOD, by its quality for its pose."""
        return np.digitize(self.relative_quality, QUALITY_EDGES).astype(np.int8)


def kind_of_pair(first: Conditions, second: Conditions) -> np.ndarray:
    """Each pair's place in a flattened table of the shape KINDS. The two sides broadcast."""
    ours, theirs = first.grade, second.grade
    poses = pose_pair(first.yaw, second.yaw).astype(np.int16)
    return (poses * KINDS[1] + np.minimum(ours, theirs)) * KINDS[2] + np.maximum(ours, theirs)


GOOD_FRONTAL = int(kind_of_pair(Conditions(0, 1), Conditions(0, 1)))


class Basis(IntEnum):
    """Where a threshold comes from."""

    NONE = 0
    CHOSEN = 1  # by the user
    ESTIMATED = 2  # on rendered faces
    FITTED = 3  # on the photos given to `dfr fit`
    SHIPPED = 4  # on the hardest of many kinds of photo
    STORE = 5


_RATE_HOLDS = {
    Basis.FITTED: "on the photos that the pipeline was calibrated with",
    Basis.SHIPPED: "in every kind of photo and every group measured",
    Basis.STORE: "among the store's own strangers",
}


@dataclass(frozen=True)
class Verdict:
    """`match` is True from `threshold` up, False under `different_below`, and None for undecided.

    `false_match_rate` is None where none was measured. `basis` is the name of a `Basis` in lower case.
    """

    match: bool | None
    reason: str
    remedy: str | None
    threshold: float | None
    different_below: float | None
    false_match_rate: float | None
    basis: str

    @property
    def words(self) -> str:
        return WORDS[self.match]

    @property
    def rule(self) -> str:
        """The thresholds in a sentence, with what is known of their errors."""
        return describe_rule(self.threshold, self.different_below, self.false_match_rate, self.basis)


def describe_rule(threshold: float | None, below: float | None, rate: float | None, basis: str) -> str:
    different = "" if below is None else f" Different below {below:.3f}."
    if threshold is None:
        return f"There is no threshold for calling such a pair the same.{different}"
    source = Basis[basis.upper()]
    if source == Basis.CHOSEN:
        return f"Same from {threshold:.3f}, as you chose; its false match rate is not known."
    if rate is None:
        return f"Same from {threshold:.3f}, estimated on rendered faces; no rate was measured.{different}"
    bound = f"a false match rate of {100 * rate:g}% or less {_RATE_HOLDS[source]}"
    return f"Same from {threshold:.3f}, for {bound}.{different}"


@dataclass(frozen=True)
class Bounds:
    """For each `kind_of_pair`, the score from which it is the `same`, and below which `different`.

    They are infinite where nothing is known. `basis` holds each `same`'s Basis.
    """

    same: np.ndarray
    different: np.ndarray
    basis: np.ndarray
    false_match_rate: float | None = None

    @classmethod
    def of(cls, same: ArrayLike, different: ArrayLike, basis: Basis, rate: float | None = None) -> "Bounds":
        """From tables that broadcast to KINDS."""
        high, low = (np.broadcast_to(table, KINDS).astype(float).ravel() for table in (same, different))
        return cls(high, np.minimum(low, high), np.where(np.isfinite(high), basis, Basis.NONE), rate)

    @classmethod
    def unknown(cls) -> "Bounds":
        return cls.of(np.inf, -np.inf, Basis.NONE)

    @classmethod
    def chosen(cls, threshold: float) -> "Bounds":
        """A user's own threshold decides every pair that has a score."""
        if not math.isfinite(threshold):
            raise UsageError(f"The threshold must be a number, not {threshold}.")
        return cls.of(threshold, threshold, Basis.CHOSEN)

    def matches(self, scores: np.ndarray, kinds: np.ndarray) -> np.ndarray:
        """True, False or None for each score."""
        undecided = np.full(np.shape(scores), None)
        return np.where(
            scores >= self.same[kinds], True, np.where(scores < self.different[kinds], False, undecided)
        )

    def threshold_of(self, kind: int) -> float | None:
        return float(self.same[kind]) if self.same[kind] < np.inf else None

    def rate_of(self, kind: int) -> float | None:
        return self.false_match_rate if self.basis[kind] in _RATE_HOLDS else None

    def judge(self, score: float, first: Conditions, second: Conditions) -> Verdict:
        kind = int(kind_of_pair(first, second))
        match, basis = self.matches(np.array([score]), np.array([kind]))[0], Basis(self.basis[kind])
        reason, remedy = (
            self._doubt(score, kind, first, second) if match is None else (_why(match, basis), None)
        )
        below = float(self.different[kind]) if self.different[kind] > -np.inf else None
        return Verdict(
            match, reason, remedy, self.threshold_of(kind), below, self.rate_of(kind), basis.name.lower()
        )

    def _doubt(self, score: float, kind: int, *faces: Conditions) -> tuple[str, str]:
        """The likeliest reason why a pair is undecided, and what would settle it."""
        pose, lower, _ = np.unravel_index(kind, KINDS)
        in_store = self.basis[kind] == Basis.STORE
        if math.isnan(score):
            return "No part of the face is visible in both photos.", "Use photos taken from the same side."
        if not np.isfinite(self.same).any():
            remedy = f"Calibrate one with `dfr fit --threshold-only`, give --threshold, or {_BORROW}."
            return "There is no threshold for these scores.", remedy
        if lower < GOOD:
            which = int(np.nanargmin([face.relative_quality for face in faces]))
            quality = f"quality {np.asarray(faces[which].quality):.2f}"
            reason = f"The {('first', 'second')[which]} face shows too little detail ({quality}) to tell."
            return reason, _RETAKE if not pose else f"{_RETAKE} A frontal view shows most."
        if not np.isfinite(self.same[kind]):
            return f"No threshold was measured for faces that are {POSE_PAIRS[pose]}.", "Use frontal photos."
        if not np.isfinite(self.different[kind]):
            reason = (
                "The score is too low for the same person, and no bound for different people was measured."
            )
            return reason, f"Calibrate with `dfr fit --threshold-only` on labelled photos, or {_BORROW}."
        reason = f"With faces that are {POSE_PAIRS[pose]}, both strangers and one person can score this."
        better = "Use frontal photos" if pose else "Use other photos or a more accurate pipeline"
        return reason, f"{better}." if in_store else f"{better}, or {_BORROW}."


def _why(match: bool, basis: Basis) -> str:
    if basis == Basis.CHOSEN:
        return f"The score {'reaches' if match else 'is below'} your threshold."
    return "Strangers seldom score this high." if match else "Photos of one person seldom score this low."
