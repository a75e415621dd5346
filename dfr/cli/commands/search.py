from argparse import ArgumentParser, Namespace

import dfr
from dfr.cli import options

HELP = "find the person in a photo among a store's faces"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("store", metavar="STORE", help="a signature store, or a run's folder")
    parser.add_argument("photo", metavar="PHOTO")
    parser.add_argument(
        "--top-k", type=options.positive, default=10, metavar="K", help="images to list (default: 10)"
    )
    parser.add_argument("--every-face", action="store_true", help="search for each face of a group photo")
    parser.add_argument("--aligned", action="store_true", help="the photo is a network's crop already")
    parser.add_argument(
        "--fusion",
        choices=("mean", "max"),
        default="mean",
        help="score a person's mean signature (default), or their best image",
    )
    parser.add_argument("--threshold", type=float, metavar="T", help="in place of the store's own")
    options.add_selection(parser)
    options.add_pipeline(parser, default=None)
    options.add_json(parser)


def run(args: Namespace) -> None:
    from dataclasses import asdict

    names = ("top_k", "every_face", "aligned", "fusion", "threshold", "where", "limit", "pipeline", "model")
    result = dfr.search(args.store, args.photo, **options.pick(args, *names))
    if not args.json:
        return print(result)
    faces = [
        asdict(face)
        | {"person": result.answers[number]._asdict() if result.answers else None}
        | {
            "matches": result.matches[result.matches["face"] == number]
            .drop(columns="face")
            .to_dict("records")
        }
        for number, face in enumerate(result.faces)
    ]
    facts = ("searched", "threshold", "false_match_rate", "basis", "threshold_estimated")
    summary = {name: getattr(result, name) for name in facts}
    options.print_json(summary | {"faces": faces})
