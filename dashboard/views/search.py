"""The faces most like an uploaded photo's."""

import streamlit as st
from dfr_dashboard import parts, url

from dfr import plot
from dfr.verbs.explore import Explorer

_VERDICTS = {True: "Match", False: "Different", None: "Undecided"}


def show(run: Explorer) -> None:
    st.file_uploader(
        "A photo. It goes only to this server, which holds it until you remove it or close this tab.",
        key="upload",
        on_change=_take_upload,
    )
    every = url.bound(st.toggle, "Every face of a group photo", "every", url.text("every") == "True")
    if "photo" not in st.session_state:
        return
    name, photo = st.session_state["photo"]
    if st.session_state["upload"] is None:  # Streamlit empties the uploader on leaving the page
        st.button("Remove the last photo", on_click=_take_upload, icon=":material/close:", type="tertiary")
    asked = every, run.folder, run.store.state
    if st.session_state.get("search", [None])[0] != asked:
        with st.spinner("Searching"):
            st.session_state["search"] = asked, run.search(photo, every_face=every)
    found = st.session_state["search"][1]
    parts.words(f"{name}: {found.summary}")
    for number, face in enumerate(found.faces):
        answer = found.answers[number] if found.answers else None
        parts.heading(
            f"Face {number + 1} of {len(found.faces)}" + (f": {answer.name or 'unknown'}" if answer else "")
        )
        if answer and answer.nearest is not None:
            parts.words(answer.explanation)
        left, right = st.columns([1, 6])
        with left, st.container(width=140):
            lines = [
                f"{face.faces_found} found in the photo",
                f"yaw {round(face.yaw)}°, quality {face.quality:.2f}",
            ]
            st.html(plot.cards.picture(run.crop(photo, face.box), "The face used", lines))
        with right:
            matches = found.matches[found.matches["face"] == number]
            headings = [f"{line.rank}. {_VERDICTS[line.match]}" for line in matches.itertuples()]
            parts.gallery(
                run, matches.assign(heading=headings), parts.face_link, columns=6, key=f"page{number}"
            )
    parts.download_table("CSV", "search", lambda: found.matches)


def _take_upload() -> None:
    st.session_state.pop("search", None)
    st.session_state.pop("photo", None)
    if upload := st.session_state["upload"]:
        st.session_state["photo"] = upload.name, upload.getvalue()
