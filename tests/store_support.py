"""Looking into stores without dfr's own reader."""

from pathlib import Path

import xarray as xr

from dfr.status import Status


def plain(store):
    return xr.open_zarr(str(store), chunks=None).load()


def files_of(folder):
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def statuses(dataset):
    names = (Status(code).name.lower() for code in dataset.status.values)
    return dict(zip(dataset.path.values, names, strict=True))


def assert_same_rows(ours, theirs):
    """Equal in all that does not depend on where the photos lie, or when they were copied."""
    ours, theirs = (plain(store).drop_vars("file_stamp") for store in (ours, theirs))
    xr.testing.assert_equal(ours, theirs)
    assert ours.attrs["state"] == theirs.attrs["state"] != ""
