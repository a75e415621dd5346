"""Helpers that tests of every area share."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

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
