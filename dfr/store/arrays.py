"""A whole store from arrays, for signatures that dfr's extractor did not make."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dfr import locations
from dfr.errors import DfrError
from dfr.matching.scoring import Patches, Scoring
from dfr.status import Status
from dfr.store import schema
from dfr.store.labels import write_labels
from dfr.store.lock import writer_lock
from dfr.store.output import claim
from dfr.store.reading import Store
from dfr.store.schema import Role
from dfr.store.writing import Writer, create_store

_BLOCK_ROWS = 16384


def write_store(
    out: locations.Location,
    table: pd.DataFrame,
    signatures: Mapping[str, Patches],
    *,
    scoring: Scoring,
    fingerprint: str = "arrays",
    pipeline: Mapping[str, Any] | None = None,
    source: locations.Location = "",
    layout: str = "manifest",
    faces: Mapping[str, Any] | None = None,
    pairs: Mapping[str, pd.DataFrame] | None = None,
    sources: list[dict[str, Any]] | None = None,
    own: Mapping[str, np.ndarray] | None = None,
    forgotten: Mapping[str, Any] | None = None,
    shared: bool = False,
) -> Store:
    """Write a new store with one row per row of `table`.

    A column of `table` named as one of the store's variables fills it, and any other becomes a label.
    Without `status`, a row is ok if it has any weight. `faces` holds variables such as `landmarks`.
    The arrays are only ever sliced, so memory maps will do. `source` is the folder of the photos;
    or give another store's `sources`, and in `own` each row's `source_index` and place in a shard,
    and in `forgotten` its record of whom to keep out.
    """
    url = locations.absolute(out)
    arrays = dict(faces or {})
    for part in scoring.parts:
        arrays |= zip(schema.signature_names(part.name), signatures[part.name], strict=True)
    for name, array in arrays.items():
        if len(array) != len(table):
            raise DfrError(f"The table has {len(table):,} rows, but {name} has {len(array):,}.")
    table = table.reset_index(drop=True)
    if "path" not in table:
        table = table.assign(path=[f"{row}.jpg" for row in table.index])
    results = [name for name in table if name in schema.FIXED and schema.FIXED[name].role is not Role.LABEL]
    arrays |= {name: table[name].to_numpy() for name in [*results, "status"] if name in table}
    labels = table.drop(columns=[*arrays, "source_index"], errors="ignore")
    described = {"name": "imported", "settings": {}, "origin": None, "trained_on": [], **(pipeline or {})}

    with writer_lock(url) as lock:
        if claim(url, schema.SIGNATURES, shared=shared):
            old = Store(url)
            if old.attrs["state"] or old.attrs["fingerprint"] != fingerprint or "arrays" not in old.attrs:
                raise DfrError(f"{url} is a store already. Choose another output, or delete it.")
        create_store(url, scoring=scoring, fingerprint=fingerprint, pipeline=described)
        writer = Writer(url, lock)
        writer.commit(arrays="", layout=layout)
        writer.set_attrs(forgotten=forgotten)
        if sources:
            writer.set_sources(sources)
        elif source:
            root = locations.absolute(source)
            writer.set_sources([{"url": root, "root": root, "layout": layout}])
        write_labels(writer, np.full(len(labels), -1), labels, **(own or {}))
        writer.commit(arrays=_write_blocks(writer, arrays))
        for protocol, listed in (pairs or {}).items():
            writer.set_pairs(protocol, listed)
        writer.finish()
    return Store(url)


def _write_blocks(writer: Writer, arrays: dict[str, Any]) -> str:
    """Returns a digest of the arrays, which no content hash covers."""
    digest = hashlib.sha256()
    for start in range(0, writer.size, _BLOCK_ROWS):
        rows = np.arange(start, min(start + _BLOCK_ROWS, writer.size))
        block = {name: np.array(array[start : start + len(rows)]) for name, array in arrays.items()}
        if "status" not in block:
            weights = [block[schema.signature_names(part.name)[1]] for part in writer.scoring.parts]
            block["status"] = np.where(np.hstack(weights).any(axis=1), Status.OK, Status.NO_FACE)
        for name, values in block.items():
            blank = ~writer.role(name).holds(block["status"])
            if name != "status":
                values[blank] = writer.blank(name, 1)
            if name.startswith("signature"):
                digest.update(values.tobytes())
        writer.write_rows(rows, block)
        writer.erase(rows[block["status"] == Status.ERASED])
    return digest.hexdigest()[:32]
