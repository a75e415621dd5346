"""Figures as SVG or PDF for a paper. Plotly's own export needs a browser, so Matplotlib redraws them."""

from html import unescape
from pathlib import Path
from typing import IO, Any

import numpy as np
import plotly.graph_objects as go

from dfr.errors import UsageError

_DASHES = {"dash": "--", "dot": ":"}


def save(figure: go.Figure, file: str | Path | IO[bytes], *, format: str | None = None) -> None:
    """Write a figure of lines (ROC, DET, CMC, open set, or runs by pose) in the format of its suffix."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if any(trace.type != "scatter" for trace in figure.data):
        raise UsageError(
            "only figures of lines can be saved; for by_pose, pass the runs by name: {'name': result}"
        )
    # Names are not mathematics, and journals refuse Type 3 fonts.
    with rc_context({"text.parse_math": False, "pdf.fonttype": 42, "font.size": 9}):
        page = Figure(figsize=(5, 3.4), layout="constrained")
        axes = page.subplots()
        axes.set_xscale("log" if figure.layout.xaxis.type == "log" else "linear")
        categories = list(figure.layout.xaxis.categoryarray or ())
        lines = [_draw(axes, trace, categories) for trace in figure.data]
        _style(axes.xaxis, axes.set_xlim, figure.layout.xaxis)
        _style(axes.yaxis, axes.set_ylim, figure.layout.yaxis)
        axes.set_title(unescape((figure.layout.title.text or "").replace("<br>", "\n")), loc="left", size=7)
        axes.grid(color="#e6eaee")
        axes.spines[["top", "right"]].set_visible(False)
        if figure.layout.showlegend is not False:
            axes.legend(lines, [unescape(trace.name or "") for trace in figure.data], frameon=False)
        page.savefig(file, format=format)


def _draw(axes: Any, trace: go.Scatter, categories: list[str]) -> Any:
    x = np.array([categories.index(label) for label in trace.x] if categories else trace.x, float)
    y, colour = np.array(trace.y, float), trace.line.color or trace.marker.color
    (line,) = axes.plot(x, y, color=colour, linestyle=_DASHES.get(trace.line.dash, "-"), linewidth=1.4)
    if trace.error_y.array is not None:
        axes.vlines(x, y - trace.error_y.arrayminus, y + trace.error_y.array, color=colour, linewidth=0.5)
    if trace.mode != "lines":
        symbols = np.broadcast_to(np.asarray(trace.marker.symbol, object), x.shape)
        faces = ["white" if symbol == "circle-open" else colour for symbol in symbols]
        axes.scatter(x, y, 16, facecolors=faces, edgecolors=colour, zorder=3)
    return line


def _style(axis: Any, set_limits: Any, layout: Any) -> None:
    axis.set_label_text(unescape(layout.title.text or ""))
    if layout.categoryarray is not None:
        axis.set_ticks(range(len(layout.categoryarray)), list(map(unescape, layout.categoryarray)), size=8)
    elif layout.tickvals is not None:
        axis.set_ticks(layout.tickvals, layout.ticktext)
    elif (layout.tickformat or "").endswith("%"):
        axis.set_major_formatter(lambda value, _: f"{100 * value:g}%")
    if layout.range is not None:
        set_limits(10.0 ** np.array(layout.range) if layout.type == "log" else layout.range)
