"""Figures as SVG or PDF for a paper. Plotly's own export needs a browser, so Matplotlib redraws them."""

import re
from collections.abc import Sequence
from html import unescape
from pathlib import Path, PurePath
from typing import IO, Any

import numpy as np
import plotly.graph_objects as go

from dfr.errors import UsageError
from dfr.plot.style import GRID, INK

_DASHES = {"dash": "--", "dot": ":"}
# Names are not mathematics, and journals refuse Type 3 fonts.
_SETTINGS: Any = {"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9, "hatch.color": "white"}


def save(
    figure: go.Figure | Sequence[go.Figure], file: str | Path | IO[bytes], *, format: str | None = None
) -> None:
    """Write a figure of lines, bars or cells in the format of its suffix. Several make the pages of a PDF."""
    from matplotlib import rc_context
    from matplotlib.backends.backend_pdf import PdfPages

    with rc_context(_SETTINGS):
        if isinstance(figure, go.Figure):
            _redrawn(figure).savefig(file, format=format)
            return
        if (format or PurePath(str(file)).suffix[1:]).lower() != "pdf":
            raise UsageError("Only a PDF holds several figures.")
        with PdfPages(file) as pages:
            for each in figure:
                pages.savefig(_redrawn(each))


def _redrawn(figure: go.Figure) -> Any:
    from matplotlib.figure import Figure

    if other := {trace.type for trace in figure.data} - {"scatter", "bar", "heatmap"}:
        raise UsageError(f"A {other.pop()} cannot be saved as a drawing. Use the figure's camera button.")
    layout, across = figure.layout, list(figure.select_xaxes())
    cells = next((trace for trace in figure.data if trace.type == "heatmap"), None)
    page = Figure(figsize=(5.5, (layout.height or 360) / 106), layout="constrained")
    widths = [np.ptp(axis.domain or (0, 1)) for axis in across]
    panels = page.subplots(1, len(across), sharey=True, squeeze=False, width_ratios=widths)[0]
    runs = list(dict.fromkeys(trace.offsetgroup for trace in figure.data if trace.type == "scatter"))
    legend = []
    for axes, axis in zip(panels, across, strict=True):
        name = axis.plotly_name.replace("axis", "")
        columns = _categories(axis, cells.x if cells else None)
        rows = _categories(layout.yaxis, cells.y if cells else None)
        axes.set_xscale("log" if axis.type == "log" else "linear")
        for trace in (trace for trace in figure.data if (trace.xaxis or "x") == name):
            if trace.type == "heatmap":
                _cells(axes, trace, bool(columns))
            elif not cells:  # the markers over cells only take clicks
                x = np.array([columns.index(label) for label in trace.x] if columns else trace.x, float)
                if trace.type == "scatter" and trace.offsetgroup:
                    x += (runs.index(trace.offsetgroup) - (len(runs) - 1) / 2) * min(0.14, 0.6 / len(runs))
                drawn = (_line if trace.type == "scatter" else _bars)(axes, trace, x)
                legend += [(drawn, _plain(trace.name))] * bool(trace.name and trace.showlegend is not False)
        for shape in (shape for shape in layout.shapes if (shape.xref or "x") == name):
            _shape(axes, shape)
        _style(axes.xaxis, axes.set_xlim, axis, columns)
        _style(axes.yaxis, axes.set_ylim, layout.yaxis, rows)
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        if layout.yaxis.zeroline:
            axes.axhline(0, color=INK, linewidth=0.6)
    for axes in panels[1:]:
        axes.spines["left"].set_visible(False)
        axes.tick_params(left=False)
        axes.set_ylabel("")
    panels[0].set_title(_plain(layout.title.text), loc="left", size=7)
    if legend and layout.showlegend is not False:
        page.legend(*zip(*legend, strict=True), loc="outside upper center", ncols=3, frameon=False)
    return page


def _categories(axis: Any, cells: Any) -> list[str]:
    if axis.categoryarray is not None:
        return list(axis.categoryarray)
    return list(cells) if axis.type == "category" and cells is not None else []


def _line(axes: Any, trace: go.Scatter, x: np.ndarray) -> Any:
    y, colour = np.array(trace.y, float), trace.line.color or trace.marker.color
    dash = "" if trace.mode == "markers" else _DASHES.get(trace.line.dash, "-")
    (line,) = axes.plot(x, y, color=colour, linestyle=dash, linewidth=1.3)
    _whiskers(axes, trace, x, y, colour)
    if trace.mode == "lines":
        return line
    symbols = np.broadcast_to(np.asarray(trace.marker.symbol, object), x.shape)
    faces = ["white" if symbol == "circle-open" else colour for symbol in symbols]
    axes.scatter(x, y, 14, facecolors=faces, edgecolors=colour, zorder=3)
    return axes.plot([], [], color=colour, linestyle=dash, linewidth=1.3, marker="o", markersize=4)[0]


def _bars(axes: Any, trace: go.Bar, x: np.ndarray) -> Any:
    look = {"color": trace.marker.color, "alpha": trace.opacity, "linewidth": 0}
    if trace.orientation == "h":
        bars = axes.barh(trace.y, x, **look)
    else:
        y, shapes = np.array(trace.y, float), trace.marker.pattern.shape
        hatch = None if shapes is None else [4 * shape for shape in shapes]
        bars = axes.bar(x, y, 0.85 if trace.width is None else trace.width, hatch=hatch, **look)
        _whiskers(axes, trace, x, y, INK)
    if trace.text is not None:
        texts = [_plain(text) if isinstance(text, str) else f"{text:,.0f}" for text in trace.text]
        axes.bar_label(bars, texts, size=6, padding=2)
    return bars


def _whiskers(axes: Any, trace: Any, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    if trace.error_y.array is not None:
        axes.vlines(x, y - trace.error_y.arrayminus, y + trace.error_y.array, color=colour, linewidth=0.7)


def _cells(axes: Any, trace: go.Heatmap, named: bool) -> None:
    from matplotlib.colors import LinearSegmentedColormap
    from plotly.colors import convert_colors_to_same_type

    z, (stops, colours) = np.array(trace.z, float), zip(*trace.colorscale, strict=True)
    shades = convert_colors_to_same_type(list(colours), "tuple")[0]
    scale = LinearSegmentedColormap.from_list("", list(zip(stops, shades, strict=True)))
    look = {"cmap": scale, "vmin": trace.zmin, "vmax": trace.zmax}
    if not named:
        axes.figure.colorbar(axes.pcolormesh(trace.x, trace.y, z, **look, rasterized=True), label="Score")
        return
    edges = (np.arange(size + 1) - 0.5 for size in z.shape[::-1])
    mesh = axes.pcolormesh(*edges, z, **look, edgecolors="white", linewidth=0.8)
    for row, column in np.argwhere(np.isfinite(z)):
        ink = "white" if np.mean(mesh.to_rgba(z[row, column])[:3]) < 0.5 else INK
        axes.text(column, row, trace.text[row][column], ha="center", va="center", size=7, color=ink)


def _shape(axes: Any, shape: go.layout.Shape) -> None:
    look = {"color": shape.line.color, "linestyle": _DASHES.get(shape.line.dash, "-"), "linewidth": 1.1}
    x0, x1, y0, y1 = shape.x0, shape.x1, shape.y0, shape.y1
    if shape.fillcolor:
        axes.axvspan(x0, x1, color=shape.fillcolor, alpha=shape.opacity, linewidth=0, zorder=0)
    elif shape.type == "rect":
        axes.plot([x0, x1, x1, x0, x0], [y0, y0, y1, y1, y0], **look, clip_on=False, zorder=4)
    elif shape.yref in (None, "y"):
        axes.plot([x0, x1], [y0, y1], **look)
    else:
        axes.axvline(x0, **look)


def _style(axis: Any, set_limits: Any, layout: Any, categories: list[str]) -> None:
    axis.set_label_text(_plain(layout.title.text))
    if layout.showgrid is not False:
        axis.grid(color=GRID)
    if categories:
        crowded = axis.axis_name == "x" and sum(map(len, categories)) > 70
        turned = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        axis.set_ticks(range(len(categories)), list(map(_plain, categories)), size=7, **turned)
    elif layout.tickvals is not None:
        axis.set_ticks(
            layout.tickvals,
            list(map(_plain, layout.ticktext)),
            size=8,
            rotation=layout.tickangle and -layout.tickangle,
        )
    elif (layout.tickformat or "").endswith("%"):
        axis.set_major_formatter(lambda value, _: f"{round(100 * value, 8):g}%".replace("-", "−"))
    elif layout.tickformat in ("d", ",d"):
        axis.set_major_formatter("{x:,.0f}")
        if layout.type != "log":
            axis.get_major_locator().set_params(integer=True)
    if layout.range is not None:
        set_limits(10.0 ** np.array(layout.range) if layout.type == "log" else layout.range)
    elif layout.rangemode == "tozero" and axis.get_data_interval()[0] >= 0:
        set_limits(0)


def _plain(text: str | None) -> str:
    return unescape(re.sub("</?b>", "", text or "").replace("<br>", "\n"))
