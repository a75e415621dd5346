"""Whether leaving out the poorest photos removes the errors, and which photos those are."""

import streamlit as st
from dfr_dashboard import parts, settings

from dfr import plot
from dfr.verbs.explore import Explorer

_POOREST = 120


def show(run: Explorer) -> None:
    result = settings.evaluation(run)
    if not plot.tables.can_discard(result):
        parts.notices(["This needs each face's quality and single pairs of images, which this run lacks."])
        return
    parts.curves([("Error against discard", "discard", plot.discard(result))])
    parts.table(plot.tables.discard_table(result))
    st.caption("A pair has the quality of its poorer image. The thresholds stay as they are.")
    parts.download_table("CSV", "discard", result.discard, result)
    parts.heading("The poorest faces")
    quality = result.images.table["quality"][result.images.selected].dropna().nsmallest(_POOREST)
    lines = quality.map("Quality {:.2f}".format).rename_axis("image").reset_index(name="heading")
    parts.gallery(run, lines, parts.face_link, columns=6, rows=1 if run.large else 2)
