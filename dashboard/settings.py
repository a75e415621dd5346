"""The sidebar's choices for the pages that show an evaluation."""

from typing import Any

import streamlit as st
from dfr_dashboard import parts, url

from dfr.errors import UsageError
from dfr.evaluation.result import Evaluation
from dfr.verbs.explore import Explorer

SELECTION = ("yaw", "pitch", "gallery_yaw", "group", "page")
RATES = (0.1, 0.01, 0.001, 0.0001, 0.00001)


def evaluation(run: Explorer) -> Evaluation:
    result = usual = run.evaluation()
    if result.protocol:
        with st.sidebar:
            protocol = url.choice("Protocol", "protocol", run.protocols(), result.protocol, resets=SELECTION)
            if protocol != result.protocol:
                with st.spinner("Scoring"):
                    result = run.evaluation(protocol)
            options = {} if result.trials.is_histogram else pose_options(result)
            rates = sorted({*RATES, result.options.fmr}, reverse=True)
            options["fmr"] = url.choice(
                "Threshold for a false match rate of",
                "fmr",
                rates,
                result.options.fmr,
                format_func=lambda rate: f"{100 * rate:g}%",
                resets=["threshold"],
            )
        options["threshold"] = url.number("threshold", None if url.text("fmr") else result.options.threshold)
        result = run.evaluation(None if result is usual else protocol, **options)
    parts.notices(result.notes)
    if not result.protocol:
        st.stop()
    return result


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
    folded = (url.text("absolute") or str(result.options.absolute_yaw)) == "True"
    return options | {
        "absolute_yaw": url.bound(st.toggle, "Left and right together", "absolute", folded, resets=SELECTION)
    }
