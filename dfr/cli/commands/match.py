from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options

HELP = "find each face's nearest neighbours, or score all pairs"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("probes", metavar="PROBES", help="a signature store, or a run's folder")
    parser.add_argument(
        "gallery", metavar="GALLERY", nargs="?", help="another (default: all pairs within PROBES)"
    )
    parser.add_argument("--out", required=True, metavar="RESULT", help="the same command again resumes")
    kind = parser.add_mutually_exclusive_group()
    kind.add_argument(
        "--top-k", type=options.positive, default=10, metavar="K", help="neighbours per probe (default: 10)"
    )
    kind.add_argument("--dense", action="store_true", help="keep every score")
    parser.add_argument(
        "--histograms", action="store_true", help="also count the scores for `evaluate --protocol all-pairs`"
    )
    options.add_selection(parser)
    parser.add_argument("--gallery-where", metavar="EXPR", help="only these gallery rows")
    options.add_cluster(parser)
    parser.add_argument(
        "--shared", action="store_true", help="let others read a new result, as your umask allows"
    )


def run(args: Namespace) -> None:
    names = ("out", "top_k", "dense", "where", "gallery_where", "limit", "workers", "shared")
    probes, columns = dfr.match(
        args.probes, args.gallery, **options.pick(args, "histograms", *names)
    ).score.shape
    kept = f"{probes:,} × {columns:,} scores" if args.dense else f"the top {columns:,} of {probes:,} images"
    print(f"{args.out} holds {kept}.")
