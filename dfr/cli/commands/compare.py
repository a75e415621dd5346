from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options

HELP = "score two photos, and say: same person, different people, or undecided"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="a photo")
    parser.add_argument("second", metavar="B", help="another")
    parser.add_argument("--aligned", action="store_true", help="the photos are a network's crops already")
    options.add_pipeline(parser, default=None)
    parser.add_argument(
        "--run",
        metavar="RUN",
        help="use the pipeline of this run or store, and thresholds from its strangers",
    )
    parser.add_argument(
        "--threshold", type=float, metavar="T", help="same from this score up, else different"
    )
    options.add_json(parser)


def run(args: Namespace) -> None:
    from dataclasses import asdict

    chosen = options.pick(args, "pipeline", "model", "threshold", "run", "aligned")
    result = dfr.compare(args.first, args.second, **chosen)
    if args.json:
        options.print_json(asdict(result))
    else:
        print(result)
