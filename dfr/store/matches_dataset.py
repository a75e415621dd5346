"""A match result as a lazy xarray Dataset, with the paths and subjects that its stores hold."""

import logging

import xarray as xr

from dfr import locations
from dfr.errors import DfrError
from dfr.store.dataset import lazy_dataset, names_along
from dfr.store.matches import MATCHES, RUN_MATCHES, SIDES, Result
from dfr.store.output import kind_of
from dfr.store.reading import Store
from dfr.store.staleness import own_variables, store_of


def open_matches(location: locations.Location) -> xr.Dataset:
    """Open a match result, or the one in a run's folder. An unfinished, stale or damaged one raises.

    >>> found = dfr.open_matches(run)
    >>> dict(found["score"].sizes)
    {'probe': 30, 'rank': 10}
    """
    url = locations.absolute(location)
    inside = locations.join(url, RUN_MATCHES)
    return matches_dataset(Result(inside if kind_of(url) != MATCHES and kind_of(inside) == MATCHES else url))


def matches_dataset(result: Result, *matched: Store) -> xr.Dataset:
    """The names come from the probes and the gallery that were `matched`, or else from the stores on disk."""
    if not result.finished:
        raise DfrError(f"{result.url} is unfinished. Run the same `dfr match` again to finish it.")
    dataset = lazy_dataset(result)
    for side, store in zip(SIDES, matched or [store_of(result, side) for side in SIDES], strict=True):
        if store is None:
            logging.getLogger("dfr").warning(
                f"The {side} store of {result.url} is gone, so its rows have no names."
            )
        elif side in dataset.coords:
            names = names_along(side, store, dataset[side].to_numpy())
            if not matched and "subject" in own_variables(result, side):
                del names[f"{side}_subject"]  # a result holds no names, and the store has other ones
            dataset = dataset.assign_coords(names)
    return dataset
