import logging
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from typing import Any

import dfr
from dfr.cli import options

HELP = "accuracy per pose of one run, or a table of several"

_OPTIONS = (
    "pose",
    "yaw_edges",
    "pitch_edges",
    "absolute_yaw",
    "fmr",
    "fpir",
    "threshold",
    "one_threshold",
    "by",
    "metric",
    "max_frr",
    "accuracy_rule",
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("stores", nargs="+", metavar="STORE", help="a store or a run's folder")
    add_protocol(parser)
    parser.add_argument(
        "--out", metavar="DIR", help="write the report, or the tables and figures of several runs"
    )
    parser.add_argument("--fusion", choices=["vote", "score"], help="add the fusion of several runs")
    parser.add_argument("--paper", action="store_true", help="write those tables and figures for one run too")
    add_report_options(parser)
    options.add_selection(parser)
    options.add_cluster(parser)
    options.add_json(parser)


def add_report_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("groups and thresholds", argument_default=SUPPRESS)
    group.add_argument(
        "--pose", choices=["auto", "labelled", "estimated"], help="auto: labelled, if every image is"
    )
    for angle in ("yaw", "pitch"):
        group.add_argument(
            f"--{angle}-edges", type=options.numbers, metavar="A,B,...", help="default: a bin every 15°"
        )
    group.add_argument("--absolute-yaw", action=BooleanOptionalAction, help="count left and right together")
    group.add_argument(
        "--by",
        action="append",
        metavar="COLUMN",
        help="also give the rates per value, against strangers of that value (probe_COLUMN: all)",
    )
    point = group.add_mutually_exclusive_group()
    point.add_argument(
        "--fmr", type=options.share, help="the false match rate that sets the threshold (default 1%%)"
    )
    point.add_argument("--threshold", type=float, help="the score from which a pair matches")
    group.add_argument(
        "--one-threshold", action=BooleanOptionalAction, help="for all poses, not one per pair of poses"
    )
    group.add_argument("--fpir", type=options.share, help="the open-set false positive rate (default 10%%)")
    group.add_argument("--metric", help="what the tables lead with: frr, tar, eer, auc, accuracy, rank1, ...")
    group.add_argument(
        "--max-frr",
        type=options.share,
        metavar="RATE",
        help="the share rejected at which the usable range ends (default 5%%)",
    )
    group.add_argument(
        "--accuracy-rule",
        choices=["auto", "eer", "insightface"],
        help="how each fold's threshold is chosen (auto: insightface for packs and their lists)",
    )
    options.allow_negative_lists(parser)


def report_options(args: Namespace) -> dict[str, Any]:
    return options.pick(args, *filter(args.__contains__, _OPTIONS))


def add_protocol(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--protocol",
        metavar="NAME|FILE",
        help="lfw, cfp-ff, cfp-fp, pointing04, multi-pie, ijb, ijb-1n, frontal-gallery, all-pairs, a pack, "
        "a pairs file or a protocol file (default: the run's own, or else the one that suits the dataset)",
    )
    parser.add_argument(
        "--fresh",
        action="store_true",
        default=None,
        help="ignore the protocol and options of the run's report",
    )


def run(args: Namespace) -> None:
    result = dfr.evaluate(
        args.stores if len(args.stores) > 1 or args.paper else args.stores[0],
        **options.pick(args, "protocol", "out", "fusion", "where", "limit", "fresh", "workers", "scheduler"),
        **report_options(args),
    )
    if args.json:
        options.print_json(result.to_dict())
    else:
        print(result)
    if args.out:
        logging.getLogger("dfr").info("Wrote the results to %s", args.out)
