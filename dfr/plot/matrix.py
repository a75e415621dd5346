"""The similarity matrix."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import plotly.graph_objects as go

from dfr.evaluation.matrix import Side, Window
from dfr.plot.style import add_targets, figure, text

TARGETS = 24  # per side, that a click can tell apart
_TICKS = 12
_MARGIN = {"l": 170, "r": 100, "b": 120}


def matrix(window: Window, label: Callable[[np.ndarray], list[str]]) -> go.Figure:
    """`label` names store rows. The axes count places in the order, and a click reports one on each."""
    edges = {"x": window.gallery.edges - 0.5, "y": window.probes.edges - 0.5}
    axes: dict[str, dict[str, Any]] = {"xaxis": {"tickangle": 30}, "yaxis": {"scaleanchor": "x"}}
    for name, side in (("x", window.gallery), ("y", window.probes)):
        cells, places = _spread(side, _TICKS)
        axes[f"{name}axis"] |= {
            "tickvals": places,
            "ticktext": [text(words[:32]) for words in label(side.rows[cells])],
            "range": edges[name][[0, -1] if name == "x" else [-1, 0]],
            "showgrid": False,
            "constrain": "domain",
        }
    drawn = figure("Gallery", "Probe", height=700, showlegend=False, margin=_MARGIN, **axes)
    finite = window.scores[np.isfinite(window.scores)]
    # One duplicate's score would leave all the others dark.
    limits = (
        dict(zip(("zmin", "zmax"), np.percentile(finite, [0.2, 99.5]), strict=True)) if finite.size else {}
    )
    bar = {"title": "Score", "thickness": 12, "outlinewidth": 0}
    drawn.add_heatmap(
        z=window.scores, **edges, colorscale="Cividis", **limits, colorbar=bar, hoverinfo="skip"
    )
    (_, y), (_, x) = (_spread(side, TARGETS) for side in (window.probes, window.gallery))
    down, across = (_blocks(side, label) for side in (window.probes, window.gallery))
    hover = [
        f"{probe}<br>{gallery}<br>{_score_text(window.scores[rows, columns], window)}"
        for rows, probe in down
        for columns, gallery in across
    ]
    add_targets(drawn, np.tile(x, len(y)), np.repeat(y, len(x)), hover)
    return drawn


def _blocks(side: Side, label: Callable[[np.ndarray], list[str]]) -> list[tuple[slice, str]]:
    """The cells that lie nearest to each target, and their name. A tooltip speaks for all of them."""
    cells, _ = _spread(side, TARGETS)
    starts = np.r_[0, (cells[:-1] + cells[1:]) // 2 + 1, len(side.rows)]
    firsts, lasts = label(side.rows[starts[:-1]]), label(side.rows[starts[1:] - 1])
    faces = np.diff(side.edges[starts])
    return [
        (slice(*span), text(first if count == 1 else f"{count:,} faces, {first} to {last}"))
        for span, count, first, last in zip(pairwise(starts), faces, firsts, lasts, strict=True)
    ]


def _score_text(scores: np.ndarray, window: Window) -> str:
    if np.isnan(scores).all():
        return "no score"
    kind = "a sample's mean score" if window.sampled else "mean score" if scores.size > 1 else "score"
    return f"{kind} {np.nanmean(scores):.3f}"


def _spread(side: Side, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` cells, evenly spread, and the place in the middle of each."""
    count = min(count, len(side.rows))
    cells = (2 * np.arange(count) + 1) * len(side.rows) // (2 * count)
    return cells, (side.edges[cells] + side.edges[cells + 1] - 1) // 2
