"""Maps of yaw by pitch, and what became of the images."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from dfr.evaluation.images import Images
from dfr.evaluation.rates import METRICS
from dfr.evaluation.result import Evaluation
from dfr.evaluation.tables import marked, metric_label, places
from dfr.plot import axes
from dfr.plot.style import INK, RED, add_targets, figure, name_selection

_BLUES = [[0, "#eef5fb"], [1, "#08519c"]]
_LOW_IS_RED = [[0, "#b03a00"], [0.45, "#f2a272"], [0.8, "#f6f3ef"], [1, "#8fc1e3"]]
_REDS = [[0, "#fdf3ec"], [1, "#b03a00"]]


def heatmap(
    result: Evaluation, metric: str | None = None, *, rows: str = "pitch", rates: pd.DataFrame | None = None
) -> go.Figure:
    """A metric per yaw × `rows`, such as "pitch" or "gallery_yaw". Parentheses mark too few counts.

    By pitch, a frame shows the usable range.
    """
    metric = metric or result.main_metric
    table = axes.rates_of(result, metric, ["yaw", rows], rates, curve_intervals=False)
    digits = ".2f" if metric == "auc" else ".1%" if metric == "fmr" else ".0%"
    texts = [marked(f"{row.value:{digits}}".removesuffix("%"), row.supported) for row in table.itertuples()]
    good = METRICS[metric].higher_is_better
    scale = {"colorscale": _LOW_IS_RED if good else _REDS, "zmin": 0.5 * (metric in ("auc", "accuracy"))}
    scale["zmax"] = 1 if good else max(table["value"].max(), 0.01)
    drawn = _cells(result.images, table, rows, table["value"], texts, axes.hover(table), scale)
    caption = metric_label(result, metric) + " (%)" * (metric != "auc")
    if rows == "pitch" and (frame := _usable_frame(result, table)):
        drawn.add_shape(type="rect", **frame, line={"color": INK, "width": 2})
        caption += f". Framed: the usable range, with FRR up to {100 * result.options.max_frr:g}%"
    return name_selection(drawn, result, caption)


def poses(result: Evaluation | Images) -> go.Figure:
    """The number of images per yaw × pitch."""
    images = result.images if isinstance(result, Evaluation) else result
    table = images.pose_counts()
    labels = [axes.short(count) for count in table["images"]]
    hover = [f"{count:,} images" for count in table["images"]]
    scale = {"colorscale": _BLUES, "zmin": 0, "zmax": table["images"].max()}
    return _cells(images, table, "pitch", table["images"], labels, hover, scale)


def failures(result: Evaluation | Images) -> go.Figure:
    """The images without a signature, by cause."""
    images = result.images if isinstance(result, Evaluation) else result
    causes = pd.Series(images.failure_counts(), dtype=int).sort_values()
    drawn = figure("Images", height=110 + 34 * len(causes), xaxis_tickformat=",d", yaxis_showgrid=False)
    drawn.update_xaxes(dtick=1 if causes.sum() < 10 else None)
    names = [cause.replace("_", " ") for cause in causes.index]
    return drawn.add_bar(x=causes, y=names, orientation="h", marker_color=RED, text=causes, hoverinfo="skip")


def _cells(
    images: Images,
    table: pd.DataFrame,
    rows: str,
    values: pd.Series,
    texts: list[str],
    hover: list[str],
    scale: dict,
) -> go.Figure:
    x, y = axes.labels(table, "yaw"), axes.labels(table, rows)
    across, up = (places(images, table, name) for name in ("yaw", rows))
    columns, lines = axes.labels(across, "yaw"), axes.labels(up, rows)
    at = pd.Index(lines).get_indexer(y), pd.Index(columns).get_indexer(x)
    z, shown = np.full((len(lines), len(columns)), np.nan), np.full((len(lines), len(columns)), "", object)
    z[at], shown[at] = values, texts
    # A dotted line sets apart what lies at no angle.
    dividers = [
        {"type": "line", f"{side}0": edge, f"{side}1": edge, f"{other}0": -0.5, f"{other}1": length - 0.5}
        | {"line": {"color": "#8793a0", "width": 1, "dash": "dot"}}
        for side, other, off, length in (
            ("x", "y", axes.off_axis(across, "yaw"), len(lines)),
            ("y", "x", axes.off_axis(up, rows), len(columns)),
        )
        for edge in np.flatnonzero(np.diff(off)) + 0.5
    ]
    drawn = figure(
        axes.title(images, "yaw"),
        axes.title(images, rows),
        height=110 + 34 * max(len(lines), 4),
        showlegend=False,
        shapes=dividers,
        xaxis={"type": "category", "showgrid": False, "range": [-0.5, len(columns) - 0.5]},
        yaxis={"type": "category", "showgrid": False, "range": [-0.5, len(lines) - 0.5]},
    )
    look = {"xgap": 2, "ygap": 2, "showscale": False, "hoverinfo": "skip", "textfont": {"size": 12}}
    drawn.add_heatmap(x=columns, y=lines, z=z, text=shown, texttemplate="%{text}", **look, **scale)
    add_targets(drawn, x, y, hover)
    return drawn


def _usable_frame(result: Evaluation, table: pd.DataFrame) -> dict[str, float] | None:
    """The usable range in places on the axes. Without a range of pitch, it spans the rows with an angle."""
    usable, frame = result.usable_range, {}
    if not (usable and usable.yaw and usable.yaw.ends):
        return None
    for side, name, span in (("x", "yaw", usable.yaw), ("y", "pitch", usable.pitch)):
        centres = places(result.images, table, name)[name].to_numpy()
        on_axis = np.flatnonzero(np.isfinite(centres))
        if not len(on_axis):
            return None
        bins = result.images.groups(name)[1].set_index(name).loc[centres[on_axis]]
        edges = np.r_[bins[f"{name}_from"], bins[f"{name}_to"].iloc[-1]]
        angles = [end.angle for end in span.ends] if span and span.ends else edges[[0, -1]]
        low, high = np.interp(angles, edges, np.r_[on_axis, on_axis[-1] + 1] - 0.5)
        # An end at which the photos stop takes in its whole bin, so that the line runs through no figure.
        for number, (place, outwards) in enumerate([(low, np.floor), (high, np.ceil)]):
            whole = span and span.ends and not span.ends[number].reached
            frame[f"{side}{number}"] = float(outwards(place + 0.5) - 0.5 if whole else place)
    return frame
