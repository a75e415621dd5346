"""A store's images as the evaluation sees them: people, poses and groups."""

import copy
import math
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from dfr.errors import UsageError
from dfr.evaluation.options import Options, bin_angles, pose_columns
from dfr.status import Status
from dfr.store.selection import Selection

CLIP = "clip_file"  # a column that only a table with frames has
MOST_GROUPS = 10_000
# A numeric column with more values than this is cut into fifths.
_MOST_NUMBERS = 30


class Images:
    """`table` has a row per row of the store. `selected` marks those of the `selection`, which take part."""

    def __init__(self, table: pd.DataFrame, options: Options, selection: Selection | None = None) -> None:
        self.selection = selection or Selection.of(table)
        self.selected = np.zeros(len(table), bool)
        self.selected[self.selection.rows] = True
        self._look_at(table, options)

    def with_status(self, status: np.ndarray) -> "Images":
        """The same images as another run fared with them."""
        images = copy.copy(self)
        images._look_at(self.table.assign(status=status), self.options)
        return images

    def under(self, options: Options) -> "Images":
        _ = self.person  # worked out once for all copies
        images = copy.copy(self)
        images._look_at(self.table, options)
        return images

    def _look_at(self, table: pd.DataFrame, options: Options) -> None:
        self.table, self.options = table, options
        self.status = table["status"].to_numpy()
        self.acquired = self.status == Status.OK
        self.pose_columns = pose_columns(table, self.selected, options.pose)
        self.yaw, self.pitch = (table[self.pose_columns[angle]].to_numpy() for angle in ("yaw", "pitch"))
        if self.selection.is_forecast:  # the photos among the views may have no label
            self.yaw, self.pitch = (
                np.where(np.isnan(angles), table[name], angles)
                for name, angles in (("yaw", self.yaw), ("pitch", self.pitch))
            )
        self._groups: dict[str, tuple[np.ndarray, pd.DataFrame]] = {}
        vars(self).pop("turn", None)

    def by_path(self, rows: np.ndarray) -> np.ndarray:
        """Rows in the order of their paths.

        Row numbers tell a store's history of additions and erasures. Ties and samples follow this order
        instead, so that the same photos always give the same figures.
        """
        rows = rows[np.argsort(self.table["source_index"].to_numpy()[rows], kind="stable")]
        paths = self.table["path"].iloc[rows]
        return rows if paths.is_monotonic_increasing else rows[paths.argsort(kind="stable").to_numpy()]

    @cached_property
    def place(self) -> np.ndarray:
        """Each selected image's place in the order of their paths."""
        place = np.full(len(self.table), -1)
        place[self.by_path(self.selection.rows)] = np.arange(len(self.selection.rows))
        return place

    def in_order(self, marked: np.ndarray) -> np.ndarray:
        """The rows of the marked, selected images, in the order of their paths."""
        rows = np.flatnonzero(marked & self.selected)
        return rows[np.argsort(self.place[rows], kind="stable")]

    def most_frontal_first(self, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Rows in the order of their `groups`, and within each from the most frontal to the failed images."""
        angle = np.hypot(self.turn[rows], np.nan_to_num(self.pitch[rows]))
        return rows[np.lexsort((angle, ~self.acquired[rows], groups[rows]))]

    @cached_property
    def person(self) -> np.ndarray:
        """A number per subject, in the order of their names, and -1 for an unlabelled image."""
        subject = self.table["subject"]
        return np.asarray(pd.factorize(subject.mask(subject == ""), sort=True)[0])

    @cached_property
    def clip(self) -> np.ndarray:
        """A number from 1 that the frames of one clip share, and 0 for a photo."""
        if CLIP not in self.table:
            return np.zeros(len(self.table), np.int8)
        return np.asarray(pd.factorize(self.table[CLIP].mask(self.table[CLIP] == ""))[0] + 1)

    @cached_property
    def turn(self) -> np.ndarray:
        """How far from frontal the yaw is. An unknown pose counts as furthest."""
        return np.nan_to_num(np.abs(self.yaw), nan=np.inf)

    @property
    def pose(self) -> dict[str, str]:
        return {a: "estimated" if column == a else "labelled" for a, column in self.pose_columns.items()}

    def groups(self, name: str) -> tuple[np.ndarray, pd.DataFrame]:
        """Each image's group number under `yaw`, `pitch` or a column, and a table that names the groups."""
        if name not in self._groups:
            self._groups[name] = self._pose_bins(name) if name in self.pose_columns else self._values(name)
        return self._groups[name]

    def members(self, name: str, value: Any) -> np.ndarray:
        """Which images are in the group that holds `value`. NaN or None names those without one."""
        number, names = self.groups(name)
        if name in self.pose_columns:
            wanted = bin_angles(np.array([value], float), getattr(self.options, f"{name}_edges"))[0]
        else:
            wanted = np.flatnonzero(names[name].isna() if pd.isna(value) else names[name] == value)
        return np.isin(number, wanted) & self.selected

    def name_rows(self, trials: pd.DataFrame) -> pd.DataFrame:
        """Add the path, subject and yaw of each trial's `probe`, `reference` and `rival`."""
        added = {}
        for side in trials.columns.intersection(["probe", "reference", "rival"]):
            rows = trials[side].to_numpy()
            for name, column in (("path", "path"), ("subject", "subject"), ("yaw", self.pose_columns["yaw"])):
                added[f"{side}_{name}"] = (
                    self.table[column].iloc[rows].set_axis(trials.index).where(rows >= 0)
                )
        return trials.assign(**added)

    def failures(self, limit: int | None = None) -> pd.DataFrame:
        """The images without a signature, by row: `path`, `subject` and `cause`."""
        rows = self.by_path(np.flatnonzero(self.selected & (self.status > Status.OK)))[:limit]
        causes = [Status(status).name.lower() for status in self.status[rows]]
        return self.table.iloc[rows][["path", "subject"]].assign(cause=causes)

    def failure_counts(self) -> dict[str, int]:
        counts = np.bincount(self.status[self.selected], minlength=len(Status))
        return {
            status.name.lower(): int(counts[status])
            for status in Status
            if status > Status.OK and counts[status]
        }

    def summary(self) -> dict[str, Any]:
        """Counts of images by outcome, and the error of the estimated yaw where labels give it."""
        counts = np.bincount(self.status[self.selected], minlength=len(Status))
        summary: dict[str, Any] = {
            "images": int(counts.sum()),
            "acquired": int(counts[Status.OK]),
            "failures": self.failure_counts(),
            "people": int(np.count_nonzero(np.bincount(self.person[self.selected] + 1)[1:])),
            "unlabelled": int((self.person[self.selected] < 0).sum()),
        }
        if "label_yaw" in self.table:
            error = (self.table["yaw"] - self.table["label_yaw"])[self.selected].abs().dropna()
            if len(error):
                summary["mean_yaw_error"] = math.fsum(error.to_numpy()) / len(error)  # exact in any order
        return summary

    def pose_counts(self) -> pd.DataFrame:
        """The number of images in each bin of yaw × pitch that has any."""
        (yaw, yaws), (pitch, pitches) = self.groups("yaw"), self.groups("pitch")
        counts = np.bincount((yaw.astype(int) * len(pitches) + pitch)[self.selected])
        cells = np.flatnonzero(counts)
        return pd.DataFrame(
            {
                "yaw": yaws["yaw"].to_numpy()[cells // len(pitches)],
                "pitch": pitches["pitch"].to_numpy()[cells % len(pitches)],
                "images": counts[cells],
            }
        )

    def _pose_bins(self, name: str) -> tuple[np.ndarray, pd.DataFrame]:
        angles = (
            self.pitch if name == "pitch" else np.abs(self.yaw) if self.options.absolute_yaw else self.yaw
        )
        number, bins = bin_angles(angles, getattr(self.options, f"{name}_edges"))
        return number, bins.set_axis([name, f"{name}_from", f"{name}_to"], axis=1)

    def _values(self, name: str) -> tuple[np.ndarray, pd.DataFrame]:
        if name not in self.table:
            raise UsageError(f"There is no column {name!r}; choose from {', '.join(self.table.columns)}.")
        values = self.table[name] if self.selected.all() else self.table[name][self.selected]
        if pd.api.types.is_float_dtype(values) and values.nunique() > _MOST_NUMBERS:
            values = _fifths(values)
        if name == "status":
            values = values.map({status.value: status.name.lower() for status in Status})
        number = np.zeros(len(self.table), np.intp)
        number[self.selected], names = pd.factorize(values, sort=True, use_na_sentinel=False)
        if len(names) > MOST_GROUPS:
            raise UsageError(
                f"{name!r} has {len(names):,} values, and at most {MOST_GROUPS:,} can be listed."
            )
        return number, pd.DataFrame({name: names})


def _fifths(values: pd.Series) -> pd.Series:
    """Ranges in rising order, named with as few digits as tell their ends apart."""
    ranges, edges = pd.qcut(values, 5, duplicates="drop", retbins=True)
    spellings = (
        [np.format_float_positional(edge, digits, fractional=False, trim="-") for edge in edges]
        for digits in range(3, 18)
    )
    ends = next(ends for ends in spellings if len(set(ends)) == len(ends))
    return ranges.cat.rename_categories([f"{low} to {high}" for low, high in pairwise(ends)])
