from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options

HELP = "find copies, wrong labels, strangers, unusable faces, and overlap with a test set"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a signature store, or a run's folder")
    parser.add_argument("--out", required=True, metavar="DIR", help="RUN/audit also shows in the dashboard")
    parser.add_argument(
        "--against", metavar="OTHER", help="also list the photos and people that this store holds too"
    )
    options.add_selection(parser)
    options.add_cluster(parser)
    parser.add_argument(
        "--shared", action="store_true", help="let others read a new folder, as your umask allows"
    )


def run(args: Namespace) -> None:
    print(
        dfr.audit(
            args.store,
            **options.pick(args, "out", "against", "where", "limit", "workers", "scheduler", "shared"),
        )
    )
    print(
        f"Review {args.out}/decisions.csv, then give it to `dfr export crops` or `manifest` as --decisions."
    )
