"""The compiled loops of `reductions.py`. They load late, as numba takes longer to start than a small job."""

import numpy as np

from dfr.compiled import compiled
from dfr.matching.blocks import Pairing

LEFT_OUT = -(1 << 29)  # keeps a place in the counts negative, whatever is added to it
OTHERS, ONCE = int(Pairing.OTHERS), int(Pairing.ONCE)


@compiled
def keep_best(scores: np.ndarray, ours: tuple, theirs: tuple, pairing: int) -> None:
    our_best, our_list, our_floor, our_rows = ours
    their_best, their_list, their_floor, their_rows = theirs
    width = scores.shape[1]
    candidate = np.zeros(-(-width // 8) * 8, np.uint8)
    eights = candidate.view(np.uint64)
    for i in range(len(scores)):
        floor = our_floor[i]
        for j in range(width):
            candidate[j] = (scores[i, j] >= floor) | (scores[i, j] >= their_floor[j])
        for eight in range(len(eights)):
            if not eights[eight]:
                continue
            for j in range(8 * eight, min(8 * eight + 8, width)):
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
    scores: np.ndarray,
    ours: tuple,
    theirs: tuple,
    pairing: int,
    bins: np.ndarray,
    counts: np.ndarray,
    skipped: np.ndarray | None,
) -> None:
    _, gallery_groups, _, slots = counts.shape
    our_as_probe, our_as_gallery, our_subject, our_turn, our_rows = _places(ours, gallery_groups, slots)
    as_probe, as_gallery, their_subject, their_turn, their_rows = _places(theirs, gallery_groups, slots)
    total, below, anchor, bin_width = bins
    first, last, per_score = np.float32(1) - below, total - below - np.float32(1), np.float32(1) / bin_width
    width, flat = scores.shape[1], counts.reshape(-1)
    cells = np.full(-(-width // 8) * 8, LEFT_OUT, np.int32)
    for i in range(len(scores)):
        probe, gallery, subject, row = our_as_probe[i], our_as_gallery[i], our_subject[i], our_rows[i]
        turn = our_turn[i] if pairing == ONCE else np.float32(np.inf)
        # Everything but the increments, in loops without branches that can be vectorised.
        for j in range(width):
            swapped, straight = np.int32(as_probe[j] + gallery), np.int32(as_gallery[j] + probe)
            cell = swapped if their_turn[j] > turn else straight
            cell = np.int32(cell + slots) if (their_subject[j] == subject) & (subject >= 0) else cell
            cells[j] = cell if _counts(pairing, row, their_rows[j]) else np.int32(LEFT_OUT)
        for j in range(width):
            score = scores[i, j]
            steps = np.rint((score - anchor) * per_score)
            steps = steps if steps > first else first
            steps = steps if steps < last else last
            # Comparing with the nearest edge itself puts scores that lie on it in the right bin.
            slot = steps + below + np.float32(score >= anchor + steps * bin_width)
            cells[j] += np.int32(slot if score == score else np.float32(0))
        if skipped is not None:
            for j in range(width):
                cells[j] = np.int32(LEFT_OUT) if skipped[i, j] else cells[j]
        _increment(flat, cells.reshape(-1, 8))


@compiled(inline="always")
def _increment(counts: np.ndarray, cells: np.ndarray) -> None:
    """Eight cells are read at once, as many virtual machines let no load overtake a store's address."""
    for row in range(len(cells)):
        c = cells[row]
        for cell in (c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]):
            if cell >= 0:
                counts[np.uint32(cell)] += 1


@compiled
def _places(side: tuple, gallery_groups: int, slots: int) -> tuple:
    """A side's labels, with each group as what it adds to a pair's place in the counts."""
    probe_group, gallery_group, subject, turn, rows = side
    as_probe = np.where(probe_group < 0, LEFT_OUT, probe_group * gallery_groups * 2 * slots)
    as_gallery = np.where(gallery_group < 0, LEFT_OUT, gallery_group * 2 * slots)
    return as_probe.astype(np.int32), as_gallery.astype(np.int32), subject, turn, rows.astype(np.int32)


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
