"""Cutting the unfinished rows into tasks, and passing their results on to be committed.

On a cluster, a task owns whole blocks of rows and its worker writes them. What is left goes out in small
tasks whose values come back: blocks that are partly finished, the end of a job, and everything if the
workers cannot write to the store.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from tqdm import tqdm

from dfr.datasets import annotated, photos
from dfr.execution.pool import Pool
from dfr.jobs.extract.commit import Committer
from dfr.jobs.extract.files import Item, etag_of, items_of
from dfr.jobs.extract.plan import Plan
from dfr.jobs.extract.task import Output, Task, Worker, batch_of
from dfr.status import Status
from dfr.store.forgotten import Forgotten
from dfr.store.reading import Store

SECONDS_PER_IMAGE = 0.004  # the least; large photos take longer
_SECONDS_PER_BYTE = 1e-8
_FIRST_TASK_IMAGES, _MOST_IMAGES_SENT = 8, 512
_SHORTEST_TASK_SECONDS = 0.03
# An interrupted job loses its running tasks, so they are short. Many workers need longer ones, or the
# scheduler, which spends several milliseconds on each, could not keep up.
_TASK_SECONDS_PER_WORKER = 1 / 8
LONGEST_TASK_SECONDS = 30.0
_MOST_BLOCKS_SPLIT = 32  # the driver writes this many in less time than a worker takes over one
_ITEMS_AT_ONCE = 4096


class Schedule:
    def __init__(
        self,
        pool: Pool,
        committers: Sequence[Committer],
        outputs: list[Output],
        plan: Plan,
        geometry: Store | None,
    ) -> None:
        """The `outputs`, each with its committer, have the same rows and the same plan."""
        self._pool, self._committers, self._outputs, self._plan = pool, committers, outputs, plan
        self._store = committers[0].writer
        self._roots = [source["root"] for source in self._store.attrs["sources"]]
        self._geometry = geometry
        self._keepable = plan.rows[plan.keepable]
        self._seconds_per_image: float | None = None

    def run(self, bar: tqdm) -> None:
        """The images of a task whose worker died are tried in smaller tasks, to find the one to blame."""
        rows = self._plan.rows
        blocks = self._whole_blocks(rows)
        rest = np.setdiff1d(rows, np.concatenate([rows[:0], *blocks]), assume_unique=True)
        left = self._run(self._first_tasks(blocks, rest), bar)
        if blocks and len(left):
            left = self._run(self._small_tasks(left), bar)
        if len(left):
            for committer in self._committers:
                committer.checkpoint()
            singles = (Task(left[[place]], [item]) for place, item in enumerate(self._items(left)))
            self._blame(self._run(singles, bar, in_flight=1), bar)

    def _run(self, tasks: Iterator[Task], bar: tqdm, in_flight: int | None = None) -> np.ndarray:
        """Returns the rows that were not done."""
        left = [self._plan.rows[:0]]
        setup = partial(Worker, self._outputs, self._roots, Forgotten(self._store), self._geometry)
        results = self._pool.map(
            Worker.extract,
            tasks,
            setup=setup,
            on_crash=lambda task: left.append(task.rows),
            in_flight=in_flight,
        )
        for task, result in results:
            done = sum(len(batches[0].rows) for batches in result.batches)
            for batches in result.batches:
                for committer, batch in zip(self._committers, batches, strict=True):
                    committer.add(batch)
            if done:
                speed = result.seconds / done
                self._seconds_per_image = 0.7 * (self._seconds_per_image or speed) + 0.3 * speed
            left += [task.rows[done:]] * (done < len(task.rows))
            bar.update(done)
        return np.sort(np.concatenate(left))

    def _whole_blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        """The rows of each block that holds no face yet, and is mostly still to do."""
        size, workers = self._outputs[0].block_rows, self._pool.size
        if not self._pool.is_cluster or not all(each.takes_blocks_of(size) for each in self._outputs):
            return []
        begun = set()
        for committer in self._committers:
            begun.update(np.unique(np.flatnonzero(committer.writer.status == Status.OK) // size).tolist())
        blocks = np.split(rows, np.flatnonzero(np.diff(rows // size)) + 1)
        blocks = [block for block in blocks if 2 * len(block) > size and block[0] // size not in begun]
        if blocks and size * self._expected_seconds(blocks) > self._longest_task:
            return []
        # Those that would leave most workers idle at the end are split, if the driver has time for them.
        spare = len(blocks) % workers
        return blocks[: len(blocks) - spare * (spare <= _MOST_BLOCKS_SPLIT)]

    def _first_tasks(self, blocks: list[np.ndarray], rest: np.ndarray) -> Iterator[Task]:
        first, expected = 0, self._expected_seconds(blocks) if blocks else 0
        while first < len(blocks):
            block_seconds = len(blocks[first]) * (self._seconds_per_image or expected)
            # Tasks shrink towards the end, so that the workers finish together.
            count = min(self._task_seconds / block_seconds, (len(blocks) - first) / (2 * self._pool.size))
            own = blocks[first : first + max(round(count), 1)]
            yield Task(np.concatenate(own), seconds=2 * self._longest_task)
            first += len(own)
        yield from self._small_tasks(rest)

    def _small_tasks(self, rows: np.ndarray) -> Iterator[Task]:
        for first in range(0, len(rows), _ITEMS_AT_ONCE):
            own = rows[first : first + _ITEMS_AT_ONCE]
            items, start = self._items(own), 0
            while start < len(items):
                speed = self._seconds_per_image or self._task_seconds / _FIRST_TASK_IMAGES
                share = (len(rows) - first - start) / (4 * self._pool.size)
                seconds = np.clip(share * speed, _SHORTEST_TASK_SECONDS, self._task_seconds)
                size = min(round(seconds / speed), _MOST_IMAGES_SENT) or 1
                yield Task(own[start : start + size], items[start : start + size])
                start += size

    @property
    def _task_seconds(self) -> float:
        return float(np.clip(self._pool.size * _TASK_SECONDS_PER_WORKER, 1, LONGEST_TASK_SECONDS))

    @property
    def _longest_task(self) -> float:
        """A block of large photos may take longer where the driver could not take the workers' values."""
        return max(LONGEST_TASK_SECONDS, self._pool.size * _TASK_SECONDS_PER_WORKER)

    def _expected_seconds(self, blocks: list[np.ndarray]) -> float:
        """Per image, before any is measured: from the sizes of a few files."""
        sizes = [0]
        for item in self._items(np.array([block[0] for block in blocks[:: len(blocks) // 8 + 1]], int)):
            with suppress(OSError, ValueError):
                sizes.append(item.tar_size or photos.size_and_etag(item.file)[0])
        return len(self._outputs) * SECONDS_PER_IMAGE * 1.5 + _SECONDS_PER_BYTE * float(np.median(sizes))

    def _items(self, rows: np.ndarray) -> list[Item]:
        items = items_of(self._store.url, self._store.documents, self._roots, rows) if len(rows) else []
        if len(self._keepable) and len(places := np.flatnonzero(np.isin(rows, self._keepable))):
            for place, known in zip(places, self._store.read("content_hash", rows[places]), strict=True):
                items[place] = items[place]._replace(known_hash=known)
        return items

    def _blame(self, rows: np.ndarray, bar: tqdm) -> None:
        """These images killed their workers. Their etags keep them skipped until their files change."""
        if not len(rows):
            return
        failed = [
            {
                "status": Status.CRASHED,
                "detail": "the worker died on this image",
                "file_stamp": etag_of(item),
                "hint_stamp": annotated.annotation_digest(item.box, item.landmarks, item.path),
            }
            for item in self._items(rows)
        ]
        for committer in self._committers:
            committer.add(batch_of(committer.writer.scoring, rows, failed))
        bar.update(len(rows))
