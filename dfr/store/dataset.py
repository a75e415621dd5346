"""Lazy xarray Datasets whose values come through dfr's own checked readers."""

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from dfr.store.schema import OPENED_FROM, TEXT

if TYPE_CHECKING:
    from dfr.store.matches import Result
    from dfr.store.reading import Store


class _LazyArray(BackendArray):
    def __init__(self, reader: "Store | Result", name: str) -> None:
        self.reader, self.name = reader, name
        document = reader.documents[name]
        self.shape = tuple(document["shape"])
        self.dtype = np.dtype(object if document["data_type"] == TEXT else document["data_type"])

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        return self.reader.read_part(self.name, key)


class _Backend(BackendEntrypoint):
    """Opening through a backend makes xarray cache what it has read, and copy it before an assignment."""

    def open_dataset(
        self, filename_or_obj: Any, *, drop_variables: Any = None, reader: Any = None
    ) -> xr.Dataset:
        return xr.Dataset({name: _lazy_variable(reader, name) for name in reader.variables})


def _lazy_variable(reader: "Store | Result", name: str) -> xr.Variable:
    document = reader.documents[name]
    dimensions = document["dimension_names"]
    chunks = dict(zip(dimensions, document["chunk_grid"]["configuration"]["chunk_shape"], strict=True))
    data = indexing.LazilyIndexedArray(_LazyArray(reader, name))
    return xr.Variable(dimensions, data, deepcopy(document["attributes"]), {"preferred_chunks": chunks})


def lazy_dataset(reader: "Store | Result") -> xr.Dataset:
    """The variables and attributes of a store or a match result. `encoding["source"]` is its location."""
    dataset = xr.open_dataset(reader.url, engine=_Backend, reader=reader)
    dataset.attrs, dataset.encoding["source"] = deepcopy(reader.attrs), reader.url
    return dataset


def store_dataset(store: "Store") -> xr.Dataset:
    """Its coordinate `image` is the row number."""
    dataset = lazy_dataset(store).assign_coords(image=pd.RangeIndex(store.size))
    # Unlike the encoding, attributes outlast `where` and `to_zarr`.
    origin = {"url": store.url, "rows": store.size, "pair_protocols": store.pair_protocols}
    dataset.attrs |= {"state": store.state, OPENED_FROM: origin}
    return dataset if np.array_equal(store.rows, dataset["image"]) else dataset.isel(image=store.rows)


def names_along(side: str, store: "Store", rows: np.ndarray) -> dict[str, xr.Variable]:
    """Lazy coordinates such as `probe_path` and `probe_subject`, for these rows of a store."""
    names = lazy_dataset(store)[["path", "subject"]].isel(image=rows).rename(image=side)
    return {f"{side}_{name}": variable for name, variable in names.variables.items()}


def is_unread(variable: xr.Variable, store: "Store", name: str, rows: np.ndarray) -> bool:
    """Whether a variable is still the lazy array of these rows of the store, and so holds their values.

    xarray has no public way to ask. Should it wrap its arrays otherwise, the answer is False, and the caller
    compares the values instead.
    """
    data: Any = variable._data
    while type(data).__name__ in ("MemoryCachedArray", "CopyOnWriteArray"):
        data = data.array
    if type(data) is not indexing.LazilyIndexedArray or not isinstance(array := data.array, _LazyArray):
        return False
    reader: Any = array.reader
    if (reader.url, array.name) != (store.url, name) or reader.difference:
        return False
    reader.check_unchanged()
    wanted = [rows, *map(np.arange, array.shape[1:])]
    picked = (np.arange(size)[key] for size, key in zip(array.shape, data.key.tuple, strict=True))
    return all(map(np.array_equal, picked, wanted, strict=True))
