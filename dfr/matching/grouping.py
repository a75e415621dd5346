"""Faces into people: average linkage along the edges of the neighbour graph.

The graph says which groups are worth comparing, and scores between their members decide. Groups merge in
rounds, the surest first, while they are more alike than the likest of so many strangers would be by chance.
Evidence is a score in spreads of strangers' scores at the same poses, so one rule serves every pipeline.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array

from dfr.matching.blocks import spans
from dfr.matching.chance import WRONG_NAME_RATE, deviations, pose_pair

# The evidence of pairs of faces, or NaN where a pair says nothing.
Evidence = Callable[[np.ndarray, np.ndarray], np.ndarray]

# For each of POSE_PAIRS, the evidence that a merge needs, as a share of that between frontal faces.
_POSE_SHARE = np.array([1, 0.9, 0.63, 0.9, 0.8, 0.7, 0.63, 0.8, 0.63], np.float32)
# How much of the variance of strangers' scores is the people's own, and remains in a mean over their photos.
_PERSONAL = 0.65
# By the smaller group's size, how many times more a merge needs. Two full groups are often two look-alikes.
_CAUTION = (1, 8), (1.0, 1.4)
_LEVELS = (1.6, 1.3, 1.12, 1.0)  # multiples of the needed evidence
_SETTLED = 0.01  # the share of the groups that may still be merging when the next level begins
_CANDIDATES, _MOST_PAIRS = 2, 24  # groups that each is compared with at a time, and pairs of faces for that
_LINKS_AT_ONCE = 1 << 16


def group_faces(
    neighbour: np.ndarray,
    listed: np.ndarray,
    yaw: np.ndarray,
    evidence: Evidence,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """For each face, the number of a face that stands for its group; its own number if it stays alone.

    `neighbour` is (faces, k) with -1 for none, and `listed` is the evidence of those pairs. `start` holds
    groups that are known beforehand, in the form of the result.
    """
    start = np.arange(len(neighbour)) if start is None else start
    groups = _Groups(neighbour, listed, yaw, evidence, start)
    for level in _LEVELS:
        while groups.merge(level) > _SETTLED * groups.count * (level > 1):
            pass
    return groups.of_face


def link_by_chance(groups: int) -> float:
    """The link that a stranger seldom has with any of so many groups."""
    return deviations(WRONG_NAME_RATE / max(groups, 1))


class Members:
    """The faces of each group, from each face's group."""

    def __init__(self, groups: np.ndarray) -> None:
        self._faces, self._size = np.argsort(groups, kind="stable"), np.bincount(groups)
        self._start = self._size.cumsum() - self._size

    def links(self, ours: np.ndarray, theirs: np.ndarray, yaw: np.ndarray, evidence: Evidence) -> np.ndarray:
        """Each two groups' mean evidence, over pairs that are spread across their members.

        It is scaled so that it says as much as that evidence would between two frontal faces.
        """
        swapped = self._size[ours] > self._size[theirs]
        ours, theirs = np.where(swapped, theirs, ours), np.where(swapped, ours, theirs)
        few, many = self._size[ours], self._size[theirs]
        pairs = np.minimum(few * many, _MOST_PAIRS)
        link = np.repeat(np.arange(len(ours)), pairs)
        turn, taken = np.arange(len(link)) - (pairs.cumsum() - pairs)[link], few.clip(max=_MOST_PAIRS)[link]
        first = self._faces[self._start[ours][link] + turn % taken * few[link] // taken]
        second = self._faces[self._start[theirs][link] + turn * many[link] // pairs[link]]
        found = evidence(first, second)
        # Two lone faces get no allowance for their poses: each had best wait for a group to judge it.
        allowance = (1 - _POSE_SHARE[pose_pair(yaw[first], yaw[second])]) * (1 - 1 / many[link])
        expected = np.bincount(link, (1 - allowance) * ~np.isnan(found))
        mean = np.bincount(link, np.nan_to_num(found)) / expected.clip(1e-9)
        return mean / np.sqrt(_PERSONAL + (1 - _PERSONAL) / many) / np.interp(few, *_CAUTION)


class _Groups:
    """Each group knows its few best candidates among the larger groups, and its mean evidence with them."""

    def __init__(
        self,
        neighbour: np.ndarray,
        listed: np.ndarray,
        yaw: np.ndarray,
        evidence: Evidence,
        start: np.ndarray,
    ) -> None:
        faces = len(neighbour)
        self.of_face, self._size = start.astype(np.int32), np.bincount(start, minlength=faces)
        self.count = int(np.count_nonzero(self._size))
        self._yaw, self._evidence = yaw, evidence
        # Ties in size are broken at random. By row, a video's frames would wait for each other in one chain.
        self._rank = np.random.default_rng(0).permutation(faces)
        is_edge = (neighbour >= 0) & (listed > 0)
        self._ends = self.of_face[np.array([np.nonzero(is_edge)[0], neighbour[is_edge]])]
        self._weight = listed[is_edge].astype(np.float32) ** 2
        self._candidate = np.full((faces, _CANDIDATES), -1, np.int32)
        self._link = np.zeros((faces, _CANDIDATES), np.float32)
        self._renew(np.ones(faces, bool))

    def merge(self, level: float) -> int:
        """One round. Returns how many groups joined another."""
        chance = link_by_chance(self.count)
        wishing = np.flatnonzero(self._link.max(axis=1, initial=0) >= level * chance)
        if not len(wishing):
            return 0
        target = np.arange(len(self.of_face), dtype=np.int32)
        target[wishing] = self._candidate[wishing, self._link[wishing].argmax(axis=1)]
        # A group joins only one that stays, since it was not compared with where that one goes.
        moves = np.zeros(len(target), bool)
        while not np.array_equal(moves[wishing], free := ~moves[target[wishing]]):
            moves[wishing] = free
        target[~moves] = np.flatnonzero(~moves)
        self.of_face, self._ends = target[self.of_face], target[self._ends]
        self._size, self._link[moves] = np.bincount(self.of_face, minlength=len(target)), 0
        self.count -= (moved := int(moves.sum()))
        self._renew(np.bincount(target[moves], minlength=len(target)) > 0)
        return moved

    def _renew(self, grown: np.ndarray) -> None:
        """Choose candidates again around the groups that have grown, and weigh those that are new."""
        stale = grown.copy()
        stale[self._ends[:, grown[self._ends].any(axis=0)]] = True
        chosen = self._best_candidates(stale)
        is_new = stale[:, None] & ((chosen != self._candidate) | grown[:, None] | grown[chosen])
        self._candidate[is_new], self._link[is_new] = chosen[is_new], 0
        ours, slot = np.nonzero(is_new & (chosen >= 0))
        members = Members(self.of_face)
        for span in spans(len(ours), _LINKS_AT_ONCE):
            place = ours[span], slot[span]
            self._link[place] = members.links(ours[span], chosen[place], self._yaw, self._evidence)

    def _best_candidates(self, stale: np.ndarray) -> np.ndarray:
        """For the `stale` groups, the larger ones that most of their edges lead to. It sums those edges."""
        faces, order = len(stale), self._size * len(stale) + self._rank
        near = stale[self._ends].any(axis=0)
        summed = near & (self._ends[0] != self._ends[1])
        first, second = self._ends[:, summed]
        upwards = order[first] < order[second]
        ends = np.where(upwards, first, second), np.where(upwards, second, first)
        graph = coo_array((self._weight[summed], ends), shape=(faces, faces)).tocsr()
        degree = np.diff(graph.indptr)
        ours = np.repeat(np.arange(faces, dtype=np.int32), degree)
        self._ends = np.hstack([self._ends[:, ~near], [ours, graph.indices.astype(np.int32)]])
        self._weight = np.r_[self._weight[~near], graph.data]
        # A large group is in many lists by chance.
        pull = graph.data / np.sqrt(self._size.clip(1, _MOST_PAIRS), dtype=np.float32)[graph.indices]
        chosen = np.full((faces, _CANDIDATES), -1, np.int32)
        for slot in range(_CANDIDATES if len(pull) else 0):
            most = np.repeat(np.maximum.reduceat(pull, graph.indptr[:-1][degree > 0]), degree[degree > 0])
            best = np.flatnonzero((pull == most) & (pull > 0))
            best = best[np.diff(ours[best], prepend=-1) > 0]
            chosen[ours[best], slot], pull[best] = graph.indices[best], 0
        return chosen
