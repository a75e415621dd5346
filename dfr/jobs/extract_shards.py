"""Extraction from tar shards. A worker reads a whole shard, and its rows are made from what comes back."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dfr.datasets import photos
from dfr.datasets.shards import REST, Sample, read_shard
from dfr.datasets.sources import Source, typed_labels
from dfr.datasets.where import select
from dfr.jobs.batches import Batch, BatchExtractor, Shard
from dfr.jobs.extract import Extraction, extract_rows
from dfr.jobs.planning import Choices, enter_rows, find_rows, in_shards, is_retried
from dfr.progress import progress
from dfr.status import Status
from dfr.store.writing import Writer
from dfr.words import count, printable

log = logging.getLogger("dfr")

_NO_ROWS = np.empty(0, int)


@dataclass
class ShardPlan:
    """`todo` pairs each shard that needs reading with the rows that it has so far."""

    todo: list[tuple[Shard, np.ndarray]] = field(default_factory=list)
    sizes: dict[str, int] = field(default_factory=dict)
    unlisted: list[np.ndarray] = field(default_factory=list)


def plan_shards(writer: Writer, sources: dict[int, Source], choices: Choices) -> ShardPlan:
    plan = ShardPlan()
    packed = np.flatnonzero(in_shards(writer))
    stored = writer.table(["source_index", "path", "file_stamp"], packed)
    groups = stored.groupby([stored.source_index, stored.path.map(photos.shard_of)]).indices
    finished = set(writer.attrs.get("finished_shards", ()))
    for index, source in sources.items():
        for path in source.shards:
            location = photos.locate(source.root, path)
            size, stamp = photos.size_and_stamp(location)
            places = groups.pop((index, path), _NO_ROWS)
            shard = Shard(index, source.root, path, stamp, {}, None)
            retried = is_retried(writer.status[packed[places]], choices)
            current = (stored.file_stamp.iloc[places] == stamp).to_numpy()
            if _key(shard) in finished and current.any() and not retried[current].any():
                plan.unlisted.append(packed[places][~current])
            else:
                plan.todo.append((shard, packed[places]))
                plan.sizes[location] = size
    plan.unlisted += [packed[places] for (index, _), places in groups.items() if index in sources]
    return plan


def extract_shards(
    job: Extraction, writer: Writer, plan: ShardPlan, choices: Choices, room: int | None
) -> None:
    """`room` is how many more images the limit allows. Members that have vanished join the plan's."""
    job.recorder.checkpoint()
    for shard, rows, samples, batch in _read_in_order(job, writer, plan, choices, room):
        if samples and (strays := samples[0].stray_sidecars):
            log.warning(
                "%s holds %s for no image of its own, such as %s.",
                *(printable(shard.path), count(len(strays), "sidecar"), printable(strays[0])),
            )
        if samples:
            table = pd.DataFrame([sample.labels for sample in samples], dtype=str).fillna("")
            table = table.set_axis(table.path)
            table.attrs["url"] = shard.root
            table = typed_labels(table)
            selected = np.zeros(len(table), bool)
            selected[select(table, choices.where, room)] = True
            entered = enter_rows(
                writer,
                find_rows(writer.read("path", rows), rows, table.path),
                table,
                selected,
                source_index=np.full(len(table), shard.source_index),
                tar_offset=np.array([sample.offset for sample in samples]),
                tar_size=np.array([sample.size for sample in samples]),
            )
            rows = np.setdiff1d(rows, entered)
            if choices.limit is None:  # the shard has been mended
                writer.erase(rows[writer.read("path", rows) == shard.path + REST])
            room = None if room is None else room - int(selected.sum())
            if batch is None:
                _extract_by_offset(job, np.sort(entered[entered >= 0]))
            else:
                job.recorder.add(entered, batch)
        job.recorder.checkpoint()
        if choices.limit is None:
            plan.unlisted.append(rows[writer.status[rows] != Status.ERASED])
            if choices.where is None:
                writer.set_attrs(
                    finished_shards=sorted({*writer.attrs.get("finished_shards", ()), _key(shard)})
                )
        if room == 0:
            return


def _extract_by_offset(job: Extraction, rows: np.ndarray) -> None:
    with progress(len(rows), "isolating a crash") as bar:
        extract_rows(job, rows, np.zeros(len(rows), bool), bar)


def _key(shard: Shard) -> str:
    """Not the shard's name, which may be a person's."""
    return f"{photos.stamp(f'{shard.source_index} {shard.path} {shard.stamp}') % 2**64:016x}"


def _read_in_order(
    job: Extraction, writer: Writer, plan: ShardPlan, choices: Choices, room: int | None
) -> Iterator[tuple[Shard, np.ndarray, list[Sample], Batch | None]]:
    """Rows must not depend on which worker finishes first. A shard that killed its worker has no batch."""

    def tasks() -> Iterator[Shard]:
        for shard, rows in plan.todo:
            done = writer.table(
                ["path", "hint_stamp", "content_hash"], rows[~is_retried(writer.status[rows], choices)]
            )
            known = dict(zip(zip(done.path, done.hint_stamp, strict=True), done.content_hash, strict=True))
            yield shard._replace(known=known, limit=room if choices.where is None else None)

    arrived: dict[str, tuple[list[Sample], Batch | None]] = {}

    def list_only(shard: Shard) -> None:
        arrived[_key(shard)] = (
            [sample._replace(data=None) for sample in read_shard(shard.root, shard.path)],
            None,
        )

    extract = BatchExtractor.extract_shard
    results = job.pool.map(extract, tasks(), setup=job.setup, on_crash=list_only, in_flight=job.pool.size + 1)
    with progress(len(plan.todo), "extracting", "shard") as bar:
        for shard, rows in plan.todo:
            while _key(shard) not in arrived and (result := next(results, None)):
                arrived[_key(result[0])] = result[1]
            bar.update()
            yield shard, rows, *arrived.pop(_key(shard))
