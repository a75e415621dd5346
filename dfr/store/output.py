"""What all of dfr's Zarr outputs share: the root document, strict reads, and claiming a path."""

import json
from pathlib import Path
from typing import Any

from zarr.abc.store import Store as ZarrStore
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from dfr import locations
from dfr.datasets.folders import is_clutter
from dfr.errors import DfrError

DOCUMENT = "zarr.json"
KIND = "dfr_kind"


class DamagedStoreError(DfrError):
    """A chunk is missing, or fails its checksum."""


class _StrictStore(WrapperStore):
    """Zarr reads a missing chunk as fill values. This store raises instead."""

    async def get(self, key: str, *args: Any, **kwargs: Any) -> Any:
        value = await self._store.get(key, *args, **kwargs)
        if value is None and "/c/" in key:
            raise DamagedStoreError(f"the chunk {key} is missing")
        return value


def zarr_store(url: str, *, strict: bool = True) -> ZarrStore:
    store: ZarrStore
    if locations.is_remote(url):
        locations.filesystem(url)  # names the package to install, if one is lacking
        store = FsspecStore.from_url(url, storage_options={"use_listings_cache": False})
    else:
        store = LocalStore(url)
    return _StrictStore(store) if strict else store


def read_root(url: str) -> dict[str, Any] | None:
    """The root group's Zarr document, if there is one."""
    location = locations.join(url, DOCUMENT)
    try:
        return json.loads(locations.read_bytes(location))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except ValueError as error:
        raise DamagedStoreError(f"{location} is damaged. Restore it, or start a new output.") from error


def write_root(url: str, document: dict[str, Any]) -> None:
    data = json.dumps(document, sort_keys=True).encode()
    locations.write_bytes(locations.join(url, DOCUMENT), data, private=False, durable=True)


def kind_of(url: str) -> str | None:
    return (read_root(url) or {}).get("attributes", {}).get(KIND)


def contents(url: str) -> list[str]:
    """What a folder holds, apart from clutter and what a killed writer leaves."""
    leftovers = (locations.PARTIAL, ".zarr.lock")
    return [name for name in locations.children(url) if not (is_clutter(name) or name.endswith(leftovers))]


def claim(url: str, kind: str, *, shared: bool = False) -> bool:
    """Make sure that `url` is free or holds dfr's own `kind` of output, and say whether it does."""
    if kind_of(url) == kind:
        return True
    claim_empty_folder(url, shared=shared)
    return False


def claim_empty_folder(url: str, *, shared: bool = False) -> None:
    """Create a folder that only its owner can enter, unless `shared`."""
    if contents(url) or (locations.exists(url) and not locations.is_folder(url)):
        raise DfrError(f"{url} holds something else, which dfr will not overwrite. Choose another output.")
    if not locations.is_remote(url):
        Path(url).mkdir(parents=True, exist_ok=True)
        if not shared:
            Path(url).chmod(0o700)
