"""Rates and differences per pose or other group."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from dfr.evaluation.comparison import Comparison
from dfr.evaluation.images import Images
from dfr.evaluation.rates import METRICS
from dfr.evaluation.result import Evaluation
from dfr.evaluation.tables import ANGLES, figure_text, metric_label, places
from dfr.plot import axes
from dfr.plot.style import BLUE, INK, RED, Results, each, figure, name_selection, text

MOST_BARS = 16  # whose labels stay legible side by side
_GAP = 0.6  # between the axis of angles and the bins beside it, in bins
_WIDER = 1.4  # are those bins, for their longer names


def by_pose(
    results: Results,
    metric: str | None = None,
    *,
    by: str = "yaw",
    rates: pd.DataFrame | None = None,
    selected: str | None = None,
) -> go.Figure:
    """A metric per yaw bin, or per `by`, with 95% intervals: bars with counts, or a line per run.

    Hatched bars and hollow markers rest on too few counts. `rates` saves computing a table again.
    """
    runs = list(each(results))
    first = runs[0][1]
    metric = metric or first.main_metric
    tables = [axes.rates_of(result, metric, [by], rates) for _, result, _ in runs]
    within = "strangers" in tables[0] and tables[0]["strangers"].any()
    label = metric_label(first, metric) + " within group" * bool(within)
    drawn = _frame(first.images, pd.concat(tables), by, label, metric, showlegend=len(runs) > 1)
    if isinstance(results, Evaluation):
        _bars(drawn, tables[0], by, metric)
    else:
        for (name, _, line), table in zip(runs, tables, strict=True):
            _line(drawn, table, by, name, line, axes.hover(table))
    for axis in drawn.select_xaxes():
        if selected is not None and text(selected) in axis.categoryarray:
            place = axis.categoryarray.index(text(selected))
            where = {"x0": place - 0.5, "x1": place + 0.5, "xref": axis.plotly_name.replace("axis", "")}
            look = {"fillcolor": "#E69F00", "opacity": 0.25, "line_width": 0, "layer": "below"}
            drawn.add_shape(type="rect", **where, y0=0, y1=1, yref="paper", **look)
    return name_selection(drawn, results)


def differences(comparison: Comparison, metric: str | None = None, *, by: str = "yaw") -> go.Figure:
    """Each other run minus the first. The 95% intervals hold for all bins at once."""
    first = comparison.first
    metric = metric or first.main_metric
    table = comparison.differences(by, metric=metric).rename(columns={"difference": "value"})
    if table["supported"].any():  # the others' intervals would dwarf these
        table = table[table["supported"]]
    label = f"{METRICS[metric].label}: difference from {next(iter(comparison))}"
    drawn = _frame(first.images, table, by, label, metric, showlegend=True)
    drawn.update_layout(
        yaxis={"zeroline": True, "zerolinecolor": INK, "zerolinewidth": 1, "rangemode": "tozero"}
    )
    for method, (name, _, line) in list(zip(comparison, each(comparison), strict=True))[1:]:
        rows = table[table["method"] == method]
        hover = [f"{100 * row.value:+.2f} points, p = {row.p_value:.2g}" for row in rows.itertuples()]
        _line(drawn, rows, by, name, line, hover)
    return name_selection(drawn, comparison)


def _frame(images: Images, table: pd.DataFrame, by: str, label: str, metric: str, **layout: Any) -> go.Figure:
    """Bins that lie at no angle get a panel of their own, so that no curve seems to run through them."""
    groups = places(images, table, by)
    off, names = axes.off_axis(groups, by), np.array(axes.labels(groups, by), object)
    panels = [part.tolist() for part in (names[~off], names[off]) if len(part)]
    widths = np.array([len(panel) * width for panel, width in zip(panels, (1, _WIDER), strict=False)])
    shares = widths / (widths.sum() + _GAP * (len(panels) - 1))
    for axis, panel, share in zip(("xaxis", "xaxis2"), panels, shares.tolist(), strict=False):
        layout[axis] = {
            "type": "category",
            "categoryorder": "array",
            "categoryarray": panel,
            "range": [-0.5, len(panel) - 0.5],
            "showgrid": False,
            "showline": True,
            "anchor": "y",
            "domain": [0, share] if axis == "xaxis" else [1 - share, 1],
        }
    layout |= {"barmode": "overlay", "bargap": 0.15, "scattermode": "group", "scattergap": 0.6}
    return figure(
        axes.title(images, by), label, yaxis={"tickformat": ".3~f" if metric == "auc" else ".2~%"}, **layout
    )


def _panels(
    drawn: go.Figure, table: pd.DataFrame, by: str, kept: Any = True
) -> list[tuple[np.ndarray, dict[str, Any]]]:
    """For each panel, which of the `kept` rows it shows, and where."""
    names = pd.Series(axes.labels(table, by), dtype=object)
    found = [(axis, names.isin(axis.categoryarray or ()).to_numpy() & kept) for axis in drawn.select_xaxes()]
    return [
        (rows, {"x": names[rows].tolist(), "xaxis": axis.plotly_name.replace("axis", "")})
        for axis, rows in found
        if rows.any()
    ]


def _whiskers(table: pd.DataFrame) -> dict[str, np.ndarray]:
    value, low, high = table[["value", "low", "high"]].to_numpy(float).T
    return {"array": high - value, "arrayminus": value - low}


def _line(drawn: go.Figure, table: pd.DataFrame, by: str, name: str, line: dict, hover: list[str]) -> None:
    """The line joins the angles that have enough counts, or else all. The others are only marked."""
    joined = ~axes.off_axis(table, by) & (by in ANGLES)
    if (sure := joined & table["supported"].to_numpy()).sum() > 1:
        joined = sure
        # The others' intervals would dwarf these.
        table = table.assign(
            **{end: table[end].where(table["supported"], table["value"]) for end in ("low", "high")}
        )
    groups = [(kept, "lines+markers") for kept in _stretches(table[by], joined)] + [(~joined, "markers")]
    parts = [(rows, where, mode) for kept, mode in groups for rows, where in _panels(drawn, table, by, kept)]
    for number, (rows, where, mode) in enumerate(parts):
        part = table[rows]
        drawn.add_scatter(
            **where,
            y=part["value"],
            name=name,
            legendgroup=name,
            offsetgroup=name,  # side by side, so that no run's whiskers hide another's
            showlegend=not number,
            mode=mode,
            line=line,
            marker={
                "size": 8,
                "color": line["color"],
                "symbol": np.where(part["supported"], "circle", "circle-open"),
            },
            error_y={**_whiskers(part), "thickness": 1, "width": 0, "color": line["color"]},
            hovertext=np.array(hover, object)[rows],
            hoverinfo="text",
        )


def _stretches(angles: pd.Series, joined: np.ndarray) -> list[np.ndarray]:
    """A line breaks off at an unusually wide gap, as between CFP's left and right profiles."""
    if joined.sum() < 3:
        return [joined]
    own = np.sort(angles[joined].to_numpy(float))
    starts = own[1:][np.diff(own) > 2 * np.median(np.diff(own))]
    stretch = np.searchsorted(starts, angles.to_numpy(float), "right")
    return [joined & (stretch == number) for number in range(len(starts) + 1)]


def _bars(drawn: go.Figure, table: pd.DataFrame, by: str, metric: str) -> None:
    good = METRICS[metric].higher_is_better
    top = 1 if good else max(np.nan_to_num(table[["value", "high"]].max(axis=None)), 0.01)
    for rows, where in _panels(drawn, table, by):
        part = table[rows]
        shared = where | {"hovertext": axes.hover(part), "hoverinfo": "text"}
        texts = [
            f"<b>{figure_text(metric, row.value, row.supported)}</b><br>n={axes.short(row.trials)}"
            for row in part.itertuples()
        ]
        # A pale bar of full height carries the counts, and can be clicked where the rate is zero.
        track = {"y": np.full(len(part), top), "text": texts, "textposition": "outside", "cliponaxis": False}
        drawn.add_bar(**shared, **track, marker={"color": "#f1f4f7"}, textfont={"size": 12, "color": INK})
        pattern = {
            "shape": np.where(part["supported"], "", "/"),
            "fillmode": "overlay",
            "fgcolor": "white",
            "solidity": 0.12,
        }
        marker = {"color": BLUE if good else RED, "pattern": pattern}
        whiskers = {**_whiskers(part), "color": INK, "thickness": 1.2, "width": 3}
        drawn.add_bar(**shared, y=part["value"], marker=marker, error_y=whiskers)
    drawn.layout.yaxis.range, drawn.layout.yaxis.showgrid = [0, 1.15 * top], False
