from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options

HELP = "erase people or images from a store, and from all that dfr made of it"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a store or a run's folder")
    lists = {
        "--subject": ("NAME", "a person to erase"),
        "--path": ("PATH", "an image to erase, as the store or the disk names it"),
        "--also": ("OUTPUT", "another run or store to erase them from, or an output that was moved"),
    }
    for flag, (metavar, meaning) in lists.items():
        parser.add_argument(
            flag, action="append", default=[], metavar=metavar, help=f"{meaning} (repeatable)"
        )
    parser.add_argument("--where", metavar="EXPR", help="erase the images that satisfy this condition")
    parser.add_argument("--dry-run", action="store_true", help="only say what would be erased")
    options.add_json(parser)


def run(args: Namespace) -> None:
    erasure = dfr.forget(**options.pick(args, "store", "subject", "path", "where", "also", "dry_run"))
    if args.json:
        options.print_json(erasure.to_dict())
    else:
        print(erasure)
