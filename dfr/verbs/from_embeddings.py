"""`dfr.from_embeddings`."""

import hashlib
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from dfr import locations
from dfr.datasets import ijb
from dfr.datasets.manifests import read_manifest
from dfr.datasets.sources import typed_labels
from dfr.datasets.where import select
from dfr.errors import DfrError, UsageError
from dfr.jobs import importing
from dfr.jobs.importing import JoinedRows
from dfr.matching.scoring import Part, Patches, Scoring
from dfr.status import Status
from dfr.store import schema
from dfr.store.arrays import write_store
from dfr.store.derived import register
from dfr.store.forgotten import Forgotten
from dfr.store.labels import with_frame_times
from dfr.store.output import kind_of
from dfr.store.reading import Store, StoreLike, find_store

_OUTCOMES = ("content_hash", "detail", "file_stamp", "hint_stamp")


def from_embeddings(
    embeddings: ArrayLike | StoreLike,
    manifest: locations.Location | pd.DataFrame | None = None,
    *,
    out: locations.Location,
    poses: StoreLike | None = None,
    name: str | None = None,
    same_pipeline: bool = False,
    where: str | None = None,
    limit: int | None = None,
    shared: bool = False,
) -> xr.Dataset:
    """Make a store, scored by cosine, from an array or .npy file with one row per row of the manifest.

    A row of NaN or of zeros is a failure to acquire. `poses` is a store of the same photos, whose
    poses, labels and protocols are copied by path; without a manifest, the rows are that store's. Only stores
    of one `name` can be matched with each other; the default is the file's. With `same_pipeline`, the
    vectors are those of the pipeline of `poses`, and keep its weights, calibration and threshold.

    `embeddings` may also be a store or a Dataset, whose signatures then get the manifest's rows and labels.

    >>> import numpy as np
    >>> vectors = np.random.default_rng(0).normal(size=(30, 64))  # a row for each of the run's images
    >>> dfr.from_embeddings(vectors, poses=run, out="mine.zarr").signature_embedding.shape
    (30, 1, 64)
    """
    file = os.fspath(embeddings) if isinstance(embeddings, str | os.PathLike) else None
    if isinstance(embeddings, xr.Dataset):
        vectors, poses, same_pipeline = None, embeddings, True
    elif file and kind_of(find_store(file)) == schema.SIGNATURES:
        vectors, poses, same_pipeline = None, file, True
    elif poses is None and (manifest is None or same_pipeline):
        raise UsageError(
            "Give the store of the same photos with --poses" + ("." if same_pipeline else ", or a manifest.")
        )
    else:
        vectors = importing.read_vectors(embeddings)
    known = None if poses is None else Store.of(poses)
    templates = (
        ijb.read_ijb(locations.absolute(manifest)) if isinstance(manifest, str | os.PathLike) else None
    )
    table, root = (templates.table, templates.root) if templates else _read_manifest(manifest, known)
    if vectors is not None and len(table) != len(vectors):
        raise DfrError(
            f"There are {len(vectors):,} vectors for {len(table):,} images. "
            "Give one row per image, in order, and a row of NaN where the model found no face."
        )
    rows = known.rows if known and manifest is None else np.arange(len(table))
    barred = np.zeros(len(table), bool)
    if known and manifest is not None:
        rows = importing.join_by_path(table, root, known)
        barred = importing.was_forgotten(table, root, known, rows)
    usable = np.ones(len(table), bool) if vectors is None else importing.usable_rows(vectors)
    if known and same_pipeline:
        usable &= (rows >= 0) & (known.status[rows] == Status.OK)
    table["status"] = np.where(usable, Status.OK, Status.NO_FACE)
    if known:
        angles = {angle: JoinedRows(known, angle, rows)[:] for angle in ("yaw", "pitch", "roll")}
        status = np.where(barred, Status.ERASED, importing.joined_status(usable, known, rows))
        table = importing.joined_labels(table, known, rows).assign(status=status, **angles)
        table = Forgotten(known).without_former_names(table)
    if where or limit:
        if not len(chosen := select(table, where, limit)):
            raise DfrError(f"No row of the manifest satisfies {where!r}.")
        table, vectors, rows = table.iloc[chosen], None if vectors is None else vectors[chosen], rows[chosen]

    if known and same_pipeline:
        method = _method_of(known, vectors, rows)
    else:
        method = _new_method(np.asarray(vectors), name or Path(file or out).stem)
    copied = _copied_from(known, table, rows) if known else {"table": with_frame_times(table)}
    if known:
        register(known, "store", locations.absolute(out))
        known.check_unchanged()
    elif templates:
        copied |= {"layout": ijb.LAYOUT, "pairs": templates.pairs_among(rows)}
    return write_store(out, source=root, shared=shared, **method, **copied).dataset()


def _read_manifest(manifest: Any, known: Store | None) -> tuple[pd.DataFrame, str]:
    """The labels, under names that hide none of the store's variables, and the folder of the photos."""
    if manifest is None and known:
        return known.table(["path", "subject"], known.rows).reset_index(drop=True), ""
    if isinstance(manifest, pd.DataFrame):
        if "path" not in manifest:
            raise DfrError("The manifest needs a column `path`.")
        text, root = (
            manifest.astype("string").fillna("").astype(str).rename(columns=str),
            locations.absolute("."),
        )
        text = text.assign(subject=text.get("subject", ""))
    else:
        url = locations.absolute(manifest)
        text, root = read_manifest(url), locations.parent(url)
    table = typed_labels(text)
    hiding = [column for column in table if column in schema.FIXED]
    return table.rename(columns=schema.label_names(hiding)), root


def _new_method(vectors: np.ndarray, name: str) -> dict[str, Any]:
    dtype = vectors.dtype.name if vectors.dtype.name in ("int8", "float16") else "float32"
    part = Part.model_validate(
        {"name": "embedding", "patches": vectors.shape[1], "length": vectors.shape[2], "dtype": dtype}
    )
    fingerprint = hashlib.sha256(f"imported {name} {vectors.shape[1:]}".encode()).hexdigest()[:32]
    stored: Any = (
        importing.SafeVectors(vectors) if dtype == "float32" and vectors.dtype.kind == "f" else vectors
    )
    return {
        "signatures": {part.name: Patches(stored, np.ones(vectors.shape[:2], np.float32))},
        "scoring": Scoring(parts=(part,)),
        "fingerprint": fingerprint,
        "pipeline": {"name": name},
    }


def _method_of(known: Store, vectors: np.ndarray | None, rows: np.ndarray) -> dict[str, Any]:
    expected = [(part.patches, part.length, part.dtype) for part in known.scoring.parts]
    if vectors is not None and expected != [given := (*vectors.shape[1:], vectors.dtype.name)]:
        raise DfrError(f"The pipeline of {known.url} gives (patches, values, type) {expected}, not {given}.")
    signatures = {}
    for part in known.scoring.parts:
        stored: list[Any] = [JoinedRows(known, name, rows) for name in schema.signature_names(part.name)]
        signatures[part.name] = Patches(stored[0] if vectors is None else vectors, stored[1])
    return {"signatures": signatures, "scoring": known.scoring} | {
        name: known.attrs[name] for name in ("fingerprint", "pipeline")
    }


def _copied_from(known: Store, table: pd.DataFrame, rows: np.ndarray) -> dict[str, Any]:
    """What the store of the same photos adds. Its paths replace the manifest's, so the photos are found."""
    faces = [name for name, variable in schema.FIXED.items() if variable.role is schema.Role.FACE]
    places = [
        name
        for name in ("source_index", "tar_offset", "tar_size", schema.FRAME_TIME)
        if name in known.documents
    ]
    return {
        "table": table.assign(path=np.where(rows >= 0, JoinedRows(known, "path", rows)[:], table["path"])),
        "forgotten": known.attrs.get("forgotten"),
        "sources": known.attrs["sources"],
        "own": {name: JoinedRows(known, name, rows)[:] for name in places},
        "layout": known.attrs["layout"],
        "faces": {name: JoinedRows(known, name, rows) for name in (*faces, *_OUTCOMES)},
        "pairs": importing.joined_pairs(known, rows),
    }
