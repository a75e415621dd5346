"""The sidebar's choices for the pages that show an evaluation."""

from typing import Any

import streamlit as st
from dfr_dashboard import parts, url

from dfr.errors import UsageError
from dfr.evaluation.result import Evaluation
from dfr.verbs.explore import Explorer

SELECTION = ("yaw", "pitch", "gallery_yaw", "group", "page")
RATES = (0.1, 0.01, 0.001, 0.0001, 0.00001)
LIMITS = (0.2, 0.1, 0.05, 0.02, 0.01)


def evaluation(run: Explorer, *, with_range: bool = False) -> Evaluation:
    result = run.evaluation()
    if result.protocol:
        with st.sidebar:
            protocols = list(dict.fromkeys([result.protocol, *run.protocols()]))
            protocol = url.choice("Protocol", "protocol", protocols, resets=SELECTION)
            other = None if protocol == result.protocol else protocol
            with st.spinner("Scoring"):
                result = run.evaluation(other)
                options = {} if result.trials.is_histogram else pose_options(result)
                options |= threshold_options(result, url.number("threshold"))
                options |= range_options(result) if with_range else {}
                result = run.evaluation(other, **options)
    parts.notices(filter(None, [result.selection.text, *result.notes]))
    if not result.protocol:
        st.stop()
    return result


def threshold_options(result: Evaluation, threshold: float | None) -> dict[str, Any]:
    """A `threshold` that was set by hand stands in the menu until a rate is chosen."""
    if threshold is None and not url.text("fmr"):
        threshold = result.options.threshold
    rate = url.number("fmr", result.options.fmr)
    choices = sorted({*RATES, result.options.fmr, rate or result.options.fmr}, reverse=True)
    by_hand = "" if threshold is None else f"Set by hand to {threshold:.4g}"
    url.bound(
        st.selectbox,
        "Threshold for a false match rate of",
        "fmr",
        None if by_hand else rate or result.options.fmr,
        choices,
        index=None if by_hand else 0,
        placeholder=by_hand,
        format_func=lambda rate: f"{100 * rate:g}%",
        resets=["threshold"],
    )
    one = url.toggle(
        "One threshold for all poses", "one_threshold", result.options.one_threshold, disabled=bool(by_hand)
    )
    return {"fmr": rate, "threshold": threshold, "one_threshold": one}


def range_options(result: Evaluation) -> dict[str, Any]:
    limit = url.number("max_frr") or result.options.max_frr
    choices = sorted({*LIMITS, result.options.max_frr, limit}, reverse=True)
    label = "Usable up to a false reject rate of"
    return {
        "max_frr": url.choice(label, "max_frr", choices, limit, format_func=lambda rate: f"{100 * rate:g}%")
    }


def pose_options(result: Evaluation) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if "label_yaw" in result.images.table:
        pose = url.choice(
            "Pose", "pose", ["labelled", "estimated"], result.images.pose["yaw"], resets=SELECTION
        )
        options |= {"pose": pose} if pose != result.images.pose["yaw"] else {}
    for angle in ("yaw", "pitch"):
        key = f"{angle}_edges"
        label = f"{angle.capitalize()} bin edges"
        if typed := url.bound(
            st.text_input,
            label,
            key,
            url.text(key) or "",
            placeholder="such as -45, -15, 15, 45",
            resets=SELECTION,
        ):
            try:
                options[key] = [float(edge) for edge in typed.replace("−", "-").replace(",", " ").split()]
            except ValueError:
                raise UsageError(f"{label} must be angles, such as -45, -15, 15, 45.") from None
    folded = url.toggle("Left and right together", "absolute", result.options.absolute_yaw, resets=SELECTION)
    return options | {"absolute_yaw": folded}
