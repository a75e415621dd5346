from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options
from dfr.cli.extraction import prepare_extraction, print_run

HELP = "`dfr run` on rendered people; needs no data"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--out", default="dfr-demo", metavar="DIR", help="default: dfr-demo")
    parser.add_argument("--people", type=options.positive, default=12, metavar="N", help="default: 12")
    options.add_pipeline(parser)
    options.add_cluster(parser)
    options.add_json(parser)


def run(args: Namespace) -> None:
    prepare_extraction(args)
    print_run(
        dfr.demo(**options.pick(args, "out", "people", "pipeline", "model", "workers", "scheduler")), args
    )
