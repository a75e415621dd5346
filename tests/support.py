"""Helpers that tests of every area share."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

REPOSITORY = Path(__file__).parents[1]
DATA = REPOSITORY.parent / "shared" / "data"
DFR = [sys.executable, "-m", "dfr"]


def require(available, what):
    """Skip a test that needs something absent. In CI nothing may be absent."""
    if not available:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def program(name):
    require(shutil.which(name), f"the program {name}")
    return shutil.which(name)


def dataset(name):
    require((DATA / name).exists(), f"../shared/data/{name}")
    return DATA / name


def run_dfr(*arguments, status=0, **options):
    """Run the command in a process of its own."""
    command = [*DFR, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [opened.getsockname()[1] for opened in sockets]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.05)
    return result


@contextmanager
def background(*command, **options):
    """A process that ends with the block, together with its children."""
    process = subprocess.Popen(list(map(str, command)), **options)
    try:
        yield process
    finally:
        with suppress(psutil.Error):
            children = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
            for each in (process, *children):
                with suppress(psutil.Error):
                    each.kill()
        process.communicate()
