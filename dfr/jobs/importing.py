"""Vectors from an outside model, joined by path to what a store knows of the same photos."""

import io
import logging
import os
from typing import Any

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets import annotated
from dfr.errors import DfrError
from dfr.matching.blocks import spans
from dfr.status import Status
from dfr.store import schema
from dfr.store.forgotten import Forgotten
from dfr.store.identity import Names, identities, locate, same_photos
from dfr.store.reading import Store
from dfr.words import count, printable

log = logging.getLogger("dfr")

_BLOCK_VALUES = 1 << 22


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
    # Networks often leave axes of length one, as in (rows, length, 1, 1).
    sizes = [size for size in vectors.shape[1:] if size != 1] or [1]
    if vectors.dtype.kind not in "fiu" or vectors.ndim < 2 or len(sizes) > 2 or not vectors.size:
        raise DfrError(
            f"{name}: expected one row of numbers per image, not {vectors.dtype} of shape {vectors.shape}."
        )
    return vectors.reshape(len(vectors), -1, sizes[-1])


class SafeVectors:
    """Vectors of floats that are brought into float32's range as they are sliced."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = vectors

    def __len__(self) -> int:
        return len(self._vectors)

    def __getitem__(self, span: slice) -> np.ndarray:
        return schema.in_safe_range(self._vectors[span])


def usable_rows(vectors: np.ndarray) -> np.ndarray:
    """A row with NaN or infinity, or with only zeros, is a failure to acquire."""
    blocks = (vectors[span] for span in spans(len(vectors), _BLOCK_VALUES // vectors[0].size + 1))
    return np.concatenate([np.isfinite(block).all(axis=(1, 2)) & block.any(axis=(1, 2)) for block in blocks])


def join_by_path(table: pd.DataFrame, root: str, store: Store) -> np.ndarray:
    """The store's row for each line of a manifest, or -1."""
    listed = pd.DataFrame({"path": table["path"], "location": locate(root, table["path"])})
    if {annotated.BOX, annotated.LANDMARKS} & set(table):
        listed["hint_stamp"] = annotated.annotation_digests(table)
    rows = same_photos(listed, stored := identities(store))
    if (rows < 0).all():
        raise DfrError(
            f"No path of the manifest, such as {table['path'].iloc[0]!r}, is in {store.url}, "
            f"which has {stored['location'].max()!r}."
        )
    return rows


def was_forgotten(table: pd.DataFrame, root: str, store: Store, rows: np.ndarray) -> np.ndarray:
    """Which lines of a manifest list a person or a photo that `forget` took out of the store."""
    forgotten = Forgotten(store)
    barred = forgotten.has("subject", table["subject"].to_numpy(object))
    if forgotten and len(absent := np.flatnonzero(rows < 0)):
        names, paths = Names(store, loose=False), table["path"].iloc[absent]
        barred[absent] |= [
            any(map(names.was_erased, both)) for both in zip(paths, locate(root, paths), strict=True)
        ]
    if barred.any():
        log.warning("Left out %s that `dfr forget` erased from %s.", count(barred.sum(), "image"), store.url)
    if (unknown := (rows < 0) & ~barred).any():
        example = printable(table["path"][unknown].iloc[0])
        log.warning(f"{unknown.sum():,} images are not in {store.url} and get no pose, such as {example}.")
    return barred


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
