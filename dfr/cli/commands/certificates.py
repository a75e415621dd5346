import shlex
from argparse import ArgumentParser, Namespace

import dfr

HELP = "make the TLS certificate of a Dask cluster"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "out", metavar="DIR", help="a new folder; whoever reads it can run code on the cluster"
    )


def run(args: Namespace) -> None:
    configuration = shlex.quote(str(dfr.certificates(args.out)))
    print(f"# Wherever the scheduler, a worker or dfr runs:\nexport DASK_CONFIG={configuration}")
