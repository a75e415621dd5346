"""How far the run is, what failed, and which poses it holds."""

import math
import time
from typing import Any

import streamlit as st
from dfr_dashboard import parts, url

from dfr import plot
from dfr.verbs.explore import Explorer

_REFRESH_SECONDS = 2
_NO_REPORT = "There is no whole report of the store as it is now. Make one: dfr evaluate {0} --out {0}"
_MATCHES = {
    "unfinished": "Matching is running, or was interrupted.",
    "stale": "The matches are of an earlier state of the store. `dfr run` renews them.",
}


def show(run: Explorer) -> None:
    state, report = run.progress(), run.report() or {}
    parts.words(
        f"{run.name}: pipeline {state['pipeline']}"
        + f", protocol {report.get('protocol')}" * bool(report.get("protocol"))
    )
    if not state["finished"]:
        _progress(run, state)
        _watch(run, state)
    absent = [f"The photos are not at {root}, so no pictures are shown." for root in state["absent_sources"]]
    absent += [_MATCHES[state["matches"]]] if state["matches"] in _MATCHES else []
    if said := run.selection_text():
        absent.append(f"The accuracy figures cover fewer images than the rest of this page. {said}")
    parts.notices([*absent, *report.get("notes", [_NO_REPORT.format(run.folder)] * state["finished"])])
    if usable := report.get("usable_range"):
        parts.answer(usable["answer"], usable["details"])
    people = f"of {report['people']:,} people" if report.get("people") and not said else ""
    failed = sum(state["failures"].values())
    parts.figures(
        [
            ("Images", f"{state['images']:,}", people),
            ("With a signature", f"{state['acquired']:,}", f"{failed:,} failed"),
            *report.get("key_figures", [])[:3],
        ]
    )
    left, right = st.columns([3, 2], gap="medium")
    with left:
        parts.heading("Pose distribution")
        if state["pending"] < state["images"]:
            parts.chart(plot.poses(run.poses()), "poses")
            parts.download_table("CSV", "poses", run.poses().pose_counts)
    with right:
        parts.heading("Failures by cause")
        if not failed:
            st.write("None.")
            return
        parts.chart(
            plot.failures(run.poses()),
            "failures",
            lambda bar: url.update(cause=bar["y"].replace(" ", "_"), page=None),
        )
        parts.download_table(
            "CSV", "failures", lambda: run.facts(run.failures()["image"], ["path", "subject", "detail"])
        )
    causes = sorted(state["failures"], key=state["failures"].get, reverse=True)
    cause = url.choice(
        "Photos that failed",
        "cause",
        causes,
        resets=["page"],
        width=320,
        format_func=lambda name: f"{name.replace('_', ' ')} ({state['failures'][name]:,})",
    )
    parts.gallery(run, run.failures(cause), parts.face_link, columns=6, rows=1 if run.large else 2)


@st.fragment(run_every=_REFRESH_SECONDS)
def _watch(run: Explorer, shown: dict[str, Any]) -> None:
    """Draw the page again whenever a running job has moved on."""
    if run.refreshed().progress() != shown:
        st.rerun()


def _progress(run: Explorer, state: dict[str, Any]) -> None:
    done, now = state["images"] - state["pending"], time.monotonic()
    then, done_then = st.session_state.setdefault(f"first-seen-{run.folder}", (now, done))
    line = f"Extraction is unfinished: {done:,} of {state['images']:,} images"
    if done > done_then and state["pending"]:
        rate = (done - done_then) / (now - then)
        line += f", {rate:,.1f} a second, about {math.ceil(state['pending'] / rate / 60):,} min left"
    st.progress(done / max(state["images"], 1), line)
