"""What is to be erased: from the user's names, paths and condition to rows and people."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets import sweeps
from dfr.datasets.where import mentions
from dfr.errors import DfrError
from dfr.status import Status
from dfr.store import schema
from dfr.store.forgotten import Forgotten
from dfr.store.identity import Names, identities, same_photos
from dfr.store.reading import Store
from dfr.store.selection import Selection

_NOTHING_ERASED = "Nothing was erased."


@dataclass(frozen=True)
class Wanted:
    """The `asked` rows of a store, and in `rows` their exact copies too. `people` are to be kept out."""

    store: Store
    people: list[str]
    asked: np.ndarray
    rows: np.ndarray
    hashes: set[str]

    @classmethod
    def of(cls, store: Store, people: list[str], asked: np.ndarray, hashes: set[str]) -> "Wanted":
        """`hashes` are those of photos that are to go wherever they are."""
        stored = pd.Series(store.read("content_hash"))
        asked = np.union1d(asked, np.flatnonzero(pd.Series(store.read("subject")).isin(people))).astype(int)
        photos = asked[~np.isin(store.status[asked], (Status.EMPTY_FILE, Status.NOT_AN_IMAGE))]
        hashes = (hashes | set(stored[photos])) - {""}
        rows = np.union1d(asked, np.flatnonzero(stored.isin(hashes)))
        if sweeps.is_sweep(store):  # a view that is pending or out of date lacks its photo's hash
            rows = np.union1d(rows, np.flatnonzero(np.isin(store.read(sweeps.TURNED_FROM), rows)))
        return cls(store, people, asked, rows, hashes)

    def in_another(self, store: Store) -> "Wanted":
        """The same people and photos in another store."""
        same = same_photos(identities(self.store), identities(store))[self.rows]
        return Wanted.of(store, self.people, same[same >= 0], self.hashes)


def in_every_store(first: Wanted, others: list[Store]) -> list[Wanted]:
    """A photo that any of the stores files under an erased name goes from them all."""
    for found in [first.in_another(store).in_another(first.store) for store in others]:
        rows = np.union1d(first.rows, found.rows)
        first = replace(
            Wanted.of(first.store, first.people, rows, first.hashes | found.hashes), asked=first.asked
        )
    return [first, *map(first.in_another, others)]


def resolve(
    store: Store,
    subjects: list[str],
    paths: list[str],
    where: str | None,
    named_elsewhere: Callable[[str], bool],
) -> Wanted:
    """A name, path or condition that fits nothing is an error, unless it was forgotten before."""
    forgotten, stored = Forgotten(store), pd.Series(store.read("subject"))
    known = set(stored)
    for name in subjects:
        if name not in known and not forgotten.has("subject", [name])[0] and not named_elsewhere(name):
            alike = sorted(other for other in known if other.casefold() == name.casefold())
            hint = f" Did you mean {alike[0]!r}?" if alike else ""
            raise DfrError(f"{store.url} has no subject {name!r}. {_NOTHING_ERASED}{hint}")
    names = Names(store, loose=False)
    asked = [row for path in paths for row in _rows_of(names, path, store.url)]
    if where:
        rows = Selection.of(store, where).certain
        if not len(rows) and not forgotten.has("condition", [where])[0]:
            raise DfrError(f"No image of {store.url} satisfies {where!r}. {_NOTHING_ERASED}")
        asked, subjects = [*asked, *rows], [*subjects, *_people_chosen(stored, rows, where)]
    return Wanted.of(store, list(dict.fromkeys(subjects)), np.array(asked, int), set())


def _rows_of(names: Names, path: str, url: str) -> list[int]:
    spellings = path, locations.absolute_source(path)
    for spelling in spellings:
        if rows := names.faces_in(spelling, _NOTHING_ERASED.rstrip(".")):
            return rows
    if not any(map(names.was_erased, spellings)):
        raise DfrError(f"{url} has no image {path!r}. {_NOTHING_ERASED}")
    return []


def _people_chosen(subjects: pd.Series, rows: np.ndarray, where: str) -> list[str]:
    """Whom a condition means, as against single photos: it names them, or a label that divides no one."""
    labelled = subjects[subjects != ""]
    share = pd.Series(labelled.index.isin(rows), labelled.index).groupby(labelled).mean()
    about_photos = mentions(where, schema.FIXED.keys() - {"subject"}) or share.between(0, 1, "neither").any()
    return [] if about_photos and not mentions(where, ["subject"]) else share.index[share == 1].tolist()
