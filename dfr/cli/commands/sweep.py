from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options
from dfr.cli.extraction import add_extraction, choices_of, prepare_extraction, print_run

HELP = "forecast up to which angle a network works, by turning frontal photos in 3D"

_GRID = {
    "yaws": "degrees of turn (default: every 15 from -90 to 90)",
    "pitches": "degrees up or down (default: every 15 from -30 to 30)",
    "sizes": "face sizes in pixels, from brow to chin (default: each photo's own)",
}


def add_arguments(parser: ArgumentParser) -> None:
    add_extraction(parser, "DIR", "the folder for the store and the report")
    options.add_pipeline(parser, several=True)
    for name, meaning in _GRID.items():
        parser.add_argument(f"--{name}", type=options.numbers, metavar="A,B,...", help=meaning)
    options.allow_negative_lists(parser)
    parser.add_argument(
        "--fmr", type=options.share, metavar="RATE", help="the false match rate (default 1%%)"
    )
    parser.add_argument(
        "--max-frr",
        type=options.share,
        metavar="RATE",
        help="the share rejected that ends the range (default 5%%)",
    )
    parser.add_argument("--fresh", action="store_true", help="forget the options of the earlier report")


def run(args: Namespace) -> None:
    prepare_extraction(args)
    pipeline = args.pipeline[0] if len(args.pipeline or ()) == 1 else args.pipeline
    chosen = options.pick(args, "source", "out", "model", *_GRID, "fmr", "max_frr", "fresh", "workers")
    print_run(dfr.sweep(pipeline=pipeline, **chosen, **choices_of(args)), args)
