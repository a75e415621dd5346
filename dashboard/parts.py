"""What the pages are made of. Users' text reaches them only through `dfr.plot.cards`, which escapes it."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go
import streamlit as st
from dfr_dashboard import downloads, runs, url

from dfr import plot
from dfr.errors import DfrError
from dfr.evaluation.result import Evaluation
from dfr.plot.style import config
from dfr.status import Status
from dfr.verbs.explore import Explorer

Links = Callable[[dict[str, Any]], Iterable[tuple[str, str, dict[str, Any]]]]
# The parameters that hold a row. Rows differ between stores, so each goes with its photo's id.
_IMAGES = ("image", "probe", "reference", "rival")
_GALLERY_WIDTH = 1040  # pixels beside the sidebar of a laptop's window


def notices(lines: Iterable[str]) -> None:
    if html := "".join(map(plot.cards.notice, lines)):
        st.html(html)


def heading(line: str) -> None:
    st.html(f'<h3 class="heading">{escape(line)}</h3>')


def words(line: str) -> None:
    st.html(plot.cards.paragraph(line))


def answer(sentence: str, details: Iterable[str] = ()) -> None:
    """The usable range, which heads a page."""
    lines = "".join(f"<small>{escape(line)}</small>" for line in details)
    st.html(f'<div class="answer"><b>{escape(sentence)}</b>{lines}</div>')


def figures(entries: Iterable[Iterable[str]]) -> None:
    """A row of label, value and detail. One block of HTML is drawn far sooner than Streamlit's metrics."""
    box = "<div><span>{}</span><b>{}</b><small>{}</small></div>"
    boxes = "".join(box.format(*map(escape, entry)) for entry in entries)
    st.html(f'<div class="figures">{boxes}</div>')


def chart(figure: go.Figure, name: str, on_click: Callable[[dict[str, Any]], None] | None = None) -> None:
    """`on_click` gets the point that was clicked. The camera button saves the figure as SVG."""
    settings = config(name) | {"plotGlPixelRatio": 1}
    if on_click is None:
        st.plotly_chart(figure, theme=None, key=name, config=settings)
        return
    # A new key after each click clears Plotly's own selection; the URL holds ours.
    clicks = st.session_state.setdefault("clicks", Counter())
    key = f"{name}-{clicks[name]}"

    def clicked() -> None:
        if points := st.session_state[key].selection.points:
            clicks[name] += 1
            on_click(points[0])

    for axis in (*figure.select_xaxes(), *figure.select_yaxes()):
        axis.fixedrange = True
    st.plotly_chart(figure, theme=None, key=key, config=settings, on_select=clicked, selection_mode="points")


def download(label: str, name: str, make: Callable[[], bytes | str]) -> None:
    st.download_button(
        label,
        partial(downloads.made, make, list(runs.shown())),
        name,
        key=f"download-{name}",
        on_click="ignore",
        icon=":material/download:",
        type="tertiary",
    )


def download_table(
    label: str, name: str, make: Callable[[], pd.DataFrame], of: Evaluation | None = None
) -> None:
    """A table `of` an evaluation says which images that selected."""
    download(
        label, f"{name}.csv", lambda: plot.tables.csv_bytes(of.selection.noted_in(make()) if of else make())
    )


def download_figure(name: str, make: Callable[[], go.Figure]) -> None:
    def pdf() -> bytes:
        plot.save(make(), buffer := io.BytesIO(), format="pdf")
        return buffer.getvalue()

    download("PDF", f"{name}.pdf", pdf)


def curves(entries: list[tuple[str, str, go.Figure]]) -> None:
    """Figures by title and file name, two abreast."""
    for place, (title, name, figure) in enumerate(entries):
        if place % 2 == 0:
            cells = st.columns(min(len(entries), 2), gap="medium")
        with cells[place % 2]:
            with st.container(horizontal=True, vertical_alignment="center"):
                heading(title)
                download_figure(name, lambda figure=figure: figure)  # type: ignore[misc]
            chart(figure, name)


def first_face(run: Explorer, skipped: int = 0) -> int:
    """The row that a page opens on: one with a face, if there is any."""
    rows = np.flatnonzero(run.store.status == Status.OK)
    return int(rows[skipped]) if skipped < len(rows) else skipped


def image_number(run: Explorer, label: str, key: str, default: int, resets: Iterable[str] = ()) -> int:
    """A box that takes a row, a path or a name, and the row that it and the URL stand for."""
    state = f"url-{key}"

    def typed() -> None:
        now, wanted = run.refreshed(), st.session_state[state].strip()
        rows = [int(wanted)] if _is_row(wanted) else now.find(wanted) if wanted else []
        found = len(rows) and rows[0] < now.store.size
        chosen = _with_ids(now, {key: rows[0]}) if found else {key: wanted or None, f"{key}_id": None}
        url.update(**dict.fromkeys(resets) | chosen)

    st.session_state[state] = url.text(key) or ""
    try:
        row = row_in_url(run, key, min(default, max(run.store.size - 1, 0)))
        st.session_state[state] = str(row)
    finally:  # the box stays, to mend what was typed
        about = "A row number, a path or a name. Of several images that fit, the first is shown."
        st.text_input(label, key=state, on_change=typed, help=about, width=200)
    return row


def row_in_url(run: Explorer, key: str, default: int = 0) -> int:
    wanted = url.text(key) or str(default)
    if not _is_row(wanted):
        if not len(rows := run.find(wanted)):
            raise DfrError(f"No path or name fits {wanted!r}.")
        return int(rows[0])
    row = run.row_of(photo_id, int(wanted)) if (photo_id := url.text(f"{key}_id")) else int(wanted)
    run.facts([row], ())  # refuses a row that is not there
    return row


def _is_row(text: str) -> bool:
    """A number with a leading zero is a subject's name."""
    return re.fullmatch("0|[1-9][0-9]{0,17}", text) is not None


def table(cells: pd.DataFrame, *, index: bool = True) -> None:
    st.html(plot.cards.table(cells, index=index))


def link(label: str, page: str, **parameters: Any) -> None:
    st.page_link(st.session_state["pages"][page], label=label, query_params=_carried(parameters))


def go_to(page: str, **parameters: Any) -> None:
    """Callbacks cannot switch pages, so `app.main` does it at the start of the next run.

    Streamlit changes the query before the page, and Back returns to that step. So it keeps the whole view.
    """
    st.session_state["destination"] = page, _carried(url.current() | parameters)


def face_link(line: dict[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
    return [("Open", "face", {"image": line["image"]})]


def gallery(
    run: Explorer, lines: pd.DataFrame, links: Links, *, columns: int, rows: int = 2, key: str = "page"
) -> None:
    """A page of cards, each with its photos and its links. A narrow window has fewer `columns`."""
    with paged(lines, columns * rows, key) as shown, st.container(horizontal=True, gap="xsmall"):
        for line, card in zip(shown.to_dict("records"), run.cards(shown), strict=True):
            with st.container(border=True, width=_GALLERY_WIDTH // columns - 8, gap="xsmall"):
                st.html((plot.cards.paragraph(line["heading"]) if "heading" in line else "") + card)
                with st.container(horizontal=True, gap="xsmall"):
                    for label, target, parameters in links(line):
                        link(label, target, **parameters)


@contextmanager
def paged(lines: pd.DataFrame, size: int, key: str = "page") -> Iterator[pd.DataFrame]:
    """The lines of the page that the URL names. The box that turns the pages follows them."""
    pages = -(-len(lines) // size)
    page = min(max(url.whole(key, 1), 1), max(pages, 1))
    yield lines.iloc[(page - 1) * size : page * size]
    if pages > 1:
        url.bound(st.number_input, f"Page, of {pages:,}", key, page, 1, pages, width=160)


def _carried(parameters: dict[str, Any]) -> dict[str, Any]:
    run = next(iter(runs.shown()), None)
    merged = url.shared() | (_with_ids(run, parameters) if run else parameters)
    return {
        key: value if isinstance(value, list) else str(value)
        for key, value in merged.items()
        if value is not None
    }


def _with_ids(run: Explorer, parameters: dict[str, Any]) -> dict[str, Any]:
    rows = {key: int(row) for key, row in parameters.items() if key in _IMAGES and str(row).isdecimal()}
    return parameters | rows | {f"{key}_id": run.photo_id(row) for key, row in rows.items()}
