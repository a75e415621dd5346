"""Several runs' scores for the same pairs, made into one. A run without a score abstains."""

import warnings
from typing import Literal, NamedTuple

import numpy as np

from dfr.evaluation.curves import lowest_if_missing
from dfr.evaluation.images import Images
from dfr.evaluation.runs import Run
from dfr.matching.blocks import of_one_clip
from dfr.matching.tiles import score_tile

Rule = Literal["vote", "score"]
_SAMPLE_SIDE = 256


class Scale(NamedTuple):
    """Where a run's scores between random images lie. No labels go into it."""

    centre: float
    spread: float

    @classmethod
    def of(cls, run: Run, images: Images, probes: np.ndarray, references: np.ndarray) -> "Scale":
        rng = np.random.default_rng(0)
        sides = (images.by_path(np.unique(rows)) for rows in (probes, references))
        ours, theirs = (rng.permutation(rows)[:_SAMPLE_SIDE] for rows in sides)
        scores = score_tile(run.store.scoring, run.signatures(ours), run.signatures(theirs))
        scores[of_one_clip(images.clip[ours, None], images.clip[theirs])] = np.nan
        return cls.of_scores(scores[ours[:, None] != theirs])

    @classmethod
    def of_scores(cls, scores: np.ndarray) -> "Scale":
        scores = scores[np.isfinite(scores)]
        low, middle, high = np.percentile(scores, [25, 50, 75]) if len(scores) else np.zeros(3)
        return cls(float(middle), float(high - low) / 1.349 or 1.0)  # a normal's quartiles are 1.349 σ apart

    def __call__(self, scores: np.ndarray, centre: np.ndarray | None = None) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return (scores - (self.centre if centre is None else centre)) / self.spread


def fuse(rule: Rule, scaled: list[np.ndarray]) -> np.ndarray:
    """The mean for "score". For "vote" the median, which passes a threshold just when a majority does."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # every run abstains
        return np.asarray((np.nanmedian if rule == "vote" else np.nanmean)(scaled, axis=0))


def ballot(scaled: list[np.ndarray]) -> np.ndarray:
    """Orders (probes, people) candidates by how many runs rank them first, then by their mean score."""
    order = np.arctan(fuse("score", scaled).astype(float)) / 4  # less than one vote
    for scores in scaled:
        order[np.arange(len(order)), lowest_if_missing(scores).argmax(axis=1)] += np.isfinite(scores).any(
            axis=1
        )
    return order
