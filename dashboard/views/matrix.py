"""The similarity matrix, from all of it down to one pair."""

from typing import Any

import streamlit as st
from dfr_dashboard import parts, url

from dfr.plot.matrix import TARGETS
from dfr.verbs.explore import Explorer

_ZOOM = 6
_WINDOW = ("top", "left", "size", "of")


def show(run: Explorer) -> None:
    controls = st.container(horizontal=True, vertical_alignment="bottom")
    with controls:
        order: Any = url.choice("Ordered by", "order", ["subject", "pose"], resets=_WINDOW, width=200)
    rows = run.order(order)
    # A window counts places in the order, which any change to the store shifts.
    version, place = run.store.state[-12:], [url.whole(key) for key in ("top", "left", "size")]
    if url.text("of") not in (None, version):
        parts.notices(["The window that this link names is not here, as the run has other images now."])
        place = []
    figure, window = run.matrix(order, *place)
    (top, bottom), left = window.probes.edges[[0, -1]], window.gallery.edges[0]
    size = bottom - top

    def zoom(down: int, across: int, side: int) -> None:
        url.update(top=max(down - side // 2, 0), left=max(across - side // 2, 0), size=side, of=version)

    def clicked(point: dict[str, Any]) -> None:
        if size > TARGETS:
            zoom(int(point["y"]), int(point["x"]), max(size // _ZOOM, TARGETS // 2))
        else:
            parts.go_to("pair", probe=rows[int(point["y"])], reference=rows[int(point["x"])])

    with controls:
        wider = (top + size // 2, left + size // 2, min(size * _ZOOM, len(rows)))
        st.button(
            "Zoom out",
            on_click=zoom,
            args=wider,
            disabled=bool(size == len(rows)),
            icon=":material/zoom_out:",
        )
        parts.download_table("CSV", "matrix", window.table)
    cells = "Each cell is one pair." if window.single_pairs else "Each cell is a mean score."
    cells = (
        f"A sample of {len(window.scores)} × {window.scores.shape[1]} cells is shown."
        if window.sampled
        else cells
    )
    action = "Click to zoom in." if size > TARGETS else "Click a cell to open its pair."
    st.caption(f"{size:,} × {size:,} of {len(rows):,} faces. {cells} {action}")
    with st.container(width=900):
        parts.chart(figure, "matrix", clicked)
