"""Plotly figures, shared by the report, the dashboard and notebooks.

A function that takes `results` accepts one evaluation, or several by name to overlay.
"""

from dfr.plot import cards, tables
from dfr.plot.curves import cmc, det, discard, open_set, roc, scores
from dfr.plot.groups import by_pose, differences
from dfr.plot.maps import failures, heatmap, poses
from dfr.plot.vector import save

__all__ = [
    "by_pose",
    "cards",
    "cmc",
    "det",
    "differences",
    "discard",
    "failures",
    "heatmap",
    "open_set",
    "poses",
    "roc",
    "save",
    "scores",
    "tables",
]
