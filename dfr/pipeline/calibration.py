"""The threshold for a false match rate, and the tables that make it hold at every pose."""

import numpy as np

from dfr.matching.scoring import Scoring
from dfr.matching.tiles import Signatures, score_tile
from dfr.pipeline.spec import Decision
from dfr.weights import Weights

# Finer bins near the front would learn which photos fell in them, rather than what the pose does.
YAW_EDGES = (-68.0, -45.0, 45.0, 68.0)
FALSE_MATCHES_NEEDED = 30  # for a rate within about a third of the true one
_FALSE_MATCHES_PER_CELL = 150


def non_mated_scores(
    scoring: Scoring, faces: Signatures, people: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The raw scores of all pairs of different people, and each pair's two yaw bins."""
    scores = score_tile(Scoring(parts=scoring.parts), faces, faces)
    pairs = (people[:, None] < people if scoring.symmetric else people[:, None] != people) & ~np.isnan(scores)
    bins = np.digitize(faces.yaw, YAW_EDGES).astype(np.int8)
    return scores[pairs], np.stack([bins[side] for side in np.nonzero(pairs)], axis=1)


def fit_decision(decision: Decision, scores: np.ndarray, bins: np.ndarray) -> Weights:
    """With `by_pose`, each pair of poses has its own threshold moved onto that of frontal pairs.

    A score of 1 stays 1, so that no pose outranks a copy of the photo itself.
    """
    quantile = 1 - decision.false_match_rate
    if not decision.by_pose:
        return {"threshold": np.array(np.quantile(scores, quantile), np.float32)}
    count, enough = len(YAW_EDGES) + 1, _FALSE_MATCHES_PER_CELL / decision.false_match_rate
    cells = bins[:, 0].astype(np.int16) * count + bins[:, 1]
    by_cell = np.split(
        scores[np.argsort(cells, kind="stable")], np.cumsum(np.bincount(cells, minlength=count**2))[:-1]
    )
    sizes, every = np.array(list(map(len, by_cell))), np.indices((count, count)).reshape(2, -1).T
    tail = np.empty((count, count))
    for a, b in every:
        # Swapping the faces or mirroring both changes nothing; a thin cell borrows from its neighbours.
        twins = np.array([(a, b), (b, a), (count - 1 - a, count - 1 - b), (count - 1 - b, count - 1 - a)])
        distance = np.abs(every[:, None] - twins).sum(axis=2).min(axis=1)
        reach = next((r for r in range(2 * count) if sizes[distance <= r].sum() >= enough), 2 * count)
        pooled = np.concatenate([by_cell[cell] for cell in np.flatnonzero(distance <= reach)])
        tail[a, b] = np.quantile(pooled, quantile)
    return _normalising_tables(tail)


def _normalising_tables(thresholds: np.ndarray) -> Weights:
    frontal = thresholds[len(thresholds) // 2, len(thresholds) // 2]
    gain = max(1 - frontal, 1e-6) / (1 - thresholds).clip(1e-6)
    tables = {
        "yaw_edges": YAW_EDGES,
        "offset": thresholds - frontal / gain,
        "gain": gain,
        "threshold": frontal,
    }
    return {name: np.array(table, np.float32) for name, table in tables.items()}
