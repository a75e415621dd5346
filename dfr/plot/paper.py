"""The tables and figures of a comparison, as files for a paper."""

import io
from typing import Any

import plotly.graph_objects as go

from dfr import plot
from dfr.datasets.spreadsheets import csv_bytes
from dfr.evaluation import saved
from dfr.evaluation.comparison import Comparison
from dfr.evaluation.discard import can_discard
from dfr.plot.style import text


def comparison_files(comparison: Comparison) -> dict[str, bytes]:
    """Those of `saved.COMPARISON_FILES` that apply to these runs."""
    first, several = comparison.first, len(comparison) > 1
    files = {
        saved.COMPARISON_JSON: saved.json_bytes(comparison.to_dict()),
        "comparison-rates.csv": csv_bytes(first.selection.noted_in(comparison.rates("yaw"))),
    }
    tables = {
        "": comparison.group_table(),
        "-tar": comparison.accept_table(),
        "-benchmarks": comparison.benchmark_table(),
        "-differences": comparison.difference_table() if several else None,
    }
    for name, table in tables.items():
        if table:
            files[f"comparison{name}.csv"] = table.to_csv().encode()
            files[f"comparison{name}.tex"] = table.to_latex().encode()
    figures = {angle: plot.by_pose(comparison, by=angle) for angle in ("yaw", "pitch")}
    figures |= {"roc": plot.roc(comparison), "det": plot.det(comparison)}
    if several:
        figures["differences"] = plot.differences(comparison)
    if first.trials.searches is not None:
        figures |= {"cmc": plot.cmc(comparison), "open-set": plot.open_set(comparison)}
    if all(map(can_discard, comparison.values())):
        figures["discard"] = plot.discard(comparison)
    for name, figure in figures.items():
        files |= {f"comparison-{name}.{suffix}": _drawn(figure, suffix) for suffix in ("pdf", "svg")}
    return files | {"comparison-heatmaps.pdf": _drawn(heatmaps(comparison), "pdf")}


def heatmaps(comparison: Comparison) -> list[go.Figure]:
    """Yaw by pitch for each run. A colour means the same rate in all of them."""
    maps = [plot.heatmap(result, comparison.first.leading_metrics[0]) for result in comparison.values()]
    highest = max(figure.data[0].zmax for figure in maps)
    for name, figure in zip(comparison, maps, strict=True):
        figure.layout.title.text = f"{text(name)}<br>{figure.layout.title.text}"
        figure.data[0].zmax = highest
    return maps


def _drawn(figure: Any, suffix: str) -> bytes:
    plot.save(figure, buffer := io.BytesIO(), format=suffix)
    return buffer.getvalue()
