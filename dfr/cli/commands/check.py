from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options
from dfr.errors import DfrError

HELP = "read every chunk of a store or result, and report damage"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a store, a match result or a run's folder")
    options.add_json(parser)


def run(args: Namespace) -> None:
    checkup = dfr.check(args.store)
    if args.json:
        options.print_json({"ok": checkup.ok, **vars(checkup)})
    else:
        print(checkup)
    if not checkup.ok:
        raise DfrError(f"{args.store} is damaged.")
