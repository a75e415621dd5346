"""Vectors from an outside model, joined by path to what a store knows of the same photos."""

import io
import logging
import os
import posixpath
from typing import Any

import numpy as np
import pandas as pd

from dfr import locations
from dfr.errors import DfrError
from dfr.matching.blocks import spans
from dfr.status import Status
from dfr.store import schema
from dfr.store.reading import Store

_SLAB_VALUES = 1 << 22


def read_vectors(embeddings: Any) -> np.ndarray:
    """A .npy file, mapped if it is on a disk, or an array, as (rows, patches, length)."""
    name = "The embeddings"
    try:
        if isinstance(embeddings, str | os.PathLike):
            name = locations.absolute(embeddings)
            if locations.is_remote(name):
                embeddings = np.lib.format.read_array(io.BytesIO(locations.read_bytes(name)))
            else:
                embeddings = np.lib.format.open_memmap(name, mode="r")
        vectors = np.asarray(embeddings)
    except (OSError, ValueError) as error:
        raise DfrError(f"{name}: not one array of numbers, as numpy.save writes it ({error}).") from error
    if vectors.dtype.kind not in "fiu" or vectors.ndim not in (2, 3) or not vectors.size:
        raise DfrError(
            f"{name}: expected one row of numbers per image, not {vectors.dtype} of shape {vectors.shape}."
        )
    return vectors if vectors.ndim == 3 else vectors[:, None]


def usable_rows(vectors: np.ndarray) -> np.ndarray:
    """A row with NaN or infinity, or with only zeros, is a failure to acquire."""
    slabs = (vectors[span] for span in spans(len(vectors), _SLAB_VALUES // vectors[0].size + 1))
    return np.concatenate([np.isfinite(slab).all(axis=(1, 2)) & slab.any(axis=(1, 2)) for slab in slabs])


def join_by_path(paths: pd.Series, root: str, store: Store) -> np.ndarray:
    """The store's row for each path, or -1. Paths agree once both are made absolute, or else as written."""
    theirs = pd.Series(store.read("path"), dtype=str)
    located = photo_locations(store, np.arange(store.size))
    rows = _positions(pd.Series([_normal(locations.join(root, path)) for path in paths]), located)
    rows = np.where(rows < 0, _positions(paths, theirs), rows)
    if (rows < 0).all():
        raise DfrError(
            f"No path of the manifest, such as {paths.iloc[0]!r}, is in {store.url}, "
            f"which has {theirs.iloc[0]!r}."
        )
    if (rows < 0).any():
        logging.getLogger("dfr").warning(
            f"{(rows < 0).sum():,} images are not in {store.url} and get no pose, "
            f"such as {paths[rows < 0].iloc[0]}."
        )
    return rows


def photo_locations(store: Store, rows: np.ndarray) -> pd.Series:
    """The rows' paths under their sources, if the store knows those."""
    roots = [source["root"] for source in store.attrs["sources"]]
    cells = zip(store.read("source_index", rows), store.read("path", rows), strict=True)
    return pd.Series(
        [_normal(locations.join(roots[source], path)) if roots else path for source, path in cells], rows, str
    )


class JoinedRows:
    """One variable of a store in the manifest's order, read as it is sliced."""

    def __init__(self, store: Store, name: str, rows: np.ndarray) -> None:
        self._store, self._name, self._rows = store, name, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, span: slice) -> np.ndarray:
        rows = self._rows[span]
        values = self._store.blank(self._name, len(rows))
        values[rows >= 0] = self._store.read(self._name, rows[rows >= 0])
        return values


def source_columns(store: Store) -> list[str]:
    """The labels that came from the source, other than `path` and `subject`."""
    return [
        name for name in store.columns if store.role(name) is schema.Role.LABEL and name not in schema.FIXED
    ]


def joined_labels(table: pd.DataFrame, store: Store, rows: np.ndarray) -> pd.DataFrame:
    """The manifest's columns, and those of the store's labels that it lacks."""
    absent = [name for name in source_columns(store) if name not in table] + ["subject"] * bool(
        (table["subject"] == "").all()
    )
    known = store.table(absent).reindex(rows).set_axis(table.index)
    text = known.select_dtypes(exclude="number")
    return table.assign(**known.fillna(dict.fromkeys(text, "")))


def joined_pairs(store: Store, rows: np.ndarray) -> dict[str, pd.DataFrame]:
    """The store's lists of pairs, in the new rows' numbers."""
    place = np.full(store.size + 1, -1)
    place[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
    listed = {protocol: store.pairs(protocol) for protocol in store.pair_protocols}
    return {
        name: pairs.assign(first=place[pairs["first"]], second=place[pairs["second"]])
        for name, pairs in listed.items()
    }


def joined_status(usable: np.ndarray, store: Store, rows: np.ndarray) -> np.ndarray:
    """A failure keeps the cause that the store knows, and an erased image stays erased."""
    known = np.where(rows >= 0, store.status[rows], Status.OK)
    failure = np.where(np.isin(known, [Status.OK, Status.PENDING]), Status.NO_FACE, known)
    return np.where(usable & (known != Status.ERASED), Status.OK, failure)


def _normal(location: str) -> str:
    return location if locations.is_remote(location) else posixpath.normpath(location.replace(os.sep, "/"))


def _positions(wanted: pd.Series, paths: pd.Series) -> np.ndarray:
    """A path that is listed again is the next face in that file."""
    ours, theirs = (
        pd.MultiIndex.from_arrays([side, side.groupby(side).cumcount()]) for side in (wanted, paths)
    )
    return theirs.get_indexer(ours)
