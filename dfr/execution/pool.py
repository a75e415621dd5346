"""Running a job's tasks a few at a time, and the two pools that need no Dask: threads and processes."""

import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import islice
from typing import Any

from dfr.errors import DfrError
from dfr.execution import worker

Submit = Callable[[Any], Any]

_TASKS_PER_THREAD = 4
_LARGEST_TASK = 100  # items; even large photos then keep Ctrl-C waiting only for seconds


class Pool(ABC):
    """`size` is how many tasks run at once."""

    size: int
    is_cluster = False

    def map[Task, Result](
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


class Threads(Pool):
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


class Processes(Pool):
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
