from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options
from dfr.cli.commands.evaluate import add_protocol
from dfr.cli.extraction import add_extraction, extraction_arguments, prepare_extraction, print_run

HELP = "extract, match and evaluate your photos, and write a report"


def add_arguments(parser: ArgumentParser) -> None:
    add_extraction(parser, "DIR", "the folder for the store, the matches and the report")
    add_protocol(parser)
    parser.add_argument(
        "--top-k",
        type=options.positive,
        default=10,
        metavar="K",
        help="neighbours kept per image (default 10)",
    )


def run(args: Namespace) -> None:
    prepare_extraction(args)
    print_run(dfr.run(**extraction_arguments(args), **options.pick(args, "protocol", "top_k", "fresh")), args)
