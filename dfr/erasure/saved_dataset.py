"""Erasure within a Dataset that `to_zarr` saved, whose arrays are laid out as xarray chose."""

from typing import Any

import numpy as np

from dfr.erasure.request import Wanted
from dfr.erasure.rows import NAMELESS_PATH, Traces, kept_out
from dfr.status import Status
from dfr.store.forgotten import FORMER_SUBJECT
from dfr.store.output import zarr_store


def erase_in_saved_dataset(wanted: Wanted, traces: Traces, where: str | None) -> None:
    """Blank the rows in every array along `image`. As in a store, what keeps them out is saved first."""
    import zarr

    store, forgotten = wanted.store, kept_out(wanted.store, wanted, traces, where)
    group = zarr.open_group(zarr_store(store.url, strict=False), mode="r+", use_consolidated=False)
    attrs = {name: value for name, value in group.attrs.items() if name != "selection"}  # it may hold a name
    group.attrs.put(attrs | {"forgotten": forgotten.record()})
    arrays: dict[str, Any] = dict(group.arrays())
    numbers = arrays.pop("image")[:] if "image" in arrays else np.arange(arrays["status"].shape[0])

    def put(name: str, rows: np.ndarray, value: Any) -> None:
        array = arrays[name]
        if len(places := np.flatnonzero(np.isin(numbers, rows))):
            key = tuple(places if axis == "image" else slice(None) for axis in array.metadata.dimension_names)
            array.oindex[key] = value

    for row in traces.misfiled:
        put("path", row, f"{NAMELESS_PATH}/{row}")
    if FORMER_SUBJECT in arrays:
        put(FORMER_SUBJECT, traces.relabelled, "")
    put("status", wanted.rows, Status.ERASED.value)
    # Rows that were erased before are blanked again, which finishes an interrupted erasure.
    erased = numbers[arrays.pop("status")[:] == Status.ERASED]
    for name, array in arrays.items():
        if "image" in (array.metadata.dimension_names or ()):
            put(name, erased, {"f": np.nan, "S": b"", "T": "", "U": "", "O": ""}.get(array.dtype.kind, 0))
    zarr.consolidate_metadata(group.store)
