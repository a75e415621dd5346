"""An evaluation's numbers as text for people, and as CSV that is safe in a spreadsheet."""

from dfr.datasets.spreadsheets import csv_bytes
from dfr.evaluation.discard import can_discard
from dfr.evaluation.tables import (
    FOOTNOTE,
    accept_table,
    benchmark_table,
    discard_table,
    figure_text,
    group_labels,
    group_table,
    headline_table,
    key_figures,
    metric_label,
    open_set_table,
    operating_table,
    pose_threshold_table,
    ratio_table,
    rule_note,
)

__all__ = [
    "FOOTNOTE",
    "accept_table",
    "benchmark_table",
    "can_discard",
    "csv_bytes",
    "discard_table",
    "figure_text",
    "group_labels",
    "group_table",
    "headline_table",
    "key_figures",
    "metric_label",
    "open_set_table",
    "operating_table",
    "pose_threshold_table",
    "ratio_table",
    "rule_note",
]
