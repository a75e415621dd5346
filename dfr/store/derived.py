"""The one list of what dfr has made from a store, which is where `forget` looks.

The list is a hidden folder beside the store, with a small file for each output, so adding one needs no lock.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from dfr import locations
from dfr.errors import DfrError
from dfr.store import schema
from dfr.store.output import DERIVED, kind_of
from dfr.store.reading import SavedDataset, Store

# An "export" is only named by `forget`. In a "probe table" or a "gallery table", one side is the store's.
TableKind = Literal["clusters", "manifest", "table", "probe table", "gallery table"]
Kind = Literal["matches", "audit", "report", "comparison", "store", "export", "faces", "overlap", TableKind]


class Output(NamedTuple):
    kind: Kind
    url: str


def register(store: Store, kind: Kind, url: str) -> None:
    """Note an output before it is written. Whoever cannot write beside the store leaves no note."""
    _refuse_place_of_run(store, kind, url)
    if isinstance(store, SavedDataset) and (origin := store.attrs.get(schema.OPENED_FROM)):
        with suppress(DfrError):  # so that an erasure in its store reaches this output too
            register(Store(origin["url"]), "store", store.url)
    entry = json.dumps({"kind": kind, "url": url, "store": store.url}).encode()
    folder = _folder(store)
    location = locations.join(folder, f"{hashlib.sha256(entry).hexdigest()[:32]}.json")
    with suppress(OSError):
        if not locations.is_remote(folder):
            Path(folder).mkdir(Path(store.url).stat().st_mode & 0o777, exist_ok=True)
        if not locations.exists(location):
            locations.write_bytes(location, entry, private=False)


@contextmanager
def deriving(stores: Iterable[Store], kind: Kind, url: str, files: Iterable[str]) -> Iterator[None]:
    """Around the writing of `files` in the folder `url`, from what was read of `stores` since they opened.

    `forget` changes a store before it reads the list. So either it finds these files whole, or this finds
    the store changed, deletes them and raises.
    """
    stores = list(stores)
    for store in stores:
        register(store, kind, url)
        store.check_unchanged()
    try:
        yield
    finally:
        try:
            for store in stores:
                store.check_unchanged()
        except DfrError:
            for name in files:
                locations.remove(locations.join(url, name))
            raise


def registered(store: Store) -> list[Output]:
    """The noted outputs that still exist. A copy of a store does not own those of its original."""
    folder, outputs = _folder(store), []
    for name in locations.children(folder):
        if name.endswith(".json"):
            entry = json.loads(locations.read_bytes(locations.join(folder, name)))
            places = _places(entry["url"], entry["store"], store.url)
            outputs += [Output(entry["kind"], place) for place in places if locations.exists(place)]
    return list(dict.fromkeys(outputs))


def _refuse_place_of_run(store: Store, kind: Kind, url: str) -> None:
    """A run's own report, matches and audit are taken to be of its store, so a changed Dataset has none."""
    run = store.url.removesuffix(f"/{schema.RUN_STORE}")
    if store.difference and url in (run, f"{run}/matches.zarr", f"{run}/audit") and kind != "comparison":
        raise DfrError(
            f"{url} is for the results of the run itself, from which this Dataset differs. "
            "Choose another output."
        )


def _folder(store: Store) -> str:
    return locations.join(locations.parent(store.url), f".{Path(store.url).name}{DERIVED}")


def _places(output: str, store_then: str, store_now: str) -> list[str]:
    if store_then == store_now:
        return [output]
    places = [] if kind_of(store_then) == schema.SIGNATURES else [output]
    # What lay in the store's own folder has moved, or been copied, with it.
    if f"{output}/".startswith(f"{(folder := locations.parent(store_then))}/"):
        places.append(locations.parent(store_now) + output.removeprefix(folder))
    return places
