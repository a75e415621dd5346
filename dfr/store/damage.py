"""Finding missing and corrupt chunks, and clearing the way for extraction to fill them again."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from dfr import locations
from dfr.status import Status
from dfr.store import schema
from dfr.store.output import DamagedStoreError
from dfr.store.reading import Store
from dfr.store.schema import Role
from dfr.store.writing import Writer

_READERS = 8


class Damage(NamedTuple):
    """`rows` is None where a variable's metadata, or a list of pairs, is what is damaged."""

    variable: str
    rows: slice | None


Check = Callable[[list[Damage]], list[Damage]]


def find_damage(store: Store, check: Check | None = None) -> list[Damage]:
    """Read every chunk that should exist, or have `check` do it. The store must be opened to salvage."""
    places = list(_places(store))
    found = check(places) if check else damaged_among(store, places)
    return [Damage("status", chunk) for chunk in store.lost_status] + found


def damaged_among(store: Store, places: list[Damage]) -> list[Damage]:
    def is_damaged(place: Damage) -> bool:
        try:
            if place.rows is not None:
                store.read(place.variable, place.rows)
            elif place.variable.startswith(f"{schema.PAIRS}/"):
                store.pairs(place.variable.partition("/")[2])
            elif store.attrs["state"]:
                return not store.has_document(place.variable)
        except DamagedStoreError:
            return True
        return False

    with ThreadPoolExecutor(_READERS if locations.is_remote(store.url) else 2) as readers:
        return [place for place, bad in zip(places, readers.map(is_damaged, places), strict=True) if bad]


def _places(store: Store) -> Iterator[Damage]:
    yield from (Damage(name, None) for name in store.documents)
    for name in store.variables:
        yield from (Damage(name, chunk) for chunk in store.chunks(name))


def repair(writer: Writer, check: Check | None = None) -> list[Damage]:
    """Make the rows of damaged chunks pending, and blank damaged labels for the source to refill.

    A row that lost its path is left vacant: not erased, with an empty path.
    """
    damage = find_damage(writer, check)
    if not damage:
        return damage
    writer.attrs.pop("listed_shards", None)
    writer.commit()
    for name, chunk in sorted(damage, key=lambda place: place.variable == "status"):
        if chunk is None:
            if name.startswith(f"{schema.PAIRS}/"):
                writer.drop(name)
            continue
        rows = np.arange(chunk.start, chunk.stop)
        if name == "status":
            erased = writer.read("path", chunk) == ""
            with writer.rewriting():
                writer.put(name, rows, np.where(erased, Status.ERASED, Status.PENDING))
        elif writer.role(name) is not Role.LABEL:
            writer.withdraw(rows[writer.role(name).holds(writer.status[chunk])])
            writer.write_chunk(name, chunk, writer.blank(name, 0))
        else:
            if name in ("path", "source_index", "tar_offset", "tar_size"):
                writer.withdraw(rows[writer.status[chunk] != Status.ERASED])
                writer.write_chunk("path", chunk, writer.blank("path", 0))
            writer.write_chunk(name, chunk, writer.blank(name, 0))
    return damage
