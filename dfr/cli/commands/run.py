from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options
from dfr.cli.commands.evaluate import add_protocol
from dfr.cli.extraction import add_extraction, choices_of, prepare_extraction, print_run

HELP = "extract, match and evaluate your photos, and write a report"


def add_arguments(parser: ArgumentParser) -> None:
    add_extraction(parser, "DIR", "the folder for the store, the matches and the report")
    options.add_pipeline(parser, default=None, several=True)
    add_protocol(parser)
    parser.add_argument(
        "--top-k",
        type=int,
        default=10,
        metavar="K",
        help="neighbours kept per image (default 10); 0 leaves out the matching",
    )


def run(args: Namespace) -> None:
    prepare_extraction(args)
    pipeline = args.pipeline[0] if len(args.pipeline or ()) == 1 else args.pipeline
    chosen = options.pick(args, "source", "out", "model", "protocol", "top_k", "fresh", "workers")
    print_run(dfr.run(pipeline=pipeline, **chosen, **choices_of(args)), args)
