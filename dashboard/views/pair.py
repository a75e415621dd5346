"""What each patch contributes to one pair's score."""

import numpy as np
import streamlit as st
from dfr_dashboard import parts, url

from dfr.verbs.explore import Explorer

_ALL = "all parts"


def show(run: Explorer) -> None:
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls:
        probe, reference = (
            parts.image_number(run, key.capitalize(), key, row)
            for row, key in enumerate(["probe", "reference"])
        )
    pair = run.pair(probe, reference)
    with controls:
        part = url.choice("Part", "part", [_ALL, *pair.maps], width=200) if len(pair.maps) > 1 else _ALL
        parts.link("Open the probe", "face", image=probe)
        parts.link("Open the reference", "face", image=reference)
    subjects = {face.facts["subject"] for face in (pair.probe, pair.reference)}
    figures = [("Score", "none" if np.isnan(pair.score) else f"{pair.score:.3f}", "higher is more alike")]
    whose = "pipeline" if url.number("threshold") is None else "evaluation"
    if (threshold := url.number("threshold", pair.threshold)) is not None:
        verdict = "Match" if pair.score >= threshold else "No match"
        figures.append(("Decision", verdict, f"at the {whose}'s threshold of {threshold:.3f}"))
    if "" not in subjects:
        figures.append(("Labels", "Same person" if len(subjects) == 1 else "Different people", ""))
    shared = pair.patches["weight"] > 0
    parts.figures([*figures, ("Shared patches", f"{shared.sum()} of {len(shared)}", "visible in both faces")])
    st.html(pair.as_html(None if part == _ALL else part))
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.heading("Patches, from the least contribution")
        parts.download_table("CSV", "patches", lambda: pair.patches)
    patches = pair.patches[shared & ((pair.patches["part"] == part) | (part == _ALL))]
    parts.table(patches.sort_values("contribution").round(4).set_index("part"))
    st.caption("The contributions sum to the score before its calibration by pose.")
