"""Trials sorted into groups by their images' poses or columns, and tied to people for resampling."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from dfr.errors import UsageError
from dfr.evaluation.images import Images
from dfr.evaluation.rates import COLUMNS, Sample
from dfr.evaluation.resampling import deal_people, pair_draws
from dfr.evaluation.trials import Trials
from dfr.store.selection import MEASURED

HISTOGRAM_UNITS = 10
STRANGERS = "strangers"
# These describe a photo, or name one person, so a group has no strangers of its own.
_NOT_KINDS = {"subject", "path", "status", *MEASURED, "label_yaw", "label_pitch", "label_roll"}


def side_of(images: Images, name: str) -> tuple[str, str]:
    """The image of a trial that `name` speaks of, and its column."""
    if name in images.table:
        return "probe", name
    if name.startswith("gallery_"):
        return "reference", name.removeprefix("gallery_")
    return "probe", name.removeprefix("probe_")


def is_kind_of_person(images: Images, name: str) -> bool:
    """Whether the groups under `name`, such as `sex`, are tested against their own strangers.

    People of one group look more alike, so strangers from outside it would hide most of its false matches.
    """
    return name in images.table and name not in _NOT_KINDS


def histogram_units(images: Images) -> np.ndarray:
    """Each image's resampling unit in a histogram, where every unit costs memory."""
    return deal_people(images.person, images.selected & (images.person >= 0), HISTOGRAM_UNITS)


def _renumbered(numbers: np.ndarray, limit: int) -> tuple[np.ndarray, np.ndarray]:
    """Each number's rank among the distinct ones, and those. All lie below `limit`."""
    if limit > len(numbers):
        return pd.factorize(numbers, sort=True)
    occurs = np.zeros(limit, bool)
    occurs[numbers] = True
    return (np.cumsum(occurs) - 1)[numbers], np.flatnonzero(occurs)


class Grouping:
    def __init__(self, images: Images, trials: Trials) -> None:
        self._images, self._trials = images, trials
        used = np.zeros(len(images.person), bool)
        used[trials.comparisons["probe"]] = used[trials.comparisons["reference"]] = True
        if trials.searches is not None:
            used[trials.searches["probe"]] = True
        self._person = self._linked_people() if (images.person[used] < 0).any() else images.person
        self._unit = histogram_units(images) if trials.is_histogram else deal_people(self._person, used)
        self.units = int(self._unit.max()) + 1

    def side(self, name: str) -> tuple[str, str]:
        if self._trials.is_histogram and name not in (
            "yaw",
            "pitch",
            "gallery_yaw",
            *self._images.options.by,
        ):
            raise UsageError(f"These scores were gathered in histograms; evaluate again by {name!r}.")
        if name in (*COLUMNS, STRANGERS):
            raise UsageError(f"{name!r} is also a column of the results; ask for 'probe_{name}'.")
        return side_of(self._images, name)

    def within(self, by: Sequence[str]) -> list[str]:
        """The columns in which a stranger must agree with the probe, unless `by` splits the gallery too."""
        return [name for name in by if is_kind_of_person(self._images, name) and f"gallery_{name}" not in by]

    def own_strangers(self, table: pd.DataFrame, columns: Sequence[str]) -> np.ndarray:
        """Marks the mated pairs, and the others whose two images agree in all `columns`."""
        probe, reference = (table[side].to_numpy() for side in ("probe", "reference"))
        numbers = (self._images.groups(self.side(name)[1])[0] for name in columns)
        return table["mated"].to_numpy() | np.all(
            [each[probe] == each[reference] for each in numbers], axis=0
        )

    def sample(self, table: pd.DataFrame, by: Sequence[str]) -> tuple[Sample, pd.DataFrame]:
        """The trials in groups, and a table that names each group."""
        probe, reference = (table[side].to_numpy(np.intp) for side in ("probe", "reference"))
        if reference.min(initial=0) < 0:
            reference = np.where(reference < 0, probe, reference)
        group, names = self._number({"probe": probe, "reference": reference}, by)
        counts = table["count"].to_numpy(float) if "count" in table else np.ones(len(table))
        first = self._unit[probe]
        # A search, or a histogram's row, depends on many gallery people at once.
        second = first if self._trials.is_histogram or "rank" in table else self._unit[reference]
        return Sample(
            group, counts, self._person[probe], first, second, self.units, pair_draws(self.units)
        ), names

    def count_people(self, groups: pd.DataFrame, by: Sequence[str]) -> np.ndarray:
        """The people among the images of each group's probe side, for histograms, which do not name them."""
        by = [name for name in by if self.side(name)[0] == "probe"]
        rows = np.flatnonzero(self._images.selected & (self._person >= 0))
        group, names = self._number({"probe": rows}, by)
        names["people"] = pd.Series(self._person[rows]).groupby(group).nunique()
        return (groups.merge(names, "left", on=by) if by else names)["people"].to_numpy()

    def _number(self, rows: dict[str, np.ndarray], by: Sequence[str]) -> tuple[np.ndarray, pd.DataFrame]:
        if not by:
            return np.zeros(len(rows["probe"]), np.int64), pd.DataFrame(index=[0])
        numbers, tables = [], []
        for name in by:
            side, column = self.side(name)
            number, names = self._images.groups(column)
            numbers.append(number[rows[side]])
            tables.append(names.add_prefix(name.removesuffix(column)))
        sizes = [len(names) for names in tables]
        group, used = _renumbered(np.ravel_multi_index(numbers, sizes), math.prod(sizes))
        parts = (
            t.iloc[i].reset_index(drop=True)
            for t, i in zip(tables, np.unravel_index(used, sizes), strict=True)
        )
        return group.astype(np.int64, copy=False), pd.concat(parts, axis=1)

    def _linked_people(self) -> np.ndarray:
        """Unlabelled images are one person where mated pairs link them."""
        person, table = self._images.person, self._trials.comparisons.query("mated")
        links = sparse.coo_array((table["mated"], (table["probe"], table["reference"])), (len(person),) * 2)
        linked, rows = sparse.csgraph.connected_components(links)[1], self._images.in_order(person < 0)
        numbers = person.copy()
        numbers[rows] = person.max() + 1 + pd.factorize(linked[rows])[0]
        return numbers
