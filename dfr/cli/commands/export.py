from argparse import ArgumentParser, ArgumentTypeError, Namespace

from dfr.cli import options
from dfr.cli.commands.evaluate import add_protocol
from dfr.verbs.export import KINDS, export
from dfr.words import count, printable

HELP = "write tables, scores, training sets and other parts of a run for other programs"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("store", metavar="STORE", help="a store or a run's folder")
    parser.add_argument("--out", required=True, metavar="PATH")
    parser.add_argument(
        "--format",
        help="csv or parquet (default: by the suffix); for scores also bob or pyeer; "
        "for crops folders (the default), webdataset or recordio",
    )
    parser.add_argument("--overwrite", action="store_true", default=None, help="replace a file that exists")
    parser.add_argument(
        "--decisions", metavar="FILE", help="for a manifest or crops: decisions.csv from `dfr audit`"
    )
    parser.add_argument(
        "--split",
        type=_shares,
        metavar="80,10,10",
        help="for crops: the people's shares in train, (val,) test",
    )
    parser.add_argument(
        "--balance", choices=["pose"], help="for crops: as many frontal, turned and profile faces"
    )
    parser.add_argument(
        "--size", type=options.positive, metavar="PIXELS", help="of crops (112) or textures (200)"
    )
    options.add_pipeline(parser, default=None)
    parser.add_argument(
        "--fill", choices=("interpolate", "mirror", "none"), help="for mesh and frontal: what the photo hides"
    )
    add_protocol(parser)
    options.add_selection(parser)
    options.add_cluster(parser)


def _shares(text: str) -> list[float]:
    try:
        return [float(share) for share in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not shares such as 80,10,10") from None


def run(args: Namespace) -> None:
    given = {name: value for name, value in vars(args).items() if value is not None and name[0] != "_"}
    if args.kind in ("table", "manifest") and not (args.workers.workers or args.workers.scheduler):
        del given["workers"]  # they are written in this process
    written = export(**given)
    print("Wrote", printable(" and ".join(written)) if 0 < len(written) <= 2 else count(len(written), "file"))
