"""What runs inside a worker process: each job's set-up, made once per thread."""

import multiprocessing
import os
import pickle
import signal
import sys
import threading
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

_jobs: dict[str, tuple[bytes, threading.local]] = {}
_pinning = ExitStack()
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def nothing() -> None:
    """The set-up of a job that needs none."""


def one_blas_thread() -> Any:
    """A context. With more threads, sums are rounded in another order, and signatures differ."""
    from threadpoolctl import threadpool_limits

    if not _ONE_THREAD.items() <= os.environ.items():
        import scipy.linalg  # noqa: F401 (its own BLAS must be loaded to be limited)
    return threadpool_limits(1)


def pack(setup: Callable[[], Any]) -> tuple[str, bytes]:
    import cloudpickle

    return f"dfr-{uuid.uuid4().hex}", cloudpickle.dumps(setup)


def register(key: str, pickled: bytes) -> None:
    if not _jobs:
        _pinning.enter_context(one_blas_thread())
    _jobs[key] = pickled, threading.local()


def unregister(key: str) -> None:
    _jobs.pop(key, None)
    if not _jobs:
        _pinning.close()


def call(key: str, function: Callable[[Any, Any], Any], task: Any) -> Any:
    pickled, local = _jobs[key]
    if not hasattr(local, "context"):
        local.context = pickle.loads(pickled)()
    return function(local.context, task)


def adopt(key: str, pickled: bytes) -> None:
    """Start a worker without Dask, which leaves Ctrl-C to the driver and ends when the driver does."""

    def follow_driver() -> None:
        driver = multiprocessing.parent_process()
        if driver:
            driver.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_driver, daemon=True).start()
    register(key, pickled)


def start_method() -> str:
    return "forkserver" if sys.platform == "linux" else "spawn"


def process_context(*modules: str) -> Any:
    """On Linux, workers are forked from one server, which imports `modules` while the driver gets ready."""
    # Without a safe path, the server would import from the working directory.
    os.environ.update(_ONE_THREAD, PYTHONSAFEPATH="1")
    if start_method() == "forkserver":
        from multiprocessing import forkserver

        multiprocessing.set_forkserver_preload(
            ["dfr.execution.few_collections", *modules, "dfr.execution.preload"]
        )
        forkserver.ensure_running()
    return multiprocessing.get_context(start_method())
