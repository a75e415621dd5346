"""The rows that stay but may show whom `forget` erases: edited copies, and photos under another name."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from dfr.curation.copies import EMBEDDING_LIKENESS, PATCH_LIKENESS
from dfr.curation.findings import SAME_PERSON, VOTERS
from dfr.curation.folder import stored_findings
from dfr.erasure.request import Wanted
from dfr.jobs.match.plan import block_faces, read_signatures, sample_scores
from dfr.matching.blocks import spans
from dfr.matching.chance import WRONG_NAME_RATE, Chance, deviations
from dfr.matching.tiles import score_pairs, score_tile
from dfr.status import Status
from dfr.store.identity import photo_locations
from dfr.store.reading import Store

MOST_FACES = 1024  # of the erased ones, that the rest are compared with
_MOST_MATES = 64
_COPY, _PERSON = "may be a copy of an erased photo", "resembles the erased person"


class LookAlike(NamedTuple):
    row: int
    path: str
    subject: str
    reason: str
    location: str


def find_look_alikes(wanted: Wanted, audits: Iterable[str]) -> list[LookAlike]:
    """From the signatures, and from what the audits found, which is about to be deleted."""
    store, reasons = wanted.store, _by_signature(wanted)
    for audit in audits:
        reasons = _in_findings(stored_findings(audit), wanted) | reasons
    rows = np.setdiff1d(np.array(list(reasons), int), wanted.rows)
    rows = rows[store.status[rows] != Status.ERASED]
    cells = store.read("path", rows), store.read("subject", rows), [reasons[row] for row in rows]
    return list(map(LookAlike, rows.tolist(), *cells, photo_locations(store, rows), strict=True))


def _by_signature(wanted: Wanted) -> dict[int, str]:
    store, faces = wanted.store, np.flatnonzero(wanted.store.status == Status.OK)
    erased, others = np.intersect1d(faces, wanted.rows), np.setdiff1d(faces, wanted.rows)
    if not len(erased) or not len(others):
        return {}
    erased = _spread(erased, MOST_FACES)
    subjects, chance = store.read("subject"), Chance.of(sample_scores(store, faces)[0])
    probes, theirs = read_signatures(store, erased), np.isin(subjects[erased], wanted.people)
    own = score_pairs(store.scoring, probes, probes)[:, None]
    is_embedding = all(part.patches == 1 for part in store.scoring.parts)
    copy_from = chance.centre + (own - chance.centre) * (
        EMBEDDING_LIKENESS if is_embedding else PATCH_LIKENESS
    )

    is_copy, support = np.zeros(len(others), bool), np.zeros(len(others))
    for span in spans(len(others), block_faces(store.scoring)):
        scores = score_tile(store.scoring, probes, read_signatures(store, others[span]))
        is_copy[span], support[span] = (scores >= copy_from).any(axis=0), _support(scores[theirs], chance)
    found = dict.fromkeys(others[is_copy].tolist(), _COPY)
    # Each of the other rows is another chance of a stranger who looks alike.
    for place in np.flatnonzero(~is_copy & (support >= deviations(WRONG_NAME_RATE / len(others)))):
        row = int(others[place])
        mates = others[(subjects[others] == subjects[row]) & (others != row)] if subjects[row] else others[:0]
        if support[place] >= SAME_PERSON * _support_among(store, row, _spread(mates, _MOST_MATES), chance):
            found[row] = _PERSON
    return found


def _support_among(store: Store, row: int, mates: np.ndarray, chance: Chance) -> float:
    if not len(mates):
        return 0.0
    scores = score_tile(store.scoring, read_signatures(store, mates), read_signatures(store, np.array([row])))
    return float(_support(scores, chance)[0])


def _support(scores: np.ndarray, chance: Chance) -> np.ndarray:
    """As in the audit: the mean of each column's best scores, in spreads of strangers' scores."""
    if not len(scores):
        return np.zeros(scores.shape[1])
    evidence = np.nan_to_num((scores - chance.centre) / chance.spread)
    return np.sort(evidence, axis=0)[-VOTERS:].mean(axis=0)


def _spread(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: len(rows) // (most + 1) + 1]


def _in_findings(findings: dict[str, pd.DataFrame], wanted: Wanted) -> dict[int, str]:
    found: dict[int, str] = {}
    if (pairs := findings.get("same_people")) is not None:
        names = pairs[["subject", "suggestion"]]
        aliases = names[names.isin(wanted.people).any(axis=1)].to_numpy().ravel()
        found |= dict.fromkeys(
            np.flatnonzero(np.isin(wanted.store.read("subject"), aliases)).tolist(), _PERSON
        )
    if (errors := findings.get("label_errors")) is not None:
        found |= dict.fromkeys(errors["image"][errors["suggestion"].isin(wanted.people)].tolist(), _PERSON)
    if (copies := findings.get("duplicates")) is not None:
        groups = copies["group"][copies["image"].isin(wanted.rows)]
        found |= dict.fromkeys(copies["image"][copies["group"].isin(groups)].tolist(), _COPY)
    return found
