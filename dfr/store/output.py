"""What all of dfr's Zarr outputs share: the root document, strict reads, and claiming a path."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dfr import locations
from dfr.datasets.folders import is_clutter
from dfr.errors import DamagedStoreError, DfrError
from dfr.store import lock
from dfr.store.schema import RUN_STORE, SIGNATURES

if TYPE_CHECKING:  # Zarr is slow to import, and a store on a disk does without it
    import zarr
    from zarr.abc.store import Store as ZarrStore

DOCUMENT = "zarr.json"
KIND = "dfr_kind"
SEVERAL_RUNS = ".dfr.runs"
DERIVED = ".dfr.derived"  # ends the name of the list of what was made from a store
GROUP = {"zarr_format": 3, "node_type": "group", "attributes": {}}


def zarr_store(url: str, *, strict: bool = True) -> "ZarrStore":
    from zarr.storage import FsspecStore, LocalStore

    from dfr.store.strict import StrictStore

    store: ZarrStore
    if locations.is_remote(url):
        from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper

        # Left to itself, Zarr opens a session per store and never closes it.
        system, path = locations.filesystem(url)
        store = FsspecStore(AsyncFileSystemWrapper(system, asynchronous=True), path=path)
    else:
        store = LocalStore(url)
    return StrictStore(store) if strict else store


def write_whole_chunk(array: "zarr.Array", chunk: tuple[slice, ...], values: np.ndarray) -> None:
    """Replace the chunk that begins where the slices do. What `values` leaves out becomes blank."""
    # Zarr would read a chunk that is only partly given, and the old one may be damaged.
    whole = np.full(array.chunks, array.fill_value, array.dtype)
    whole[tuple(map(slice, values.shape))] = values
    starts = [part.start for part in chunk] + [0] * (array.ndim - len(chunk))
    shape = tuple(start + size for start, size in zip(starts, array.chunks, strict=True))
    padded = array.from_dict(array.store_path, array.metadata.to_dict() | {"shape": shape})
    padded.with_config({"write_empty_chunks": True})[tuple(map(slice, starts, shape, strict=True))] = whole


def root_document(attrs: dict[str, Any], documents: dict[str, Any]) -> dict[str, Any]:
    consolidated = {"kind": "inline", "must_understand": False, "metadata": documents}
    return GROUP | {"attributes": attrs, "consolidated_metadata": consolidated}


def read_root(url: str) -> dict[str, Any] | None:
    """The root group's Zarr document, if there is one."""
    location = locations.join(url, DOCUMENT)
    try:
        return json.loads(locations.read_bytes(location))
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValueError as error:
        raise DamagedStoreError(f"{location} is damaged. Restore it, or start a new output.") from error


def write_root(url: str, document: dict[str, Any]) -> None:
    data = json.dumps(document, sort_keys=True).encode()
    locations.write_bytes(locations.join(url, DOCUMENT), data, private=False, durable=True)


def kind_of(url: str) -> str | None:
    return (read_root(url) or {}).get("attributes", {}).get(KIND)


def contents(url: str) -> list[str]:
    """What a folder holds, apart from clutter, dfr's hidden files and what a killed writer leaves."""
    leftovers = (locations.PARTIAL, lock.SUFFIX, DERIVED, SEVERAL_RUNS)
    return [name for name in locations.children(url) if not (is_clutter(name) or name.endswith(leftovers))]


def runs_in(folder: str) -> list[str]:
    """The runs in a folder that holds one for each of several pipelines; none in any other."""
    # Anyone may keep runs side by side, so dfr marks the folder in which it puts them.
    if not locations.exists(locations.join(folder, SEVERAL_RUNS)):
        return []
    inside = (locations.join(folder, name) for name in contents(folder))
    return [run for run in inside if kind_of(locations.join(run, RUN_STORE)) == SIGNATURES]


def fellow_stores(url: str) -> list[str]:
    """The stores that one command made of the same photos, with other pipelines."""
    run = locations.parent(url)
    is_bucket = locations.parent(run).endswith(":/")
    fellows = [] if is_bucket else runs_in(locations.parent(run))
    return [locations.join(fellow, RUN_STORE) for fellow in fellows] if run in fellows else []


def claim(url: str, kind: str, *, shared: bool = False) -> bool:
    """Make sure that `url` is free or holds dfr's own `kind` of output, and say whether it does."""
    if kind_of(url) == kind:
        return True
    claim_empty_folder(url, shared=shared)
    return False


def refuse_if_taken(url: str) -> None:
    if contents(url) or (locations.exists(url) and not locations.is_folder(url)):
        raise DfrError(f"{url} holds something else, which dfr will not overwrite. Choose another output.")


def claim_empty_folder(url: str, *, shared: bool = False) -> None:
    """Create a folder that only its owner can enter, unless `shared`."""
    refuse_if_taken(url)
    if not locations.is_remote(url):
        Path(url).mkdir(parents=True, exist_ok=True)
        if not shared:
            Path(url).chmod(0o700)
