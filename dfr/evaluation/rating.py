"""Rates from judged trials: overall and per group, with their intervals and counts."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dfr.errors import UsageError
from dfr.evaluation import rates
from dfr.evaluation.grouping import STRANGERS, Grouping
from dfr.evaluation.images import Images
from dfr.evaluation.judging import SEARCH_METRICS, THRESHOLD_METRICS, JudgedTrials
from dfr.evaluation.notes import notes_on
from dfr.evaluation.rates import METRICS
from dfr.evaluation.trials import Trials
from dfr.store.selection import Selection

# The rates of a group that depend on which strangers it meets.
_OF_STRANGERS = ("fmr", "auc", "eer")


class RatedTrials(JudgedTrials):
    """Every rate that follows from a protocol's trials, overall and per group."""

    def __init__(self, images: Images, trials: Trials | None, about: dict[str, Any]) -> None:
        super().__init__(images, trials, about)
        self._answers: dict[tuple, pd.DataFrame] = {}

    def rates(
        self,
        *by: str,
        metrics: str | Sequence[str] | None = None,
        curve_intervals: bool = True,
    ) -> pd.DataFrame:
        """One row per group and metric: its value, 95% interval, counts, and whether those support it.

        `by` names the probe's `yaw`, `pitch` or any column; with `gallery_` before it, the reference's.
        Under a column of the source, such as `sex`, FMR, AUC and EER count only strangers within the group,
        and `strangers` says so. With `probe_` before the name, they count all strangers.
        The intervals of AUC and EER take longest, and `curve_intervals=False` leaves them out.
        """
        names = [metrics] if isinstance(metrics, str) else list(metrics or self.available or ["rank1"])
        key = (by, tuple(names), curve_intervals or not {"auc", "eer"} & set(names))
        if key not in self._answers:
            self._answers[key] = self._rates(*key)
        return self._answers[key].copy()

    def _rates(self, by: tuple[str, ...], names: tuple[str, ...], curve_intervals: bool) -> pd.DataFrame:
        found, within = {}, self.grouping.within(by)
        if {"auc", "eer"} & set(names):
            table = self.comparisons
            table = table[self.grouping.own_strangers(table, within)] if within else table
            sample, groups = self.grouping.sample(table, by)
            scores, mated = table["score"].to_numpy(), table["mated"].to_numpy()
            tables = rates.curve_rates(sample, scores, mated, len(groups), intervals=curve_intervals)
            found = {name: self._labelled(name, table, groups, by) for name, table in tables.items()}
        for name in names:
            if name not in found:
                found[name] = self.share_wrong(name, *self.judged(name, within), by)
        table = pd.concat([found[name] for name in names], ignore_index=True)
        if within:
            table[STRANGERS] = np.where(table["metric"].isin(_OF_STRANGERS), "within the group", "")
        return table

    def share_wrong(
        self, metric: str, table: pd.DataFrame, wrong: np.ndarray, by: Sequence[str]
    ) -> pd.DataFrame:
        """`rates` for some of the trials that `judged` gives."""
        sample, groups = self.grouping.sample(table, by)
        table = rates.error_rates(sample, wrong, len(groups))
        if METRICS[metric].higher_is_better:
            table[["value", "low", "high"]] = 1 - table[["value", "high", "low"]].to_numpy()
        return self._labelled(metric, table, groups, by)

    def judged(self, metric: str, columns: Sequence[str] = ()) -> tuple[pd.DataFrame, np.ndarray]:
        """A rate's trials, and which went wrong. Strangers count only if they agree in all `columns`."""
        table, wrong = self._judged(metric)
        if not columns or metric not in _OF_STRANGERS:
            return table, wrong
        kept = self.grouping.own_strangers(table, columns)
        return table[kept], wrong[kept]

    def strangers_note(self, by: str) -> str:
        """Says whom the groups under `by` are tested against, if that is not everyone."""
        if not self._trials or not self.grouping.within([by]):
            return ""
        return f"By {by}, FMR, EER and AUC use strangers within the group. By probe_{by}, they use all."

    def table(self, *by: str) -> pd.DataFrame:
        """Every metric's value, a row per group. `by` defaults to yaw."""
        groups = list(by or ["yaw"])
        values = self.rates(*groups, curve_intervals=False).set_index([*groups, "metric"])["value"]
        table = values.unstack().reindex(columns=self.available).rename_axis(columns=None)
        return table.sort_index(na_position="last")

    def errors(
        self,
        metric: str | None = None,
        group: dict[str, Any] | None = None,
        *,
        limit: int | None = None,
        named: bool = True,
    ) -> pd.DataFrame:
        """The trials that count against `metric`, worst first, such as `errors("rank1", {"yaw": 60})`.

        A pose names the bin that it lies in. Without `named`, images are row numbers only.
        """
        if self.trials.is_histogram:
            raise UsageError("These scores were gathered in histograms, which keep no single pairs.")
        metric = metric or self.main_metric
        table, wrong = self.judged(metric, self.grouping.within(list(group or {})))
        for name, value in (group or {}).items():
            side, column = self.grouping.side(name)
            wrong = wrong & self.images.members(column, value)[table[side].to_numpy()]
        table = table[wrong]
        if metric in THRESHOLD_METRICS:
            table = table.assign(threshold=self.thresholds_of(table))
        if metric == "fpir":
            gap = table["rival_score"]
        elif metric in SEARCH_METRICS:
            gap = table["rival_score"] - table["score"]
        else:
            gap = (table["score"] - table.get("threshold", self.threshold)).abs()
        # Failures to acquire have no finite gap, and come last.
        table = table.iloc[np.argsort(-gap.where(np.isfinite(gap)).to_numpy(), kind="stable")[:limit]]
        table = table.reset_index(drop=True)
        return self.images.name_rows(table) if named else table

    @cached_property
    def overall(self) -> pd.DataFrame:
        return self.rates().set_index("metric")

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The headline figures, as shares from 0 to 1."""
        if self._trials is None:
            return {}
        figures = self.overall["value"].to_dict() | self.fold_figures
        if (hter := self.hter) is not None:
            figures["hter"] = hter
        return {name: float(value) for name, value in figures.items()}

    @cached_property
    def breakdowns(self) -> dict[str, pd.DataFrame]:
        """The rates that a report holds: by yaw, pitch, both, gallery yaw × yaw, and the chosen columns."""
        groupings = [
            ("yaw",),
            ("pitch",),
            ("yaw", "pitch"),
            ("gallery_yaw", "yaw"),
            *((name,) for name in self.options.by),
        ]
        return {",".join(by): self.rates(*by) for by in groupings} if self._trials else {}

    @property
    def notes(self) -> list[str]:
        """What a reader must know before quoting these figures."""
        return [
            *notes_on(self.about, self._trials),
            *filter(None, map(self.strangers_note, self.options.by)),
        ]

    @property
    def selection(self) -> Selection:
        """The images that took part. Its `text` gives the condition and the counts."""
        return self.images.selection

    @cached_property
    def grouping(self) -> Grouping:
        return Grouping(self.images, self.trials)

    def _labelled(
        self, metric: str, table: pd.DataFrame, groups: pd.DataFrame, by: Sequence[str]
    ) -> pd.DataFrame:
        """Name the groups, and flag the rates that rest on too little."""
        if self.trials.is_histogram:
            table["people"] = self.grouping.count_people(groups, by)
        supported = (table["trials"] >= rates.FEWEST_TRIALS) & (table["people"] >= rates.FEWEST_PEOPLE)
        if metric in ("fmr", "fpir"):
            supported &= table["trials"] * getattr(self.options, metric) >= rates.FEWEST_FALSE_MATCHES
        elif metric == "fnir":
            supported &= self.open_set_curve.non_mated * self.options.fpir >= rates.FEWEST_FALSE_MATCHES
        elif metric in THRESHOLD_METRICS:
            supported &= self.threshold_is_supported
        table = table.assign(metric=metric, supported=supported)[rates.COLUMNS]
        return pd.concat([groups, table], axis=1)[(table["trials"] > 0) | (not by)]
