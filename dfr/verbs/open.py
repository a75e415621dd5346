"""`dfr.open`."""

import xarray as xr

from dfr.locations import Location
from dfr.store.reading import Store


def open(store: Location, *, where: str | None = None, limit: int | None = None) -> xr.Dataset:
    """Open a signature store, or the one in a run's folder.

    Values are read when they are used; call `.chunk()` to compute on them with Dask. The coordinate
    `image` is the row number. Unlike `xarray.open_zarr`, this never shows a half-written row, and a
    missing or damaged chunk raises.
    """
    opened = Store(store)
    if where is None and limit is None:
        return opened.dataset()
    from dfr.store.selection import Selection

    selection = Selection.of(opened, where, limit)
    return opened.dataset().isel(image=selection.rows).assign_attrs(selection=selection.text)
