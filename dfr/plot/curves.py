"""ROC, DET, CMC, open-set and discard curves, and the distribution of scores."""

from collections.abc import Callable

import numpy as np
import plotly.graph_objects as go

from dfr.evaluation.curves import Curve, probit
from dfr.evaluation.result import Evaluation
from dfr.plot.style import BLUE, INK, RED, Results, each, figure, name_selection

_DET_TICKS = np.array([1e-6, 1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95])
_HOVER = "threshold %{customdata[0]:.4g}<br>accepted %{customdata[1]:.3%}<br>rejected %{customdata[2]:.2%}"

Axis = Callable[[np.ndarray], np.ndarray]


def roc(results: Results, *, threshold: float | None = None) -> go.Figure:
    """True against false accepts, on a logarithmic axis. `threshold` marks a point."""
    drawn = figure("False accept rate", "True accept rate", yaxis={"tickformat": ".0%", "range": [0, 1.02]})
    curves = _draw(drawn, results, "curve", lambda rate: rate, lambda rate: 1 - rate, threshold)
    return _logarithmic(drawn, curves)


def det(results: Results, *, threshold: float | None = None) -> go.Figure:
    """False rejects against false accepts, on normal deviate axes."""
    ticks = {"tickvals": probit(_DET_TICKS), "ticktext": [f"{100 * rate:g}%" for rate in _DET_TICKS]}
    drawn = figure("False accept rate", "False reject rate", xaxis=ticks, yaxis=ticks)
    curves = _draw(drawn, results, "curve", probit, probit, threshold)
    x, y = (
        probit(np.array([0.5 / max(20, *(getattr(curve, kind) for curve in curves)), 0.97]))
        for kind in ("non_mated", "mated")
    )
    drawn.layout.xaxis.range, drawn.layout.yaxis.range = x, y
    return drawn


def open_set(results: Results) -> go.Figure:
    """FNIR against FPIR."""
    axis = {"tickformat": ".0%", "rangemode": "tozero"}
    drawn = figure("FPIR: strangers given a name", "FNIR: people missed", yaxis=axis)
    curves = _draw(drawn, results, "open_set_curve", lambda rate: rate, lambda rate: rate, None)
    return _logarithmic(drawn, curves)


def cmc(results: Results) -> go.Figure:
    """The share of probes whose own person is within each rank."""
    drawn = figure("Rank", "Identification rate", yaxis_tickformat=".1~%", xaxis_tickformat="d")
    for name, result, line in each(results):
        rates = result.cmc()
        few = len(rates) <= 30
        hover = "rank %{x}: %{y:.1%}"
        mode = "lines+markers" if few else "lines"
        drawn.add_scatter(x=rates.index, y=rates, name=name, line=line, mode=mode, hovertemplate=hover)
        drawn.update_xaxes({"dtick": 1 + len(rates) // 16} if few else {"type": "log", "dtick": 1})
    return name_selection(drawn, results)


def discard(results: Results, column: str = "quality") -> go.Figure:
    """Error against discard. For one run, a dotted line shows the best that any measure could do."""
    drawn = figure(
        f"Mated pairs discarded, lowest {column} first",
        "FNMR among the rest",
        xaxis={"tickformat": ".0%", "range": [0, 0.5]},
        yaxis={"tickformat": ".2~%", "rangemode": "tozero"},
        showlegend=True,
    )
    hover = "%{x:.0%} discarded, below %{customdata:.3g}: FNMR %{y:.2%}"
    for name, result, line in each(results):
        curve = result.discard(column)
        points = {"x": curve["discarded"], "customdata": curve["lowest_kept"], "mode": "lines"}
        drawn.add_scatter(**points, y=curve["fnmr"], name=name, line=line, hovertemplate=hover)
    if len(drawn.data) == 1:
        ideal = {"color": "#8793a0", "dash": "dot"}
        drawn.add_scatter(**points, y=curve["ideal"], name="ideal", line=ideal, hoverinfo="skip")
    return name_selection(drawn, results)


def scores(result: Evaluation, *, threshold: float | None = None) -> go.Figure:
    """The distributions of mated and non-mated scores, and the threshold."""
    drawn = figure("Score", "Share of pairs", barmode="overlay", bargap=0, yaxis_tickformat=".0%")
    curve = result.acquired_curve
    finite = curve.thresholds[np.isfinite(curve.thresholds)]
    if not len(finite):
        return drawn
    edges = np.linspace(finite[0], finite[-1] + 1e-6, 61)
    if result.trials.is_histogram:  # cutting through a stored bin would draw a comb
        edges = np.r_[finite[:: len(finite) // 60 + 1], edges[-1]]
    accepted, rejected = np.transpose([curve.at(edge) for edge in edges])
    for name, shares, colour in (
        ("Different people", -np.diff(accepted), RED),
        ("Same person", np.diff(rejected), BLUE),
    ):
        centres, hover = (edges[1:] + edges[:-1]) / 2, "%{x:.3g}: %{y:.2%}"
        drawn.add_bar(
            x=centres,
            y=shares,
            width=np.diff(edges),
            name=name,
            marker_color=colour,
            opacity=0.65,
            hovertemplate=hover,
        )
    threshold = result.threshold if threshold is None else threshold
    if np.isfinite(threshold):
        line = {"color": INK, "dash": "dash", "width": 1.5}
        drawn.add_shape(type="line", x0=threshold, x1=threshold, y0=0, y1=1, yref="y domain", line=line)
    return name_selection(drawn, result)


def _draw(drawn: go.Figure, results: Results, kind: str, x: Axis, y: Axis, mark: float | None) -> list[Curve]:
    curves = []
    for name, result, line in each(results):
        whole = getattr(result, kind)
        curves.append(curve := whole.thinned())
        if kind == "open_set_curve" and curve.thresholds[0] == -np.inf:  # no threshold names a missed person
            curve = Curve(curve.thresholds[1:], curve.accepted[1:], curve.rejected[1:], 0, 0)
        points = np.column_stack([curve.thresholds, curve.accepted, curve.rejected])
        drawn.add_scatter(
            x=x(curve.accepted),
            y=y(curve.rejected),
            name=name,
            line=line,
            mode="lines",
            customdata=points,
            hovertemplate=_HOVER,
        )
        if mark is not None:
            accepted, rejected = np.array(whole.at(mark))[:, None]
            drawn.add_scatter(
                x=x(accepted), y=y(rejected), marker={"color": INK, "size": 10}, hoverinfo="skip"
            )
    name_selection(drawn, results).layout.showlegend = len(curves) > 1
    return curves


def _logarithmic(drawn: go.Figure, curves: list[Curve]) -> go.Figure:
    lowest = -np.log10(max(10, *(curve.non_mated for curve in curves)))
    ticks = 10.0 ** np.arange(np.ceil(lowest), 1)
    axis = drawn.layout.xaxis
    axis.type, axis.range = "log", [lowest, 0.02]
    axis.tickvals, axis.ticktext = ticks, [f"{100 * tick:g}%" for tick in ticks]
    return drawn
