"""Rows whose file is no longer where it was: it has moved, or it has vanished from its source."""

import logging
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets import photos
from dfr.faces.decode import MAX_FILE_BYTES
from dfr.status import Status
from dfr.store.identity import photo_locations, same_photos
from dfr.store.writing import Writer
from dfr.words import count, printable

log = logging.getLogger("dfr")

_READERS, _FILES_AT_ONCE = 8, 256


def follow_moves(writer: Writer, unlisted: np.ndarray, new: pd.DataFrame) -> np.ndarray:
    """For each `new` file, the one of the `unlisted` rows that was made from the same bytes, or -1.

    `new` has `location`, `hint_stamp` and `selected`. Files are read until all the rows are accounted for,
    those that kept their name first. Of the files that the job leaves out, only those are read.
    """
    old = writer.table(["content_hash", "hint_stamp"], unlisted).assign(
        path=photo_locations(writer, unlisted)
    )
    old = old[old["content_hash"] != ""]
    kept_name = _file_names(new["location"]).isin(_file_names(old["path"])).to_numpy()
    order = np.r_[np.flatnonzero(kept_name), np.flatnonzero(~kept_name & new["selected"].to_numpy())]
    hashes, sought = np.full(len(new), "", object), set(old["content_hash"])
    for start in range(0, len(order), _FILES_AT_ONCE):
        if not sought:
            break
        files = order[start : start + _FILES_AT_ONCE]
        hashes[files] = content_hashes(new["location"].iloc[files])
        sought.difference_update(hashes[files])
    found = same_photos(new[["hint_stamp"]].assign(path=new["location"], content_hash=hashes), old)
    if moved := new["location"][found >= 0].map(photos.file_of).nunique():
        log.info("Followed %s that moved within the sources.", count(moved, "file"))
    return np.append(old.index, -1)[found]


def _file_names(paths: pd.Series) -> pd.Series:
    return paths.str.replace(r"^.*/", "", regex=True)


def content_hashes(files: Iterable[str]) -> list[str]:
    with ThreadPoolExecutor(_READERS) as readers:
        return list(readers.map(_content_hash, files))


def _content_hash(location: str) -> str:
    """Empty if the file cannot be read, which its extraction then reports."""
    location = photos.unescape(photos.file_of(location))
    try:
        if photos.is_clip(location):
            return photos.file_hash(location)
        fits = photos.size_and_etag(location)[0] <= MAX_FILE_BYTES
        return photos.content_hash(locations.read_bytes(location)) if fits else ""
    except OSError, ValueError:
        return ""


def settle_vanished(
    writer: Writer, listed: Collection[int], unlisted: np.ndarray, gone: np.ndarray, prune: bool
) -> None:
    """Mark and report the rows whose files have vanished, or with `prune` give them up.

    The `listed` sources no longer have the rows `unlisted`, and still list the `gone` ones, whose file is
    missing. A row whose photo another row holds is always given up, or that photo would count twice.
    """
    unlisted = unlisted[writer.status[unlisted] != Status.ERASED]
    vanished = np.union1d(unlisted, gone)
    elsewhere = np.flatnonzero(~np.isin(writer.read("source_index"), list(listed)))
    if not len(vanished) and not (writer.status[elsewhere] != Status.ERASED).any():
        return
    replaced = _replaced(writer, vanished, elsewhere)
    if len(replaced):
        log.info("Dropped the old rows of %s, now found under other paths.", count(len(replaced), "photo"))
    if len(lost := np.setdiff1d(vanished, replaced)):
        files = writer.table(["source_index", "path"], lost)
        files = files.assign(path=files["path"].map(photos.file_of)).drop_duplicates()["path"]
        names = printable(", ".join(files.iloc[:3])) + (", ..." if len(files) > 3 else "")
        if prune:
            log.warning("Pruned %s that vanished from the source: %s", count(len(files), "file"), names)
        else:
            log.warning(
                "%s vanished from the source: %s\nThey still count in every result; --prune removes them.",
                count(len(files), "file"),
                names,
            )
    given_up, kept = (np.union1d(replaced, lost), lost[:0]) if prune else (replaced, lost)
    writer.erase(np.setdiff1d(given_up, gone))
    missing = np.union1d(np.intersect1d(given_up, gone), kept[writer.status[kept] == Status.PENDING])
    if len(missing):
        columns = {"status": Status.MISSING, "detail": "no such file"}
        writer.write_rows(missing, {name: np.full(len(missing), value) for name, value in columns.items()})
    unmarked = kept[writer.read("file_stamp", kept) != photos.VANISHED]
    writer.put("file_stamp", unmarked, np.full(len(unmarked), photos.VANISHED))


def _replaced(writer: Writer, vanished: np.ndarray, elsewhere: np.ndarray) -> np.ndarray:
    """The vanished rows whose face another row holds. Those `elsewhere` are of sources not listed."""
    table = writer.table(["content_hash", "hint_stamp", "file_stamp"])
    face = table.groupby(["content_hash", "hint_stamp"]).ngroup().where(table["content_hash"] != "")
    present = table["file_stamp"] != photos.VANISHED
    present[vanished] = False
    left = elsewhere[face.iloc[elsewhere].isin(face[present].drop(elsewhere, errors="ignore").dropna())]
    left = left[[_has_left_its_source(writer, row) for row in left]] if len(left) else left
    present[left] = False
    doubtful = np.union1d(vanished, left)
    return doubtful[face.iloc[doubtful].isin(face[present].dropna())]


def _has_left_its_source(writer: Writer, row: int) -> bool:
    """A source that is not there at all may only be unmounted."""
    source = writer.attrs["sources"][writer.read("source_index", [row])[0]]
    file = photos.locate(source["root"], photos.shard_of(writer.read("path", [row])[0]))
    try:
        return not locations.exists(file) and bool(locations.children(source["root"]))
    except OSError:
        return False
