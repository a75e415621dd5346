"""Rates per pose or other group, and what the images were like."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from dfr.evaluation.images import Images
from dfr.evaluation.rates import METRICS
from dfr.evaluation.result import Evaluation
from dfr.evaluation.summary import ANGLES, figure_text, group_labels, interval_text, metric_label
from dfr.plot.style import BLUE, INK, RED, Results, add_targets, each, figure, name_selection, text

MOST_BARS = 16  # whose labels stay legible side by side
_BLUES = [[0, "#eef5fb"], [1, "#08519c"]]
_LOW_IS_RED = [[0, "#b03a00"], [0.45, "#f2a272"], [0.8, "#f6f3ef"], [1, "#8fc1e3"]]
_REDS = [[0, "#fdf3ec"], [1, "#b03a00"]]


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
    tables = [_rates(result, metric, [by], rates) for _, result, _ in runs]
    order = _labels(pd.concat(tables).sort_values(by).drop_duplicates(by), by)
    within = "strangers" in tables[0] and tables[0]["strangers"].any()
    drawn = figure(
        _axis_title(first.images, by),
        metric_label(first, metric) + " within group" * bool(within),
        barmode="overlay",
        showlegend=len(runs) > 1,
    )
    drawn.update_xaxes(type="category", categoryorder="array", categoryarray=order, showgrid=False)
    drawn.update_yaxes(tickformat=".2f" if metric == "auc" else ".2~%")
    for (name, _, line), table in zip(runs, tables, strict=True):
        errors = {"array": table["high"] - table["value"], "arrayminus": table["value"] - table["low"]}
        shared = {
            "x": _labels(table, by),
            "y": table["value"],
            "name": name,
            "hovertext": _hover(table),
            "hoverinfo": "text",
        }
        if isinstance(results, Evaluation):
            _bars(drawn, table, metric, shared, errors)
        else:
            marker = {"size": 8, "symbol": np.where(table["supported"], "circle", "circle-open")}
            bars = {**errors, "thickness": 0.7, "width": 0}
            drawn.add_scatter(**shared, mode="lines+markers", line=line, marker=marker, error_y=bars)
    if selected is not None and text(selected) in order:
        place = order.index(text(selected))
        drawn.add_vrect(
            place - 0.5, place + 0.5, fillcolor="#E69F00", opacity=0.25, line_width=0, layer="below"
        )
    return name_selection(drawn, results)


def heatmap(
    result: Evaluation, metric: str | None = None, *, rows: str = "pitch", rates: pd.DataFrame | None = None
) -> go.Figure:
    """A metric per yaw × `rows`, such as "pitch" or "gallery_yaw". A star marks too few counts."""
    metric = metric or result.main_metric
    table = _rates(result, metric, ["yaw", rows], rates, curve_intervals=False)
    digits = ".2f" if metric == "auc" else ".1%" if metric == "fmr" else ".0%"
    labels = [
        f"{row.value:{digits}}".removesuffix("%") + "*" * (not row.supported) for row in table.itertuples()
    ]
    good = METRICS[metric].higher_is_better
    scale = {"colorscale": _LOW_IS_RED if good else _REDS, "zmin": 0.5 * (metric in ("auc", "accuracy"))}
    scale["zmax"] = 1 if good else max(table["value"].max(), 0.01)
    drawn = _cells(table, rows, table["value"], labels, _hover(table), scale)
    return name_selection(drawn, result).update_layout(
        xaxis_title=_axis_title(result.images, "yaw"), yaxis_title=text(_axis_title(result.images, rows))
    )


def poses(result: Evaluation | Images) -> go.Figure:
    """The number of images per yaw × pitch."""
    images = result.images if isinstance(result, Evaluation) else result
    table = images.pose_counts()
    labels = [_short(count) for count in table["images"]]
    hover = [f"{count:,} images" for count in table["images"]]
    scale = {"colorscale": _BLUES, "zmin": 0, "zmax": table["images"].max()}
    drawn = _cells(table, "pitch", table["images"], labels, hover, scale)
    return drawn.update_layout(
        xaxis_title=_axis_title(images, "yaw"), yaxis_title=_axis_title(images, "pitch")
    )


def failures(result: Evaluation | Images) -> go.Figure:
    """The images without a signature, by cause."""
    images = result.images if isinstance(result, Evaluation) else result
    causes = pd.Series(images.failure_counts(), dtype=int).sort_values()
    drawn = figure("Images", height=110 + 34 * len(causes), xaxis_tickformat=",d", yaxis_showgrid=False)
    drawn.update_xaxes(dtick=1 if causes.sum() < 10 else None)
    names = [cause.replace("_", " ") for cause in causes.index]
    return drawn.add_bar(x=causes, y=names, orientation="h", marker_color=RED, text=causes, hoverinfo="skip")


def _rates(
    result: Evaluation, metric: str, by: list[str], rates: pd.DataFrame | None, curve_intervals: bool = True
) -> pd.DataFrame:
    if rates is None:
        return result.rates(*by, metrics=metric, curve_intervals=curve_intervals)
    return rates[rates["metric"] == metric]


def _bars(drawn: go.Figure, table: pd.DataFrame, metric: str, shared: dict, errors: dict) -> None:
    good = METRICS[metric].higher_is_better
    top = 1 if good else max(np.nan_to_num(table[["value", "high"]].max(axis=None)), 0.01)
    labels = [
        f"<b>{figure_text(metric, row.value)}</b><br>n={_short(row.trials)}" for row in table.itertuples()
    ]
    # A pale bar of full height carries the counts, and can be clicked where the rate is zero.
    track = {"y": np.full(len(table), top), "text": labels, "textposition": "outside", "cliponaxis": False}
    drawn.add_bar(**shared | track, marker_color="#f1f4f7", textfont={"size": 12, "color": INK})
    pattern = {
        "shape": np.where(table["supported"], "", "/"),
        "fillmode": "overlay",
        "fgcolor": "white",
        "solidity": 0.12,
    }
    marker = {"color": BLUE if good else RED, "pattern": pattern}
    drawn.add_bar(**shared, marker=marker, error_y={**errors, "color": INK, "thickness": 1.2, "width": 3})
    drawn.update_layout(yaxis_range=[0, 1.15 * top], yaxis_showgrid=False, bargap=0.15)


def _cells(
    table: pd.DataFrame, rows: str, values: pd.Series, labels: list[str], hover: list[str], scale: dict
) -> go.Figure:
    x, y = _labels(table, "yaw"), _labels(table, rows)
    columns, lines = (_labels(table.sort_values(name).drop_duplicates(name), name) for name in ("yaw", rows))
    at = pd.Index(lines).get_indexer(y), pd.Index(columns).get_indexer(x)
    z, shown = np.full((len(lines), len(columns)), np.nan), np.full((len(lines), len(columns)), "", object)
    z[at], shown[at] = values, labels
    drawn = figure(height=110 + 34 * max(len(lines), 4), showlegend=False)
    drawn.add_heatmap(x=columns, y=lines, z=z, text=shown, texttemplate="%{text}", textfont_size=12, **scale)
    drawn.update_traces(xgap=2, ygap=2, showscale=False, hoverinfo="skip")
    add_targets(drawn, x, y, hover)
    drawn.update_xaxes(type="category", showgrid=False, range=[-0.5, len(columns) - 0.5])
    return drawn.update_yaxes(type="category", showgrid=False, range=[-0.5, len(lines) - 0.5])


def _labels(table: pd.DataFrame, name: str) -> list[str]:
    return [text(label) for label in group_labels(table, name)]


def _hover(table: pd.DataFrame) -> list[str]:
    return [
        f"<b>{figure_text(row['metric'], row['value'])}</b> {interval_text(row)}<br>"
        f"{row['trials']:,} trials, {row['people']:,} people" + "<br>too few counts" * (not row["supported"])
        for row in table.to_dict("records")
    ]


def _axis_title(images: Images, name: str) -> str:
    if name not in ANGLES:
        return name
    angle = name.removeprefix("gallery_")
    folded = "absolute " * (angle == "yaw" and images.options.absolute_yaw)
    return f"{folded}{name.replace('_', ' ')} ({images.pose[angle]})".capitalize()


def _short(count: int) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= 10 * size:
            return f"{count / size:.0f}{suffix}"
    return str(count)
