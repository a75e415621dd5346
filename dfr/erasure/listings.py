"""Erasure from the outputs that list photos by path: manifests, tables and exported faces."""

import io
import re
from collections.abc import Collection
from functools import partial

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets.manifests import tidy_paths
from dfr.datasets.photos import shard_of
from dfr.datasets.spreadsheets import csv_bytes
from dfr.datasets.tables import composed, read_table
from dfr.evaluation.exports import write_table
from dfr.jobs.export.archives import remove_from_shards, stored_records, write_archives
from dfr.jobs.export.faces import MANIFEST, MEANS, export_record, file_stems
from dfr.status import Status
from dfr.store.forgotten import FORMER_SUBJECT, Forgotten, naming
from dfr.store.identity import ABSENT, ERASED, Names, locate, photo_locations
from dfr.store.lock import writer_lock
from dfr.store.output import contents, kind_of
from dfr.store.reading import Store
from dfr.store.selection import COLUMN, remove_note_naming
from dfr.store.staging import discard_staging

_FACE = re.compile(r"(?:(?:[^/]+/)?(?P<folder>[^/]+)/)?(?P<row>\d{7,})(?:_mask)?\.(?:png|glb)")
_ARCHIVE = re.compile(r"(?:\w+/)?(?:train|val|test)(?:-\d+\.tar|\.rec|\.idx)|.*\.partial")
_PARQUET, _LONGEST_HEADER = b"PAR1", 4096
_SIDES = {"table": ("", "probe", "reference"), "probe table": ("probe",), "gallery table": ("gallery",)}


def _columns(side: str) -> list[str]:
    """Those of an image's row, path and subject."""
    return [side, f"{side}_path", f"{side}_subject"] if side else ["image", "path", "subject"]


_KNOWN = [
    *(column for side in ("", "probe", "reference", "gallery") for column in _columns(side)),
    *(FORMER_SUBJECT, "audit_reason", COLUMN),
]


def erase_in_table(kind: str, url: str, store: Store, people: Collection[str]) -> None:
    """Remove the lines of erased images and people. The user may have edited the file, so all else stays."""
    data = locations.read_bytes(url)
    is_parquet, is_manifest = data.startswith(_PARQUET), kind in ("clusters", "manifest")
    required = ["probe_path"] if b"probe_path" in _header(data) else ["path"]
    table = pd.read_parquet(io.BytesIO(data)) if is_parquet else read_table(url, required, _KNOWN)
    words = table.filter(_KNOWN).astype("string").fillna("").astype(str)
    if is_manifest:
        lines = words.reindex(columns=["path", "subject"], fill_value="")
        gone = _is_erased(lines, locations.parent(url), store, people)
    else:
        gone = np.any([_names_erased(words, side, store, people) for side in _SIDES[kind]], axis=0)
    kept = table[~gone]
    for column in words.columns.intersection([FORMER_SUBJECT, "audit_reason", COLUMN]):
        kept[column] = kept[column].mask(naming(composed(words[column][~gone]), people), "")
    if not kept.equals(table):
        write_table(kept, url, "parquet" if is_parquet else "csv", overwrite=True)
    remove_note_naming(url, people)


def lists_paths(url: str) -> bool:
    """Whether a file is still such a table. Its name may have been used again for something else."""
    data = locations.read_bytes(url)
    return data.startswith(_PARQUET) or b"path" in _header(data)


def _header(data: bytes) -> bytes:
    return data[:_LONGEST_HEADER].replace(b"\0", b"").lower()  # UTF-16 has zeros between letters


def _names_erased(words: pd.DataFrame, side: str, store: Store, people: Collection[str]) -> np.ndarray:
    """Which lines have an erased image or person on this side. Its paths are the store's own."""
    row, *names = _columns(side)
    distinct = words.reindex(columns=[row, *names], fill_value="").set_axis(
        ["row", "path", "subject"], axis=1
    )
    codes, distinct = distinct.groupby(list(distinct), sort=False).ngroup(), distinct.drop_duplicates()
    known, paths = Names(store, loose=False), distinct["path"]
    found = known.find(paths)
    gone = (found == ERASED) | ((found == ABSENT) & naming(paths, people))
    # Another source may hold the path of the row that was erased.
    was_row = pd.to_numeric(distinct["row"], errors="coerce").isin(
        np.flatnonzero(store.status == Status.ERASED)
    )
    gone[was_row] |= np.fromiter(map(known.was_erased, paths[was_row]), bool)
    return (gone | Forgotten(store).has("subject", composed(distinct["subject"]).tolist()))[codes]


def erase_in_faces(url: str, store: Store, people: Collection[str]) -> None:
    """Delete the exported files of erased faces, and write again the archives that hold any."""
    record, manifest = export_record(url) or {}, locations.join(url, MANIFEST)
    with writer_lock(url):
        discard_staging(url)
        remove_note_naming(url, people)
        if record["format"] == MEANS:
            return _erase_in_means(url, record["rows"], store)
        if not locations.exists(manifest):
            is_anothers = record["store"] != store.url and kind_of(record["store"])
            return None if is_anothers else _erase_in_unlisted(url, store, people)
        table = read_table(manifest, ["path", "subject"])
        if not (gone := _is_erased(table, url, store, people)).any():
            return None
        kept, erased = table[~gone], table[gone]
        if record["format"] == "folders":
            # Only files that the folder holds count, so that no edited cell can name another.
            listed = set(erased.to_numpy().ravel())
            _remove_files(
                url, [name for name in locations.files_under(url) if name in listed and _FACE.fullmatch(name)]
            )
        elif record["format"] == "webdataset":
            remove_from_shards(url, _places(erased, url))
        else:
            # Keys change, so the manifest is untrue until the end.
            locations.remove(manifest)
            places = _places(kept, url)
            moved = write_archives(
                "recordio", url, kept.loc[places.index], record["size"], partial(stored_records, url, places)
            )
            emptied = set(_places(erased, url).map(shard_of)) - set(places.map(shard_of))
            _remove_files(url, [name for file in emptied for name in (file, file[:-3] + "idx")])
            kept = kept.assign(crop=moved)
        return locations.write_bytes(manifest, csv_bytes(kept), private=False)


def _erase_in_means(url: str, rows_of: dict[str, list[int]], store: Store) -> None:
    """A mean face goes with any photo that went into it."""
    erased = set(np.flatnonzero(store.status == Status.ERASED).tolist())
    files = {file for file, rows in rows_of.items() if not erased.isdisjoint(rows)}
    if locations.exists(manifest := locations.join(url, MANIFEST)):
        table = read_table(manifest, ["subject", "mean_face"])
        # Rows are numbered anew when a store is pruned, but a person's name stays.
        files |= set(table["mean_face"][Forgotten(store).has("subject", composed(table["subject"]).tolist())])
    _remove_files(
        url, [name for name in locations.files_under(url) if name in files and _FACE.fullmatch(name)]
    )
    if files and locations.exists(manifest):
        locations.write_bytes(manifest, csv_bytes(table[~table["mean_face"].isin(files)]), private=False)


def _places(lines: pd.DataFrame, url: str) -> pd.Series:
    """Where the lines' crops lie, among the archives that are still in the folder."""
    return lines["crop"][lines["crop"].map(shard_of).isin(locations.files_under(url))]


def _erase_in_unlisted(url: str, store: Store, people: Collection[str]) -> None:
    """Without a manifest, a face's file tells its row and its person, but an archive tells nothing."""
    rows = set(np.flatnonzero(store.status == Status.ERASED).tolist())
    folders = {stem.rpartition("/")[0] for stem in file_stems(pd.Series(list(people), dtype=object))}

    def is_erased(name: str) -> bool:
        if face := _FACE.fullmatch(name):
            return int(face["row"]) in rows or face["folder"] in folders
        return bool(_ARCHIVE.fullmatch(name))

    _remove_files(url, list(filter(is_erased, locations.files_under(url))))


def _remove_files(url: str, names: list[str]) -> None:
    """An empty folder would still bear its person's name, and ImageFolder refuses one."""
    for name in names:
        locations.remove(locations.join(url, name))
    for folder in {locations.parent(locations.join(url, name)) for name in names} - {url}:
        if not contents(folder):
            locations.remove(folder)


def _is_erased(table: pd.DataFrame, folder: str, store: Store, people: Collection[str]) -> np.ndarray:
    """Which lines name an erased person, or a file in which a face was erased."""
    places = locate(folder, tidy_paths(table["path"], folder))
    gone = Forgotten(store).has("subject", composed(table["subject"]).tolist())
    doubted = places[~places.isin(photo_locations(store)) | places.duplicated(keep=False)]
    exact, moved = Names(store, loose=False), Names(store).find(doubted) == ERASED
    gone[doubted.index] |= moved | np.fromiter(map(exact.was_erased, doubted), bool) | naming(doubted, people)
    return gone
