"""Looking into stores without dfr's own reader."""

import base64
import io
import re
from pathlib import Path

import numcodecs
import numpy as np
import pandas as pd
import xarray as xr

from dfr.matching.scoring import Part, Patches, Scoring
from dfr.status import Status
from dfr.store.arrays import write_store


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


def store_of_paths(out, paths_by_root, *, layout="folder", **columns):
    """A store of random vectors, for photos that need not exist."""
    paths = [path for listed in paths_by_root.values() for path in listed]
    vectors = np.random.default_rng(0).integers(-127, 128, (len(paths), 1, 32), np.int8)
    return write_store(
        out,
        pd.DataFrame({"path": paths, **columns}),
        {"a": Patches(vectors, np.ones((len(paths), 1), np.float32))},
        scoring=Scoring(parts=(Part(name="a", patches=1, length=32),)),
        sources=[{"url": root, "root": root, "layout": layout} for root in paths_by_root],
        own={"source_index": np.repeat(range(len(paths_by_root)), list(map(len, paths_by_root.values())))},
    )


def decoded(folder):
    """Every byte under a folder, with chunks, tables and pages unpacked, the part past an array's end too."""
    pieces = []
    for name, data in files_of(folder).items():
        pieces += [name.encode(), data]
        if "/c/" in name and not name.endswith(".partial"):
            pieces.append(bytes(numcodecs.Zstd().decode(data[:-4])))
        elif name.endswith(".parquet"):
            pieces.append(pd.read_parquet(io.BytesIO(data)).to_csv().encode())
        elif name.endswith(".html"):
            pieces += [base64.b64decode(found) for found in re.findall(rb"jpeg;base64,([\w+/=]+)", data)]
    return b"\0".join(pieces)
