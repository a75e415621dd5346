"""Run one dfr command on workers that Slurm starts, over TLS. It needs dfr's `cluster` extra.

python deploy/slurm.py --jobs 10 --cores 16 --interface ib0 -- run PHOTOS --out run
"""

import argparse
import logging
import tempfile

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client

from dfr.cli.main import main as run_command

LOOPBACK = "127.0.0.1"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--jobs", type=int, default=1, help="Slurm jobs to submit")
    parser.add_argument("--cores", type=int, default=1, help="workers in each job")
    parser.add_argument("--gigabytes", type=int, default=2, help="memory of each worker")
    parser.add_argument("--time", default="04:00:00", help="limit of each job")
    parser.add_argument("--partition")
    parser.add_argument("--account")
    parser.add_argument("--interface", help="the nodes' network (default: loopback, so this node only)")
    parser.add_argument("command", nargs="+", help="the dfr command, after --")
    args = parser.parse_args()

    address = {"interface": args.interface} if args.interface else {"host": LOOPBACK}
    with (
        # The jobs read a throw-away key from here, so the working directory must be shared with them.
        tempfile.TemporaryDirectory(prefix=".dfr-tls-", dir=".") as keys,
        dask.config.set({"distributed.scheduler.http.routes": []}),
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
            worker_extra_args=["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"],
            silence_logs=logging.ERROR,
        ) as cluster,
        Client(cluster),
    ):
        cluster.scale(jobs=args.jobs)
        return run_command(args.command)


if __name__ == "__main__":
    raise SystemExit(main())
