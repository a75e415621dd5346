"""One run under one protocol. The report, the dashboard and notebooks all take their numbers from here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from dfr.errors import UsageError
from dfr.evaluation import differences, discard, summary, usable
from dfr.evaluation.rating import RatedTrials

_OF_JUDGING = ("fmr", "fpir", "threshold", "one_threshold", "metric", "max_frr")


class Evaluation(RatedTrials):
    """A protocol's trials and all that follows from them. It prints as the terminal's report."""

    def with_options(self, **changes: Any) -> "Evaluation":
        """The same trials under other bins, poses or thresholds. The gallery stays as it was."""
        options = replace(self.options, **changes)
        if options == self.options:
            return self
        if options.accuracy_rule != self.options.accuracy_rule:
            raise UsageError(
                "The folds' thresholds are chosen with the scores. Evaluate again for another rule."
            )
        kept = replace(self.options, **{name: getattr(options, name) for name in _OF_JUDGING})
        if self._trials and self._trials.is_histogram and options != kept:
            raise UsageError("These scores were gathered in histograms. Evaluate again for other groups.")
        images, trials = self.images.under(options), self._trials
        if trials and trials.searches is not None and images.pose != self.images.pose:
            note = (
                f"The gallery was chosen by the {self.images.pose['yaw']} pose. "
                f"`dfr evaluate --pose {options.pose}` chooses it again, and may give other figures."
            )
            trials = replace(trials, notes=[*trials.notes, note])
        changed = Evaluation(images, trials, self.about)
        if self._trials:
            same_sides = options.pose == self.options.pose or not self._trials.unordered
            shared = ["curve", "acquired_curve", "threshold_curve"] + [
                "comparisons",
                "_mated",
                "_non_mated",
            ] * same_sides
            shared += ["_non_mated_poses"] * (options.pose == self.options.pose)
            shared += ["open_set_curve", "_enrolled"] * (self._trials.searches is not None)
            vars(changed).update({name: getattr(self, name) for name in shared})
        return changed

    def prepare(self) -> None:
        """Sort and split the trials now, so that later questions are answered at once."""
        if self._trials:
            for name in {"fmr", "fnmr", "frr", "fnir"}.intersection(self.available):
                self.rates(metrics=name)
            _ = self.curve.auc, self.curve.eer, self.usable_range

    @cached_property
    def usable_range(self) -> usable.UsableRange | None:
        """The poses in which at most `max_frr` are rejected. None without labels or without poses."""
        return usable.usable_range(self)

    def ratios(
        self, by: str, metrics: Sequence[str] = differences.RATIO_METRICS, reference: Any = None
    ) -> pd.DataFrame:
        """`rates`, with each group's `ratio` to the `reference` group and its 95% interval.

        The default is the group with the most people. The best group would be so partly by luck.
        """
        return differences.group_ratios(self, by, metrics, reference)

    def discard(self, column: str = "quality") -> pd.DataFrame:
        """Error against discard: FNMR as the pairs whose poorer image is lowest in `column` are left out."""
        return discard.error_against_discard(self, column)

    def to_dict(self) -> dict[str, Any]:
        """What `report.json` and `--json` hold."""
        return summary.as_json(self)

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)
