import shlex
from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options
from dfr.words import count

HELP = "group faces by person, and write a manifest"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a signature store, or a run's folder")
    parser.add_argument("--out", required=True, metavar="FILE", help="the manifest, .csv or .parquet")
    parser.add_argument("--overwrite", action="store_true", help="replace a file that exists")
    options.add_selection(parser)
    options.add_cluster(parser)


def run(args: Namespace) -> None:
    table = dfr.cluster(args.store, **options.pick(args, "out", "where", "limit", "overwrite", "workers"))
    sizes = table["subject"][table["subject"] != ""].value_counts()
    largest = f"; the largest has {sizes.max():,}" if len(sizes) else ""
    print(
        f"Grouped {sizes.sum():,} of {count(len(table), 'image')} into {count(len(sizes), 'group')}{largest}."
    )
    if alone := len(table) - sizes.sum():
        print(f"{args.out} has no subject for the other {alone:,}: doubtful faces, lone ones, and failures.")
    command = ["dfr", "import", args.store, "--manifest", args.out, "--out", "people/signatures.zarr"]
    print(f"To use the groups as labels: {shlex.join(command)}")
