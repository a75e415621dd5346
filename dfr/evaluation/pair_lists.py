"""Protocols that list their pairs, of images or of templates."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dfr.errors import DfrError
from dfr.evaluation.fusion import Rule
from dfr.evaluation.images import Images
from dfr.evaluation.runs import Run
from dfr.evaluation.templates import COLUMN, NOTE, Pooling, Templates
from dfr.evaluation.trials import Trials
from dfr.evaluation.verification import scored_trials
from dfr.matching.blocks import of_one_clip, spans, value_count
from dfr.matching.scoring import Scoring
from dfr.matching.tiles import Signatures, score_chosen, score_pairs
from dfr.status import Status
from dfr.store.reading import Store
from dfr.words import count

PACK = ".bin"
RFW = tuple(f"rfw-{group}" for group in ("african", "asian", "caucasian", "indian"))
LISTED = ("lfw", "cfp-fp", "cfp-ff", "cplfw", "calfw", "sllfw", "xqlfw", *RFW, "ijb")
_BENCHMARK = re.compile(r"\.bin$|(cp|ca|sl|xq)lfw|^rfw-|^(african|asian|caucasian|indian)_pairs", re.I)

_SLICE_VALUES = 2_000_000
# From this many pairs, a block of scores is computed whole if one in `_DENSITY` of them is listed.
_MANY_PAIRS, _DENSITY, _BLOCK_SCORES = 200_000, 150, 32_000_000


@dataclass(frozen=True)
class PairList:
    """`pairs` has `reference` and `probe` rows, `mated` and perhaps `fold`. Row -1 is not in the store.

    In a list `of_templates`, a row stands for its template.
    """

    name: str
    pairs: pd.DataFrame
    of_templates: bool = False

    @classmethod
    def stored(cls, store: Store, name: str) -> "PairList":
        pairs = store.pairs(name).rename(columns={"first": "reference", "second": "probe", "same": "mated"})
        return cls(name, pairs.astype(dict.fromkeys(["reference", "probe", "fold"], np.int32)), name == "ijb")

    def is_testable(self, images: Images) -> bool:
        """Whether both mated and non-mated pairs are among these images."""
        selected, mated = np.r_[images.selected, False], self.pairs["mated"].to_numpy()
        mated = mated[selected[self.pairs["reference"]] & selected[self.pairs["probe"]]]
        return bool(mated.any() and not mated.all())


def is_benchmark(name: str) -> bool:
    """Whether this is a pack or one of the lists whose accuracy the field takes from InsightFace's script."""
    return _BENCHMARK.search(name) is not None


def verify(
    listed: PairList, runs: list[Run], images: Images, fusion: Rule | None, *, every_pair: bool = False
) -> list[Trials]:
    """Each run's trials, then those of their fusion. Without `every_pair`, many templates' are thinned."""
    name, pairs, notes = listed.name, listed.pairs, []
    if listed.of_templates:
        templates = Templates.of(images, Pooling.usual(images.table))
        # The row that names a template may be one that the selection leaves out.
        code = pd.factorize(images.table[COLUMN], use_na_sentinel=False)[0]
        standing = np.full(len(code), -1)
        standing[code[templates.rows]] = templates.rows
        row = np.r_[np.where(images.status == Status.ERASED, -1, standing[code]), -1]
        pairs = pairs.assign(**{side: row.astype(np.int32)[pairs[side]] for side in ("reference", "probe")})
        runs, notes = list(map(templates.pool, runs)), [NOTE]
    selected, probe, reference = np.r_[images.selected, False], pairs["probe"], pairs["reference"]
    # A pack's two copies of one image share a row, and its figure counts that pair.
    usable = selected[probe] & selected[reference] & ((probe != reference) | name.endswith(PACK))
    if not usable.all():
        notes.append(
            f"Incomplete: {np.sum(~usable):,} of the protocol's {len(pairs):,} pairs are left out, "
            "because an image is absent, erased, not selected or paired with itself."
        )
        pairs = pairs[usable]
    if (within := of_one_clip(images.clip[pairs["probe"]], images.clip[pairs["reference"]])).any():
        notes.append(f"Left out: {count(int(within.sum()), 'pair')} of frames of one clip.")
        pairs = pairs[~within]
    if pairs["mated"].all() or not pairs["mated"].any():
        raise DfrError(f"The protocol {name} needs both mated and non-mated pairs among these images.")
    if "fold" in pairs and pairs["fold"].min() == pairs["fold"].max():
        pairs = pairs.drop(columns="fold")
    scores = [_score(run, pairs["probe"].to_numpy(), pairs["reference"].to_numpy()) for run in runs]
    rule = images.options.accuracy_rule
    rule = rule if rule != "auto" else "insightface" if is_benchmark(name) else "eer"
    facts = Trials(name, pairs, pooled=listed.of_templates, accuracy_rule=rule, notes=notes)
    return scored_trials(facts, scores, runs, images, fusion, thin=listed.of_templates and not every_pair)


def _score(run: Run, probes: np.ndarray, references: np.ndarray) -> np.ndarray:
    rows, place = _distinct(probes, references)
    signatures, scoring, ours, theirs = (
        run.signatures(rows),
        run.store.scoring,
        place[probes],
        place[references],
    )
    if len(ours) < _MANY_PAIRS:
        return _one_by_one(scoring, signatures, ours, theirs)
    if scoring.symmetric:  # which leaves half of the matrix empty
        ours, theirs = np.minimum(ours, theirs), np.maximum(ours, theirs)
    side, scores = max(_BLOCK_SCORES // len(rows), 1), np.empty(len(ours), np.float32)
    block = (ours // side).astype(np.min_scalar_type(len(rows) // side))
    for pairs in np.split(np.argsort(block, kind="stable"), np.cumsum(np.bincount(block))[:-1]):
        first, second = ours[pairs], theirs[pairs]
        (down, line), (across, column) = _distinct(first), _distinct(second)
        if len(down) * len(across) < _DENSITY * len(pairs):
            scores[pairs] = score_chosen(
                scoring, signatures[down], signatures[across], line[first], column[second]
            )
        elif len(pairs):
            scores[pairs] = _one_by_one(scoring, signatures, first, second)
    return scores


def _one_by_one(scoring: Scoring, signatures: Signatures, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    slices = spans(len(ours), max(_SLICE_VALUES // value_count(scoring), 1))
    return np.concatenate([score_pairs(scoring, signatures[ours[s]], signatures[theirs[s]]) for s in slices])


def _distinct(*lists: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers that occur, and a table from each to its place among them. Quicker than sorting."""
    occurs = np.zeros(max(each.max(initial=0) for each in lists) + 1, bool)
    for each in lists:
        occurs[each] = True
    return np.flatnonzero(occurs), np.cumsum(occurs, dtype=np.int32) - 1
