"""Bringing a store's rows into line with its sources, and finding what is left to do."""

import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets import annotated, photos
from dfr.datasets.sources import Source
from dfr.datasets.where import select
from dfr.errors import DfrError, UsageError
from dfr.jobs.extract.vanished import content_hashes, follow_moves
from dfr.status import Status
from dfr.store.forgotten import Forgotten, filed_keys, path_keys
from dfr.store.identity import locate
from dfr.store.labels import stacked, write_labels
from dfr.store.schema import SWEEP
from dfr.store.writing import Writer
from dfr.words import count

log = logging.getLogger("dfr")

_PASSING = (Status.PENDING, Status.UNREADABLE)
_GONE, _UNKNOWN = 0, 1
_LOOKUPS = 32


class Choices(NamedTuple):
    """What the user asked of an extraction, apart from its sources, store and pipeline."""

    pattern: str | None = None
    where: str | None = None
    limit: int | None = None
    upgrade: bool = False
    prune: bool = False
    retry_failed: bool = False
    add_source: bool = False
    restore_forgotten: bool = False
    shared: bool = False
    aligned: bool | None = None  # None keeps what the store remembers of each source
    flip: bool = False
    device: str | None = None
    sweep: dict[str, tuple[float, ...]] | None = None  # the given fields of a sweep's grid

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Choices":
        public = [name for name in cls._fields if name != "sweep"]
        if unknown := options.keys() - set(public):
            raise UsageError(f"There is no option {unknown.pop()!r}. Choose from {', '.join(public)}.")
        return cls(**options)


class Plan(NamedTuple):
    """`rows` need reading. Those marked `keepable` stay as they are if their content is the same."""

    rows: np.ndarray
    keepable: np.ndarray
    selected: np.ndarray  # rows that the choices cover, finished or not
    unlisted: np.ndarray  # rows that their source no longer has
    gone: np.ndarray  # finished rows that a manifest still lists, but whose file has vanished

    def joined(self, other: "Plan") -> "Plan":
        both = Plan(*map(np.concatenate, zip(self, other, strict=True)))
        order = np.argsort(both.rows, kind="stable")
        return both._replace(
            rows=both.rows[order], keepable=both.keepable[order], unlisted=np.sort(both.unlisted)
        )


class Listed(NamedTuple):
    """The sources by `source_index`. The arrays have an entry for each line of their tables, in turn."""

    sources: dict[int, Source]
    selected: np.ndarray
    clip_etags: np.ndarray | None = None

    @classmethod
    def of(cls, sources: dict[int, Source], choices: Choices) -> "Listed":
        return cls(sources, select_files(list(sources.values()), choices))


def enter_rows(
    writer: Writer, rows: np.ndarray, table: pd.DataFrame, selected: np.ndarray, **own: np.ndarray
) -> np.ndarray:
    """Relabel the listed images that have `rows`, and give rows to the selected ones that have -1.

    Returns each image's row, which stays -1 for one that was forgotten or is new and not selected.
    """
    forgotten = Forgotten(writer)
    entering = (rows >= 0) | selected
    if forgotten:
        keys = path_keys(own["source_index"], table.path)
        barred = forgotten.has("subject", table.subject.to_numpy(object)) | forgotten.has("path", keys)
        writer.erase(np.sort(rows[barred & (rows >= 0)]))
        if passed_over := int((entering & barred).sum()):
            log.info("Passed over %s that `dfr forget` keeps out.", count(passed_over, "image"))
        entering &= ~barred
        table = forgotten.without_former_names(table)
    rows = np.where(entering, rows, -1)
    chosen = table if entering.all() else table[entering]
    own = {name: values[entering] for name, values in own.items()}
    rows[entering] = write_labels(writer, rows[entering], chosen, **own)
    return rows


def find_rows(stored_paths: np.ndarray, stored_rows: np.ndarray, paths: Any) -> np.ndarray:
    """The row of each path, or -1. A path that repeats takes its rows in order."""
    if not len(stored_rows):
        return np.full(len(paths), -1)
    return np.append(stored_rows, -1)[_distinct(stored_paths).get_indexer(_distinct(paths))]


def _distinct(paths: Any) -> pd.Index:
    index = pd.Index(paths, dtype=object)
    if index.is_unique:
        return index
    turns = index.to_series().groupby(level=0).cumcount()
    return pd.Index([f"{path}\0{turn}" if turn else path for path, turn in turns.items()], dtype=object)


def select_files(sources: list[Source], choices: Choices) -> np.ndarray:
    """Which of the sources' loose files the choices cover."""
    selected = np.zeros(sum(len(source.table) for source in sources), bool)
    if choices.where is None and choices.limit is None:
        return ~selected
    if len(selected):
        selected[select(stacked([source.table for source in sources]), choices.where, choices.limit)] = True
    if not selected.any() and not any(source.shards for source in sources):
        raise DfrError(f"No image of the source satisfies {choices.where!r}.")
    return selected


def plan_files(writer: Writer, listed: Listed, choices: Choices) -> Plan:
    """Enter the sources' loose files and frames."""
    sources, selected = listed.sources, listed.selected.copy()
    table = stacked([source.table for source in sources.values()])
    origins = np.repeat(list(sources), [len(source.table) for source in sources.values()])

    paths, indexes = writer.read("path"), writer.read("source_index")
    loose = (paths != "") & ~in_shards(writer) & ~is_view(writer) & np.isin(indexes, list(sources))
    rows = np.full(len(table), -1)
    for index, source in sources.items():
        stored = np.flatnonzero(loose & (indexes == index))
        rows[origins == index] = find_rows(paths[stored], stored, source.table.path)
        if source.denied:
            loose[stored[[path.startswith(tuple(source.denied)) for path in paths[stored]]]] = False
    loose[rows[rows >= 0]] = False

    kept_out = in_erased_places(writer, sources, table, origins, np.flatnonzero(rows < 0))
    selected[kept_out] = False
    vacant = np.flatnonzero((paths == "") & (writer.status != Status.ERASED))
    if len(vacant) or loose.any():
        new = np.setdiff1d(np.flatnonzero(rows < 0), kept_out)
        new = new[~Forgotten(writer).has("path", path_keys(origins[new], table.path.iloc[new]))]
        if len(new) and loose.any():
            files = {
                "location": _locations(sources, origins[new], table.path.iloc[new]),
                "hint_stamp": annotated.annotation_digests(table.iloc[new]),
                "selected": selected[new],
            }
            rows[new] = follow_moves(writer, np.flatnonzero(loose), pd.DataFrame(files))
            loose[rows[rows >= 0]] = False
        # Rows that lost their path to damage take the files that have no row, which restores their order.
        homeless = new[(rows[new] < 0) & selected[new]] if len(vacant) else vacant
        is_barred = Forgotten(writer).has("subject", table.subject.iloc[homeless].to_numpy(object))
        homeless = homeless[~is_barred][: len(vacant)]
        rows[homeless] = vacant[: len(homeless)]
        writer.erase(vacant[len(homeless) :])

    if len(table):
        own = {} if listed.clip_etags is None else {"clip_stamp": listed.clip_etags}
        rows = enter_rows(writer, rows, table, selected, source_index=origins, **own)
    for index, source in sources.items():
        if len(source.table):
            enter_pairs(writer, source.pairs, source.table.path, rows[origins == index])
    selected &= rows >= 0
    return _compare(
        writer, sources, table, origins, np.where(selected, rows, -1), choices, np.flatnonzero(loose)
    )


def _locations(sources: dict[int, Source], origins: np.ndarray, paths: pd.Series) -> pd.Series:
    roots = pd.Series(origins).map({index: source.root for index, source in sources.items()})
    return locate(roots.to_numpy(object), paths)


def in_erased_places(
    writer: Writer, sources: dict[int, Source], table: pd.DataFrame, origins: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """Those of the `new` files that have an erased photo's path and subject, and may be that photo, edited.

    One whose bytes another row holds is not: the files were only numbered anew.
    """
    if not (forgotten := Forgotten(writer)):
        return new[:0]
    new = new[~forgotten.has("subject", table.subject.iloc[new].to_numpy(object))]
    keys = filed_keys(path_keys(origins[new], table.path.iloc[new]), table.subject.iloc[new])
    if not len(new := new[forgotten.has("filed", keys)]):
        return new
    hashes = pd.Series(content_hashes(_locations(sources, origins[new], table.path.iloc[new])))
    new = new[~hashes.isin(set(writer.read("content_hash")) - {""})]
    if len(new):
        log.info("Passed over %s in the place of erased photos.", count(len(new), "file"))
    return new


def in_shards(writer: Writer) -> np.ndarray:
    return writer.read("tar_offset") > 0 if "tar_offset" in writer.documents else np.zeros(writer.size, bool)


def is_view(writer: Writer) -> np.ndarray:
    """A sweep's turned views, which no source lists. Their paths tell, even if other labels are damaged."""
    if SWEEP not in writer.attrs:
        return np.zeros(writer.size, bool)
    return pd.Series(writer.read("path"), dtype=str).str.contains(photos.VIEW).to_numpy(bool)


def enter_pairs(writer: Writer, lists: dict[str, pd.DataFrame], paths: Any, rows: np.ndarray) -> None:
    """`paths` are the images that have `rows`. A list names them by path, or by their place there."""
    for protocol, pairs in lists.items():
        sides = (pairs[side] for side in ("reference", "probe"))
        places = (side if side.dtype.kind == "i" else pd.Index(paths).get_indexer(side) for side in sides)
        first, second = (np.append(rows, -1)[each] for each in places)
        writer.set_pairs(
            protocol,
            pd.DataFrame({"first": first, "second": second, "same": pairs.mated, "fold": pairs.fold}),
        )


def _compare(
    writer: Writer,
    sources: dict[int, Source],
    table: pd.DataFrame,
    origins: np.ndarray,
    rows: np.ndarray,
    choices: Choices,
    unlisted: np.ndarray,
) -> Plan:
    """Only files that were read before are looked at here. Workers note the others' etags."""
    chosen = np.flatnonzero(rows >= 0)
    again = is_retried(writer.status[rows[chosen]], choices)
    seen = chosen[~again]
    before = rows[seen]
    listed = table.iloc[seen]
    etags = etags_of(sources, origins[seen], listed.path.tolist())
    same_annotation = annotated.annotation_digests(listed) == writer.read("hint_stamp", before)
    there = etags != _GONE
    changed = there & (etags != _UNKNOWN) & ((etags != writer.read("file_stamp", before)) | ~same_annotation)
    todo = np.concatenate([rows[chosen[again]], before[changed]])
    keepable = np.concatenate([np.zeros(again.sum(), bool), same_annotation[changed]])
    order = np.argsort(todo)
    gone = np.sort(before[~there & (writer.status[before] != Status.MISSING)])
    return Plan(todo[order], keepable[order], rows[chosen], unlisted, gone)


def is_retried(status: np.ndarray, choices: Choices) -> np.ndarray:
    return status != Status.OK if choices.retry_failed else np.isin(status, _PASSING)


def etags_of(sources: dict[int, Source], origins: np.ndarray, paths: list[str]) -> np.ndarray:
    """Each file's etag: 0 if it is gone, and 1 if that cannot be told."""

    def etag(index: int, path: str) -> int:
        source = sources[index]
        try:
            return (
                source.etags.get(photos.file_of(path))
                or photos.size_and_etag(photos.locate(source.root, path))[1]
            )
        except FileNotFoundError, NotADirectoryError:
            return _GONE
        except OSError, ValueError:
            return _UNKNOWN  # which must not cost the row its signature

    sample = zip(origins[:100], paths[:100], strict=True)
    if not any(locations.is_remote(photos.locate(sources[index].root, path)) for index, path in sample):
        return np.array(list(map(etag, origins.tolist(), paths, strict=True)), np.int64)
    etags = np.empty(len(paths), np.int64)
    with ThreadPoolExecutor(_LOOKUPS) as lookups:
        for start in range(0, len(paths), 10_000):
            part = slice(start, start + 10_000)
            etags[part] = list(lookups.map(etag, origins[part], paths[part]))
    return etags
