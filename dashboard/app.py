"""The frame around the pages."""

from collections.abc import Callable
from importlib.resources import files

import streamlit as st
from dfr_dashboard import parts, runs, url
from dfr_dashboard.views import (
    accuracy,
    audit,
    clusters,
    comparison,
    face,
    matrix,
    overview,
    pair,
    quality,
    search,
    verification,
)

from dfr.errors import DfrError
from dfr.verbs.explore import Explorer

_PAGES = {
    "overview": ("Overview", "dashboard", overview.show),
    "accuracy": ("Accuracy per pose", "bar_chart", accuracy.show),
    "verification": ("Verification", "show_chart", verification.show),
    "quality": ("Quality", "blur_on", quality.show),
    "matrix": ("Similarity matrix", "grid_on", matrix.show),
    "face": ("One face", "face", face.show),
    "pair": ("One pair", "compare", pair.show),
    "search": ("Search", "search", search.show),
    "runs": ("Runs side by side", "stacked_line_chart", comparison.show),
    "clusters": ("Clusters", "groups", clusters.show),
    "audit": ("Audit", "rule", audit.show),
}
_UNSELECTED = ("Similarity matrix", "One face", "One pair", "Search", "Clusters", "Audit")
_ICON = '<svg viewBox="0 0 8 8"><circle cx="4" cy="4" r="3" fill="#0072B2"/></svg>'
_STYLE = (files("dfr_dashboard") / "style.css").read_text("utf-8")


def main() -> None:
    # A page's own icon would be fetched from a font server for the browser's tab.
    st.set_page_config("dfr", page_icon=_ICON, layout="wide")
    pages = st.session_state["pages"] = {
        name: st.Page(
            _page(title, show),
            title=title,
            icon=f":material/{icon}:",
            url_path=name,
            default=name == "overview",
        )
        for name, (title, icon, show) in _PAGES.items()
    }
    page = st.navigation(list(pages.values()), position="hidden")
    if destination := st.session_state.pop("destination", None):
        st.switch_page(pages[destination[0]], query_params=destination[1])
    st.html(f"<style>{_STYLE}</style>")
    page.run()


def _page(title: str, show: Callable[[Explorer], None]) -> Callable[[], None]:
    def page() -> None:
        st.session_state["shown"] = {}
        name = _menu()
        st.title(title, anchor=False)
        try:
            run = runs.current(name)
            with st.sidebar:
                runs.watch()
            if title in _UNSELECTED and (said := run.selection_text()):
                parts.notices([f"This page covers every image. The run's rates cover fewer. {said}"])
            if title in _UNSELECTED:  # the other pages have it among their result's notes
                parts.notices(filter(None, [run.forecast_text()]))
            show(run)
        except DfrError as error:
            parts.notices([str(error)])

    return page


def _menu() -> str:
    """The pages and the runs, and the chosen run's name. Streamlit's own menu would clear the URL."""
    names = runs.names()
    name = st.session_state["run"] = url.text("run") or names[0]
    with st.sidebar:
        with st.container(gap="xxsmall"):
            shared = url.shared()
            for page in st.session_state["pages"].values():
                st.page_link(page, query_params=shared)
        if names != [name]:
            others = [key for key in st.query_params if key != "run"]
            known = name in names
            url.bound(
                st.selectbox,
                "Run",
                "run",
                name if known else None,
                names,
                index=0 if known else None,
                resets=others,
            )
    return name
