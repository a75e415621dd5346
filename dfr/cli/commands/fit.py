from argparse import SUPPRESS, ArgumentParser, Namespace

import dfr
from dfr.cli import options

HELP = "refit a pipeline's learned parts and its threshold on your own images"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="a folder, a CSV or Parquet manifest, or tar shards")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder, which is then a pipeline")
    options.add_pipeline(parser)
    parser.add_argument("--meshes", metavar="DIR", help="retrain the shape models from registered meshes")
    parser.add_argument("--threshold-only", action="store_true", help="keep what the pipeline has learned")
    parser.add_argument(
        "--fmr",
        dest="false_match_rate",
        type=float,
        metavar="RATE",
        help="the threshold's false match rate, as in 0.001",
    )
    parser.add_argument(
        "--sample",
        type=options.positive,
        default=SUPPRESS,
        metavar="N",
        help="read at most N images (default: 2000)",
    )
    parser.add_argument("--seed", type=int, default=0, help="of the sample and of the fit (default: 0)")
    parser.add_argument("--pattern", help="read labels from file names, as in '{subject}_{yaw}.jpg'")
    options.add_selection(parser)
    options.add_cluster(parser)


def run(args: Namespace) -> None:
    args.workers.preload("dfr.verbs.fit")
    print(dfr.fit(**{name: value for name, value in vars(args).items() if name[0] != "_"}))
