"""All pairs of two sets of store rows, cut into tasks. A task is two block numbers."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dfr.errors import DfrError
from dfr.execution.choice import Execution
from dfr.execution.pool import Pool
from dfr.matching.blocks import BlockPair, Pairing, spans, value_count
from dfr.matching.scoring import Scoring
from dfr.matching.tiles import Signatures, score_pairs, score_tile
from dfr.status import Status
from dfr.store.reading import Store

BLOCK_FACES = 16384
BLOCK_BYTES = 64 << 20
FEWEST_TASKS = 24  # to keep the workers evenly busy, unless blocks would be smaller than a chunk
CHUNK_FACES = 1024
QUANTISED_OPERATIONS = 1e11  # about a second in float32; smaller jobs get exact scores
# Matching releases the GIL, so threads do as well as a local cluster until the job is this much larger.
THREADS_SUFFICE = 50
SAMPLE_RUNS, SAMPLE_RUN_FACES = 16, 24

Task = tuple[int, int]


@dataclass(frozen=True)
class Plan:
    """Depends on the stores and rows alone, never on the workers, so any cluster gives the same result."""

    probes: Store
    gallery: Store
    probe_rows: np.ndarray
    gallery_rows: np.ndarray
    longest_block: int

    @classmethod
    def of(
        cls,
        probes: Store,
        gallery: Store,
        probe_rows: np.ndarray,
        gallery_rows: np.ndarray,
        longest_block: int | None = None,
    ) -> "Plan":
        check_comparable(probes, gallery)
        block = min(longest_block or BLOCK_FACES, block_faces(gallery.scoring))
        return cls(
            probes, gallery, np.asarray(probe_rows, np.int64), np.asarray(gallery_rows, np.int64), block
        )

    @property
    def scoring(self) -> Scoring:
        return self.gallery.scoring

    @cached_property
    def pairing(self) -> Pairing:
        if self.probes.url != self.gallery.url:
            return Pairing.ALL
        one_set = np.array_equal(self.probe_rows, self.gallery_rows) and (np.diff(self.probe_rows) > 0).all()
        unchanged = self.probes.state == self.gallery.state  # two Datasets of one store may differ
        return Pairing.ONCE if one_set and unchanged and self.scoring.symmetric else Pairing.OTHERS

    @cached_property
    def pairs(self) -> int:
        """About how many scores are computed."""
        return len(self.probe_rows) * len(self.gallery_rows) // (2 if self.pairing == Pairing.ONCE else 1)

    @property
    def quantise(self) -> bool:
        return 2 * self.pairs * value_count(self.scoring) >= QUANTISED_OPERATIONS

    @cached_property
    def block(self) -> int:
        block = self.longest_block
        while block > CHUNK_FACES and self.pairs / block**2 < FEWEST_TASKS / 2:
            block //= 2
        return block

    @cached_property
    def blocks(self) -> tuple[list[slice], list[slice]]:
        return spans(len(self.probe_rows), self.block), spans(len(self.gallery_rows), self.block)

    @property
    def digest(self) -> str:
        """Changes with anything that would change a task's scores."""
        parts = (self.probes.state, self.gallery.state, self.pairing.name, self.block, self.quantise)
        digest = hashlib.sha256(repr((*parts, len(self.probe_rows))).encode())
        digest.update(self.probe_rows.tobytes() + self.gallery_rows.tobytes())
        return digest.hexdigest()[:32]

    def tasks(self) -> Iterator[Task]:
        down, across = map(len, self.blocks)
        return ((i, j) for i in range(down) for j in range(i if self.pairing == Pairing.ONCE else 0, across))

    def spans(self, task: Task) -> tuple[slice, slice]:
        """The task's places in `probe_rows` and `gallery_rows`."""
        return self.blocks[0][task[0]], self.blocks[1][task[1]]

    def pairs_in(self, task: Task) -> int:
        rows, columns = (span.stop - span.start for span in self.spans(task))
        return rows * (rows - 1) // 2 if self._is_diagonal(task) else rows * columns

    def load(self, task: Task) -> BlockPair:
        down, across = self.spans(task)
        rows = self.probe_rows[down], self.gallery_rows[across]
        probes = read_signatures(self.probes, rows[0])
        gallery = probes if self._is_diagonal(task) else read_signatures(self.gallery, rows[1])
        clips = self.probes.clips(rows[0]), self.gallery.clips(rows[1])
        return BlockPair(self.scoring, probes, gallery, *rows, self.pairing, self.quantise, clips)

    def dense(self, task: Task) -> np.ndarray:
        """A block of the whole matrix, on either side of the diagonal."""
        if self.pairing == Pairing.ONCE and task[0] > task[1]:
            return self.dense((task[1], task[0])).T
        scores = self.load(task).dense()
        return np.fmax(scores, scores.T) if self._is_diagonal(task) else scores

    def pool(self, execution: Execution) -> AbstractContextManager[Pool]:
        seconds = self.pairs * value_count(self.scoring) * 1e-11
        needs = sorted({self.probes.url, self.gallery.url})
        return execution.pool(seconds=seconds / THREADS_SUFFICE, needs=needs)

    def _is_diagonal(self, task: Task) -> bool:
        return self.pairing == Pairing.ONCE and task[0] == task[1]


def block_faces(scoring: Scoring) -> int:
    """How many signatures to hold at once: a power of two, as the stores' chunks are."""
    size = sum(part.patches * part.length * np.dtype(part.dtype).itemsize for part in scoring.parts)
    return min(BLOCK_FACES, 1 << max((BLOCK_BYTES // size).bit_length() - 1, 0))


def read_signatures(store: Store, rows: np.ndarray | slice) -> Signatures:
    if isinstance(rows, np.ndarray) and len(rows) and (np.diff(rows) == 1).all():
        rows = slice(int(rows[0]), int(rows[-1]) + 1)
    return Signatures(store.signatures(rows), store.read("yaw", rows))


def sample_scores(store: Store, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores between different images spread over `rows`, and those images' scores with themselves."""
    rows = rows[store.status[rows] == Status.OK]
    # Short runs of rows touch few chunks. Rows that lie together often show one person, so those are no pair.
    runs = [run[:SAMPLE_RUN_FACES] for run in np.array_split(rows, SAMPLE_RUNS)]
    run = np.repeat(np.arange(SAMPLE_RUNS), [len(run) for run in runs])
    sample = read_signatures(store, np.concatenate(runs))
    scores = score_tile(store.scoring, sample, sample)[run[:, None] != run]
    return scores[~np.isnan(scores)], score_pairs(store.scoring, sample, sample)


def check_comparable(probes: Store, gallery: Store) -> None:
    # A Dataset may hold a store's int8 vectors as floats.
    ours, theirs = (
        [part.model_dump(exclude={"dtype"}) for part in s.scoring.parts] for s in (probes, gallery)
    )
    if probes.attrs["fingerprint"] != gallery.attrs["fingerprint"] or ours != theirs:
        first, second = (f"{store.url} ({describe_method(store)})" for store in (probes, gallery))
        remedy = "Recompute one with the other's: dfr extract SOURCE --out STORE --pipeline NAME --upgrade"
        if not (probes.attrs["pipeline"]["origin"] or gallery.attrs["pipeline"]["origin"]):
            remedy += "\nIf both were imported from one model, import them with the same --name."
        raise DfrError(f"{first} and {second} come from different pipelines and cannot be compared. {remedy}")


def describe_method(store: Store) -> str:
    return f"{store.attrs['pipeline']['name']}, fingerprint {store.attrs['fingerprint'][:12]}"
