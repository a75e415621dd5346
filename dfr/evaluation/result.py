"""One run under one protocol. The report, the dashboard and notebooks all take their numbers from here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dfr.errors import DfrError, UsageError
from dfr.evaluation import rates, summary
from dfr.evaluation.curves import Curve
from dfr.evaluation.grouping import Grouping
from dfr.evaluation.images import Images
from dfr.evaluation.metrics import FoldAccuracy, cumulative_match, fold_accuracy
from dfr.evaluation.rates import METRICS
from dfr.evaluation.trials import Trials

_SEARCH_METRICS = ("rank1", "rank1_acquired", "rank5", "fpir", "fnir")


class Evaluation:
    """The trials of a protocol, and every rate that follows from them.

    `about` says where they came from. Unlabelled images have no trials, only their outcomes and poses.
    """

    def __init__(self, images: Images, trials: Trials | None, about: dict[str, Any]) -> None:
        self.images, self.about, self.options = images, about, images.options
        self.protocol = trials.protocol if trials else None
        self._trials = trials

    @property
    def trials(self) -> Trials:
        if self._trials is None:
            raise DfrError(f"There are no accuracy figures: {summary.NO_LABELS}.")
        return self._trials

    def with_options(self, **changes: Any) -> "Evaluation":
        """The same trials under other bins, poses or thresholds. The gallery stays as it was."""
        options = replace(self.options, **changes)
        if options == self.options:
            return self
        kept = replace(self.options, fmr=options.fmr, fpir=options.fpir, threshold=options.threshold)
        if self._trials and self._trials.is_histogram and options != kept:
            raise UsageError("These scores were gathered in histograms. Evaluate again for other groups.")
        changed = Evaluation(self.images.under(options), self._trials, self.about)
        if self._trials:
            same_sides = options.pose == self.options.pose or not self._trials.unordered
            shared = ["curve", "acquired_curve", "threshold_curve"] + [
                "comparisons",
                "_mated",
                "_non_mated",
            ] * same_sides
            vars(changed).update({name: getattr(self, name) for name in shared})
        return changed

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The scored pairs. Where a pair has no order, its probe is the face that is turned further."""
        table = self.trials.comparisons
        probe, reference = table["probe"].to_numpy(), table["reference"].to_numpy()
        if self.trials.unordered:
            swap = self.images.turn[reference] > self.images.turn[probe]
            probe, reference = np.where(swap, reference, probe), np.where(swap, probe, reference)
        acquired = self.images.acquired[probe] & self.images.acquired[reference]
        return table.assign(probe=probe, reference=reference, acquired=acquired)

    @property
    def searches(self) -> pd.DataFrame:
        if self.trials.searches is None:
            raise UsageError(f"The {self.protocol} protocol has no gallery, and so no identification rates.")
        return self.trials.searches

    @property
    def available(self) -> list[str]:
        """The metrics that this protocol gives."""
        if self._trials is None:
            return []
        absent = set(_SEARCH_METRICS) if self.trials.searches is None else set()
        absent |= {"rank5"} if (self.trials.gallery_size or 0) <= 5 else set()
        absent |= {"accuracy"} if "threshold" not in self.trials.comparisons else set()
        return [name for name in METRICS if name not in absent]

    @property
    def main_metric(self) -> str:
        return next(name for name in ("rank1", "accuracy", "frr") if name in self.available)

    @cached_property
    def curve(self) -> Curve:
        """The ROC and DET curve over every pair. One without a face scores lowest."""
        return _curve(self.comparisons)

    @cached_property
    def acquired_curve(self) -> Curve:
        """FMR and FNMR, which count only the pairs in which both faces were found."""
        acquired = self.comparisons["acquired"]
        return self.curve if acquired.all() else _curve(self.comparisons[acquired])

    @cached_property
    def threshold_curve(self) -> Curve:
        """The scores that thresholds are chosen on: the development people's, if there are any."""
        table, acquired = self.trials.development, self.images.acquired
        if table is None:
            return self.acquired_curve
        return _curve(table[acquired[table["probe"]] & acquired[table["reference"]]])

    @cached_property
    def threshold(self) -> float:
        """The one threshold that every group is judged at."""
        if self.options.threshold is not None:
            return self.options.threshold
        return self.threshold_curve.threshold_at(self.options.fmr)

    @cached_property
    def open_set_curve(self) -> Curve:
        """FPIR (`accepted`) against FNIR (`rejected`)."""
        mated = self.searches[self.searches["reference"] >= 0]
        rivals = self.searches["rival_score"][self._impostors]
        scores = np.r_[mated["score"].where(mated["rank"] == 1), rivals]
        return Curve.of(scores, np.arange(len(scores)) < len(mated))

    @cached_property
    def open_set_threshold(self) -> float:
        return self.open_set_curve.threshold_at(self.options.fpir)

    @cached_property
    def folds(self) -> FoldAccuracy | None:
        if "accuracy" not in self.available:
            return None
        table = self.trials.comparisons
        return fold_accuracy(table["score"], table["mated"], table["fold"], thresholds=table["threshold"])

    def prepare(self) -> None:
        """Sort and split the trials now, so that later questions are answered at once."""
        if self._trials:
            self.rates(metrics=[name for name in ("fmr", "frr", "fnir") if name in self.available])
            _ = self.curve.auc, self.curve.eer

    def cmc(self) -> pd.Series:
        """The share of probes whose own person is within each rank."""
        size = self.trials.gallery_size or 1
        at = np.unique(np.r_[1 : min(size, 50) + 1, np.geomspace(1, size, 60).round().astype(int)])
        ranks = self.searches["rank"][self.searches["reference"] >= 0]
        return pd.Series(cumulative_match(ranks, at), pd.Index(at, name="rank"), name="rate")

    def rates(
        self,
        *by: str,
        metrics: str | Sequence[str] | None = None,
        threshold: float | None = None,
        curve_intervals: bool = True,
    ) -> pd.DataFrame:
        """One row per group and metric: its value, 95% interval, counts, and whether those support it.

        `by` names the probe's `yaw`, `pitch` or any column; with `gallery_` before it, the reference's.
        The intervals of AUC and EER take longest, and `curve_intervals=False` leaves them out.
        """
        names = [metrics] if isinstance(metrics, str) else list(metrics or self.available or ["rank1"])
        found = {}
        if {"auc", "eer"} & set(names):
            table = self.comparisons
            sample, groups = self._grouping.sample(table, by)
            scores, mated = table["score"].to_numpy(), table["mated"].to_numpy()
            tables = rates.curve_rates(sample, scores, mated, len(groups), intervals=curve_intervals)
            found = {
                name: self._labelled(name, table, groups, by, threshold) for name, table in tables.items()
            }
        for name in names:
            if name not in found:
                table, wrong = self._judged(name, threshold)
                sample, groups = self._grouping.sample(table, by)
                table = rates.error_rates(sample, wrong, len(groups))
                if METRICS[name].higher_is_better:
                    table[["value", "low", "high"]] = 1 - table[["value", "high", "low"]].to_numpy()
                found[name] = self._labelled(name, table, groups, by, threshold)
        return pd.concat([found[name] for name in names], ignore_index=True)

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
        threshold: float | None = None,
        limit: int | None = None,
        named: bool = True,
    ) -> pd.DataFrame:
        """The trials that count against `metric`, worst first, such as `errors("rank1", {"yaw": 60})`.

        A pose names the bin that it lies in. Without `named`, images are row numbers only.
        """
        if self.trials.is_histogram:
            raise UsageError("These scores were gathered in histograms, which keep no single pairs.")
        metric = metric or self.main_metric
        table, wrong = self._judged(metric, threshold)
        for name, value in (group or {}).items():
            side, column = self._grouping.side(name)
            wrong = wrong & self.images.members(column, value)[table[side].to_numpy()]
        table = table[wrong]
        if metric == "fpir":
            gap = table["rival_score"]
        elif metric in _SEARCH_METRICS:
            gap = table["rival_score"] - table["score"]
        else:
            gap = (table["score"] - table.get("threshold", self._threshold(threshold))).abs()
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
        figures = self.overall["value"].to_dict()
        if self.folds:
            figures |= {"accuracy": self.folds.mean, "accuracy_standard_error": self.folds.standard_error}
        if self.trials.development is not None:
            figures["hter"] = float(np.mean(self.curve.at(_curve(self.trials.development).eer_threshold)))
        return {name: float(value) for name, value in figures.items()}

    def operating_points(self) -> pd.DataFrame:
        """FMR and FNMR at the usual false match rates, and at the pipeline's calibrated threshold."""
        chosen = self.threshold_curve
        targets = {
            self.options.fmr,
            *(10.0**-n for n in range(1, 10) if 10**n <= max(chosen.non_mated, 1000)),
        }
        points = [("target", rate, chosen.threshold_at(rate)) for rate in sorted(targets, reverse=True)]
        if self.about.get("calibrated_threshold") is not None:
            points.append(
                ("pipeline", self.about["calibrated_fmr"] or np.nan, self.about["calibrated_threshold"])
            )
        table = pd.DataFrame(points, columns=["source", "target_fmr", "threshold"])
        table[["fmr", "fnmr"]] = [self.acquired_curve.at(threshold) for threshold in table["threshold"]]
        table["frr"] = [self.curve.at(threshold)[1] for threshold in table["threshold"]]
        enough = table["target_fmr"] * chosen.non_mated >= rates.FEWEST_FALSE_MATCHES
        return table.assign(supported=enough & (self.acquired_curve.mated >= rates.FEWEST_TRIALS))

    @cached_property
    def breakdowns(self) -> dict[str, pd.DataFrame]:
        """The rates that a report holds: by yaw, yaw × pitch, gallery yaw × yaw, and the chosen columns."""
        groupings = [
            ("yaw",),
            ("yaw", "pitch"),
            ("gallery_yaw", "yaw"),
            *((name,) for name in self.options.by),
        ]
        return {",".join(by): self.rates(*by) for by in groupings} if self._trials else {}

    @property
    def notes(self) -> list[str]:
        """What a reader must know before quoting these figures."""
        return summary.notes(self.about, self._trials)

    def to_dict(self) -> dict[str, Any]:
        """What `report.json` and `--json` hold."""
        return summary.as_json(self)

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)

    def _threshold(self, threshold: float | None) -> float:
        return self.threshold if threshold is None else threshold

    @cached_property
    def _impostors(self) -> np.ndarray:
        """The non-mated searches. Without strangers, each probe stands in, with its own person left out."""
        strangers = self.searches["reference"].to_numpy() < 0
        return np.asarray(self.images.acquired[self.searches["probe"]] & (strangers | ~strangers.any()))

    @cached_property
    def _mated(self) -> pd.DataFrame:
        return self.comparisons[self.comparisons["mated"]]

    @cached_property
    def _non_mated(self) -> pd.DataFrame:
        return self.comparisons[~self.comparisons["mated"] & self.comparisons["acquired"]]

    def _judged(self, metric: str, threshold: float | None) -> tuple[pd.DataFrame, np.ndarray]:
        """The trials of a rate, and which of them went wrong."""
        if metric not in self.available:
            raise UsageError(
                f"{self.trials.protocol} has no {metric!r}; choose from {', '.join(self.available)}."
            )
        cut = self._threshold(threshold)
        if metric == "fpir":
            table = self.searches[self._impostors]
            wrong = table["rival_score"] >= self.open_set_threshold
        elif metric in _SEARCH_METRICS:
            table = self.searches[self.searches["reference"] >= 0]
            table = table[self.images.acquired[table["probe"]]] if metric == "rank1_acquired" else table
            wrong = table["rank"] > (5 if metric == "rank5" else 1)
            wrong |= metric == "fnir" and table["score"] < self.open_set_threshold
        elif metric in ("accuracy", "auc", "eer"):
            table = self.comparisons
            cuts = table["threshold"] if metric == "accuracy" else self.curve.eer_threshold
            wrong = (table["score"] >= cuts) != table["mated"]
        elif metric == "fmr":
            table = self._non_mated
            wrong = table["score"] >= cut
        else:
            table = self._mated[self._mated["acquired"]] if metric == "fnmr" else self._mated
            wrong = ~table["acquired"] if metric == "fta" else ~(table["score"] >= cut)
        return table, wrong.to_numpy()

    @cached_property
    def _grouping(self) -> Grouping:
        return Grouping(self.images, self.trials)

    def _labelled(
        self,
        metric: str,
        table: pd.DataFrame,
        groups: pd.DataFrame,
        by: Sequence[str],
        threshold: float | None,
    ) -> pd.DataFrame:
        """Name the groups, and flag the rates that rest on too little."""
        if self.trials.is_histogram:
            table["people"] = self._grouping.count_people(groups, by)
        supported = (table["trials"] >= rates.FEWEST_TRIALS) & (table["people"] >= rates.FEWEST_PEOPLE)
        if metric in ("fmr", "fpir"):
            supported &= table["trials"] * getattr(self.options, metric) >= rates.FEWEST_FALSE_MATCHES
        elif metric == "fnir":
            supported &= self.open_set_curve.non_mated * self.options.fpir >= rates.FEWEST_FALSE_MATCHES
        elif metric in ("fnmr", "frr") and threshold is None and self.options.threshold is None:
            supported &= self.threshold_curve.non_mated * self.options.fmr >= rates.FEWEST_FALSE_MATCHES
        table = table.assign(metric=metric, supported=supported)[rates.COLUMNS]
        return pd.concat([groups, table], axis=1)[(table["trials"] > 0) | (not by)]


def _curve(table: pd.DataFrame) -> Curve:
    return Curve.of(table["score"], table["mated"], table.get("count"))
