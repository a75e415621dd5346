"""A match result as a lazy xarray Dataset, with the paths and subjects that its stores hold."""

import logging
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from dfr.errors import DfrError
from dfr.store.matches import SIDES, Result
from dfr.store.reading import Store


class _Checked(BackendArray):
    def __init__(self, result: Result, name: str) -> None:
        self._result, self._name = result, name
        self.shape = tuple(result.documents[name]["shape"])
        self.dtype = np.dtype(result.documents[name]["data_type"])

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.OUTER, self._read)

    def _read(self, key: tuple[Any, ...]) -> np.ndarray:
        return self._result.read(self._name, key)


def lazy_dataset(result: Result) -> xr.Dataset:
    if not result.finished:
        raise DfrError(f"{result.url} is unfinished. Run the same `dfr match` again to finish it.")
    variables = {}
    for name, document in result.documents.items():
        data = result.read(name) if name in SIDES else indexing.LazilyIndexedArray(_Checked(result, name))
        variables[name] = xr.Variable(document["dimension_names"], data, document["attributes"])
    dataset = xr.Dataset(variables, attrs=dict(result.attrs))
    urls = {side: result.store_url(side) for side in SIDES}
    stores = {url: Store(url) for url in urls.values() if url}
    for side, url in urls.items():
        if url is None:
            logging.getLogger("dfr").warning(
                f"The {side} store of {result.url} is gone, so its rows have no names."
            )
        elif stores[url].state != result.attrs[side]["state"]:
            raise DfrError(f"{result.url} is stale: {url} has changed since. Run `dfr match` again.")
        elif side in variables:
            names = stores[url].dataset()[["path", "subject"]].isel(image=dataset[side].values)
            names = names.drop_vars("image").rename(
                image=side, path=f"{side}_path", subject=f"{side}_subject"
            )
            dataset = dataset.assign_coords(names.variables)
    dataset.encoding["source"] = result.url
    return dataset
