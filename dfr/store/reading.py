"""A signature store, as it was at the moment of opening."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Union

import numpy as np

from dfr import locations
from dfr.datasets import photos, sweeps
from dfr.errors import DfrError
from dfr.faces.decode import Photo
from dfr.faces.in_memory import as_file
from dfr.matching.scoring import Patches, Scoring
from dfr.status import Status
from dfr.store import migration, schema
from dfr.store.chunks import DiskArray, ZarrArray, open_array
from dfr.store.output import DOCUMENT, KIND, DamagedStoreError, read_root
from dfr.store.schema import OPENED_FROM, Role

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from dfr.store.contents import Contents

# What a verb takes as a store: the path of a store or a run, or a Dataset that began as `dfr.open`'s.
StoreLike = Union[locations.Location, "xr.Dataset", "Store"]
Rows = slice | np.ndarray | list[int]
EVERY_ROW = slice(None)


def find_store(location: locations.Location) -> str:
    """The store at a location, which may be a run's folder."""
    url = locations.absolute(location)
    inside = locations.join(url, schema.RUN_STORE)
    return inside if read_root(url) is None and read_root(inside) is not None else url


class SavedDatasetError(DfrError):
    """xarray wrote these arrays, so only `Store.of` reads them."""


class Store:
    """Reads whole rows only: one that had no face or was unfinished at opening stays blank.

    A missing or damaged chunk raises, and so does a read after finished rows were rewritten.
    """

    difference = ""  # how a view differs from its store, as a sentence

    def __init__(self, location: locations.Location, *, salvage: bool = False) -> None:
        """With `salvage`, rows whose status cannot be read count as pending, and `lost_status` has them."""
        self.url = find_store(location)
        root = read_root(self.url)
        if root is None or root.get("attributes", {}).get(KIND) != schema.SIGNATURES:
            raise DfrError(f"{self.url} is not a signature store. Make one with `dfr extract` or `dfr run`.")
        self.attrs: dict[str, Any] = root["attributes"]
        if self.attrs["format_version"] > schema.FORMAT_VERSION:
            raise DfrError(f"{self.url} was written by a newer dfr. Upgrade dfr to open it.")
        if _is_saved_by_xarray(root):
            raise SavedDatasetError(
                f"{self.url} is a Dataset that xarray saved, which dfr can read but not add to or check. "
                f"Make a store of it with `dfr import {self.url} --out STORE`."
            )
        if not root.get("consolidated_metadata"):
            raise DfrError(f"Another program edited {self.url}. Run zarr.consolidate_metadata on it.")
        # The root document is replaced in one step, so it alone says which arrays and rows exist.
        self.documents: dict[str, dict[str, Any]] = root["consolidated_metadata"]["metadata"]
        self._arrays: dict[str, DiskArray | ZarrArray] = {}
        self._as_stored = dict(self.documents)
        self._corrections = migration.corrections(self.attrs, self.documents)
        self.lost_status: list[slice] = []
        self.status = self._salvage_status() if salvage else self._fetch("status", EVERY_ROW)

    @staticmethod
    def of(store: StoreLike, *, salvage: bool = False) -> "Store":
        """The store at a path, or one that reads what a Dataset holds."""
        if isinstance(store, Store):
            return store
        if isinstance(store, str | os.PathLike):
            with suppress(SavedDatasetError):
                return Store(store, salvage=salvage)
            return SavedDataset(find_store(store))
        from dfr.store.contents import changed_contents, location_of  # xarray is slow to import

        opened = Store.of(location_of(store))
        contents = changed_contents(store, opened)
        return DatasetView(opened, contents) if contents else opened

    @property
    def original(self) -> "Store":
        """The store on disk that a view is of; otherwise this one."""
        return self

    @property
    def rows(self) -> np.ndarray:
        """The row numbers, in the order of the Dataset if this store is one."""
        return np.arange(self.size)

    def in_order(self, rows: np.ndarray) -> np.ndarray:
        """Ascending row numbers, put in the order of `rows`."""
        return rows

    def identify(self) -> dict[str, Any]:
        """What a result records, to tell later whether it is still true of its store."""
        return {"state": self.state}

    @property
    def size(self) -> int:
        return self.documents["status"]["shape"][0]

    @cached_property
    def scoring(self) -> Scoring:
        return Scoring.model_validate(self.attrs["scoring"])

    @property
    def state(self) -> str:
        """Differs whenever rows or labels do. Results record it, to tell when they are stale."""
        if self.attrs["state"]:
            return self.attrs["state"]
        return f"unfinished-{self.attrs['revision']}-{hashlib.sha256(self.status.data).hexdigest()[:16]}"

    @property
    def variables(self) -> list[str]:
        """The variables along `image`, dfr's own first."""
        names = [name for name, array in self.documents.items() if "role" in array["attributes"]]
        return [name for name in schema.FIXED if name in names] + sorted(set(names) - set(schema.FIXED))

    @property
    def columns(self) -> list[str]:
        """The variables with one value per image."""
        names = (name for name in self.variables if name not in schema.BOOKKEEPING)
        return [name for name in names if len(self.documents[name]["shape"]) == 1]

    @property
    def pair_protocols(self) -> list[str]:
        prefix = f"{schema.PAIRS}/"
        return [name.removeprefix(prefix) for name in self.documents if name.startswith(prefix)]

    def role(self, name: str) -> Role:
        return Role(self.documents[name]["attributes"]["role"])

    def has_document(self, name: str) -> bool:
        """Whether a variable's own metadata, which other programs may read, is there."""
        try:
            return name in self._corrections or read_root(locations.join(self.url, name)) is not None
        except DamagedStoreError:
            return False

    def chunk_rows(self, name: str) -> int:
        return self.documents[name]["chunk_grid"]["configuration"]["chunk_shape"][0]

    def chunks(self, name: str) -> Iterator[slice]:
        step = self.chunk_rows(name)
        return (slice(start, min(start + step, self.size)) for start in range(0, self.size, step))

    def blank(self, name: str, rows: int) -> np.ndarray:
        return self._array(name).blank(rows)

    def read(self, name: str, rows: Rows = EVERY_ROW) -> np.ndarray:
        """Some rows of one variable. Text comes as an object array."""
        if name == "status":
            return self.status[rows].copy()
        if name not in self.documents:
            raise DfrError(f"{self.url} has no variable {name!r}. It has {', '.join(self.columns)}.")
        held = self.role(name).holds(self.status[rows])
        if held.size and held.all():
            return self._fetch(name, self._numbers(rows))
        values = self.blank(name, len(held))
        if held.any():
            values[held] = self._fetch(name, self._numbers(rows)[held])
        return values

    __getitem__ = read

    def read_part(self, name: str, key: tuple[Any, ...]) -> np.ndarray:
        """Part of one variable, by a number, a slice or an array of numbers for each dimension."""
        rows, *rest = key
        single = isinstance(rows, int | np.integer)
        values = self.read(name, [int(rows)] if single else rows)
        for axis in reversed(range(len(rest))):
            values = values[(slice(None),) * (axis + 1) + (rest[axis],)]
        return values[0, ...] if single else values

    def signatures(self, rows: Rows = EVERY_ROW) -> dict[str, Patches]:
        return {
            part.name: Patches(*(self.read(name, rows) for name in schema.signature_names(part.name)))
            for part in self.scoring.parts
        }

    def table(self, names: Iterable[str] | None = None, rows: Rows = EVERY_ROW) -> "pd.DataFrame":
        """Columns of the store, indexed by row number."""
        import pandas as pd

        columns = {name: self.read(name, rows) for name in (self.columns if names is None else names)}
        return pd.DataFrame(columns, index=pd.Index(self._numbers(rows), name="image"))

    def pairs(self, protocol: str) -> "pd.DataFrame":
        """A layout's pairs: rows `first` and `second` (-1 if not in the store), `same`, and `fold`."""
        import pandas as pd

        if protocol not in self.pair_protocols:
            raise DfrError(f"The source of {self.url} had no list of pairs for the protocol {protocol}.")
        values = self._fetch(f"{schema.PAIRS}/{protocol}", EVERY_ROW)
        return pd.DataFrame(values, columns=list(schema.PAIR_FIELDS)).astype({"same": bool})

    def picture(self, row: int) -> Photo:
        """What a row was made from. Raises DfrError if its file is gone or has changed."""
        with self._reading(row) as (origin, known_hash):
            return origin.picture(known_hash)

    def photo(self, row: int) -> bytes:
        """The same as an image file: the row's own, or a lossless one of its frame or turned view."""
        with self._reading(row) as (origin, known_hash):
            if photos.fragment_of(origin.path):
                return as_file(origin.picture(known_hash).pixels())
            found, data = origin.content()
            if known_hash and found != known_hash:
                raise photos.ChangedError
            return bytes(data)

    def origins(self, rows: Rows, root: str | None = None) -> list[photos.Origin]:
        """Where the rows' pictures are, under their sources or another `root`."""
        roots = [root or self.attrs["sources"][index]["root"] for index in self.read("source_index", rows)]
        places = (
            self.read(name, rows).tolist() for name in ("tar_offset", "tar_size") if name in self.documents
        )
        origins = list(map(photos.Origin, roots, self.read("path", rows), *places, strict=True))
        if schema.SWEEP not in self.attrs or sweeps.TURNED_FROM not in self.documents:
            return origins
        heads = sweeps.heads_of(self.read(sweeps.TURNED_FROM, rows), self.original.read)
        return [origin._replace(head=head) for origin, head in zip(origins, heads, strict=True)]

    def clips(self, rows: Rows = EVERY_ROW) -> np.ndarray:
        """A number for each row that the frames of one clip share, in any store. It is 0 for a photo."""
        numbers = self._numbers(rows)
        clips = np.zeros(len(numbers), np.int64)
        if self.documents.get(schema.FRAME_TIME, {}).get("data_type") != "float64":
            return clips
        frames = np.flatnonzero(np.isfinite(self.read(schema.FRAME_TIME, numbers)))
        digests = self.read("content_hash", numbers[frames])
        clips[frames] = [int(digest[:15] or "0", 16) for digest in digests]
        # A row without an etag is an imported vector, or a photo whose manifest has a column of this name.
        unread = frames[self.read("hint_stamp", numbers[frames]) == 0]
        paths = self.read("path", numbers[unread])
        clips[unread] = [photos.digest(photos.file_of(path)) if "#t=" in path else 0 for path in paths]
        return clips

    @contextmanager
    def _reading(self, row: int) -> Iterator[tuple[photos.Origin, str]]:
        if not self.read("path", [row])[0] or not self.attrs["sources"]:
            raise DfrError(f"Row {row} of {self.url} has no photo.")
        (origin,) = self.origins([row])
        try:
            yield origin, self.read("content_hash", [row])[0]
        except photos.ChangedError:
            raise DfrError(f"{origin.path} has changed since it was read. Run `dfr extract` again.") from None
        except OSError as error:
            remedy = "If the source has moved, run `dfr extract` on it."
            raise DfrError(f"Cannot read {origin.path} in {origin.root}. {remedy}") from error

    def counts(self, rows: Rows = EVERY_ROW) -> dict[str, int]:
        """How many rows have each status that occurs."""
        counts = np.bincount(self.status[rows])
        return {Status(code).name.lower(): int(count) for code, count in enumerate(counts) if count}

    def dataset(self) -> "xr.Dataset":
        from dfr.store.dataset import store_dataset

        return store_dataset(self)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_arrays": {}}

    @cached_property
    def _opening(self) -> bytes:
        return json.dumps({"attributes": self.attrs}, sort_keys=True).encode()[:-1]

    def _array(self, name: str) -> DiskArray | ZarrArray:
        if name not in self._arrays:
            self._arrays[name] = open_array(self.url, name, self.documents[name])
        return self._arrays[name]

    def _numbers(self, rows: Rows) -> np.ndarray:
        if isinstance(rows, slice):
            return np.arange(*rows.indices(self.size))
        numbers = np.asarray(rows)
        return np.flatnonzero(numbers) if numbers.dtype == bool else numbers.astype(np.int64)

    def _salvage_status(self) -> np.ndarray:
        status = np.full(self.size, Status.PENDING, np.uint8)
        for chunk in self.chunks("status"):
            try:
                status[chunk] = self._fetch("status", chunk)
            except DamagedStoreError:
                self.lost_status.append(chunk)
        return status

    def _fetch(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        try:
            if name in self._corrections:
                values = self._corrections[name](
                    lambda stored: open_array(self.url, stored, self._as_stored[stored]).read(rows)
                )
            else:
                values = self._array(name).read(rows)
        except (DamagedStoreError, ValueError, RuntimeError) as error:
            self.check_unchanged()
            cause = error if isinstance(error, DamagedStoreError) else f"a chunk of {name} is corrupt"
            raise DamagedStoreError(
                f"{self.url} is damaged: {cause}. Running `dfr extract` again repairs it."
            ) from error
        self.check_unchanged()
        return values

    def check_unchanged(self) -> None:
        """Raise if finished rows were rewritten or erased since the store was opened."""
        # The attributes open the root document, and the rest of it grows with the number of columns.
        with suppress(OSError):
            if (
                locations.read_bytes(locations.join(self.url, DOCUMENT), 0, len(self._opening))
                == self._opening
            ):
                return
        revision = (read_root(self.url) or {}).get("attributes", {}).get("revision")
        if revision != self.attrs["revision"]:
            raise DfrError(f"Rows of {self.url} were rewritten after it was opened. Open it again.")


class _DatasetStore(Store):
    """Reads a Dataset's rows under the numbers that they have in its store. The other rows read as erased.

    So the row numbers in every result are the store's, and `forget` erases from a result as from any other.
    """

    def __init__(self, url: str, contents: "Contents") -> None:
        self.url, self._contents, self._arrays = url, contents, {}
        self.attrs, self.documents, self.status = contents.attrs, contents.documents, contents.status
        self.difference = contents.difference
        self._places = np.full(self.size, -1, np.int32)
        self._places[contents.rows] = np.arange(len(contents.rows))

    @property
    def state(self) -> str:
        return self._contents.state

    @property
    def rows(self) -> np.ndarray:
        return self._contents.rows

    def in_order(self, rows: np.ndarray) -> np.ndarray:
        return rows[np.argsort(self._places[rows])]

    def _fetch(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        self.check_unchanged()
        places, values = self._places[rows], self._contents.values[name]
        return self.blank(name, len(places)) if values is None else values[places]


class DatasetView(_DatasetStore):
    """A store as a Dataset in memory has changed it. What the Dataset left alone is read from the store."""

    def __init__(self, store: Store, contents: "Contents") -> None:
        super().__init__(store.url, contents)
        self._store = store

    @property
    def original(self) -> Store:
        return self._store

    @property
    def pair_protocols(self) -> list[str]:
        return self._store.pair_protocols

    def pairs(self, protocol: str) -> "pd.DataFrame":
        return self._store.pairs(protocol)

    def identify(self) -> dict[str, Any]:
        # The names of a user's own columns stay out, since they may name a person.
        own = [name for name in self._contents.values if name in schema.FIXED or self.role(name) is Role.FACE]
        own += ["scoring"] * (self.scoring != self._store.scoring)
        return {"state": self.state, "dataset": {"of_state": self._store.state, "own": own}}

    def check_unchanged(self) -> None:
        self._store.check_unchanged()

    def _fetch(self, name: str, rows: slice | np.ndarray) -> np.ndarray:
        return super()._fetch(name, rows) if name in self._contents.values else self._store.read(name, rows)


class SavedDataset(_DatasetStore):
    """A Dataset that `to_zarr` saved, whole or in part. It needs its store only for a list of pairs."""

    def __init__(self, url: str) -> None:
        from dfr.store.contents import saved_contents

        self.url = url
        self._version = self._root_version()
        super().__init__(url, saved_contents(url))

    @property
    def pair_protocols(self) -> list[str]:
        return self.attrs.get(OPENED_FROM, {}).get("pair_protocols", [])

    def pairs(self, protocol: str) -> "pd.DataFrame":
        if protocol not in self.pair_protocols:
            return super().pairs(protocol)
        url = self.attrs[OPENED_FROM]["url"]
        with suppress(DfrError, IndexError):
            if url != self.url:
                store = Store.of(url)
                rows = self.rows[
                    (store.status[self.rows] != Status.ERASED) & (self.status[self.rows] != Status.ERASED)
                ]
                if np.array_equal(store.read("path", rows), self.read("path", rows)):
                    return store.pairs(protocol)
        raise DfrError(
            f"xarray did not save the pairs of {protocol} in {self.url}, and {url} no longer has them. "
            "Give their file, or another protocol."
        )

    def check_unchanged(self) -> None:
        if self._root_version() != self._version:
            raise DfrError(f"{self.url} was saved again after it was opened. Open it again.")

    def _root_version(self) -> str:
        from dfr.store.contents import files_digest

        return files_digest(locations.join(self.url, DOCUMENT))


def _is_saved_by_xarray(root: dict[str, Any]) -> bool:
    """xarray gives every float a `_FillValue`, which dfr never does."""
    yaw = (root.get("consolidated_metadata") or {}).get("metadata", {}).get("yaw", {})
    return OPENED_FROM in root["attributes"] or "_FillValue" in yaw.get("attributes", {})
