"""Bins and groups as the places of an axis, and the words beside them."""

import numpy as np
import pandas as pd

from dfr.evaluation.images import Images
from dfr.evaluation.result import Evaluation
from dfr.evaluation.tables import ANGLES, figure_text, group_labels, interval_text
from dfr.plot.style import text


def off_axis(table: pd.DataFrame, name: str) -> np.ndarray:
    """Marks the rows that lie at no angle: outside the edges, or without a pose."""
    return ~np.isfinite(table[name].to_numpy()) if name in ANGLES else np.zeros(len(table), bool)


def rates_of(
    result: Evaluation, metric: str, by: list[str], rates: pd.DataFrame | None, curve_intervals: bool = True
) -> pd.DataFrame:
    if rates is None:
        return result.rates(*by, metrics=metric, curve_intervals=curve_intervals)
    return rates[rates["metric"] == metric]


def labels(table: pd.DataFrame, name: str) -> list[str]:
    return [text(label) for label in group_labels(table, name)]


def hover(table: pd.DataFrame) -> list[str]:
    return [
        f"<b>{figure_text(row['metric'], row['value'])}</b> {interval_text(row)}<br>"
        f"{row['trials']:,} trials, {row['people']:,} people" + "<br>too few counts" * (not row["supported"])
        for row in (dict(zip(table.columns, cells, strict=True)) for cells in table.to_numpy(object))
    ]


def title(images: Images, name: str) -> str:
    if name not in ANGLES:
        return name
    angle = name.removeprefix("gallery_")
    folded = "absolute " * (angle == "yaw" and images.options.absolute_yaw)
    return f"{folded}{name.replace('_', ' ')} ({images.pose[angle]})".capitalize()


def short(count: int) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= 10 * size:
            return f"{count / size:.0f}{suffix}"
    return str(count)
