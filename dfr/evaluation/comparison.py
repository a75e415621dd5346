"""Several runs on identical probes, as the table of methods by yaw that papers print."""

import re
from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from dfr.datasets.spreadsheets import csv_bytes
from dfr.evaluation import summary
from dfr.evaluation.rates import METRICS
from dfr.evaluation.result import Evaluation

_LATEX = {"\\": r"\textbackslash{}", "−": "$-$", "°": r"$^\circ$", "~": r"\~{}", "^": r"\^{}"}
_LATEX |= (
    {mark: f"${mark}$" for mark in "<>|"}
    | {mark: rf"\{mark}" for mark in "&%$#_{}"}
    | {"[": "{[}", "*": "{*}"}
)
_SEEN = "† Seen in training: the pipeline was fitted on this data."


class Comparison(Mapping[str, Evaluation]):
    """Evaluations by name. Poses, bins and the gallery are those of the first run."""

    def __init__(self, evaluations: Mapping[str, Evaluation]) -> None:
        self._evaluations = dict(evaluations)
        self.first = next(iter(self._evaluations.values()))

    def __getitem__(self, name: str) -> Evaluation:
        return self._evaluations[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._evaluations)

    def __len__(self) -> int:
        return len(self._evaluations)

    def with_options(self, **changes: Any) -> "Comparison":
        return Comparison({name: result.with_options(**changes) for name, result in self.items()})

    def rates(self, *by: str, metrics: Any = None) -> pd.DataFrame:
        """Every run's `Evaluation.rates`, with a column `method`."""
        tables = {name: result.rates(*by, metrics=metrics) for name, result in self.items()}
        return pd.concat(tables, names=["method"]).reset_index("method").reset_index(drop=True)

    def table(self, metric: str | None = None, by: str = "yaw") -> pd.DataFrame:
        """A row per method, a column per group, and "all". Values are shares from 0 to 1."""
        return self._grid(metric, by)["value"]

    def to_csv(self, metric: str | None = None, by: str = "yaw") -> str:
        table = self.table(metric, by).rename(columns=lambda label: label.replace("−", "-").removesuffix("°"))
        return csv_bytes(
            self.first.selection.stamp(table.assign(seen_in_training=self._seen()).reset_index())
        ).decode()

    def to_latex(self, metric: str | None = None, by: str = "yaw") -> str:
        """A `tabular` for the booktabs package, with each column's best in bold."""
        metric = metric or self.first.main_metric
        values, cells = self.table(metric, by), self.as_text(metric, by)
        best = values.eq(values.max() if METRICS[metric].higher_is_better else values.min()).to_numpy()

        def line(cells: list[str]) -> str:
            return " & ".join(cells).replace("†", r"$^\dagger$") + r" \\"

        rows = [
            line(
                [
                    _latex(name),
                    *(rf"\textbf{{{c}}}" if bold else c for c, bold in zip(row, marks, strict=True)),
                ]
            )
            for name, row, marks in zip(
                cells.index, cells.replace({"%": "", "–": "--"}, regex=True).to_numpy(), best, strict=True
            )
        ]
        comments = [" ".join(f"% {note}".split()) for note in self._captions(metric, by, cells)]
        head = [
            rf"\begin{{tabular}}{{l{'r' * values.shape[1]}}}",
            r"\toprule",
            line(["Method", *map(_latex, cells)]),
        ]
        return "\n".join([*comments, *head, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])

    def as_text(self, metric: str | None = None, by: str = "yaw") -> pd.DataFrame:
        """The table for reading: percentages, * for too few counts, and † for data seen in training."""
        metric = metric or self.first.main_metric
        grid = self._grid(metric, by)
        cells = grid["value"].map(lambda value: summary.figure_text(metric, value))
        cells += np.where(grid["supported"].eq(False), "*", "")
        return cells.set_axis([name + " †" * seen for name, seen in zip(self, self._seen(), strict=True)])

    def to_dict(self) -> dict[str, Any]:
        runs = {name: result.to_dict() for name, result in self.items()}
        return {"dfr_version": summary.__version__, "protocol": self.first.protocol, "runs": runs}

    def __repr__(self) -> str:
        cells = self.as_text()
        title, *notes = self._captions(self.first.main_metric, "yaw", cells)
        return "\n".join([title, "", cells.to_string(), "", *notes]).rstrip()

    def as_html(self, metric: str | None = None) -> str:
        cells = self.as_text(metric)
        title, *notes = map(escape, self._captions(metric or self.first.main_metric, "yaw", cells))
        table = f'<div class="table">{cells.to_html(border=0)}</div>'
        return f"<b>{title}</b>{table}<small>{'<br>'.join(notes)}</small>"

    def _repr_html_(self) -> str:
        return self.as_html()

    def _seen(self) -> list[bool]:
        return [bool(result.about["seen_in_training"]) for result in self.values()]

    def _captions(self, metric: str, by: str, cells: pd.DataFrame) -> list[str]:
        first = self.first
        about_strangers = first.strangers_note(by)
        by = f"{first.images.pose[by]} {by}" if by in first.images.pose else by
        images = first.images.selected.sum()
        label = summary.metric_label(first, metric)
        title = f"{label} by {by}, protocol {first.protocol}, {images:,} shared images"
        notes = dict.fromkeys(
            note
            for each in self.values()
            for note in summary.notes({**each.about, "seen_in_training": ()}, first.trials)
        )
        starred = any(cell.endswith("*") for cell in cells.to_numpy().flat)
        return [
            title,
            *filter(None, [first.selection.text, *notes, about_strangers]),
            *[summary.FOOTNOTE] * starred,
            *[_SEEN] * any(self._seen()),
        ]

    def _grid(self, metric: str | None, by: str) -> dict[str, pd.DataFrame]:
        metric = metric or self.first.main_metric
        groups = self.rates(by, metrics=metric).sort_values(by, kind="stable")
        overall = self.rates(metrics=metric).assign(group="all")
        if metric == "accuracy":  # the mean over folds, as in each run's own report
            overall["value"] = [result.folds and result.folds.mean for result in self.values()]
        long = pd.concat([groups.assign(group=summary.group_labels(groups, by)), overall])
        return {
            field: long.pivot(index="method", columns="group", values=field)
            .reindex(index=pd.Index(list(self), name="method"), columns=long["group"].unique())
            .rename_axis(columns=None)
            for field in ("value", "supported")
        }


def _latex(text: str) -> str:
    return re.sub(r"\s+", " ", "".join(_LATEX.get(mark, mark) for mark in text))
