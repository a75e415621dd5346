"""What extraction costs the driver and the scheduler on a large cluster, and the projection that follows.

    python benchmarks/costs.py --workers 200 --images 2000000

The driver is `dfr.extract` in this process, and the scheduler is a real one in another. The workers are real
Dask workers, many to a process, that write real chunks. They only pretend to read and describe photos: each
block of rows takes them a fixed time asleep. The store needs 2.7 kB per image.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import numpy as np
import psutil
from distributed import Client, Worker

import dfr
from dfr.jobs.extract import job, task
from dfr.status import Status
from dfr.store.writing import Writer

QUIET = {"dashboard": False, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
PROJECTED_WORKERS = (10, 100, 1000)


def pretend(seconds_per_image: float) -> None:
    """In a process of workers: give rows random values in place of extracting them."""
    rng = np.random.default_rng(0)

    @cache
    def template(scoring: object) -> dict[str, np.ndarray]:
        columns = task.batch_of(scoring, np.arange(1024), [{"status": Status.OK}] * 1024).columns
        for column in (column for column in columns.values() if column.ndim > 1):
            column[:] = rng.integers(-127, 128, column.shape)
        return columns

    def start(self: task.Worker, outputs: list, roots: list, *_: object) -> None:
        self._outputs, self._roots = outputs, roots

    def batches(self: task.Worker, rows: np.ndarray, files: Iterable, deadline: float = 0) -> list:
        time.sleep(seconds_per_image * len(rows))
        columns = {
            name: column[: len(rows)] for name, column in template(self._outputs[0].pipeline.scoring).items()
        }
        # The values that go back to the driver compress no better than real ones.
        digits = rng.bytes(32 * len(rows)).hex()
        columns["content_hash"] = np.array([digits[at : at + 64] for at in range(0, len(digits), 64)], object)
        columns["file_stamp"] = rng.integers(1 << 62, size=len(rows))
        for name, column in columns.items():
            if column.ndim == 1 and column.dtype == np.float32:
                columns[name] = rng.random(len(rows), np.float32)
        return [task.Batch(rows, columns, {})]

    task.Worker.__init__, task.Worker._batches = start, batches


async def serve(address: str, workers: int) -> None:
    import dask

    # Hundreds of workers in one process would spend its core on watching themselves.
    dask.config.set(
        {
            "distributed.worker.profile.enabled": False,
            "distributed.admin.tick.interval": "10s",
            "distributed.admin.tick.limit": "1h",
            "distributed.admin.system-monitor.interval": "1h",
        }
    )
    started = [
        await Worker(address, nthreads=1, memory_limit=0, silence_logs=50, **QUIET) for _ in range(workers)
    ]
    await started[0].finished()


def measure(args: argparse.Namespace, folder: Path) -> None:
    with (folder / "manifest.csv").open("w") as manifest:
        manifest.write("path,subject\n")
        manifest.writelines(f"{n // 20:06}/{n}.jpg,{n // 20:06}\n" for n in range(args.images))
    with ExitStack() as stack:

        def start(*command: object) -> psutil.Popen:
            process = psutil.Popen([sys.executable, *map(str, command)], stderr=subprocess.DEVNULL)
            stack.callback(process.kill)
            return process

        address = f"tcp://127.0.0.1:{args.port}"
        scheduler = start(
            "-m",
            "dask",
            "scheduler",
            "--host",
            address,
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        )
        client = stack.enter_context(Client(address, timeout=120))
        start(__file__, "--serve", address, "--workers", args.workers, "--ms", args.ms)
        client.wait_for_workers(args.workers)
        marks = {}

        def mark(name: str) -> None:
            written = psutil.Process().io_counters().write_chars
            marks[name] = np.array(
                [time.monotonic(), time.process_time(), sum(scheduler.cpu_times()[:2]), written]
            )

        def marking(name: str, function: object) -> object:
            return lambda *given: (mark(name), function(*given))[1]

        def first_result(self: object, batch: object, add: object = job.Committer.add) -> None:
            marks.get("first") is None and mark("first")
            add(self, batch)

        job._run, Writer.finish = marking("planned", job._run), marking("extracted", Writer.finish)
        job.Committer.add = first_result
        mark("start")
        store = dfr.extract(folder / "manifest.csv", folder / "s.zarr")
        mark("end")
        assert (store.status == Status.OK).all() and store.signature_face[-1].any()

    print(f"{args.images:,} images on {args.workers} workers, {args.ms:g} ms each\n")
    print(
        "| Per image | Seconds in all | Driver, µs | Scheduler, µs | Driver writes, bytes |\n"
        + "|---" * 5
        + "|"
    )
    steps = {
        "Listing the manifest": ("start", "planned"),
        "Sending the models": ("planned", "first"),
        "Extracting": ("first", "extracted"),
        "Finishing": ("extracted", "end"),
    }
    for step, (first, last) in steps.items():
        seconds, driver, central, written = marks[last] - marks[first]
        per_image = np.array([1e6 * driver, 1e6 * central, written]) / args.images
        print(f"| {step} | {seconds:.0f} |", " | ".join(f"{value:.1f}" for value in per_image), "|")
    cost = (marks["extracted"] - marks["first"])[1:3].sum() / args.images
    print(f"\nOn one core, driver and scheduler together are full at {1 / cost:,.0f} photos a second.")
    for workers in PROJECTED_WORKERS:
        print(f"{workers:,} workers: {min(1000 * workers / args.ms, 1 / cost):,.0f} photos a second")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=200)
    parser.add_argument("--images", type=int, default=2_000_000)
    parser.add_argument("--ms", type=float, default=7.0, help="that a worker takes over an image")
    parser.add_argument("--port", type=int, default=18786, help="of the scheduler, on loopback")
    parser.add_argument("--serve", metavar="ADDRESS", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.serve:
        pretend(args.ms / 1000)
        asyncio.run(serve(args.serve, args.workers))
    else:
        with tempfile.TemporaryDirectory() as folder:
            measure(args, Path(folder))


if __name__ == "__main__":
    main()
