"""Run one dfr command on workers that Slurm starts, over TLS. It needs dfr's `cluster` extra.

python deploy/slurm.py --jobs 10 --cores 16 --interface ib0 -- run PHOTOS --out run
"""

import argparse
import getpass
import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client

from dfr.cli.main import main as run_command
from dfr.execution.cluster import WAIT_MINUTES

LOOPBACK = "127.0.0.1"
PRELOAD = ["--preload", "dfr.execution.tls", "--preload-nanny", "dfr.execution.tls"]
POLL_SECONDS = 10
# Slurm ended these jobs through no fault of theirs. The others would only fail again, or were cancelled.
EXPIRED = {"TIMEOUT", "PREEMPTED", "NODE_FAIL", "BOOT_FAIL"}
ENDED = EXPIRED | {"CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "OUT_OF_MEMORY", "NOT_SUBMITTED"}


def job_states() -> dict[str, str] | None:
    """This user's jobs by number, with those that ended in the last minutes. None if Slurm is busy."""
    command = ["squeue", "--noheader", "--all", "--states=all", "--format=%i %T", "--user", getpass.getuser()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return None if done.returncode else dict(line.split() for line in done.stdout.splitlines())


def replace_expired_jobs(cluster: SLURMCluster, stop: threading.Event) -> None:
    known: dict[str, str] = {}
    while not stop.wait(POLL_SECONDS):
        jobs = {name: job.job_id for name, job in cluster.workers.copy().items()}
        if (states := job_states()) is None:
            continue
        for name, number in jobs.items():
            if known.get(name) in ENDED:
                continue
            # Some sites forget a job as soon as it ends.
            forgotten = "TIMEOUT" if known.get(name) in ("RUNNING", "COMPLETING") else "FAILED"
            state = known[name] = states.get(number, forgotten) if number else "NOT_SUBMITTED"
            if state in EXPIRED:
                print(f"Slurm job {number} ended as {state}. Submitting another.", file=sys.stderr)
                # Dask still counts the jobs that have ended.
                cluster.scale(jobs=len(cluster.worker_spec) + 1)
            elif state == "NOT_SUBMITTED":
                print("Slurm refused a job.", file=sys.stderr)
            elif state in ENDED:
                print(f"Slurm job {number} ended as {state}. See slurm-{number}.out.", file=sys.stderr)
        if all(known.get(name) in ENDED for name in list(cluster.worker_spec)):
            os.environ[WAIT_MINUTES] = "0"  # no worker will come


@contextmanager
def keeping_jobs(cluster: SLURMCluster, count: int) -> Iterator[None]:
    cluster.scale(jobs=count)
    stop = threading.Event()
    watcher = threading.Thread(target=replace_expired_jobs, args=(cluster, stop), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--jobs", type=int, default=1, help="Slurm jobs to submit")
    parser.add_argument("--cores", type=int, default=1, help="workers in each job")
    parser.add_argument("--gigabytes", type=int, default=2, help="memory of each worker")
    parser.add_argument("--time", default="04:00:00", help="limit of each job, after which it is replaced")
    parser.add_argument("--partition")
    parser.add_argument("--account")
    parser.add_argument("--interface", help="the nodes' network (default: loopback, so this node only)")
    parser.add_argument("command", nargs="+", help="the dfr command, after --")
    args = parser.parse_args()

    os.environ.setdefault(WAIT_MINUTES, str(24 * 60))  # a job may queue for hours
    address = {"interface": args.interface} if args.interface else {"host": LOOPBACK}
    with (
        # The jobs read a throw-away key from here, so the working directory must be shared with them.
        tempfile.TemporaryDirectory(prefix=".dfr-tls-", dir=".") as keys,
        dask.config.set({"distributed.scheduler.http.routes": []}),
        # Dask would forget some jobs that have ended, and submit them again along with the next.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "365d"}),
        SLURMCluster(
            job_name="dfr",
            queue=args.partition,
            account=args.account,
            walltime=args.time,
            cores=args.cores,
            processes=args.cores,
            memory=f"{args.gigabytes * args.cores}GiB",
            interface=args.interface,
            security=True,
            shared_temp_directory=keys,
            scheduler_options={**address, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            worker_extra_args=["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0", *PRELOAD],
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster),
        keeping_jobs(cluster, args.jobs),
    ):
        return run_command(args.command)


if __name__ == "__main__":
    raise SystemExit(main())
