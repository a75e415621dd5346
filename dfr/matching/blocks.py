"""Two blocks of signatures as a stream of score tiles, each small enough to be reduced in the cache."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from dfr.matching.scoring import Scoring
from dfr.matching.tiles import Signatures, score_tile

FLOAT_TILE_VALUES = 8_000_000  # on each side, which bounds a tile's working memory


class Pairing(IntEnum):
    """Which pairs count."""

    ALL = 0  # the sides come from two stores
    OTHERS = 1  # one store: no image meets itself
    ONCE = 2  # one set under a symmetric rule: each score serves both faces, and the earlier is the probe


class Tile(NamedTuple):
    rows: slice
    columns: slice
    scores: np.ndarray
    of_one_clip: np.ndarray | None = None  # these pairs are no trials, and their scores are NaN


@dataclass(frozen=True)
class BlockPair:
    """Probes and gallery faces, with their row numbers in their stores.

    `clips` numbers each side's faces as `Store.clips` does.
    """

    scoring: Scoring
    probes: Signatures
    gallery: Signatures
    probe_rows: np.ndarray
    gallery_rows: np.ndarray
    pairing: Pairing = Pairing.ALL
    quantise: bool = False
    clips: tuple[np.ndarray, np.ndarray] | None = None

    def tiles(self, side: int | None = None) -> Iterator[Tile]:
        """Tiles that cover every pair that counts. Those on the diagonal also hold pairs that do not."""
        scorer = self._scorer()
        side = side or scorer.side
        across = [(columns, self.gallery_rows[columns].max()) for columns in spans(len(self.gallery), side)]
        for rows in spans(len(self.probes), side):
            first = self.probe_rows[rows].min()
            for columns, last in across:
                if self.pairing != Pairing.ONCE or last > first:
                    scores, skipped = scorer.score(rows, columns), None
                    if self.clips and self.clips[0][rows].any():
                        skipped = of_one_clip(self.clips[0][rows, None], self.clips[1][columns])
                        scores[skipped] = np.nan
                    yield Tile(rows, columns, scores, skipped)

    def dense(self, side: int | None = None) -> np.ndarray:
        """All scores, with NaN for the pairs that do not count."""
        scores = np.full((len(self.probes), len(self.gallery)), np.nan, np.float32)
        for tile in self.tiles(side):
            scores[tile.rows, tile.columns] = tile.scores
        if self.pairing != Pairing.ALL:
            ignored = np.greater_equal if self.pairing == Pairing.ONCE else np.equal
            scores[ignored.outer(self.probe_rows, self.gallery_rows)] = np.nan
        return scores

    def reordered(self, down: np.ndarray, across: np.ndarray) -> "BlockPair":
        rows = {"probe_rows": self.probe_rows[down], "gallery_rows": self.gallery_rows[across]}
        clips = self.clips and (self.clips[0][down], self.clips[1][across])
        return replace(self, probes=self.probes[down], gallery=self.gallery[across], clips=clips, **rows)

    def _scorer(self) -> "_FloatScorer":
        if self.quantise:
            from dfr.matching import quantised  # numba is slow to import, and small jobs do without

            if quantised.applies(self.scoring):
                return quantised.QuantisedScorer(self.scoring, self.probes, self.gallery)  # type: ignore[return-value]
        return _FloatScorer(self)


class _FloatScorer:
    def __init__(self, pair: BlockPair) -> None:
        self._pair = pair
        # With few probes the time goes on preparing the gallery, which is quickest within the cache.
        longest = 2048 if len(pair.probes) > 256 else 256
        self.side = min(longest, max(64, FLOAT_TILE_VALUES // value_count(pair.scoring)))

    def score(self, rows: slice, columns: slice) -> np.ndarray:
        return score_tile(self._pair.scoring, self._pair.probes[rows], self._pair.gallery[columns])


def of_one_clip(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Frames of one clip share their light, camera and moment, so their score says little about a person."""
    return np.asarray((first == second) & (first != 0))


def value_count(scoring: Scoring) -> int:
    """The number of values in one signature."""
    return sum(part.patches * part.length for part in scoring.parts)


def spans(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
