"""From scores to decisions: the curves, the thresholds, and which trials go wrong at them."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from dfr.errors import DfrError, UsageError
from dfr.evaluation import rates
from dfr.evaluation.curves import Curve
from dfr.evaluation.images import Images
from dfr.evaluation.metrics import FoldAccuracy, cumulative_match, fold_accuracy
from dfr.evaluation.notes import NO_LABELS
from dfr.evaluation.rates import METRICS
from dfr.evaluation.trials import Trials
from dfr.matching.chance import POSE_PAIRS, pose_pair, thresholds_by_pose

SEARCH_METRICS = ("rank1", "rank1_acquired", "rank5", "rank10", "fpir", "fnir")
THRESHOLD_METRICS = ("fmr", "fnmr", "frr", "tar")
_RANKS = {"rank5": 5, "rank10": 10}


class JudgedTrials:
    """`about` says where the trials came from. Unlabelled images have none, only outcomes and poses."""

    def __init__(self, images: Images, trials: Trials | None, about: dict[str, Any]) -> None:
        self.images, self.about, self.options = images, about, images.options
        self.protocol = trials.protocol if trials else None
        self._trials = trials

    @property
    def trials(self) -> Trials:
        if self._trials is None:
            raise DfrError(f"There are no accuracy figures: {NO_LABELS}.")
        return self._trials

    @cached_property
    def acquired(self) -> np.ndarray:
        """Which rows have a signature. One that stands for a template has if any of its images has."""
        if not self.trials.pooled:
            return np.asarray(self.images.acquired)
        acquired = np.zeros(len(self.images.acquired), bool)
        for table in (self.trials.comparisons, self.trials.development):
            if table is not None:
                acquired[table.loc[table["score"] > -np.inf, ["probe", "reference"]].to_numpy()] = True
        return acquired

    @cached_property
    def comparisons(self) -> pd.DataFrame:
        """The scored pairs. Where a pair has no order, its probe is the face that is turned further."""
        table = self.trials.comparisons
        probe, reference = table["probe"].to_numpy(), table["reference"].to_numpy()
        if self.trials.unordered:
            swap = self.images.turn[reference] > self.images.turn[probe]
            table = table.assign(
                probe=np.where(swap, reference, probe), reference=np.where(swap, probe, reference)
            )
        acquired = self.acquired[probe] & self.acquired[reference]
        return table.assign(acquired=acquired)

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
        absent = set(SEARCH_METRICS) if self.trials.searches is None else set()
        absent |= {name for name, rank in _RANKS.items() if (self.trials.gallery_size or 0) <= rank}
        absent |= {"accuracy"} if "threshold" not in self.trials.comparisons else set()
        return [name for name in METRICS if name not in absent]

    @property
    def main_metric(self) -> str:
        """The metric that was asked for, or else the one that papers quote for this protocol."""
        return next(
            name for name in (self.options.metric, "rank1", "accuracy", "frr") if name in self.available
        )

    @property
    def leading_metrics(self) -> list[str]:
        """What a report shows first. FRR leads rank-1, which stays perfect after matches are rejected."""
        if self.main_metric == "rank1" != self.options.metric and self.threshold_is_supported:
            return ["frr", "rank1"]
        return [self.main_metric]

    @property
    def threshold_is_supported(self) -> bool:
        enough = self.threshold_curve.non_mated * self.options.fmr >= rates.FEWEST_FALSE_MATCHES
        return enough or self.options.threshold is not None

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
        table, acquired = self.trials.development, self.acquired
        if table is None:
            return self.acquired_curve
        return _curve(table[acquired[table["probe"]] & acquired[table["reference"]]])

    @cached_property
    def threshold(self) -> float:
        """The threshold for all poses together, which the curves mark."""
        if self.options.threshold is not None:
            return self.options.threshold
        return self.threshold_curve.threshold_at(self.options.fmr)

    @cached_property
    def pose_thresholds(self) -> pd.DataFrame:
        """The threshold that each pair of poses is judged at, and the non-mated pairs that it rests on.

        Strangers score higher in like poses, so one threshold would reject most turned faces. A pair of
        poses with too few strangers has no threshold of its `own`, and takes that of all poses.
        """
        table, acquired = self.trials.development, self.acquired
        if table is None:
            table, poses = self._non_mated, self._non_mated_poses
        else:
            table = table[~table["mated"] & acquired[table["probe"]] & acquired[table["reference"]]]
            poses = self._poses(table)
        counts = table["count"].to_numpy() if "count" in table else None
        pairs = np.bincount(poses, counts, len(POSE_PAIRS)).astype(int)
        own = np.full(len(POSE_PAIRS), np.nan)
        if self.options.threshold is None and not self.options.one_threshold and np.count_nonzero(pairs) > 1:
            own = thresholds_by_pose(table["score"].to_numpy(), poses, self.options.fmr, counts)
        cuts = np.where(np.isnan(own), self.threshold, own)
        if counts is not None:  # a bin is accepted or refused whole
            edges = self.acquired_curve.thresholds
            cuts = np.where(np.isnan(own), cuts, edges[np.searchsorted(edges[:-1], cuts)])
        columns = {"threshold": cuts, "own": ~np.isnan(own), "non_mated_pairs": pairs}
        return pd.DataFrame(columns, pd.Index(POSE_PAIRS, name="poses"))

    @property
    def is_judged_by_pose(self) -> bool:
        return bool(self.pose_thresholds["own"].any())

    def thresholds_of(self, table: pd.DataFrame) -> np.ndarray:
        """The threshold of each of some comparisons."""
        return np.asarray(self.pose_thresholds["threshold"].to_numpy()[self.pose_pairs(table)])

    def pose_pairs(self, table: pd.DataFrame) -> np.ndarray:
        """Each comparison's row of `pose_thresholds`."""
        return self._non_mated_poses if table is self._non_mated else self._poses(table)

    @cached_property
    def open_set_curve(self) -> Curve:
        """FPIR (`accepted`) against FNIR (`rejected`)."""
        mated = self._enrolled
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

    @property
    def fold_figures(self) -> dict[str, float]:
        if not self.folds:
            return {}
        return {
            "accuracy": self.folds.mean,
            "accuracy_standard_error": self.folds.standard_error,
            "accuracy_standard_deviation": self.folds.standard_deviation,
        }

    @property
    def hter(self) -> float | None:
        """The mean of the two error rates at the development people's EER threshold, if there are any."""
        table = self.trials.development
        return None if table is None else float(np.mean(self.curve.at(_curve(table).eer_threshold)))

    def cmc(self) -> pd.Series:
        """The share of probes whose own person is within each rank."""
        size = self.trials.gallery_size or 1
        at = np.unique(np.r_[1 : min(size, 50) + 1, np.geomspace(1, size, 60).round().astype(int)])
        ranks = self._enrolled["rank"]
        return pd.Series(cumulative_match(ranks, at), pd.Index(at, name="rank"), name="rate")

    def operating_points(self) -> pd.DataFrame:
        """FMR and FNMR under one threshold for all poses: the usual rates', the user's, the pipeline's."""
        chosen = self.threshold_curve
        targets = {
            self.options.fmr,
            *(10.0**-n for n in range(1, 10) if 10**n <= max(chosen.non_mated, 1000)),
        }
        points = [("target", rate, chosen.threshold_at(rate)) for rate in sorted(targets, reverse=True)]
        if self.options.threshold is not None:
            points.insert(0, ("given", np.nan, self.options.threshold))
        if self.about.get("calibrated_threshold") is not None:
            points.append(
                ("pipeline", self.about["calibrated_fmr"] or np.nan, self.about["calibrated_threshold"])
            )
        table = pd.DataFrame(points, columns=["source", "target_fmr", "threshold"])
        table[["fmr", "fnmr"]] = [self.acquired_curve.at(threshold) for threshold in table["threshold"]]
        table["frr"] = [self.curve.at(threshold)[1] for threshold in table["threshold"]]
        enough = table["target_fmr"].fillna(table["fmr"]) * chosen.non_mated >= rates.FEWEST_FALSE_MATCHES
        return table.assign(supported=enough & (self.acquired_curve.mated >= rates.FEWEST_TRIALS))

    def accept_rates(self) -> pd.DataFrame:
        """TAR at each power of ten of FAR that the pairs can show. A pair without a face scores lowest."""
        curve, table = self.curve, self.trials.development
        chosen = curve if table is None else _curve(table)
        choose = chosen.threshold_nearest if self.reads_nearest_point else chosen.threshold_at
        targets = [10.0**-n for n in range(6, 0, -1) if 10**n <= max(chosen.non_mated, 10)]
        points = pd.DataFrame({"target_far": targets, "threshold": list(map(choose, targets))})
        far, frr = np.transpose([curve.at(threshold) for threshold in points["threshold"]])
        enough = points["target_far"] * chosen.non_mated >= rates.FEWEST_FALSE_MATCHES
        return points.assign(far=far, tar=1 - frr, supported=enough & (curve.mated >= rates.FEWEST_TRIALS))

    @property
    def reads_nearest_point(self) -> bool:
        """Whether TAR is read as IJB's script reads it, which holds for lists of pairs of templates."""
        return self.trials.pooled and self.trials.searches is None

    def open_set_points(self) -> pd.DataFrame:
        """The share of enrolled people who are named (TPIR), at the usual rates of strangers named (FPIR)."""
        curve, targets = self.open_set_curve, sorted({0.01, 0.1, self.options.fpir})
        points = pd.DataFrame({"target_fpir": targets, "threshold": list(map(curve.threshold_at, targets))})
        fpir, fnir = np.transpose([curve.at(threshold) for threshold in points["threshold"]])
        enough = points["target_fpir"] * curve.non_mated >= rates.FEWEST_FALSE_MATCHES
        return points.assign(
            fpir=fpir, tpir=1 - fnir, supported=enough & (curve.mated >= rates.FEWEST_TRIALS)
        )

    @cached_property
    def _enrolled(self) -> pd.DataFrame:
        """The searches for someone in the gallery."""
        enrolled = self.searches["reference"] >= 0
        return self.searches if enrolled.all() else self.searches[enrolled]

    @cached_property
    def _impostors(self) -> np.ndarray:
        """The non-mated searches. Without strangers, each probe stands in, with its own person left out."""
        strangers = self.searches["reference"].to_numpy() < 0
        return np.asarray(self.acquired[self.searches["probe"]] & (strangers | ~strangers.any()))

    @cached_property
    def _mated(self) -> pd.DataFrame:
        return self.comparisons[self.comparisons["mated"]].reset_index(drop=True)

    @cached_property
    def _non_mated(self) -> pd.DataFrame:
        table = self.comparisons
        return table[~table["mated"] & table["acquired"]].reset_index(drop=True)

    @cached_property
    def _non_mated_poses(self) -> np.ndarray:
        return self._poses(self._non_mated)

    def _poses(self, table: pd.DataFrame) -> np.ndarray:
        return pose_pair(*(self.images.yaw[table[side].to_numpy()] for side in ("probe", "reference")))

    def _judged(self, metric: str) -> tuple[pd.DataFrame, np.ndarray]:
        """The trials of a rate, and which of them went wrong."""
        if metric not in self.available:
            raise UsageError(
                f"{self.trials.protocol} has no {metric!r}; choose from {', '.join(self.available)}."
            )
        if metric == "fpir":
            table = self.searches[self._impostors]
            wrong = table["rival_score"] >= self.open_set_threshold
        elif metric in SEARCH_METRICS:
            table = self._enrolled
            table = table[self.acquired[table["probe"]]] if metric == "rank1_acquired" else table
            wrong = table["rank"] > _RANKS.get(metric, 1)
            wrong |= metric == "fnir" and table["score"] < self.open_set_threshold
        elif metric in ("accuracy", "auc", "eer"):
            table = self.comparisons
            cuts = table["threshold"] if metric == "accuracy" else self.curve.eer_threshold
            wrong = (table["score"] >= cuts) != table["mated"]
        elif metric == "fmr":
            table = self._non_mated
            wrong = table["score"] >= self.thresholds_of(table)
        else:
            table = self._mated[self._mated["acquired"]] if metric == "fnmr" else self._mated
            wrong = ~table["acquired"] if metric == "fta" else ~(table["score"] >= self.thresholds_of(table))
        return table, wrong.to_numpy()


def _curve(table: pd.DataFrame) -> Curve:
    return Curve.of(table["score"], table["mated"], table.get("count"))
