from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options

HELP = "find duplicates, label errors, and people filed under two names"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a signature store, or a run's folder")
    parser.add_argument("--out", required=True, metavar="DIR", help="RUN/audit also shows in the dashboard")
    options.add_selection(parser)
    options.add_cluster(parser)
    parser.add_argument(
        "--shared", action="store_true", help="let others read a new folder, as your umask allows"
    )


def run(args: Namespace) -> None:
    print(
        dfr.audit(args.store, **options.pick(args, "out", "where", "limit", "workers", "scheduler", "shared"))
    )
    print(f"Review decisions.csv in {args.out}, then give it to `dfr export manifest --decisions`.")
