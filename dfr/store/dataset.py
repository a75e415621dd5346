"""A signature store as a lazy xarray Dataset that keeps the guarantees of `Store`."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from dfr.store.reading import Store


class _Rows(BackendArray):
    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self.shape = tuple(store.documents[name]["shape"])
        self.dtype = store.blank(name, 0).dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        rows, *rest = key
        single = isinstance(rows, int | np.integer)
        values = self._store.read(self._name, [int(rows)] if single else rows)
        for axis in reversed(range(len(rest))):
            values = values[(slice(None),) * (axis + 1) + (rest[axis],)]
        return values[0, ...] if single else values


class _Backend(BackendEntrypoint):
    def open_dataset(
        self, filename_or_obj: Any, *, drop_variables: Any = None, store: Any = None
    ) -> xr.Dataset:
        variables = {}
        for name in store.variables:
            document = store.documents[name]
            data = indexing.LazilyIndexedArray(_Rows(store, name))
            encoding = {"preferred_chunks": {"image": store.chunk_rows(name)}}
            variables[name] = xr.Variable(document["dimension_names"], data, document["attributes"], encoding)
        attrs = store.attrs | {"state": store.state}
        return xr.Dataset(variables, {"image": pd.RangeIndex(store.size)}, attrs)


def lazy_dataset(store: Store) -> xr.Dataset:
    """Its coordinate `image` is the row number, and `encoding["source"]` is the store's location."""
    dataset = xr.open_dataset(store.url, engine=_Backend, store=store)
    dataset.encoding["source"] = store.url
    return dataset
