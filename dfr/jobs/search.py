"""A few faces against a whole store, which is read once in blocks."""

from typing import NamedTuple

import numpy as np

from dfr.execution.choice import Execution
from dfr.execution.pool import cores
from dfr.jobs.match.plan import block_faces, read_signatures
from dfr.jobs.strangers import conditions_of, people_of
from dfr.matching import single_pass
from dfr.matching.blocks import BlockPair, spans
from dfr.matching.chance import naming_threshold
from dfr.matching.collection import MARGIN
from dfr.matching.people import Fusion, best_by_person, score_people
from dfr.matching.tiles import Signatures
from dfr.matching.verdicts import Basis, Bounds, Conditions, kind_of_pair
from dfr.progress import progress
from dfr.store.reading import Store
from dfr.words import printable

MOST_THREADS = 4  # more would only wait for the disk, each holding a block
SHORTLIST = 20  # people, by their best image, whose mean signatures are made
MOST_ENROLLED = 200  # images in one mean signature


class Answer(NamedTuple):
    """The enrolled person most like a face. `name` is None for an unknown face: one below the threshold."""

    name: str | None
    nearest: str | None
    score: float
    threshold: float | None

    @property
    def explanation(self) -> str:
        if self.nearest is None:
            return "No enrolled face can be compared with it."
        scored = f"The nearest person, {printable(self.nearest)}, scores {self.score:.3f}"
        if self.threshold is None:
            return f"{scored}, but there is no threshold for photos like these."
        return f"{scored}, and a name needs {self.threshold:.3f}."

    def __str__(self) -> str:
        return f"{printable(self.name or 'unknown')}. {self.explanation}"


def score_store(store: Store, rows: np.ndarray, faces: Signatures) -> np.ndarray:
    """(faces, rows) exact scores."""

    def score(_: None, span: slice) -> np.ndarray:
        gallery = read_signatures(store, rows[span])
        if single_pass.applies(store.scoring, len(faces)):
            return single_pass.score_few(store.scoring, faces, gallery)
        return BlockPair(store.scoring, faces, gallery, np.arange(len(faces)), rows[span]).dense()

    scores = np.empty((len(faces), len(rows)), np.float32)
    blocks = spans(len(rows), max(block_faces(store.scoring) // 2, 1))
    with Execution(min(cores(), MOST_THREADS)).pool() as pool, progress(len(rows), "searching") as bar:
        for span, found in pool.map(score, blocks):
            scores[:, span] = found
            bar.update(found.shape[1])
    return scores


def best_places(scores: np.ndarray, count: int) -> np.ndarray:
    """Where the highest scores are, best first, without NaN."""
    places = np.flatnonzero(~np.isnan(scores))
    if len(places) > count:
        places = places[scores[places] >= np.partition(scores[places], -count)[-count]]
    return places[np.argsort(-scores[places], kind="stable")[:count]]


class Gallery:
    """Some rows of a store, and the bounds by which a face's scores with them are judged."""

    def __init__(self, store: Store, rows: np.ndarray, bounds: Bounds) -> None:
        self._store, self._rows, self._bounds = store, rows, bounds
        self._conditions = conditions_of(store, rows)
        self._people, self._names = people_of(store, rows)

    def name(self, face: Signatures, seen: Conditions, scores: np.ndarray, fusion: Fusion) -> Answer | None:
        """Who one face is, from its `scores` with the rows. None if those have no subjects."""
        if not len(self._names):
            return None
        by_person = best_by_person(scores[None], self._people)[0]
        listed = best_places(by_person, SHORTLIST)
        if not len(listed):
            return Answer(None, None, float("nan"), None)
        fused = self._against_means(face, listed) if fusion == "mean" else by_person[listed]
        best = np.nan_to_num(fused, nan=-np.inf).argmax()
        own, kinds = self._people == listed[best], kind_of_pair(seen, self._conditions)
        # Images count rather than people, also for the mean: strangers score higher against an average face.
        enrolled = self._people >= 0
        by_kind = {
            kind: self._needed(kind, scores[enrolled & ~own & (kinds == kind)], int(enrolled.sum()))
            for kind in np.unique(kinds[own])
        }
        needed = by_kind[kinds[own][np.nanargmax(scores[own])]]
        if fusion == "mean" and needed < np.inf:  # a mean of several poses is judged by the mean of theirs
            needed = float(np.mean([by_kind[kind] for kind in kinds[own] if by_kind[kind] < np.inf]))
        nearest, score = self._names[listed[best]], float(fused[best])
        return Answer(
            nearest if score >= needed else None, nearest, score, needed if needed < np.inf else None
        )

    def matches(
        self, seen: Conditions, scores: np.ndarray, places: np.ndarray, answer: Answer | None
    ) -> np.ndarray:
        """True, False or None for one face's pairs with the rows at `places`.

        They never contradict its `answer`. Only the named person's images are judged as single pairs: any
        other is the best of many, and needs as high a score as a name does.
        """
        kinds = kind_of_pair(seen, self._conditions)
        matches = self._bounds.matches(scores[places], kinds[places])
        needed = np.full(len(self._bounds.same), np.inf)
        named = np.zeros(len(places), bool)
        if answer is None or answer.name is not None:
            for kind in np.unique(kinds[places]):
                strangers = scores[(kinds == kind) & (scores < self._bounds.same[kind])]
                needed[kind] = self._needed(kind, strangers, len(scores))
        if answer is not None:
            named = np.isin(self._people[places], np.flatnonzero(self._names == answer.name))
        passed = matches.astype(bool)
        matches[np.where(named, ~passed, passed & (scores[places] < needed[kinds[places]]))] = None
        return matches

    def _against_means(self, face: Signatures, people: np.ndarray) -> np.ndarray:
        places = [np.flatnonzero(self._people == person)[:MOST_ENROLLED] for person in people]
        codes = np.repeat(np.arange(len(people)), [len(own) for own in places])
        enrolled = read_signatures(self._store, self._rows[np.concatenate(places)])
        return score_people(self._store.scoring, face, enrolled, codes)[0]

    def _needed(self, kind: int, strangers: np.ndarray, comparisons: int) -> float:
        """The score at which the best of many comparisons counts, which is at least that for one pair."""
        pair, basis = float(self._bounds.same[kind]), self._bounds.basis[kind]
        threshold, rate = self._store.scoring.threshold, self._store.scoring.false_match_rate
        if basis == Basis.STORE and self._bounds.false_match_rate:
            threshold, rate = pair, self._bounds.false_match_rate / MARGIN
        if basis == Basis.CHOSEN or threshold is None or rate is None:
            return pair
        return max(pair, naming_threshold(threshold, rate, strangers, comparisons))
