"""One face through every stage, and its nearest neighbours."""

import pandas as pd
import streamlit as st
from dfr_dashboard import parts, runs, url

from dfr import plot
from dfr.plot.faces import FaceDetails
from dfr.verbs.explore import Explorer

_UNLISTED = ("content_hash", "source_index")


def show(run: Explorer) -> None:
    with st.container(horizontal=True):
        row = parts.image_number(
            run, "Image", "image", parts.first_face(run), resets=["find", "page", "search"]
        )
        wanted = url.bound(
            st.text_input,
            "Find a path or a subject",
            "find",
            url.text("find") or "",
            resets=["page"],
            width=360,
        )
    if wanted:
        found = run.find(wanted)
        st.caption(f"{len(found):,} found.")
        parts.gallery(run, pd.DataFrame({"image": found}), parts.face_link, columns=6)
        return
    face = run.face(row)
    st.html(face._repr_html_())
    left, right = st.columns(2, gap="medium")
    if face.view:
        with right:
            _head(face)
    with left, st.container(key="facts"):
        parts.heading("In the store")
        facts = {
            name: f"{value:.4g}" if isinstance(value, float) else value for name, value in face.facts.items()
        }
        listed = {
            name: value for name, value in facts.items() if value not in ("", "nan") and name not in _UNLISTED
        }
        parts.table(pd.DataFrame({"value": listed}))
    if face.facts["status"] != "ok":
        return
    parts.heading("Nearest neighbours")
    neighbours = run.neighbours(row, search=not run.large or url.text("search") == "yes")
    if neighbours is None or neighbours.attrs["selection"]:
        absent = "This run has no matches of this image."
        parts.notices(
            [
                absent
                if neighbours is None
                else f"These are among some images only. {neighbours.attrs['selection']}"
            ]
        )
        st.button("Search the whole store", on_click=lambda: url.update(search="yes"))
    if neighbours is None:
        return
    if neighbours.empty:
        parts.words("No other image can be compared with this one. Frames of one clip never are.")
        return
    parts.gallery(
        run,
        neighbours,
        lambda line: [("Compare", "pair", {"probe": row, "reference": line["image"]})],
        columns=6,
    )
    parts.download_table("CSV", "neighbours", lambda: _listed(run, neighbours))


def _listed(run: Explorer, neighbours: pd.DataFrame) -> pd.DataFrame:
    table, said = neighbours.join(run.facts(neighbours["image"]), on="image"), neighbours.attrs["selection"]
    return table.assign(dfr_selection=said) if said else table


@st.fragment
def _head(face: FaceDetails) -> None:
    """A picture at first, since a browser without a graphics card needs a second to start WebGL."""
    runs.redraw_if_changed()
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.heading("3D reconstruction")
        dragged = url.toggle("Turn with the mouse", "drag")
    if dragged:
        parts.chart(face.mesh(), "mesh")
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        picture = st.container(width=340)
        with st.container(width=150):
            yaw, pitch = (
                url.bound(st.slider, key.capitalize(), key, min(max(url.whole(key, usual), -90), 90), -90, 90)
                for key, usual in (("yaw", 30), ("pitch", 0))
            )
    picture.html(plot.cards.picture(face.turned(yaw, pitch), width=360))
