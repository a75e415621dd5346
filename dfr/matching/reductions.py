"""What is kept of a stream of tiles: each face's best matches, or histograms of scores."""

from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from dfr.matching.blocks import BlockPair, Pairing

SORTED_PAIRS = 250_000  # up to here, blocks are sorted whole, which spares small jobs starting numba


class Neighbours(NamedTuple):
    """(faces, k) scores and gallery rows, best first, ties to the earlier row. Empty ranks are NaN and -1."""

    score: np.ndarray
    row: np.ndarray

    @classmethod
    def empty(cls, faces: int, k: int) -> "Neighbours":
        return cls(np.full((faces, k), np.nan, np.float32), np.full((faces, k), -1, np.int32))

    def of(self, faces: slice) -> "Neighbours":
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


def top_k(
    pair: BlockPair, k: int, floors: tuple[np.ndarray, np.ndarray] | None = None, side: int | None = None
) -> tuple[Neighbours, Neighbours]:
    """The probes' neighbours and, under `Pairing.ONCE`, the gallery faces' among the probes.

    `floors` are both sides' `Neighbours.floor` from other blocks. Lower scores are passed over.
    """
    once = pair.pairing == Pairing.ONCE
    ours, theirs = Neighbours.empty(len(pair.probes), k), Neighbours.empty(len(pair.gallery) * once, k)
    if len(pair.probes) * len(pair.gallery) <= SORTED_PAIRS and side is None:
        scores = pair.dense()
        if once and np.array_equal(pair.probe_rows, pair.gallery_rows):
            return _sorted(np.fmax(scores, scores.T), pair.gallery_rows, k), theirs
        return _sorted(scores, pair.gallery_rows, k), _sorted(
            scores.T, pair.probe_rows, k
        ) if once else theirs
    our_floor, their_floor = (floor.copy() for floor in floors or (ours.floor, theirs.floor))
    if not once:
        their_floor = np.full(len(pair.gallery), np.inf, np.float32)
    for rows, columns, scores in pair.tiles(side):
        _kernels().keep_best(
            scores,
            (*ours.of(rows), our_floor[rows], pair.probe_rows[rows]),
            (*theirs.of(columns), their_floor[columns], pair.gallery_rows[columns]),
            int(pair.pairing),
        )
    return ours, theirs


def count_scores(
    pair: BlockPair,
    probes: Labels,
    gallery: Labels,
    edges: np.ndarray,
    counts: np.ndarray,
    side: int | None = None,
) -> None:
    """Add the pairs to counts[probe group, gallery group, mated, slot].

    Slot 0 is for NaN. Slot 1 + b is for edges[b] <= score < edges[b + 1], with both end bins open. The
    edges are float32 and evenly spaced.
    """
    for rows, columns, scores in pair.tiles(side):
        ours = (*probes.of(rows), pair.probe_rows[rows])
        theirs = (*gallery.of(columns), pair.gallery_rows[columns])
        _kernels().count(scores, ours, theirs, int(pair.pairing), edges, counts)


def _sorted(scores: np.ndarray, rows: np.ndarray, k: int) -> Neighbours:
    found, by_row = Neighbours.empty(len(scores), k), np.argsort(rows)
    best = by_row[np.argsort(-scores[:, by_row], axis=1, kind="stable")[:, :k]]
    found.score[:, : best.shape[1]] = np.take_along_axis(scores, best, axis=1)
    found.row[:, : best.shape[1]] = rows[best]
    found.row[np.isnan(found.score)] = -1
    return found


def _kernels() -> Any:
    return import_module("dfr.matching.reduction_kernels")
