from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options

HELP = "make a store from another model's vectors"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "embeddings",
        metavar="EMBEDDINGS",
        help="a .npy file, with a row of NaN for no face; or a store to relabel",
    )
    parser.add_argument("--manifest", metavar="M", help="the images, in order (default: those of --poses)")
    parser.add_argument("--out", required=True, metavar="STORE")
    parser.add_argument(
        "--poses",
        metavar="STORE",
        help="a store of the same photos, whose poses and labels are copied by path",
    )
    parser.add_argument(
        "--name", help="of the model; only stores of one name can be matched (default: the file's)"
    )
    parser.add_argument(
        "--same-pipeline",
        action="store_true",
        help="the vectors are from the pipeline of --poses: keep its scoring",
    )
    options.add_selection(parser)
    parser.add_argument(
        "--shared", action="store_true", help="let others read the store, as your umask allows"
    )


def run(args: Namespace) -> None:
    from dfr.status import Status

    names = ("out", "poses", "name", "same_pipeline", "where", "limit", "shared")
    status = dfr.from_embeddings(args.embeddings, args.manifest, **options.pick(args, *names))[
        "status"
    ].values
    print(
        f"{args.out} holds {len(status):,} images, of which {(status != Status.OK).sum():,} have no vector."
    )
