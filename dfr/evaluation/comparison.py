"""Several runs on identical probes, as the tables that papers print."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from dfr.datasets.spreadsheets import csv_bytes
from dfr.datasets.sweeps import FORECAST
from dfr.errors import UsageError
from dfr.evaluation import latex, summary, tables
from dfr.evaluation.differences import paired_differences
from dfr.evaluation.notes import notes_on
from dfr.evaluation.rates import METRICS
from dfr.evaluation.result import Evaluation

_SEEN = "† Seen in training: the pipeline was fitted on this data."
_PAIRED = "People are resampled. Per bin, intervals and p-values are corrected for the number of bins."
_BENCHMARKS = ("LFW", "CFP-FF", "CFP-FP", "AgeDB-30", "CALFW", "CPLFW", "SLLFW", "XQLFW", "VGG2-FP")
_CITED = {name.lower(): name for name in _BENCHMARKS}


@dataclass(frozen=True)
class PaperTable:
    """`cells` is the table for reading, and `numbers` the same for a spreadsheet."""

    heading: str
    cells: pd.DataFrame
    numbers: pd.DataFrame
    bold: np.ndarray | None = None
    footnotes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def to_csv(self) -> str:
        return csv_bytes(self.numbers).decode()

    def to_latex(self) -> str:
        """A `tabular` for the booktabs package."""
        cells = self.cells.replace("%", "", regex=True)
        heading = self.heading + " (%)" * (not cells.equals(self.cells))
        return latex.tabular(cells, heading, bold=self.bold, footnotes=self.footnotes, comments=self.notes)

    def __repr__(self) -> str:
        return "\n".join([self.heading, summary.table_text(self.cells), *self.footnotes])

    def _repr_html_(self) -> str:
        cells = self.cells
        if cells.index.nlevels == 1:
            cells = cells.rename_axis(index=None, columns=cells.index.name)
        table = f'<div class="table">{cells.to_html(border=0)}</div>'
        return (
            f"<b>{escape(self.heading)}</b>{table}<small>{'<br>'.join(map(escape, self.footnotes))}</small>"
        )


class Comparison(Mapping[str, Evaluation]):
    """Evaluations by name. Poses, bins and the gallery are those of the first run."""

    def __init__(self, evaluations: Mapping[str, Evaluation]) -> None:
        self._evaluations = dict(evaluations)
        self.first = next(iter(self._evaluations.values()))
        self._differences: dict[tuple, pd.DataFrame] = {}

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
        return _stacked({name: result.rates(*by, metrics=metrics) for name, result in self.items()})

    def differences(self, *by: str, metric: str | None = None, baseline: str | None = None) -> pd.DataFrame:
        """Each other run minus the `baseline`, by default the first, overall or per group.

        Both are resampled over the same people. The 95% interval (`low`, `high`) and `p_value` are
        corrected for the number of groups. A group of under five people is not tested.
        """
        metric, baseline = metric or self.first.main_metric, baseline or next(iter(self))
        if baseline not in self or len(self) < 2:
            raise UsageError(f"A difference needs two runs, and one of {', '.join(self)} as its baseline.")
        if (key := (by, metric, baseline)) not in self._differences:
            others = {name: result for name, result in self.items() if name != baseline}
            table = _stacked(paired_differences(others, self[baseline], metric, by))
            table.insert(1, "baseline", baseline)
            self._differences[key] = table
        return self._differences[key].copy()

    def table(self, metric: str | None = None, by: str = "yaw") -> pd.DataFrame:
        """A row per method, a column per group, and "all". Values are shares from 0 to 1."""
        return self._grid(metric, by)["value"]

    def to_csv(self, metric: str | None = None, by: str = "yaw") -> str:
        return self.group_table(metric, by).to_csv()

    def to_latex(self, metric: str | None = None, by: str = "yaw") -> str:
        """A `tabular` for the booktabs package. A column's best is bold, unless it is tied."""
        return self.group_table(metric, by).to_latex()

    def as_text(self, metric: str | None = None, by: str = "yaw") -> pd.DataFrame:
        """The table for reading: percentages, parentheses for too few counts, † for data seen in training."""
        return self.group_table(metric, by).cells

    def as_html(self, metric: str | None = None) -> str:
        return self.group_table(metric)._repr_html_()

    def group_table(self, metric: str | None = None, by: str = "yaw") -> PaperTable:
        """Methods by yaw, or by another grouping."""
        metric, pose = metric or self.first.main_metric, self.first.images.pose
        grid, label = self._grid(metric, by), self._label(metric)
        numbers = grid["value"].rename(columns=lambda name: name.replace("−", "-").removesuffix("°"))
        return self._by_method(
            f"{label} by {f'{pose[by]} {by}' if by in pose else by}",
            metric,
            grid["value"],
            _texts(metric, grid["value"], grid["supported"]),
            numbers.assign(seen_in_training=self._seen(), metric=label),
            [self.first.strangers_note(by)],
        )

    def accept_table(self) -> PaperTable:
        """Methods by false accept rate."""
        long = _stacked({name: result.accept_rates() for name, result in self.items()})
        grid = self._pivot(long.assign(group=long["target_far"].map(tables.rate_label), value=long["tar"]))
        nearest = "Read at the nearest point of the ROC curve, as IJB's script does."
        cells = _texts("tar", grid["value"], grid["supported"])
        notes = [nearest] * self.first.reads_nearest_point
        return self._by_method("TAR at FAR", "tar", grid["value"], cells, long, notes)

    def benchmark_table(self) -> PaperTable | None:
        """Methods by pack or list of pairs, where the stores have several."""
        long = _stacked({name: pd.DataFrame(each.about.get("benchmarks")) for name, each in self.items()})
        if long.empty:
            return None
        texts = [tables.accuracy_text(row, row["accuracy_rule"]) for row in long.to_dict("records")]
        named = long.assign(group=long["protocol"].map(_cited_name), value=long["accuracy"], text=texts)
        grid = self._pivot(named, ("value", "text"))
        rule = [tables.rule_note(self.first)]
        return self._by_method("Accuracy", "accuracy", grid["value"], grid["text"].fillna("–"), long, rule)

    def difference_table(self, metric: str | None = None, by: str = "yaw") -> PaperTable:
        """Each other run minus the first, per group and overall."""
        metric = metric or self.first.main_metric
        groups = self.differences(by, metric=metric).sort_values(by, kind="stable")
        rows = pd.MultiIndex.from_product([list(self)[1:], self._headings(groups, by)], names=["method", by])
        groups = groups.assign(**{by: tables.group_labels(groups, by)})
        long = pd.concat([groups, self.differences(metric=metric).assign(**{by: "all"})], ignore_index=True)
        long = long.sort_values("method", key=lambda names: names.map(list(self).index), kind="stable")
        columns = ["difference", "95% interval", "p-value", "trials"]
        index = pd.MultiIndex.from_frame(long[["method", by]])
        cells = pd.DataFrame(map(_difference_cells, long.itertuples()), index, columns)
        if by in tables.ANGLES:
            cells = cells.reindex(rows).fillna({"trials": "0"}).fillna("–")
        heading = f"{self._label(metric)}: difference from {next(iter(self))}" + ", in points" * (
            metric != "auc"
        )
        numbers = self.first.selection.noted_in(long.copy())
        numbers[by] = numbers[by].str.replace("−", "-").str.removesuffix("°")
        footnotes = [_PAIRED, *tables.footnotes(cells), *self._forecast_mark()]
        return PaperTable(heading, cells, numbers, None, footnotes, self.preface())

    def to_dict(self) -> dict[str, Any]:
        runs = {name: result.to_dict() for name, result in self.items()}
        found = {"dfr_version": summary.__version__, "protocol": self.first.protocol, "runs": runs}
        if len(self) > 1:
            differences = {"overall": self.differences(), "yaw": self.differences("yaw")}
            found["differences"] = summary.plain(differences)
        return found

    def __repr__(self) -> str:
        blocks = ["\n".join(self.preface()), "\n".join(self.answers()), *map(repr, self._tables())]
        return "\n\n".join(filter(None, blocks))

    def _repr_html_(self) -> str:
        paragraphs = "".join(f"<p>{escape(line)}</p>" for line in [*self.preface(), *self.answers()])
        return paragraphs + "".join(f"<div>{table._repr_html_()}</div><br>" for table in self._tables())

    def _tables(self) -> list[PaperTable]:
        shown = [self.benchmark_table(), *map(self.group_table, self.first.leading_metrics)]
        shown += [self.group_table(by=by) for by in self.first.options.by]
        shown += [self.difference_table() if len(self) > 1 else None, self.accept_table()]
        return list(filter(None, shown))

    def answers(self) -> list[str]:
        """Each run's usable range, in a sentence."""
        return [f"{name}: {each.usable_range.brief}" for name, each in self.items() if each.usable_range]

    def _seen(self) -> list[bool]:
        return [bool(result.about["seen_in_training"]) for result in self.values()]

    def _forecast_mark(self) -> list[str]:
        """In two lines, since LaTeX does not wrap a table's footnote."""
        return FORECAST.replace(". ", ".\n", 1).splitlines() * self.first.selection.is_forecast

    def _label(self, metric: str) -> str:
        return tables.metric_label(self.first, metric)

    def preface(self) -> list[str]:
        """A title that says what was compared, and then the notes on it."""
        first = self.first
        notes = dict.fromkeys(
            note
            for each in self.values()
            for note in notes_on({**each.about, "seen_in_training": ()}, first.trials)
        )
        title = f"Protocol {first.protocol}, {first.images.selected.sum():,} shared images"
        return list(filter(None, [title, first.selection.text, *notes, tables.rule_note(first)]))

    def _by_method(
        self,
        heading: str,
        metric: str,
        values: pd.DataFrame,
        cells: pd.DataFrame,
        numbers: pd.DataFrame,
        footnotes: list[str],
    ) -> PaperTable:
        # Figures that print alike are tied.
        printed = values.map(lambda value: tables.figure_text(metric, value))
        extreme = values.max() if METRICS[metric].higher_is_better else values.min()
        best = printed.eq(extreme.map(lambda value: tables.figure_text(metric, value))) & values.notna()
        is_sure = ~cells.map(lambda cell: cell.startswith("("))
        bold = (best & (best.sum() == 1) & is_sure).to_numpy() & (len(self) > 1)
        names = [name + " †" * seen for name, seen in zip(self, self._seen(), strict=True)]
        cells = cells.set_axis(pd.Index(names, name="method"))
        footnotes = [*filter(None, footnotes), *tables.footnotes(cells), *[_SEEN] * any(self._seen())]
        footnotes += self._forecast_mark()
        numbers = self.first.selection.noted_in(numbers if "method" in numbers else numbers.reset_index())
        return PaperTable(heading, cells, numbers, bold, footnotes, self.preface())

    def _grid(self, metric: str | None, by: str) -> dict[str, pd.DataFrame]:
        metric = metric or self.first.main_metric
        groups = self.rates(by, metrics=metric).sort_values(by, kind="stable")
        overall = self.rates(metrics=metric).assign(group="all")
        if metric == "accuracy":  # the mean over folds, as in each run's own report
            overall["value"] = [result.folds and result.folds.mean for result in self.values()]
        grids = self._pivot(pd.concat([groups.assign(group=tables.group_labels(groups, by)), overall]))
        return {name: grid.reindex(columns=self._headings(groups, by)) for name, grid in grids.items()}

    def _headings(self, groups: pd.DataFrame, by: str) -> list[str]:
        """The groups as the figures place them, with the empty bins between, and then "all"."""
        labels = tables.group_labels(tables.places(self.first.images, groups, by), by)
        return list(dict.fromkeys([*labels, "all"]))

    def _pivot(
        self, long: pd.DataFrame, names: tuple[str, ...] = ("value", "supported")
    ) -> dict[str, pd.DataFrame]:
        return {
            name: long.pivot(index="method", columns="group", values=name)
            .reindex(index=pd.Index(list(self), name="method"), columns=long["group"].unique())
            .rename_axis(columns=None)
            for name in names
        }


def _cited_name(protocol: str) -> str:
    name = protocol.removesuffix(".bin")
    return _CITED.get(name.lower().replace("_", "-"), name)


def _stacked(by_method: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(by_method, names=["method"]).reset_index("method").reset_index(drop=True)


def _texts(metric: str, values: pd.DataFrame, supported: pd.DataFrame) -> pd.DataFrame:
    texts = np.vectorize(tables.figure_text, [object])(metric, values, supported.ne(False))
    return pd.DataFrame(texts, values.index, values.columns)


def _difference_cells(row: Any) -> tuple[str, ...]:
    def signed(value: float) -> str:
        digits = 4 if row.metric == "auc" else 2 if row.metric in ("accuracy", "tar", "fmr") else 1
        number = round(value * (1 if row.metric == "auc" else 100), digits)
        return "–" if np.isnan(value) else f"{number:{'+' * bool(number)}z.{digits}f}".replace("-", "−")

    difference, trials = tables.marked(signed(row.difference), row.supported), f"{row.trials:,}"
    if np.isnan(row.p_value):
        return difference, "–", "–", trials
    p_value = "<0.001" if row.p_value < 0.001 else f"{row.p_value:.3f}"
    return difference, f"{signed(row.low)} to {signed(row.high)}", p_value, trials
