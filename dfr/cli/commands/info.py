from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options

HELP = "what a store holds, and which images failed"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a store or a run's folder")
    parser.add_argument("--failures", action="store_true", help="list every image that failed")
    options.add_selection(parser)
    options.add_json(parser)


def run(args: Namespace) -> None:
    found = dfr.info(**options.pick(args, "store", "where", "limit"))
    if args.json:
        options.print_json(found.to_dict())
    else:
        print(found.outcome(examples=None) if args.failures else found)
