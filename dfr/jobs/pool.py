"""Where a job's tasks run: on threads, on processes or on a Dask cluster."""

import queue
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from math import ceil
from typing import Any, TypeVar

from dfr.errors import DfrError, UsageError
from dfr.jobs import worker

Task = TypeVar("Task")
Result = TypeVar("Result")
Submit = Callable[[Any], Any]

# Less work than this on one core is done before a local cluster would have paid for its start.
SMALL_JOB_SECONDS = 4.0
_SECONDS_PER_PROCESS = 0.05  # of a small job
_TASKS_PER_THREAD = 4
_LARGEST_TASK = 100  # items; even large photos then keep Ctrl-C waiting only for seconds


@dataclass(frozen=True)
class Execution:
    """What the user asked for. Only the command line may start `processes`.

    In a script that lacks a `__main__` guard, each new process would run the script again.
    """

    workers: int | None = None
    scheduler: str | None = None
    processes: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None and self.scheduler:
            raise UsageError("Give a number of workers or a scheduler, not both.")
        if self.workers is not None and self.workers < 1:
            raise UsageError(f"The number of workers must be at least 1, not {self.workers}.")

    @classmethod
    def of(cls, workers: "int | Execution | None", scheduler: str | None) -> "Execution":
        """From a verb's arguments. The command line passes its own execution as `workers`."""
        return workers if isinstance(workers, Execution) else cls(workers, scheduler)

    @property
    def has_cluster(self) -> bool:
        return bool(self.scheduler or (not self.workers and _callers_client()))

    def preload(self, *modules: str) -> None:
        """Begin to import `modules` for local worker processes, if this job could have any."""
        if self.processes and not self.scheduler:
            worker.process_context(*modules)

    @contextmanager
    def pool(
        self, *, seconds: float = float("inf"), needs: Sequence[str] = (), isolate: bool = False
    ) -> Iterator["Pool"]:
        """Choose where to run a job of about `seconds` on one core, whose workers must see `needs`.

        In order: the scheduler; the caller's Dask client, unless `workers` is given; a local cluster for
        a long job of the command line; threads. With `isolate`, the command line never uses threads,
        since a task may crash its process.
        """
        small = seconds < SMALL_JOB_SECONDS and not (isolate and (self.workers or 1) > 1)
        if self.has_cluster or (self.processes and not small):
            from dfr.jobs import cluster

            client = None if self.workers else _callers_client()
            with cluster.connect(self.scheduler, client, self.workers or cores(), needs) as pool:
                yield pool
        elif self.processes and isolate:
            useful = ceil(seconds / _SECONDS_PER_PROCESS)
            yield _Processes(self.workers or (min(cores(), useful) if useful > 1 else 1))
        else:
            yield _Threads(self.workers or cores())


UNSPECIFIED = Execution()


class Pool(ABC):
    """`size` is how many tasks run at once."""

    size: int
    is_cluster = False

    def map(
        self,
        function: Callable[[Any, Task], Result],
        tasks: Iterable[Task],
        *,
        setup: Callable[[], Any] = worker.nothing,
        on_crash: Callable[[Task], None] | None = None,
        in_flight: int | None = None,
        in_order: bool = False,
    ) -> Iterator[tuple[Task, Result]]:
        """Yield `(task, function(setup(), task))` as tasks finish. `setup` runs once per worker thread.

        Only a few tasks per thread are drawn from `tasks` at a time, or `in_flight` in all. With
        `in_order`, results come in the order of their tasks, and no more than that many wait.
        `on_crash` gets the tasks that were running or waiting on a worker that kept dying.
        """
        waiting = iter(tasks)
        running: dict[Any, Task] = {}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        with self._submitter(function, setup) as submit:
            try:
                while True:
                    room = (in_flight or self.size * _TASKS_PER_THREAD) - len(running)
                    for task in islice(waiting, max(room, 0)):
                        future = submit(task)
                        running[future] = task
                        if not in_order or len(running) == 1:
                            future.add_done_callback(finished.put)
                    if not running:
                        return
                    try:
                        # Waking up lets Ctrl-C through on Windows, and feeds workers that have joined.
                        future = finished.get(timeout=1)
                    except queue.Empty:
                        self._check_stall()
                        continue
                    task = running.pop(future)
                    if in_order and running:
                        next(iter(running)).add_done_callback(finished.put)
                    try:
                        result = future.result()
                    except self._crashes as error:
                        if on_crash is None:
                            raise DfrError("A worker keeps dying, perhaps for lack of memory.") from error
                        on_crash(task)
                    else:
                        yield task, result
            finally:
                for future in running:
                    future.cancel()

    _crashes: tuple[type[BaseException], ...] = ()

    def _check_stall(self) -> None:  # noqa: B027 (most pools cannot stall)
        """Called each second in which no task finishes. Raises if none is likely to."""

    @abstractmethod
    def _submitter(self, function: Callable, setup: Callable) -> AbstractContextManager[Submit]: ...


class _Threads(Pool):
    def __init__(self, size: int) -> None:
        self.size = size

    @contextmanager
    def _submitter(self, function: Callable, setup: Callable) -> Iterator[Submit]:
        local = threading.local()

        def call(task: Any) -> Any:
            if not hasattr(local, "context"):
                local.context = setup()
            return function(local.context, task)

        with worker.one_blas_thread(), ThreadPoolExecutor(self.size) as threads:
            yield lambda task: threads.submit(call, task)


class _Processes(Pool):
    """No scheduler: quick to start, and a crash still spares the driver."""

    _crashes = (BrokenProcessPool,)

    def __init__(self, size: int) -> None:
        self.size = size

    @contextmanager
    def _submitter(self, function: Callable, setup: Callable) -> Iterator[Submit]:
        key, pickled = worker.pack(setup)
        start = partial(
            ProcessPoolExecutor, self.size, worker.process_context(), worker.adopt, (key, pickled)
        )
        executor = start()

        def submit(task: Any) -> Any:
            nonlocal executor
            try:
                return executor.submit(worker.call, key, function, task)
            except BrokenProcessPool:
                executor = start()
                return submit(task)

        try:
            yield submit
        finally:
            executor.shutdown(cancel_futures=True)


def task_size(items: int, pool: Pool, most: int) -> int:
    """As many items as repay a task's cost, up to `most`, while every worker still gets several tasks."""
    return max(1, min(most, _LARGEST_TASK, items // (_TASKS_PER_THREAD * pool.size)))


def cores() -> int:
    """Within this process's affinity and its container's quota."""
    from dask.system import CPU_COUNT

    return CPU_COUNT


def _callers_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None
