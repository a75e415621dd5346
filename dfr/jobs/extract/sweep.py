"""Bringing a sweep's turned views into line with its photos, once those are extracted."""

import logging
from contextlib import suppress

import numpy as np
import pandas as pd

from dfr.datasets import annotated, photos, sweeps
from dfr.datasets.sweeps import ENROLLED, TURNED, TURNED_FROM, Grid
from dfr.errors import DfrError, UsageError
from dfr.jobs.extract.plan import Choices, Plan, is_retried, is_view
from dfr.matching.chance import TURNED as FRONTAL_WITHIN
from dfr.pipeline.loading import Pipeline
from dfr.status import ImageError, Status
from dfr.store import schema
from dfr.store.labels import write_labels
from dfr.store.output import fellow_stores
from dfr.store.reading import Store
from dfr.store.schema import SWEEP, Role
from dfr.store.writing import Writer
from dfr.weights import SHIPPED, read_stored
from dfr.words import count

log = logging.getLogger("dfr")


def choose_grid(url: str, before: Store | None, choices: Choices) -> Grid | None:
    """None unless the store is to be a sweep's. It remembers its grid, and a new one takes its fellows'."""
    stores = (
        [before] if before and before.size else [Store(each, salvage=True) for each in fellow_stores(url)]
    )
    stores = [store for store in stores if store.size]
    recorded = stores[0].attrs.get(SWEEP) if stores else None
    if choices.sweep is None and not recorded:
        return None
    if stores and not recorded:
        raise DfrError(f"{stores[0].url} holds a run of real photos. Choose another output for the sweep.")
    return Grid(**{**(recorded or {}), **(choices.sweep or {})})


def check_can_sweep(pipeline: Pipeline) -> None:
    remedy = "Sweep a network, with --model FILE or --pipeline sface."
    if pipeline.spec.image.method in ("lifted", "frontal"):
        raise UsageError(
            f"The pipeline {pipeline.name} lifts the face to 3D, which undoes the rendering: its forecast "
            f"would be far better than its accuracy on real photos. {remedy}"
        )
    shape = read_stored(SHIPPED / "shape.npz")
    has_own_head = not all(
        np.array_equal(shape[name], pipeline.shape_weights.get(name, [])) for name in shape
    )
    if pipeline.spec.image.method == "centre" or pipeline.spec.shape.method != "aligned" or has_own_head:
        raise UsageError(f"The pipeline {pipeline.name} does not use dfr's own fit of the head. {remedy}")


def begin_sweep(writer: Writer, grid: Grid) -> None:
    """Before any row is entered."""
    writer.set_attrs(**{SWEEP: grid.record()})
    absent = [variable for variable in schema.SWEPT.values() if variable.name not in writer.documents]
    writer.add_labels([(variable, variable.blank(writer.size)) for variable in absent])


def plan_views(writer: Writer, choices: Choices) -> Plan:
    """Enrol, give rows to the views that the grid asks for, and erase any others."""
    held, views = writer.status != Status.ERASED, is_view(writer)
    originals = np.flatnonzero(held & ~views)
    enrolled, chosen = _choose(writer, originals)
    marks = {name: variable.blank(len(originals)) for name, variable in schema.SWEPT.items()}
    for name, values in (marks | {ENROLLED: np.isin(originals, enrolled)}).items():
        if (wrong := writer.read(name, originals) != values).any():
            with writer.rewriting():
                writer.put(name, originals[wrong], values[wrong])

    grid = np.array(Grid(**writer.attrs[SWEEP]).views())
    parents, table = np.repeat(chosen, len(grid)), _labels(writer, chosen, grid)
    stored = np.flatnonzero(views)
    known = pd.Series(stored, _keys(writer.read(TURNED_FROM, stored), writer.read("path", stored)))
    # Where the marks were damaged, views are made anew.
    known = known[~known.index.duplicated() & writer.read(TURNED, stored)]
    rows = known.reindex(_keys(parents, table["path"]), fill_value=-1).to_numpy()
    # The finished views of a vanished photo count, as it does, but no more can be drawn.
    can_draw = writer.read("file_stamp", parents) != photos.VANISHED
    kept = can_draw | ((rows >= 0) & (writer.status[rows] != Status.PENDING))
    parents, table, rows, can_draw = parents[kept], table[kept], rows[kept], can_draw[kept]
    writer.erase(np.setdiff1d(stored, rows))

    if len(rows):
        places = ("source_index", "tar_offset", "tar_size")
        own = {name: writer.read(name, parents) for name in places if name in writer.documents}
        marks = {TURNED: np.ones(len(rows), bool), TURNED_FROM: parents}
        rows = write_labels(writer, rows, table, **own, **marks)
    changed = (writer.read("content_hash", rows) != writer.read("content_hash", parents)) | (
        writer.read("hint_stamp", rows) != annotated.annotation_digests(table)
    )
    todo, none = np.sort(rows[can_draw & (changed | is_retried(writer.status[rows], choices))]), rows[:0]
    if len(todo):
        log.info("Turning %s to %s.", count(len(chosen), "photo"), count(len(grid), "view"))
    return Plan(todo, np.zeros(len(todo), bool), rows, none, none)


def _choose(writer: Writer, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows to enrol, and those to turn.

    Each person's most frontal photo is enrolled. Turning it, a copy of it or a frame of its clip would
    compare a photo with itself, so only their other frontal photos are turned.
    """
    table = writer.table(["subject", "yaw", "pitch", "source_index", "path", "content_hash"], rows)
    table = table[(table["subject"] != "") & (table[["yaw", "pitch"]].abs() <= FRONTAL_WITHIN).all(axis=1)]
    table = table.assign(angle=np.hypot(table["yaw"], table["pitch"]))
    enrolled = table.sort_values(["angle", "source_index", "path"]).drop_duplicates("subject")
    own = table["subject"].map(pd.Series(enrolled.index, enrolled["subject"]))
    own = own[table["content_hash"] != own.map(table["content_hash"])]
    others = own.index.to_numpy()
    return enrolled.index.to_numpy(), others[~_are_copies(writer, others, own.to_numpy(int))]


def _are_copies(store: Store, rows: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Which rows show their original's photo, though resized, cropped or saved again."""
    from dfr.geometry import overlay  # OpenCV is slow to import

    def picture(row: int) -> overlay.Picture:
        return overlay.Picture(store.picture(row), store.read("landmarks", [row])[0])

    distances = overlay.landmark_distances(*(store.read("landmarks", each) for each in (rows, originals)))
    found = np.zeros(len(rows), bool)
    for place in np.flatnonzero(distances.min(axis=0) <= overlay.MOST_LANDMARK_DISTANCE):
        with suppress(DfrError, ImageError):  # a photo has vanished
            found[place] = overlay.as_copies(picture(rows[place]), picture(originals[place])) is not None
    return found


def _labels(writer: Writer, chosen: np.ndarray, grid: np.ndarray) -> pd.DataFrame:
    """A view has its photo's labels, but for the pose. The columns are named as the source named them."""
    names = [name for name in writer.columns if writer.role(name) is Role.LABEL]
    names = [
        name for name in names if name not in ("status", "source_index", sweeps.FACE_SIZE, *sweeps.MARKS)
    ]
    table = writer.table(names, np.repeat(chosen, len(grid))).reset_index(drop=True)
    table.columns = pd.Index([writer.documents[name]["attributes"].get("column", name) for name in names])
    yaw, pitch, size = np.tile(grid, (len(chosen), 1)).T
    posed = {"label_yaw": yaw, "label_pitch": pitch}
    if np.isfinite(size).any():
        posed[sweeps.FACE_SIZE] = size
    if "label_roll" in table:
        posed["label_roll"] = np.zeros(len(table))
    return table.assign(
        path=list(map(photos.view_path, table["path"], yaw, pitch, size, strict=True)), **posed
    )


def _keys(parents: np.ndarray, paths: np.ndarray | pd.Series) -> list[str]:
    """By its photo's row, so that a view follows a photo that moves."""
    return [f"{row} {path[len(photos.unturned(path)) :]}" for row, path in zip(parents, paths, strict=True)]
