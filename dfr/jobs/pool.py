"""Where a job's tasks run. Results come back to the driver, which alone writes."""

import queue
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from importlib import import_module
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
_processes_allowed = False
_wanted_later: list[str] = []


def allow_processes() -> None:
    """Called by the command line. Worker processes would re-run a script that lacks a `__main__` guard."""
    global _processes_allowed
    _processes_allowed = True


def prepare_workers(*modules: str) -> None:
    """Begin to import `modules` for local worker processes, if this job could have any."""
    if _processes_allowed:
        worker.process_context(*modules)


def import_while_waiting(*modules: str) -> None:
    """The command line imports these the next time that it waits for its workers."""
    if _processes_allowed:
        _wanted_later.extend(modules)


class Pool(ABC):
    """`size` is how many tasks run at once."""

    size: int

    def map(
        self,
        function: Callable[[Any, Task], Result],
        tasks: Iterable[Task],
        *,
        setup: Callable[[], Any] = worker.nothing,
        on_crash: Callable[[Task], None] | None = None,
        in_flight: int | None = None,
    ) -> Iterator[tuple[Task, Result]]:
        """Yield `(task, function(setup(), task))` as tasks finish. `setup` runs once per worker thread.

        Only a few tasks per thread are drawn from `tasks` at a time, or `in_flight` in all.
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
                        future.add_done_callback(finished.put)
                    if not running:
                        return
                    while _wanted_later:
                        import_module(_wanted_later.pop())
                    try:
                        # Waking up lets Ctrl-C through on Windows, and feeds workers that have joined.
                        future = finished.get(timeout=1)
                    except queue.Empty:
                        self._check_stall()
                        continue
                    task = running.pop(future)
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


@contextmanager
def open_pool(
    workers: int | None = None,
    scheduler: str | None = None,
    *,
    seconds: float = float("inf"),
    needs: Sequence[str] = (),
    isolate: bool = False,
) -> Iterator[Pool]:
    """Choose where to run a job of about `seconds` on one core, whose workers must see `needs`.

    In order: the scheduler; the caller's Dask client, unless `workers` is given; a local cluster for
    a long job of the command line; threads. With `isolate`, the command line never uses threads,
    since a task may crash its process.
    """
    check_options(workers, scheduler)
    small = seconds < SMALL_JOB_SECONDS and not (isolate and (workers or 1) > 1)
    client = None if workers else _callers_client()
    if scheduler or client or (_processes_allowed and not small):
        from dfr.jobs import cluster

        with cluster.connect(scheduler, client, workers or cores(), needs) as pool:
            yield pool
    elif _processes_allowed and isolate:
        useful = ceil(seconds / _SECONDS_PER_PROCESS)
        yield _Processes(workers or (min(cores(), useful) if useful > 1 else 1))
    else:
        yield _Threads(workers or cores())


def task_size(items: int, pool: Pool, most: int) -> int:
    """As many items as repay a task's cost, up to `most`, while every worker still gets several tasks."""
    return max(1, min(most, _LARGEST_TASK, items // (_TASKS_PER_THREAD * pool.size)))


def check_options(workers: int | None, scheduler: str | None) -> None:
    if workers is not None and scheduler:
        raise UsageError("Give a number of workers or a scheduler, not both.")
    if workers is not None and workers < 1:
        raise UsageError(f"The number of workers must be at least 1, not {workers}.")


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
