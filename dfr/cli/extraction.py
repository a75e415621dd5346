"""The options of the commands that extract."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Mapping
from typing import Any

from dfr.cli import options

_FLAGS = {
    "upgrade": "recompute a store that another pipeline, or another version of it, made",
    "prune": "drop the signatures of files that have vanished",
    "retry_failed": "read every image without a signature again",
    "add_source": "add this source to a store that has others",
    "restore_forgotten": "let in again what `dfr forget` erased",
    "shared": "let other users read new output (default: its owner only)",
}


def add_extraction(parser: ArgumentParser, out: str, about_out: str) -> None:
    parser.add_argument(
        "source",
        nargs="*",
        metavar="SOURCE",
        help="a folder, a manifest, tar shards, .bin packs or a .rec file (default: the store's)",
    )
    parser.add_argument("--out", required=True, metavar=out, help=about_out)
    parser.add_argument("--pattern", help="read labels from file names, as in '{subject}_{yaw}.jpg'")
    parser.add_argument(
        "--aligned",
        action=BooleanOptionalAction,
        help="the photos are the network's crops, and reach it as they are (a store remembers this)",
    )
    options.add_network(parser)
    options.add_selection(parser)
    options.add_cluster(parser)
    options.add_json(parser)
    for name, meaning in _FLAGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=meaning)


def prepare_extraction(args: Namespace) -> None:
    args.workers.preload("dfr.jobs.extract.task", "dfr.pipeline.extractor")


def choices_of(args: Namespace) -> dict[str, Any]:
    return options.pick(args, "pattern", "aligned", "flip", "device", "where", "limit", *_FLAGS)


def print_run(result: Any, args: Namespace) -> None:
    folder = args.out.rstrip("/")
    if args.json:
        options.print_json(result.to_dict())
    elif isinstance(result, Mapping):
        reports = "".join(f"\n  {folder}/{name}/report.html" for name in result)
        print(f"{result}\n\nComparison: {folder}/comparison.csv\nReports:{reports}")
    else:
        print(f"{result}\n\nReport: {folder}/report.html")
