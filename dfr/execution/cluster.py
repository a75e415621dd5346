"""Running on Dask: a local cluster on loopback, or anyone's, checked before work starts."""

import asyncio
import logging
import os
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, Status, WorkerPlugin
from distributed.comm import CommClosedError

from dfr import __version__
from dfr.errors import DfrError, UsageError
from dfr.execution import tls, worker  # noqa: F401 (tls acts as it is imported)
from dfr.execution.pool import Pool, Submit

log = logging.getLogger("dfr")
_LOOPBACK = "127.0.0.1"
WAIT_MINUTES = "DFR_WAIT_MINUTES"
_RESUME = "Finished signatures and matches are kept. Run the same command again to carry on."


def _minutes_to_wait() -> float:
    """For a worker, when there is none."""
    given = os.environ.get(WAIT_MINUTES) or "10"
    with suppress(ValueError):
        if float(given) >= 0:
            return float(given)
    raise UsageError(f"{WAIT_MINUTES} must be a number of minutes, or inf, not {given!r}.")


def _persistently(step: Callable[[], Any], attempts: int = 3) -> Any:
    """Dask restarts a worker that dies at work, but gives up on one that dies while it is set up."""
    try:
        return step()
    except (OSError, RuntimeError) as error:
        if attempts == 1:
            raise DfrError(f"The workers could not be started: {error.__cause__ or error}") from error
        return _persistently(step, attempts - 1)


def _make_inspector() -> Callable[[str, Sequence[str]], str]:
    # A nested function is pickled by value, so it also runs on a worker that has no dfr.
    def inspect(version: str, needs: Sequence[str]) -> str:
        try:
            import dfr
        except ImportError:
            return f"has no dfr. Install dfr {version} there"
        if getattr(dfr, "__version__", None) != version:
            return f"runs dfr {getattr(dfr, '__version__', '?')}. Install dfr {version} there"
        from dfr.locations import exists

        for url in needs:
            try:
                if not exists(url):
                    return f"cannot see {url}. Every worker needs it at that path"
            except Exception as error:
                return f"cannot reach {url}: {error}"
        return ""

    return inspect


def _checked(problem: Callable[[], str], setup: Callable[[], Any]) -> Any:
    """A worker that joins later is checked when it gets its first task."""
    if found := problem():
        raise DfrError(f"A worker that joined {found}.")
    return setup()


class _Setup(WorkerPlugin):
    """Carries a job's models to every worker, including those that join or restart later."""

    def __init__(self, key: str, pickled: bytes | Path) -> None:
        self.name, self._pickled = key, pickled

    def setup(self, worker: Any) -> None:
        _register(self.name, self._pickled.read_bytes() if isinstance(self._pickled, Path) else self._pickled)

    def teardown(self, worker: Any) -> None:
        # A worker that is closing may still start a task.
        if worker.status not in (Status.closing, Status.closed):
            _unregister(self.name)


_register, _unregister = worker.register, worker.unregister


class _Cluster(Pool):
    is_cluster = True
    _crashes = (KilledWorker,)

    def __init__(self, client: Client, needs: Sequence[str], scratch: Path | None = None) -> None:
        """`scratch` is a private folder that every worker sees. Models get there sooner than through TLS."""
        self._client, self._scratch = client, scratch
        self._problem = partial(_make_inspector(), __version__, list(needs))
        self._counted = 0.0
        self._address = client.scheduler.address
        self._deserted_since: float | None = None

    @property
    def size(self) -> int:  # type: ignore[override]
        if time.monotonic() - self._counted > 2:
            self._threads = max(sum(self._client.nthreads().values()), 1)
            self._counted = time.monotonic()
        return self._threads

    def check_workers(self) -> None:
        _minutes_to_wait()  # a mistake in it shows now, and not hours into the job
        while not self._has_workers("No worker has joined"):
            time.sleep(0.2)
        answers = self._client.run(self._problem, on_error="ignore")
        problems = [f"The worker {address} {found}." for address, found in answers.items() if found]
        if problems:
            raise DfrError("\n".join(problems[:5]))

    def _check_stall(self) -> None:
        self._has_workers("The last worker has left")

    def _has_workers(self, news: str) -> bool:
        """Says so when the answer changes, and raises once there has been none for too long."""
        if self._client.nthreads():
            if self._deserted_since is not None:
                log.warning("A worker has joined.")
            self._deserted_since = None
            return True
        limit = _minutes_to_wait()
        if self._deserted_since is None:
            self._deserted_since = time.monotonic()
            log.warning("%s %s. Waiting up to %g min for one (%s).", news, self._address, limit, WAIT_MINUTES)
        if (waited := (time.monotonic() - self._deserted_since) / 60) >= limit:
            raise DfrError(f"{self._address} has had no worker for {waited:.2g} min. {_RESUME}")
        return False

    @contextmanager
    def _submitter(self, function: Callable, setup: Callable) -> Iterator[Submit]:
        key, pickled = worker.pack(partial(_checked, self._problem, setup))
        if file := self._scratch and self._scratch / key:
            file.write_bytes(pickled)
        _persistently(partial(self._client.register_plugin, _Setup(key, file or pickled)))
        # In a closure, Dask does not search a task for keys and collections.
        name = getattr(function, "__name__", "task").strip("_")
        try:
            yield lambda task: self._client.submit(
                partial(worker.call, key, function, task), key=f"{name}-{uuid.uuid4().hex}"
            )
        finally:
            with suppress(Exception):
                if self._client.status == "running":
                    self._client.unregister_worker_plugin(key)
                if file:
                    file.unlink()


@contextmanager
def connect(scheduler: str | None, client: Client | None, size: int, needs: Sequence[str]) -> Iterator[Pool]:
    with ExitStack() as stack:
        # Dask would keep each connection's last thousand messages, tasks and all.
        stack.enter_context(dask.config.set({"distributed.admin.low-level-log-length": 0}))
        for logger in map(logging.getLogger, ("distributed.batched", "distributed.client")):
            logger.addFilter(_is_news)
            stack.callback(logger.removeFilter, _is_news)
        if scheduler:
            client = stack.enter_context(_client_of(scheduler))
        if client:
            stack.enter_context(_explaining_loss(client))
            pool = _Cluster(client, needs)
            pool.check_workers()
        else:
            client = stack.enter_context(_local_client(size))
            pool = _Cluster(client, (), Path(client.cluster.scheduler.local_directory))
        yield pool


@contextmanager
def _explaining_loss(client: Client) -> Iterator[None]:
    """A scheduler's death shows as one of many errors, by what the driver was doing at that moment."""
    if client.status != "running":
        raise DfrError("The Dask client has lost its scheduler. Close it, and open another.")
    address = client.scheduler.address
    try:
        yield
    except Exception as error:
        if client.status == "running" and not isinstance(error, CancelledError | CommClosedError):
            raise
        raise DfrError(f"The scheduler {address} has stopped or cannot be reached. {_RESUME}") from error


def _is_news(record: logging.LogRecord) -> bool:
    """Dask logs tracebacks for a lost scheduler, which `_explaining_loss` reports in a sentence."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError | CommClosedError))


def _client_of(scheduler: str) -> Client:
    try:
        return Client(scheduler, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        remedy = " docs/clusters.md says how to name the certificates." if "tls" in scheduler else ""
        raise DfrError(f"Cannot connect to the scheduler {scheduler}: {error}.{remedy}") from error


@contextmanager
def _local_client(size: int) -> Iterator[Client]:
    worker.process_context(__name__)
    settings = {
        "distributed.worker.multiprocessing-method": worker.start_method(),
        "distributed.worker.profile.enabled": False,
        # The scheduler shares the cores with the workers, and no dashboard shows what it watches.
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.system-monitor.interval": "1h",
        "distributed.client.scheduler-info-interval": "1h",
        "distributed.scheduler.active-memory-manager.start": False,
        "distributed.scheduler.allowed-failures": 1,
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    start = partial(
        LocalCluster,
        n_workers=size,
        threads_per_worker=1,
        host=_LOOPBACK,
        # Without addresses, Dask's HTTP servers listen on every interface.
        dashboard_address=f"{_LOOPBACK}:0",
        worker_dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        # Other users of this machine can reach loopback too, and whoever connects can run code.
        security=True,
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )
    with (
        dask.config.set(settings),
        _persistently(start) as cluster,
        Client(cluster, set_as_default=False, direct_to_workers=True) as client,
    ):
        yield client
