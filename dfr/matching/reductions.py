"""What is kept of a stream of tiles: each face's best matches, or histograms of scores."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from dfr.matching.blocks import BlockPair, Pairing, Tile

SORTED_PAIRS = 250_000  # up to here, blocks are sorted whole, which spares small jobs starting numba


class Neighbours(NamedTuple):
    """(faces, k) scores and gallery rows, best first, ties to the earlier row. Empty ranks are NaN and -1."""

    score: np.ndarray
    row: np.ndarray

    @classmethod
    def empty(cls, faces: int, k: int) -> "Neighbours":
        return cls(np.full((faces, k), np.nan, np.float32), np.full((faces, k), -1, np.int32))

    def of(self, faces: slice | np.ndarray) -> "Neighbours":
        return Neighbours(self.score[faces], self.row[faces])

    @property
    def floor(self) -> np.ndarray:
        """The score that a further candidate must reach."""
        return np.where(self.row[:, -1] < 0, np.float32(-np.inf), self.score[:, -1])

    def absorb(self, other: "Neighbours") -> None:
        """Keep the best of both. Neither the order of merges nor repeating one changes the outcome."""
        if (self.row < 0).all():
            self.score[:], self.row[:] = other
        elif (other.row >= 0).any():
            _kernels().absorb(*self, *other)


class Labels(NamedTuple):
    """Per face, what decides where its pairs are counted. Group -1 leaves out; subject -1 has no mate."""

    probe_group: np.ndarray
    gallery_group: np.ndarray
    subject: np.ndarray
    turn: np.ndarray  # under `Pairing.ONCE`, the face with the larger turn is the probe

    def of(self, faces: slice | np.ndarray) -> "Labels":
        return Labels(*(column[faces] for column in self))


class Bins(NamedTuple):
    """`total` bins of one width, of which `below` lie below the edge `anchor`."""

    total: int
    below: int
    anchor: float
    width: float

    @property
    def edges(self) -> np.ndarray:
        """In float32, rounded as the counting loop rounds them."""
        steps = np.arange(self.total + 1, dtype=np.float32) - np.float32(self.below)
        return np.float32(self.anchor) + steps * np.float32(self.width)


class Tally(NamedTuple):
    """counts[probe group, gallery group, mated, slot], for pairs of one store with these labels.

    Slot 0 is for NaN. Slot 1 + b is for edges[b] <= score < edges[b + 1], with both end bins open.
    """

    labels: Labels
    bins: Bins
    counts: np.ndarray

    def counter(self, pair: BlockPair) -> Callable[[Tile], None]:
        """A function that adds one of the pair's tiles."""
        down, across = ((*self.labels.of(rows), rows) for rows in (pair.probe_rows, pair.gallery_rows))
        count, pairing, bins = _kernels().count, int(pair.pairing), np.array(self.bins, "f4")

        def add(tile: Tile) -> None:
            ours, theirs = (
                tuple(each[tile.rows] for each in down),
                tuple(each[tile.columns] for each in across),
            )
            count(tile.scores, ours, theirs, pairing, bins, self.counts, tile.of_one_clip)

        return add

    def orders(self, pair: BlockPair) -> tuple[np.ndarray, np.ndarray]:
        """Both sides by group, so that a tile touches few histograms and they stay in the cache."""
        sides = pair.probe_rows, pair.gallery_rows
        # On the diagonal, ascending rows spare half the tiles.
        keys = sides if np.array_equal(*sides) else (self.labels.probe_group[rows] for rows in sides)
        down, across = (np.argsort(key, kind="stable") for key in keys)
        return down, across


def top_k(
    pair: BlockPair,
    k: int,
    floors: tuple[np.ndarray, np.ndarray] | None = None,
    side: int | None = None,
    tally: Tally | None = None,
) -> tuple[Neighbours, Neighbours]:
    """The probes' neighbours and, under `Pairing.ONCE`, the gallery faces' among the probes.

    `floors` are both sides' `Neighbours.floor` from other blocks. Lower scores are passed over.
    The same tiles are added to `tally`.
    """
    once = pair.pairing == Pairing.ONCE
    ours, theirs = Neighbours.empty(len(pair.probes), k), Neighbours.empty(len(pair.gallery) * once, k)
    if len(pair.probes) * len(pair.gallery) <= SORTED_PAIRS and side is None and tally is None:
        scores = pair.dense()
        if once and np.array_equal(pair.probe_rows, pair.gallery_rows):
            return _sorted(np.fmax(scores, scores.T), pair.gallery_rows, k), theirs
        return _sorted(scores, pair.gallery_rows, k), _sorted(
            scores.T, pair.probe_rows, k
        ) if once else theirs
    our_floor, their_floor = (floor.copy() for floor in floors or (ours.floor, theirs.floor))
    if not once:
        their_floor = np.full(len(pair.gallery), np.inf, np.float32)
    if tally:
        down, across = tally.orders(pair)
        pair, our_floor, their_floor = pair.reordered(down, across), our_floor[down], their_floor[across]
    keep_best, count = _kernels().keep_best, tally and tally.counter(pair)
    for tile in pair.tiles(side):
        keep_best(
            tile.scores,
            (*ours.of(tile.rows), our_floor[tile.rows], pair.probe_rows[tile.rows]),
            (*theirs.of(tile.columns), their_floor[tile.columns], pair.gallery_rows[tile.columns]),
            int(pair.pairing),
        )
        if count:
            count(tile)
    if tally:
        return ours.of(np.argsort(down)), theirs.of(np.argsort(across)) if once else theirs
    return ours, theirs


def count_scores(pair: BlockPair, tally: Tally, side: int | None = None) -> None:
    pair = pair.reordered(*tally.orders(pair))
    count = tally.counter(pair)
    for tile in pair.tiles(side):
        count(tile)


def _sorted(scores: np.ndarray, rows: np.ndarray, k: int) -> Neighbours:
    found, by_row = Neighbours.empty(len(scores), k), np.argsort(rows)
    best = by_row[np.argsort(-scores[:, by_row], axis=1, kind="stable")[:, :k]]
    found.score[:, : best.shape[1]] = np.take_along_axis(scores, best, axis=1)
    found.row[:, : best.shape[1]] = rows[best]
    found.row[np.isnan(found.score)] = -1
    return found


def _kernels() -> Any:
    return import_module("dfr.matching.reduction_kernels")
