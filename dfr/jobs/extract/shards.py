"""Giving rows to the images in shards. Workers list the shards, and the rows are then extracted like any."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dfr.datasets import annotated, photos
from dfr.datasets.shards import REST, Sample, list_shard, part_of, parts_of
from dfr.datasets.sources import Source, typed_labels
from dfr.datasets.where import select
from dfr.execution.pool import Pool
from dfr.jobs.extract.plan import (
    Choices,
    Plan,
    enter_pairs,
    enter_rows,
    find_rows,
    in_shards,
    is_retried,
    is_view,
)
from dfr.jobs.extract.task import batch_of, failure
from dfr.progress import progress
from dfr.status import ImageError, Status
from dfr.store.writing import Writer
from dfr.words import count, printable

log = logging.getLogger("dfr")

_LISTED = "listed_shards"  # the attribute with the keys of those whose rows are all in the store
_UNCHECKED = 0  # in place of an etag, until the row's content is compared with its changed shard
_ROWS_TOGETHER = 1 << 17
_NO_ROWS = np.empty(0, int)


class Shard(NamedTuple):
    """A file, or one `part` of a large one, with that share of its size."""

    source_index: int
    root: str
    path: str
    size: int
    etag: int
    part: int
    aligned: bool

    @property
    def place(self) -> tuple[int, str, int]:
        return self.source_index, self.path, self.part

    @property
    def key(self) -> str:
        """Not the shard's name, which may be a person's."""
        facts = [self.source_index, self.path, self.etag, *filter(None, (self.part, self.aligned))]
        return f"{photos.digest(' '.join(map(str, facts))) % 2**64:016x}"


def shards_of(sources: dict[int, Source]) -> list[Shard]:
    shards = []
    for index, source in sources.items():
        for path in source.shards:
            size, etag = photos.size_and_etag(photos.locate(source.root, path))
            parts = parts_of(source.root, path)
            shards += [
                Shard(index, source.root, path, size // len(parts), etag, part, source.aligned)
                for part in parts
            ]
    return shards


def enter_listed_pairs(writer: Writer, pairs: dict[int, dict[str, pd.DataFrame]]) -> None:
    """The lists that name members of shards, by `source_index`, once those members have rows."""
    for index, lists in pairs.items():
        rows = np.flatnonzero((writer.read("source_index") == index) & (writer.read("path") != ""))
        enter_pairs(writer, lists, writer.read("path", rows), rows)


def unusable_rows(writer: Writer) -> np.ndarray:
    """Members that failed in the listing, and so were never read."""
    failed = np.isin(writer.status, (Status.DAMAGED_IMAGE, Status.TOO_LARGE))
    return np.flatnonzero(failed & in_shards(writer) & (writer.read("content_hash") == ""))


def to_list(writer: Writer, shards: Sequence[Shard], choices: Choices) -> list[Shard]:
    """Those that are new or changed, and those with a failure that the listing may be to blame for."""
    if not shards:
        return []
    listed, stored = set(writer.attrs.get(_LISTED, ())), _rows_by_shard(writer)
    present = writer.read("file_stamp") != photos.VANISHED

    def is_current(shard: Shard) -> bool:
        rows = stored.get(shard.place, _NO_ROWS)
        rows = rows[present[rows]]
        has_retries = choices.retry_failed and (writer.status[rows] > Status.OK).any()
        return shard.key in listed and len(rows) > 0 and not has_retries

    return [shard for shard in shards if not is_current(shard)]


def enter_shards(
    writer: Writer, shards: Sequence[Shard], pool: Pool, choices: Choices, room: int | None
) -> list[np.ndarray]:
    """Returns the rows that the choices cover, but for those that the listing shows to be unusable.

    `room` is how many more images the limit allows.
    """
    stored, covered = _rows_by_shard(writer), []
    for listings in _listings(shards, pool, together=_ROWS_TOGETHER if room is None else 1):
        samples = [sample for _, own in listings for sample in own]
        origins = [shard for shard, own in listings for _ in own]
        before = [stored.get(shard.place, _NO_ROWS) for shard, _ in listings]
        rows = np.concatenate(
            [
                find_rows(writer.read("path", old), old, [sample.path for sample in own])
                for old, (_, own) in zip(before, listings, strict=True)
            ]
        )
        if samples:
            table = pd.DataFrame([sample.labels for sample in samples], dtype=str).fillna("")
            table = table.set_axis(table.path)
            table.attrs["url"] = origins[0].root
            table, selected = typed_labels(table), np.zeros(len(table), bool)
            selected[select(table, choices.where, room)] = True
            rows = enter_rows(
                writer,
                rows,
                table,
                selected,
                source_index=np.array([shard.source_index for shard in origins]),
                tar_offset=np.array([sample.offset for sample in samples]),
                tar_size=np.array([sample.size for sample in samples]),
            )
            usable = np.array([sample.error is None for sample in samples])
            _mark(writer, rows[(rows >= 0) & usable], _UNCHECKED)
            bad = [
                (rows[place], samples[place].error, origins[place])
                for place in np.flatnonzero((rows >= 0) & ~usable)
            ]
            _fail(
                writer,
                [(row, failure(error) | {"file_stamp": shard.etag}) for row, error, shard in bad if error],
            )
            covered.append(rows[(rows >= 0) & selected & usable])
            room = None if room is None else room - int(selected.sum())
        _mark_vanished(writer, np.setdiff1d(np.concatenate(before), rows))
        if choices.limit is None and choices.where is None:
            keys = {*writer.attrs.get(_LISTED, ()), *(shard.key for shard, _ in listings)}
            writer.set_attrs(**{_LISTED: sorted(keys)})
        if room == 0:
            break
    return covered


def plan_shards(
    writer: Writer,
    source_indexes: Sequence[int],
    shards: Sequence[Shard],
    listed_now: Sequence[Shard],
    covered: list[np.ndarray],
    choices: Choices,
    room: int | None,
) -> Plan:
    """What is left to do in the shards, once those `listed_now` have been entered with the rows `covered`."""
    stored, etags = _rows_by_shard(writer), writer.read("file_stamp")
    wanted, current = np.zeros(writer.size, bool), np.full(writer.size, photos.VANISHED)
    just_listed = set(listed_now)
    for shard in shards:
        rows = stored.pop(shard.place, _NO_ROWS)
        current[rows], wanted[rows] = shard.etag, shard not in just_listed
    if choices.where is not None and wanted.any():
        wanted &= np.isin(np.arange(writer.size), select(writer, choices.where))
    wanted[np.concatenate([_NO_ROWS, *covered])] = True
    rows = np.flatnonzero(wanted & (etags != photos.VANISHED))[:room]
    again = is_retried(writer.status[rows], choices)
    todo = rows[again | (etags[rows] != current[rows])]
    labels = writer.table(
        [name for name in (annotated.BOX, annotated.LANDMARKS, "path") if name in writer.documents], todo
    )
    keepable = ~is_retried(writer.status[todo], choices)
    keepable[keepable] = annotated.annotation_digests(labels[keepable]) == writer.read(
        "hint_stamp", todo[keepable]
    )
    of_lost_shards = [rows for (index, _, _), rows in stored.items() if index in source_indexes]
    unlisted = np.concatenate(
        [np.flatnonzero((etags == photos.VANISHED) & (current != photos.VANISHED)), *of_lost_shards]
    )
    return Plan(todo, keepable, rows, unlisted, _NO_ROWS)


def _rows_by_shard(writer: Writer) -> dict[tuple[int, str, int], np.ndarray]:
    packed = np.flatnonzero(in_shards(writer) & ~is_view(writer))
    stored = writer.table(["source_index", "path"], packed)
    groups = stored.groupby(
        [stored.source_index, stored.path.map(photos.shard_of), stored.path.map(part_of)]
    ).indices
    return {shard: packed[places] for shard, places in groups.items()}


def _listings(
    shards: Sequence[Shard], pool: Pool, together: int
) -> Iterator[list[tuple[Shard, list[Sample]]]]:
    """In order, so that rows do not depend on which worker finishes first, and several shards at a time."""
    gathered: list[tuple[Shard, list[Sample]]] = []
    with progress(len(shards), "listing", "shard") as bar:
        for shard, (samples, strays) in pool.map(_list, shards, in_flight=2 * pool.size, in_order=True):
            bar.update()
            if strays:
                names = printable(shard.path), count(len(strays), "sidecar"), printable(strays[0])
                log.warning("%s holds %s for no image of its own, such as %s.", *names)
            gathered.append((shard, samples))
            if sum(len(samples) for _, samples in gathered) >= together:
                yield gathered
                gathered = []
    if gathered:
        yield gathered


def _list(_: None, shard: Shard) -> tuple[list[Sample], list[str]]:
    samples, strays = list_shard(shard.root, shard.path, shard.part)
    for sample in samples if shard.aligned else ():
        sample.labels["landmarks"] = annotated.ALIGNED
    return samples, strays


def _mark(writer: Writer, rows: np.ndarray, etag: int) -> None:
    rows = np.sort(rows[writer.status[rows] != Status.PENDING])
    writer.put("file_stamp", rows, np.full(len(rows), etag))


def _mark_vanished(writer: Writer, rows: np.ndarray) -> None:
    """Their places in the shard now hold something else, so they must never be read."""
    rows = rows[writer.status[rows] != Status.ERASED]
    mended = np.array([path.endswith(REST) for path in writer.read("path", rows)], bool)
    writer.erase(rows[mended])
    missing = failure(ImageError(Status.MISSING, "no such file"))
    _fail(writer, [(row, missing) for row in rows[writer.status[rows] == Status.PENDING]])
    _mark(writer, rows[~mended], photos.VANISHED)


def _fail(writer: Writer, failures: list[tuple[int, dict]]) -> None:
    if failures:
        rows, values = zip(*sorted(failures, key=lambda each: each[0]), strict=True)
        writer.write_rows(np.array(rows), batch_of(writer.scoring, np.array(rows), values).columns)
