"""The options that several commands share, and printing for them."""

import json
import math
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import Any


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, re.split(r"[\s,;]+", text.replace("−", "-").replace("°", "").strip())))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a list of angles or sizes such as 15,30,45") from None


def share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a rate such as 0.001 or 0.1%") from None


def allow_negative_lists(parser: ArgumentParser) -> None:
    """Without this, argparse takes `-45,0,45` for an option."""
    parser._negative_number_matcher = re.compile(r"-\.?\d")


def add_pipeline(parser: ArgumentParser, default: str | None = None, *, several: bool = False) -> None:
    parser.add_argument(
        "--pipeline",
        action="append" if several else "store",
        default=default,
        metavar="NAME|PATH",
        help="one of `dfr pipelines`, or your own file" + "; repeat it to compare several" * several,
    )
    parser.add_argument(
        "--model", metavar="PATH|hf://REPO/FILE", help="your network: ONNX, or a PyTorch .pt2 file"
    )


def add_network(parser: ArgumentParser) -> None:
    parser.add_argument("--flip", action="store_true", help="add the embedding of the mirrored crop")
    parser.add_argument("--device", metavar="cpu|cuda|cuda:N", help="where the network runs (default cpu)")


def add_cluster(parser: ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--workers", type=positive, metavar="N", help="local workers (default: one per core)")
    group.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")


def add_selection(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--where", metavar="EXPR", help="only these rows, as in 'abs(yaw) <= 45 and series == 2'"
    )
    parser.add_argument("--limit", type=positive, metavar="N", help="only the first N rows, as a trial")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON only")


def pick(args: Namespace, *names: str) -> dict[str, Any]:
    """Options as keyword arguments for a verb."""
    return {name: getattr(args, name) for name in names}


def print_json(value: Any) -> None:
    print(json.dumps(_plain(value), indent=2))


def _plain(value: Any) -> Any:
    """NumPy values as Python's, and null for NaN, which JSON lacks."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
