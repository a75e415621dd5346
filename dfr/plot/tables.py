"""An evaluation's numbers as text for people, and as CSV that is safe in a spreadsheet."""

from dfr.datasets.spreadsheets import csv_bytes
from dfr.evaluation.summary import (
    FOOTNOTE,
    figure_text,
    group_labels,
    group_table,
    headline_table,
    key_figures,
    metric_label,
    operating_table,
    pose_threshold_table,
)

__all__ = [
    "FOOTNOTE",
    "csv_bytes",
    "figure_text",
    "group_labels",
    "group_table",
    "headline_table",
    "key_figures",
    "metric_label",
    "operating_table",
    "pose_threshold_table",
]
