"""A store's images as a manifest, after the curator's decisions."""

from functools import partial
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from dfr import locations
from dfr.curation.decisions import read_decisions
from dfr.datasets import sweeps
from dfr.datasets.manifests import POSES, tidy_paths
from dfr.evaluation.exports import write_export
from dfr.jobs.importing import source_columns
from dfr.status import Status
from dfr.store.identity import photo_locations
from dfr.store.reading import Store
from dfr.store.selection import Selection

_SUPPLIED = {f"label_{name}": name for name in (*POSES, "box", "landmarks")}


def curated_manifest(
    store: Store, folder: str, decisions: locations.Location | None = None, rows: np.ndarray | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The images that are kept and those dropped, with the source's own columns, for a manifest in `folder`.

    With decisions, `audit_reason` says why an image was dropped, or relabelled from `subject_before`.
    """
    rows = np.arange(store.size) if rows is None else rows
    marks = sweeps.MARKS * sweeps.is_sweep(store)
    labels = [name for name in source_columns(store) if name not in marks]
    table = store.table(["path", "subject", *labels], rows[store.status[rows] != Status.ERASED])
    table["path"] = tidy_paths(photo_locations(store, table.index.to_numpy()), folder)
    table = table.rename(
        columns={name: _SUPPLIED.get(name, store.documents[name]["attributes"]["column"]) for name in labels}
    )
    if decisions is None:
        return table, table[:0]
    decided = read_decisions(decisions, store).reindex(table.index).fillna("")
    relabelled, dropped = (decided["decision"] == decision for decision in ("relabel", "drop"))
    reason = decided["reason"].where(decided["reason"] != "", "the curator's decision")
    # A manifest that was curated before keeps its earlier reasons.
    table["subject_before"] = table["subject"].where(relabelled, table.get("subject_before", ""))
    table["audit_reason"] = reason.where(relabelled | dropped, table.get("audit_reason", ""))
    table["subject"] = table["subject"].mask(relabelled, decided["new_subject"])
    return table[~dropped], table[dropped]


def export_manifest(
    store: Any,
    out: str,
    *,
    decisions: locations.Location | None = None,
    format: str | None = None,
    where: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
) -> list[str]:
    """Write the kept images. With decisions, the dropped ones go beside them, as `clean.dropped.csv`."""
    opened = Store.of(store)
    selection = Selection.of_photos(opened, where, limit).announced()
    kept, dropped = curated_manifest(opened, locations.parent(out), decisions, selection.rows)
    write = partial(write_export, opened, format=format, overwrite=overwrite, kind="manifest")
    written = write(kept, out)
    if decisions is not None:
        suffix = PurePath(out).suffix
        written += write(dropped, f"{out.removesuffix(suffix)}.dropped{suffix}")
    selection.write_note(out)
    return written
