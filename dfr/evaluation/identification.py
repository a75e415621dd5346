"""Probes against a gallery of people, a block of probes at a time."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dfr.evaluation.curves import lowest_if_missing
from dfr.evaluation.fusion import Rule, Scale, ballot, fuse
from dfr.evaluation.images import Images
from dfr.evaluation.metrics import mate_ranks
from dfr.evaluation.protocol_file import ProtocolFile, Split
from dfr.evaluation.runs import Run
from dfr.evaluation.templates import NOTE, Templates
from dfr.evaluation.trials import MOST_PAIRS, Trials, comparison_table
from dfr.execution.choice import Execution
from dfr.jobs.match.plan import THREADS_SUFFICE
from dfr.matching.blocks import BlockPair, spans, value_count
from dfr.matching.people import best_by_person, enrol
from dfr.matching.tiles import Signatures
from dfr.progress import progress
from dfr.words import count

_BLOCK_SCORES = 32_000_000
_BLOCK_VALUES = 32_000_000
_PRODUCTS_PER_SECOND = 2e10
# A job longer than this uses the matcher's 8-bit products.
_QUANTISE_SECONDS = 60


def identify(
    protocol: ProtocolFile, runs: list[Run], images: Images, fusion: Rule | None, execution: Execution
) -> list[Trials]:
    """Each run's trials, then those of their fusion."""
    splits = protocol.splits(images)
    found = {key: _search(protocol, split, runs, images, fusion, execution) for key, split in splits.items()}
    if "dev" not in found:
        return found["eval"]
    note = "Verification thresholds come from the development people."
    return [
        replace(trials, development=dev.comparisons, notes=[*trials.notes, note])
        for trials, dev in zip(found["eval"], found["dev"], strict=True)
    ]


@dataclass(frozen=True)
class _Gallery:
    """What a worker holds. `people` numbers each of the signatures, unless there is one per person."""

    runs: list[Run]
    signatures: list[Signatures]
    people: np.ndarray | None
    rows: np.ndarray  # the image that stands for each person
    fusion: Rule | None
    scales: list[Scale]
    kept: int  # comparisons kept per probe
    quantise: bool

    def __call__(self) -> "_Gallery":
        return self

    def search(
        self, block: tuple[np.ndarray, np.ndarray, np.ndarray]
    ) -> list[tuple[pd.DataFrame, pd.DataFrame]]:
        """`block` has the probes' rows, their own people's columns, and their places by path."""
        probes = block[0]
        scores = [
            self._score(run, probes, gallery) for run, gallery in zip(self.runs, self.signatures, strict=True)
        ]
        reduced = [self._reduce(*block, matrix, matrix) for matrix in scores]
        if self.fusion:
            scaled = [scale(matrix) for scale, matrix in zip(self.scales, scores, strict=True)]
            fused = fuse(self.fusion, scaled)
            reduced.append(self._reduce(*block, fused, ballot(scaled) if self.fusion == "vote" else fused))
        return reduced

    def _score(self, run: Run, probes: np.ndarray, gallery: Signatures) -> np.ndarray:
        sides = run.signatures(probes), gallery, probes, np.arange(len(gallery))
        scores = BlockPair(run.store.scoring, *sides, quantise=self.quantise).dense()
        return scores if self.people is None else best_by_person(scores, self.people)

    def _reduce(
        self, probes: np.ndarray, mates: np.ndarray, places: np.ndarray, scores: np.ndarray, order: np.ndarray
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The searches, and the non-mated comparisons that are kept."""
        lines, enrolled, people = np.arange(len(probes)), mates >= 0, len(self.rows)
        ranks, others = mate_ranks(order, mates), lowest_if_missing(order)
        others[lines[enrolled], mates[enrolled]] = -np.inf
        rivals = others.argmax(axis=1)
        rivalled = others[lines, rivals] > -np.inf
        searches = {
            "probe": probes.astype(np.int32),
            "reference": np.where(enrolled, self.rows[mates], -1).astype(np.int32),
            "score": lowest_if_missing(np.where(enrolled, scores[lines, mates], np.nan).astype(float)),
            "rank": ranks,
            "rival": np.where(rivalled, self.rows[rivals], -1).astype(np.int32),
            "rival_score": np.where(rivalled, scores[lines, rivals], -np.inf).astype(float),
        }
        # Seeded by the place alone, so that the sample depends on neither the blocks nor the rows.
        starts = pd.util.hash_array(places.astype(np.int64)) % np.uint64(people)
        columns = (starts.astype(np.int64)[:, None] + np.arange(self.kept)) % people
        line, place = np.nonzero(columns != mates[:, None])
        column = columns[line, place]
        kept = {"probe": probes[line], "reference": self.rows[column], "score": scores[line, column]}
        return pd.DataFrame(searches), pd.DataFrame(kept)


def _search(
    protocol: ProtocolFile,
    split: Split,
    runs: list[Run],
    images: Images,
    fusion: Rule | None,
    execution: Execution,
) -> list[Trials]:
    notes = []
    if split.frames_left_out:
        notes.append(f"Left out: {count(split.frames_left_out, 'frame')} of clips that the gallery draws on.")
    if protocol.templates:
        # A template holds one person, and none holds both a probe and a gallery image.
        within = np.full(len(images.person), -1)
        for number, rows in enumerate(split[:2]):
            within[rows] = 2 * images.person[rows] + number
        templates = Templates.of(images, protocol.templates, within)
        split = Split(*(pd.unique(templates.rows[templates.number[rows]]) for rows in split[:2]))
        runs, notes = list(map(templates.pool, runs)), [*notes, NOTE]
    people, first, member = np.unique(images.person[split.gallery], return_index=True, return_inverse=True)
    mates = pd.Index(people).get_indexer(images.person[split.probes])
    several, by_best = len(member) > len(people), protocol.fuse == "max"
    signatures = [run.signatures(split.gallery) for run in runs]
    if several and not by_best:
        signatures = [
            enrol(run.store.scoring, each, member) for run, each in zip(runs, signatures, strict=True)
        ]
    values, width = sum(value_count(run.store.scoring) for run in runs), len(signatures[0])
    seconds = len(mates) * width * values / _PRODUCTS_PER_SECOND
    gallery = _Gallery(
        runs,
        signatures,
        member if several and by_best else None,
        split.gallery[first],
        fusion,
        [Scale.of(run, images, split.probes, split.gallery) for run in runs if fusion],
        kept=int(np.clip(MOST_PAIRS // len(mates) - 1, 1, len(people))),
        quantise=seconds > _QUANTISE_SECONDS,
    )
    side = int(np.clip(min(_BLOCK_SCORES // (width * len(runs)), _BLOCK_VALUES // values), 16, 4096))
    # A block holds rows that lie together in the store, which are the quickest to read.
    places = images.place[split.probes]
    orders = (span.start + np.argsort(places[span]) for span in spans(len(mates), side))
    blocks = ((split.probes[order], mates[order], places[order]) for order in orders)
    parts = {}
    with (
        execution.pool(seconds=seconds / THREADS_SUFFICE, needs=[run.store.url for run in runs]) as pool,
        progress(len(mates), "evaluating", "probe") as bar,
    ):
        for (probes, *_), reduced in pool.map(_Gallery.search, blocks, setup=gallery):
            parts[probes[0]] = reduced
            bar.update(len(probes))
    if gallery.kept < len(people):
        notes.append(
            f"Verification rates use a sample of non-mated pairs, {gallery.kept:,} per probe. "
            "Ranks and open-set rates use the whole gallery."
        )
    by_run = zip(*(parts[start] for start in sorted(parts)), strict=True)
    return [_joined(protocol, blocks, len(people), notes) for blocks in by_run]


def _joined(protocol: ProtocolFile, blocks: tuple, people: int, notes: list[str]) -> Trials:
    searches, others = (pd.concat(tables, ignore_index=True) for tables in zip(*blocks, strict=True))
    pairs = pd.concat([searches.loc[searches["reference"] >= 0, others.columns], others])
    mated = np.arange(len(pairs)) < len(pairs) - len(others)
    table = comparison_table(pairs["probe"], pairs["reference"], mated, pairs["score"])
    return Trials(
        protocol.name, table, searches, gallery_size=people, pooled=bool(protocol.templates), notes=notes
    )
