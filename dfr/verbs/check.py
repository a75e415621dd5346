"""`dfr.check`."""

from dataclasses import dataclass

from dfr import locations
from dfr.errors import DfrError
from dfr.status import Status
from dfr.store import matches
from dfr.store.damage import find_damage
from dfr.store.output import kind_of
from dfr.store.reading import Store, find_store
from dfr.words import count


@dataclass(repr=False)
class Checkup:
    """`problems` are damage. `notes` are about work that is unfinished or stale."""

    checked: list[str]
    problems: list[str]
    notes: list[str]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        verdict = [f"{url} is intact." for url in self.checked] if self.ok else self.problems
        return "\n".join([*verdict, *self.notes])


def check(store: locations.Location) -> Checkup:
    """Read every chunk of a store, a match result, or both in a run's folder. Changes nothing.

    >>> dfr.check(run).ok
    True
    """
    url, checkup = locations.absolute(store), Checkup([], [], [])
    if kind_of(url) == matches.MATCHES:
        _check_matches(url, checkup)
        return checkup
    _check_store(Store(find_store(url), salvage=True), checkup)
    if kind_of(beside := locations.join(url, matches.RUN_MATCHES)) == matches.MATCHES:
        _check_matches(beside, checkup)
    return checkup


def _check_store(store: Store, checkup: Checkup) -> None:
    checkup.checked.append(store.url)
    damage = find_damage(store)
    for name, rows in damage:
        place = f" in rows {rows.start} to {rows.stop - 1}" if rows else ""
        checkup.problems.append(f"{store.url}: {name} is missing or damaged{place}.")
    if damage:
        checkup.notes.append("Running `dfr extract` again, with the store's source, repairs it.")
    elif not store.attrs["state"] or (store.status == Status.PENDING).any():
        pending = count(int((store.status == Status.PENDING).sum()), "image")
        checkup.notes.append(f"{store.url} is unfinished, with {pending} to go. `dfr extract` carries on.")


def _check_matches(url: str, checkup: Checkup) -> None:
    checkup.checked.append(url)
    result = matches.Result(url)
    damaged = [
        name
        for name in result.documents
        if not all(result.is_intact(name, key) for key in result.chunks(name))
    ]
    checkup.problems += [f"{url}: chunks of {name} are missing or damaged." for name in damaged]
    if damaged:
        checkup.notes.append("Running `dfr match` again repairs it.")
    elif checkup.ok:
        try:
            from dfr.store.matches_dataset import open_matches

            open_matches(url)
        except DfrError as error:
            checkup.notes.append(str(error))
