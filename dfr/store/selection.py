"""Which of a store's images `--where` and `--limit` choose, and the words that say so beside a result."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dfr import locations
from dfr.datasets import sweeps
from dfr.datasets.where import FALSE, TRUE, UNDECIDED, answer, check_limit
from dfr.status import Status
from dfr.store import schema
from dfr.store.reading import Store
from dfr.words import count, printable

MEASURED = frozenset(name for name, variable in schema.FIXED.items() if variable.role is schema.Role.FACE)
COLUMN, _FORECAST_COLUMN, _NOTE = "dfr_selection", "dfr_forecast", "selection.txt"


def names_the_absent(images: Any, where: str) -> bool:
    """Whether a condition spells out a label that no image has, as it does once that person is erased."""
    return bool(answer(images, where, MEASURED).unmatched)


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen `rows`, out of `available` images. An erased row is neither chosen nor counted.

    Nothing was measured in an image that failed, so a condition on a measurement cannot rule it out. Such
    rows are `undecided`, and are among `rows`: to leave them out would raise every rate.
    """

    where: str | None
    limit: int | None
    rows: np.ndarray
    undecided: np.ndarray
    available: int
    failures_left_out: int = 0
    meanings: dict[str, str] = field(default_factory=dict)
    difference: str = ""  # of the Dataset that the images are from
    is_forecast: bool = False  # whether any of the rows is a turned view

    @classmethod
    def of(
        cls, images: Any, where: str | None = None, limit: int | None = None, store: Store | None = None
    ) -> "Selection":
        """`images` is a Store, or a DataFrame of the columns of `store`."""
        store = images if isinstance(images, Store) else store
        check_limit(limit)
        status = np.asarray(images["status"])
        present = status != Status.ERASED
        if where is None:
            truth, meanings = np.full(len(status), TRUE), dict[str, str]()
        else:
            truth, meanings, _ = answer(images, where, MEASURED, status != Status.OK)
        rows = np.flatnonzero(present & (truth != FALSE))
        if limit is not None:
            rows = np.sort((store.in_order(rows) if store else rows)[:limit])
        left_out = np.count_nonzero(present & (truth == FALSE) & (status > Status.OK))
        undecided = rows[truth[rows] == UNDECIDED]
        difference = store.difference if store else ""
        counts, is_forecast = (
            (int(present.sum()), int(left_out)),
            bool(sweeps.turned_rows(images)[rows].any()),
        )
        return cls(where, limit, rows, undecided, *counts, meanings, difference, is_forecast)

    @classmethod
    def of_photos(cls, store: Store, where: str | None = None, limit: int | None = None) -> "Selection":
        """The same without a sweep's turned views, for work that would take them for further photos."""
        selection = cls.of(store, where, limit)
        real = f"{sweeps.TURNED} == 0" + f" and ({where})" * (where is not None)
        return cls.of(store, real, limit) if selection.is_forecast else selection

    @property
    def certain(self) -> np.ndarray:
        """The rows that are known to satisfy the condition."""
        return np.setdiff1d(self.rows, self.undecided, assume_unique=True)

    @property
    def is_satisfied(self) -> bool:
        """Whether any row is known to satisfy the condition."""
        return len(self.rows) > len(self.undecided)

    @property
    def is_partial(self) -> bool:
        return self.where is not None or self.limit is not None or bool(self.difference)

    @property
    def text(self) -> str:
        """The condition and the counts in a line. It is empty if nothing was asked for."""
        if self.where is None and self.limit is None:
            return self.difference
        line = f"Selected {len(self.rows):,} of {count(self.available, 'image')}"
        if self.where is not None:
            line += f" where {printable(self.where)}"
        if self.meanings:
            line += f" ({'; '.join(f'{name} is {meaning}' for name, meaning in self.meanings.items())})"
        if self.limit is not None:
            line += f", with a limit of {self.limit:,}"
        if len(self.undecided):
            line += f". That includes {len(self.undecided):,} without a signature, which it cannot rule out"
        if self.failures_left_out:
            line += f". It leaves out {count(self.failures_left_out, 'failed image')}"
        return f"{line}. {self.difference}".rstrip()

    def to_dict(self) -> dict[str, Any]:
        return {
            "where": self.where,
            "limit": self.limit,
            "selected": len(self.rows),
            "available": self.available,
            "undecided": len(self.undecided),
            "failures_left_out": self.failures_left_out,
            "text": self.text,
        }

    @property
    def _marks(self) -> dict[str, str]:
        """What must go with any file of results, by column."""
        marks = {COLUMN: self.text} if self.is_partial else {}
        return marks | {_FORECAST_COLUMN: sweeps.FORECAST} if self.is_forecast else marks

    def noted_in(self, table: Any) -> Any:
        """A DataFrame with the text and the forecast's mark as last columns. CSV has no other place."""
        return table.assign(**self._marks) if self._marks else table

    def announced(self) -> "Selection":
        """Log the text, for a command whose result is not printed."""
        if self.is_partial:
            logging.getLogger("dfr").info("%s", self.text)
        return self

    def write_note(self, out: str) -> None:
        """Put the text in the folder `out`, or beside that file. An earlier selection's note is removed."""
        url = _note_of(out)
        if self._marks:
            locations.write_bytes(url, "".join(f"{line}\n" for line in self._marks.values()).encode())
        elif locations.exists(url) and locations.read_bytes(url).startswith(
            (b"Selected ", b"From a Dataset ", b"Forecast ")
        ):
            locations.remove(url)


def remove_note_naming(out: str, people: Collection[str]) -> None:
    """A condition may spell out an erased person's name."""
    if locations.exists(url := _note_of(out)) and any(
        printable(name).encode() in locations.read_bytes(url) for name in people
    ):
        locations.remove(url)


def _note_of(out: str) -> str:
    return locations.join(out, _NOTE) if locations.is_folder(out) else f"{out}.{_NOTE}"
