"""The driver's part of extraction: gathering finished batches, and committing them at checkpoints."""

import time

import numpy as np

from dfr import locations
from dfr.errors import DfrError
from dfr.jobs.extract.task import Batch
from dfr.status import Status
from dfr.store.forgotten import Forgotten
from dfr.store.staging import Staging
from dfr.store.writing import Writer

# Checkpoints take about a hundredth of the time, within these bounds.
CHECKPOINT_SECONDS = 1.0, 30.0
_BUFFER_BYTES_PER_WORKER, _MOST_BUFFER_BYTES = 8 << 20, 64 << 20
_CRASHES_THAT_STOP = 8


class Committer:
    def __init__(self, writer: Writer, staging: Staging, workers: int) -> None:
        self.writer, self._staging = writer, staging
        self._most_bytes = min(workers * _BUFFER_BYTES_PER_WORKER, _MOST_BUFFER_BYTES)
        self._batches: list[Batch] = []
        self._bytes = self._crashes = 0
        self._any_face = bool((writer.status == Status.OK).any())
        self._due = time.monotonic() + CHECKPOINT_SECONDS[0]

    def add(self, batch: Batch) -> None:
        """Chunks go into place at once, but count only when a checkpoint writes their rows' status."""
        self._stop_if_all_crash(batch)
        if batch.chunks:
            self.writer.begin()
        for key, staged in batch.chunks.items():
            self._staging.commit(staged, locations.join(self.writer.url, key))
        self._batches.append(batch)
        self._bytes += sum(column.nbytes for column in batch.columns.values())
        if self._bytes > self._most_bytes or time.monotonic() > self._due:
            self.checkpoint()

    def checkpoint(self) -> None:
        started, batches = time.monotonic(), self._batches
        self._batches, self._bytes = [], 0
        for is_written in (True, False):
            if alike := [batch for batch in batches if bool(batch.chunks) == is_written]:
                rows = np.concatenate([batch.rows for batch in alike])
                order = np.argsort(rows, kind="stable")
                columns = {
                    name: np.concatenate([batch.columns.pop(name) for batch in alike])[order]
                    for name in list(alike[0].columns)
                }
                self._write(rows[order], columns)
        now = time.monotonic()
        self._due = now + float(np.clip(100 * (now - started), *CHECKPOINT_SECONDS))

    def _write(self, rows: np.ndarray, columns: dict[str, np.ndarray]) -> None:
        writer, barred = self.writer, columns["status"] == Status.ERASED
        if barred.any():  # copies of forgotten photos, whose paths are passed over from now on
            forgotten = Forgotten(writer)
            forgotten.add_rows(writer, rows[barred])
            forgotten.save(writer)
            writer.erase(rows[barred])
        unchanged = ((columns["status"] == Status.PENDING) | self._failed_as_before(rows, columns)) & ~barred
        touched = unchanged.copy()
        touched[unchanged] = writer.read("file_stamp", rows[unchanged]) != columns["file_stamp"][unchanged]
        writer.put("file_stamp", rows[touched], columns["file_stamp"][touched])
        fresh = ~unchanged & ~barred
        if fresh.any():
            kept = columns if fresh.all() else {name: column[fresh] for name, column in columns.items()}
            writer.write_rows(rows[fresh], kept, others_are_written=True)

    def _failed_as_before(self, rows: np.ndarray, columns: dict[str, np.ndarray]) -> np.ndarray:
        """A retry that changes nothing must not make results stale."""
        same = (self.writer.status[rows] == columns["status"]) & (columns["status"] != Status.OK)
        for name in ("detail", "content_hash", "hint_stamp"):
            same[same] = self.writer.read(name, rows[same]) == columns[name][same]
        return same

    def _stop_if_all_crash(self, batch: Batch) -> None:
        status = batch.columns["status"]
        self._any_face |= bool((status == Status.OK).any())
        crashed = status == Status.CRASHED
        self._crashes += crashed.sum()
        if crashed.any() and self._crashes >= _CRASHES_THAT_STOP and not self._any_face:
            self._batches.clear()
            raise DfrError(f"The pipeline fails on every image: {batch.columns['detail'][crashed][0]}")
