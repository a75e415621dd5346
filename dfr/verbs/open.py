"""`dfr.open`."""

import xarray as xr

from dfr.store.reading import Store, StoreLike
from dfr.store.selection import Selection


def open(store: StoreLike, *, where: str | None = None, limit: int | None = None) -> xr.Dataset:
    """Open a signature store, or the one in a run's folder, as an xarray Dataset.

    Values are read when they are used; call `.chunk()` to compute on them with Dask. The coordinate
    `image` is the row number. Unlike `xarray.open_zarr`, this never shows a half-written row, and a
    missing or damaged chunk raises. `where` and `limit` select rows, of a Dataset too.

    `status` holds numbers. Select by name with `where`, or compare it with a member of `dfr.Status`.

    >>> faces = dfr.open(run)
    >>> int((faces.status == dfr.Status.OK).sum())
    30
    >>> dfr.open(run, where="status == ok and label_yaw == 0").sizes["image"]
    6
    """
    opened = Store.of(store)
    if where is None and limit is None:
        return opened.dataset()
    selection = Selection.of(opened, where, limit)
    return opened.dataset().sel(image=opened.in_order(selection.rows)).assign_attrs(selection=selection.text)
