"""What is kept of a stream of tiles: each face's best matches, or histograms of scores."""

from typing import NamedTuple

import numpy as np

from dfr.compiled import compiled
from dfr.matching.blocks import BlockPair, Pairing

STRETCH = 32  # scores tested at once for holding any candidate
OTHERS, ONCE = int(Pairing.OTHERS), int(Pairing.ONCE)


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
        _absorb(*self, *other)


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
    our_floor, their_floor = (floor.copy() for floor in floors or (ours.floor, theirs.floor))
    if not once:
        their_floor = np.full(len(pair.gallery), np.inf, np.float32)
    for rows, columns, scores in pair.tiles(side):
        _keep_best(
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
        _count(scores, ours, theirs, int(pair.pairing), edges, counts)


@compiled
def _keep_best(scores: np.ndarray, ours: tuple, theirs: tuple, pairing: int) -> None:
    our_best, our_list, our_floor, our_rows = ours
    their_best, their_list, their_floor, their_rows = theirs
    width = scores.shape[1]
    for i in range(len(scores)):
        for start in range(0, width, STRETCH):
            floor, stop = our_floor[i], min(start + STRETCH, width)
            if stop - start == STRETCH:
                candidates = False
                for step in range(STRETCH):
                    at = np.uint64(start + step)  # an index that cannot be negative can be vectorised
                    candidates |= (scores[i, at] >= floor) | (scores[i, at] >= their_floor[at])
                if not candidates:
                    continue
            for j in range(start, stop):
                score = scores[i, j]
                if score >= our_floor[i] and _counts(pairing, our_rows[i], their_rows[j]):
                    our_floor[i] = max(our_floor[i], _insert(our_best, our_list, i, score, their_rows[j]))
                if score >= their_floor[j] and _counts(pairing, our_rows[i], their_rows[j]):
                    their_floor[j] = max(
                        their_floor[j], _insert(their_best, their_list, j, score, our_rows[i])
                    )


@compiled(inline="always")
def _counts(pairing: int, probe_row: int, gallery_row: int) -> bool:
    return ((pairing != OTHERS) | (gallery_row != probe_row)) & (
        (pairing != ONCE) | (gallery_row > probe_row)
    )


@compiled(inline="always")
def _insert(best: np.ndarray, rows: np.ndarray, face: int, score: float, row: int) -> float:
    """Put a candidate in its place, and return the face's new floor."""
    last = best.shape[1] - 1
    place = last + 1
    while place > 0 and not (
        best[face, place - 1] > score or (best[face, place - 1] == score and rows[face, place - 1] < row)
    ):
        place -= 1
        if place < last:
            best[face, place + 1], rows[face, place + 1] = best[face, place], rows[face, place]
    if place <= last:
        best[face, place], rows[face, place] = score, row
    return -np.inf if rows[face, last] < 0 else best[face, last]


@compiled
def _count(
    scores: np.ndarray, ours: tuple, theirs: tuple, pairing: int, edges: np.ndarray, counts: np.ndarray
) -> None:
    our_probe_group, our_gallery_group, our_subject, our_turn, our_rows = ours
    their_probe_group, their_gallery_group, their_subject, their_turn, their_rows = theirs
    _, gallery_groups, _, slots = counts.shape
    bins, flat = slots - 1, counts.reshape(-1)
    low, per_score = edges[0], np.float32(bins / (edges[-1] - edges[0]))
    cells = np.empty(scores.shape[1], np.int32)
    nearest = np.empty(scores.shape[1], np.uint32)
    for i in range(len(scores)):
        probe_group, gallery_group = our_probe_group[i], our_gallery_group[i]
        subject, turn, row = our_subject[i], our_turn[i], our_rows[i]
        # Everything but the increments, in a loop without branches that can be vectorised.
        for j in range(len(cells)):
            swap = (pairing == ONCE) & (their_turn[j] > turn)
            other_probe_group, other_gallery_group = their_probe_group[j], their_gallery_group[j]
            a = other_probe_group if swap else probe_group
            b = gallery_group if swap else other_gallery_group
            mated = (subject >= 0) & (their_subject[j] == subject)
            cell = np.int32(((a * gallery_groups + b) * 2 + mated) * slots)
            cells[j] = cell if (a >= 0) & (b >= 0) & _counts(pairing, row, their_rows[j]) else np.int32(-1)
        for j in range(len(cells)):
            position = (scores[i, j] - low) * per_score + np.float32(0.5)
            position = position if position > np.float32(1) else np.float32(1)
            nearest[j] = np.int32(position if position < np.float32(bins - 1) else np.float32(bins - 1))
        for j in range(len(cells)):
            if cells[j] >= 0:
                # Comparing with the nearest edge itself puts scores that lie on it in the right bin.
                score, edge = scores[i, j], nearest[j]
                flat[np.uint64(cells[j] + (edge + (score >= edges[edge])) * (score == score))] += 1


@compiled
def _absorb(best: np.ndarray, rows: np.ndarray, offered: np.ndarray, offered_rows: np.ndarray) -> None:
    for face in range(len(best)):
        for rank in range(offered.shape[1]):
            score, row = offered[face, rank], offered_rows[face, rank]
            if row < 0 or score < best[face, -1]:
                break
            listed = False
            for place in range(rows.shape[1]):
                listed |= rows[face, place] == row
            if not listed:
                _insert(best, rows, face, score, row)
