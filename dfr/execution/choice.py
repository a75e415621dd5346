"""Where the user wants a job to run, and the pool that this gives for a job of a certain size."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from typing import Any

from dfr.errors import UsageError
from dfr.execution import worker
from dfr.execution.pool import Pool, Processes, Threads, cores

# With less work than this on one core, threads, or else plain processes, finish before a local cluster would.
_SECONDS_ON_THREADS, _SECONDS_ON_PROCESSES = 4.0, 120.0
_SECONDS_PER_PROCESS = 0.05  # of a small job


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
            worker.process_context(*modules, *["dfr.execution.cluster"] * self._asks_for_cluster)

    @property
    def _asks_for_cluster(self) -> bool:
        return (self.workers or 1) > 1

    @contextmanager
    def pool(
        self, *, seconds: float = float("inf"), needs: Sequence[str] = (), isolate: bool = False
    ) -> Iterator["Pool"]:
        """Choose where to run a job of about `seconds` on one core, whose workers must see `needs`.

        In order: the scheduler; the caller's Dask client, unless `workers` is given; a local cluster for
        a long job of the command line; threads. With `isolate`, the command line never uses threads,
        since a task may crash its process.
        """
        small = seconds < _SECONDS_ON_THREADS
        if isolate:
            small = seconds < _SECONDS_ON_PROCESSES and not self._asks_for_cluster
        if self.has_cluster or (self.processes and not small):
            from dfr.execution import cluster

            client = None if self.workers else _callers_client()
            with cluster.connect(self.scheduler, client, self.workers or cores(), needs) as pool:
                yield pool
        elif self.processes and isolate:
            useful = ceil(seconds / _SECONDS_PER_PROCESS)
            yield Processes(self.workers or (min(cores(), useful) if useful > 1 else 1))
        else:
            yield Threads(self.workers or cores())


UNSPECIFIED = Execution()


def _callers_client() -> Any:
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None
