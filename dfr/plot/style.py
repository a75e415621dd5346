"""The look that all figures share."""

import textwrap
from collections.abc import Iterator, Mapping
from html import escape
from itertools import cycle
from typing import Any

import plotly.graph_objects as go
import plotly.io

from dfr.datasets.sweeps import FORECAST
from dfr.evaluation.result import Evaluation

Results = Evaluation | Mapping[str, Evaluation]

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")
BLUE, RED = COLOURS[:2]
INK, GRID = "#24303c", "#e6eaee"

_AXIS = {
    "gridcolor": GRID,
    "linecolor": "#aab4be",
    "zeroline": False,
    "automargin": True,
    "ticklabeloverflow": "allow",
    "title": {"standoff": 8, "font": {"size": 14}},
}
_TEMPLATE = go.layout.Template(
    layout={
        "font": {"family": "Source Sans, system-ui, sans-serif", "size": 13, "color": INK},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "colorway": COLOURS,
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    }
)


class Figure(go.Figure):
    """Wherever it is shown, as in a notebook, it has no button that uploads it to Plotly's cloud."""

    def show(self, *args: Any, **options: Any) -> Any:
        return super().show(*args, **_without_upload(options))

    def to_html(self, config: dict[str, Any] | None = None, *args: Any, **options: Any) -> Any:
        return super().to_html(_without_upload({"config": config})["config"], *args, **options)

    def write_html(self, *args: Any, **options: Any) -> Any:
        return super().write_html(*args, **_without_upload(options))

    def _repr_mimebundle_(self, *args: Any, **options: Any) -> Any:
        return super()._repr_mimebundle_(*args, **_without_upload(options))

    def _ipython_display_(self) -> None:
        if plotly.io.renderers.render_on_display and plotly.io.renderers.default:
            self.show()
        else:
            super()._ipython_display_()


def _without_upload(options: dict[str, Any]) -> dict[str, Any]:
    return options | {"config": config("figure") | (options.get("config") or {})}


def figure(x: str = "", y: str = "", **layout: Any) -> go.Figure:
    # Plotly draws a figure again whenever a margin has to grow, so these hold the usual labels.
    margin = {"l": 76, "r": 20, "t": 28, "b": 54} | layout.pop("margin", {})
    for axis, title in (("xaxis", x), ("yaxis", y)):
        layout[axis] = layout.get(axis, {}) | {"title": {"text": text(title)}}
    # Given at once, since `update_layout` takes several times as long.
    return Figure(layout={"template": _TEMPLATE, "height": 360, "margin": margin, **layout})


def config(name: str) -> dict[str, Any]:
    """Plotly's settings for a figure. Its camera button saves SVG, and none of its buttons uploads."""
    saving = {"format": "svg", "filename": name}
    return {"displaylogo": False, "showSendToCloud": False, "toImageButtonOptions": saving}


def name_selection(drawn: go.Figure, results: Results, caption: str = "") -> go.Figure:
    """Write the condition and the counts above a figure, so that they stay with it when it is saved."""
    selection = next(each(results))[1].selection
    lines = textwrap.wrap(caption, 90) + textwrap.wrap(selection.text, 80, max_lines=3)
    lines += textwrap.wrap(FORECAST * selection.is_forecast, 80)
    if not lines:
        return drawn
    place = {"x": 0.01, "y": 1, "yanchor": "top", "pad_t": 14}
    title = {"text": "<br>".join(map(text, lines)), "font_size": 11, **place}
    room = 10 + 15 * len(lines)
    layout = drawn.layout  # set one by one, which is several times quicker than `update_layout`
    layout.title, layout.margin.t, layout.height = title, layout.margin.t + room, layout.height + room
    return drawn


def add_targets(drawn: go.Figure, x: Any, y: Any, hover: list[str]) -> None:
    """Plotly cannot select a heatmap's cells, so unseen markers lie on them and the nearest takes a click."""
    drawn.add_scatter(
        x=x, y=y, mode="markers", marker_color="rgba(0,0,0,0)", hovertext=hover, hoverinfo="text"
    )
    drawn.layout.hoverdistance = 60


def text(value: object) -> str:
    """Plotly reads some HTML in labels, so names are escaped to show as typed."""
    return escape(str(value), quote=False)


def each(results: Results) -> Iterator[tuple[str, Evaluation, dict[str, str]]]:
    """Each result with its name and its line's style."""
    named = {results.about["pipeline"]: results} if isinstance(results, Evaluation) else results
    styles = cycle({"color": colour, "dash": dash} for dash in ("solid", "dash", "dot") for colour in COLOURS)
    for (name, result), line in zip(named.items(), styles, strict=False):
        yield text(name), result, line
