"""The compiled loops of `reductions.py`. They load late, as numba takes longer to start than a small job."""

import numpy as np

from dfr.compiled import compiled
from dfr.matching.blocks import Pairing

STRETCH = 32  # scores tested at once for holding any candidate
OTHERS, ONCE = int(Pairing.OTHERS), int(Pairing.ONCE)


@compiled
def keep_best(scores: np.ndarray, ours: tuple, theirs: tuple, pairing: int) -> None:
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
def count(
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
def absorb(best: np.ndarray, rows: np.ndarray, offered: np.ndarray, offered_rows: np.ndarray) -> None:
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
