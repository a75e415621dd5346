"""One pair's verdict, and what each patch contributes to its score."""

import numpy as np
import pandas as pd
import streamlit as st
from dfr_dashboard import parts, url

from dfr.plot.faces import PairDetails
from dfr.verbs.explore import Explorer

_ALL = "all parts"
_LITTLE_IN_COMMON = 0.25  # of the face


def show(run: Explorer) -> None:
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls:
        probe, reference = (
            parts.image_number(
                run,
                key.capitalize(),
                key,
                parts.first_face(run, place),
                resets=["rival", "rival_id", "judged_at"],
            )
            for place, key in enumerate(["probe", "reference"])
        )
    regions = url.text("regions") == "True"
    pair = run.pair(
        probe, reference, threshold=url.number("judged_at", url.number("threshold")), regions=regions
    )
    with controls:
        part = url.choice("Part", "part", [_ALL, *pair.maps], width=200) if len(pair.maps) > 1 else _ALL
        if pair.whole and pair.probe.flat and pair.reference.flat:
            url.bound(st.toggle, "Show the regions that the score rests on", "regions", regions)
        parts.link("Open the probe", "face", image=probe)
        parts.link("Open the reference", "face", image=reference)
    parts.figures(_figures(pair))
    verdict = pair.verdict
    rule = "" if np.isnan(pair.score) else verdict.rule
    parts.words(" ".join(filter(None, [verdict.reason, verdict.remedy, rule])))
    if url.text("rival") is not None:
        _show_rival(run, pair, parts.row_in_url(run, "rival"))
    if not np.isnan(pair.score) and pair.seen_in_both is not None and pair.seen_in_both < _LITTLE_IN_COMMON:
        parts.notices(
            ["The photos show little of the same skin. Whatever else is compared is mirrored or guessed."]
        )
    st.html(pair.as_html(None if part == _ALL else part))
    if not np.isnan(pair.score) and (pair.maps or not pair.whole):
        _show_patches(pair, part)


def _figures(pair: PairDetails) -> list[tuple[str, str, str]]:
    subjects = {face.facts["subject"] for face in (pair.probe, pair.reference)}
    basis = "at the evaluation's threshold" if pair.verdict.basis == "chosen" else "for this pair alone"
    figures = [
        ("Score", "none" if np.isnan(pair.score) else f"{pair.score:.3f}", "higher is more alike"),
        ("Verdict", pair.verdict.words, basis),
    ]
    if "" not in subjects:
        figures.append(("Labels", "Same person" if len(subjects) == 1 else "Different people", ""))
    if not pair.whole:
        compared = pair.patches["weight"] > 0
        figures.append(("Patches compared", f"{compared.sum()} of {len(compared)}", ""))
    if pair.seen_in_both is not None:
        figures.append(("Seen in both photos", f"{pair.seen_in_both:.0%}", "of the face"))
    return figures


def _show_rival(run: Explorer, pair: PairDetails, rival: int) -> None:
    """A pair can pass its threshold and still lose the identification to someone else."""
    score = run.score(pair.probe.row, rival)
    if rival != pair.reference.row and score >= np.nan_to_num(pair.score, nan=-np.inf):
        parts.notices([f"Another person scores higher with this probe ({score:.3f}), and so ranks first."])
        line = {"probe": pair.probe.row, "reference": pair.reference.row, "score": pair.score, "rival": rival}
        st.html(run.show(pd.DataFrame([line | {"rival_score": score}])))
        parts.link("Compare the probe with that person", "pair", probe=pair.probe.row, reference=rival)


def _show_patches(pair: PairDetails, part: str) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.heading(f"{'Regions' if pair.whole else 'Patches'}, from the least contribution")
        parts.download_table("CSV", "patches", lambda: pair.patches)
    patches = pair.patches[(pair.patches["weight"] > 0) & ((pair.patches["part"] == part) | (part == _ALL))]
    patches = patches.drop(columns=["similarity", "weight"] if pair.whole else [])
    parts.table(patches.sort_values("contribution").round(4).set_index("part"))
    st.caption(
        "A contribution is what the score loses when that region is covered. They count from the top left."
        if pair.whole
        else "The contributions sum to the score before its calibration by pose."
    )
