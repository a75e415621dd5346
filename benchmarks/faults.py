"""Kill `dfr run` at seeded random moments, and compare what it finally writes with an undisturbed run.

Each fault is kill -9 of the driver, kill -9 of a worker, or Ctrl-C. POSIX only.
"""

import argparse
import io
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import psutil
import xarray as xr

from dfr.cli.main import main as run_command
from dfr.datasets.synthetic import render_people
from dfr.store.reading import Store

FAULTS = ("driver", "worker", "interrupt")


def arguments(source: Path, out: Path) -> list[str]:
    return ["run", str(source), "--out", str(out), "--workers", "2"]


def start(source: Path, out: Path) -> psutil.Popen:
    """Returns once the store exists, since a kill during imports shows nothing."""
    command = [sys.executable, "-m", "dfr", *arguments(source, out)]
    job = psutil.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=out.with_suffix(".log").open("w"),
        process_group=0,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while job.poll() is None and not (out / "signatures.zarr").exists():
        time.sleep(0.01)
    return job


def workers_of(job: psutil.Popen) -> list[psutil.Process]:
    """Workers are forked from a server, so they are the driver's grandchildren."""
    with suppress(psutil.Error):
        return [worker for server in job.children() for worker in server.children()]
    return []


def strike(job: psutil.Popen, fault: str, chooser: random.Random) -> bool:
    """Whether the fault hit a job that was still running."""
    workers = workers_of(job)
    if job.poll() is not None or (fault == "worker" and not workers):
        return False
    if fault == "driver":
        job.kill()
    elif fault == "worker":
        with suppress(psutil.NoSuchProcess):
            chooser.choice(workers).kill()
    else:
        os.killpg(job.pid, signal.SIGINT)
    job.wait(300)
    _, orphans = psutil.wait_procs(workers, 60)
    assert all(orphan.status() == psutil.STATUS_ZOMBIE for orphan in orphans), "workers outlived their driver"
    return True


def stage_of(run: Path) -> tuple[str, int]:
    """How far a stopped run had come, and its finished rows."""
    if not (run / "signatures.zarr/zarr.json").exists():
        return "before the first rows", 0
    store = Store(run)
    done = store.size - store.counts().get("pending", 0)
    if store.attrs["state"]:
        return "matching or reporting", done
    return "extracting" if done else "before the first rows", done


def assert_same(run: Path, calm: Path) -> None:
    def files(store: Path) -> dict[Path, bytes]:
        return {path.relative_to(store): path.read_bytes() for path in store.rglob("*") if path.is_file()}

    assert files(run / "signatures.zarr") == files(calm / "signatures.zarr"), "the stores differ"
    xr.testing.assert_equal(*(xr.open_zarr(folder / "matches.zarr") for folder in (run, calm)))
    assert (run / "report.html").exists()


def finish(source: Path, run: Path) -> None:
    """The same command, but in this process, which has its imports done."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()) as messages:
        status = run_command(arguments(source, run))
    assert status == 0, messages.getvalue()


def fault_run(source: Path, folder: Path, kills: int, seed: int) -> Counter:
    """Each kill gets a new run, which the same command must then finish."""
    calm, run, chooser = folder / "calm", folder / "run", random.Random(seed)
    job, began = start(source, calm), time.monotonic()
    with_workers = []
    while job.poll() is None:
        with_workers += [time.monotonic()] * bool(workers_of(job))
        time.sleep(0.05)
    assert job.returncode == 0, calm.with_suffix(".log").read_text()
    spans = dict.fromkeys(FAULTS, time.monotonic() - began) | {"worker": with_workers[-1] - with_workers[0]}
    landed = Counter()
    while landed.total() < kills:
        fault = FAULTS[landed.total() % len(FAULTS)]
        shutil.rmtree(run, ignore_errors=True)
        job = start(source, run)
        while fault == "worker" and job.poll() is None and not workers_of(job):
            time.sleep(0.01)
        time.sleep(chooser.uniform(0, spans[fault]))
        if not strike(job, fault, chooser):
            job.wait(600)
            spans[fault] *= 0.8
            continue
        stage, done = stage_of(run)
        if fault == "worker":
            assert job.returncode == 0, run.with_suffix(".log").read_text()
            stage = "the job carried on"
        elif job.returncode:
            finish(source, run)
        assert_same(run, calm)
        landed[fault, stage] += 1
        print(f"{landed.total()}: {fault}, {stage}, {done} rows kept: same result", flush=True)
    return landed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source", type=Path, help="default: 120 rendered photos")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        source = args.source or render_people(Path(folder, "photos"), people=12, yaws=range(-45, 46, 10))
        for (fault, stage), times in sorted(fault_run(source, Path(folder), args.kills, args.seed).items()):
            print(f"{times:3} {fault}: {stage}")


if __name__ == "__main__":
    main()
