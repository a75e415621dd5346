from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options

HELP = "score two photos, and say whether they show one person"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="a photo")
    parser.add_argument("second", metavar="B", help="another")
    options.add_pipeline(parser)
    parser.add_argument("--threshold", type=float, metavar="T", help="in place of the pipeline's own")
    options.add_json(parser)


def run(args: Namespace) -> None:
    from dataclasses import asdict

    result = dfr.compare(args.first, args.second, **options.pick(args, "pipeline", "model", "threshold"))
    if args.json:
        options.print_json(asdict(result))
    else:
        print(result)
