"""One extraction from start to end: lock, repair, plan, run, finish."""

import hashlib
import logging
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow

from dfr import locations
from dfr.datasets import annotated, photos
from dfr.datasets.sources import PACK, Source, read_source
from dfr.errors import DfrError, UsageError
from dfr.execution.choice import Execution
from dfr.execution.pool import Pool
from dfr.jobs.extract import clips, shards, sweep
from dfr.jobs.extract.alignment_check import warn_if_aligned
from dfr.jobs.extract.commit import Committer
from dfr.jobs.extract.files import items_of
from dfr.jobs.extract.geometry import finds_alike, store_with_geometry
from dfr.jobs.extract.plan import Choices, Listed, Plan, plan_files, select_files
from dfr.jobs.extract.schedule import SECONDS_PER_IMAGE, Schedule
from dfr.jobs.extract.shards import Shard
from dfr.jobs.extract.sources import place_sources
from dfr.jobs.extract.task import Output
from dfr.jobs.extract.vanished import settle_vanished
from dfr.pipeline.loading import Pipeline, load_again, load_pipeline
from dfr.progress import progress
from dfr.status import Status
from dfr.store import schema
from dfr.store.damage import Damage, damaged_among, repair
from dfr.store.lock import writer_lock
from dfr.store.output import claim, fellow_stores, kind_of, refuse_if_taken
from dfr.store.reading import Store, find_store
from dfr.store.staging import staging_in
from dfr.store.writing import Writer, create_store
from dfr.words import count

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger("dfr")

_BYTES_PER_MEMBER = 15_000
_CHUNKS_PER_CHECK = 256


class Target(NamedTuple):
    """A store to write or bring up to date. Without a pipeline, it keeps its own."""

    url: locations.Location
    pipeline: Any = None
    model: Any = None
    takes_network_options: bool = True  # `flip` and `device`


@dataclass
class _Work:
    writer: Writer
    pipeline: Pipeline
    is_upgraded: bool
    plan: Plan
    source_indexes: list[int]
    shards: list[Shard]
    pairs_in_shards: dict[int, dict[str, "pd.DataFrame"]]


def extract_stores(
    source: locations.Location | Sequence[locations.Location],
    targets: Sequence[Target],
    choices: Choices,
    execution: Execution,
) -> list[str]:
    """Returns the stores' locations. Those that have the same photos to read do so in one pass."""
    named = [source] if isinstance(source, str | os.PathLike) else source
    urls, read = list(dict.fromkeys(map(locations.absolute_source, named))), cache(read_source)
    with ExitStack() as held:
        works = [_prepare(held, target, urls, read, choices, execution) for target in targets]
        # From here on the stores are the list of images, so memory need not grow with the source.
        read.cache_clear()
        pyarrow.default_memory_pool().release_unused()
        pools = held.enter_context(ExitStack())
        pool = cache(lambda: pools.enter_context(_open_pool(works, choices, execution)))
        for work in works:
            _plan_shards(work, pool, choices)
            shards.enter_listed_pairs(work.writer, work.pairs_in_shards)
            if work.is_upgraded:
                _begin_upgrade(work, choices)
            work.writer.set_method(
                work.pipeline.scoring, work.pipeline.fingerprint, _described(work.pipeline)
            )
        for alike in _passes(works):
            _run(alike, pool())
            warn_if_aligned(alike[0].writer, alike[0].plan.rows)
        for work in works:
            settle_vanished(
                work.writer, work.source_indexes, work.plan.unlisted, work.plan.gone, choices.prune
            )
        if swept := [work for work in works if schema.SWEEP in work.writer.attrs]:
            pools.close()  # the views are far more work than the photos, and may be worth a cluster
            pool.cache_clear()
            _turn(swept, pool, choices)
        for work in works:
            work.writer.finish()
            if not work.writer.size:
                listed = ", ".join(each["url"] for each in work.writer.attrs["sources"])
                raise DfrError(f"Found no images in {listed}.")
    return [work.writer.url for work in works]


def _prepare(
    held: ExitStack,
    target: Target,
    urls: list[str],
    read: Callable[..., Source],
    choices: Choices,
    execution: Execution,
) -> _Work:
    """Lock and repair a store, and give rows to its sources' loose files."""
    url = find_store(target.url)
    if kind_of(url) != schema.SIGNATURES:
        if not urls:
            raise UsageError("Name the photos: a folder, a manifest, videos, tar shards or packs.")
        refuse_if_taken(url)
    lock = held.enter_context(writer_lock(url))
    before = Store(url, salvage=True) if kind_of(url) == schema.SIGNATURES else None
    if before and "arrays" in before.attrs:
        raise DfrError(f"{url} holds imported signatures. Choose another output.")
    listed = _read_sources(urls, before.attrs["sources"] if before else [], read, choices)
    select_files(listed, choices)  # a mistake here must not leave an empty store
    pipeline = _choose_pipeline(before, target, choices)
    if grid := sweep.choose_grid(url, before, choices):
        sweep.check_can_sweep(pipeline)
    if not claim(url, schema.SIGNATURES, shared=choices.shared):
        create_store(
            url, scoring=pipeline.scoring, fingerprint=pipeline.fingerprint, pipeline=_described(pipeline)
        )
    writer = Writer(url, lock)
    if not writer.size:  # a further pipeline must not bring back whom the other runs have erased
        records = (Store(other, salvage=True).attrs.get("forgotten") for other in fellow_stores(url))
        writer.set_attrs(forgotten=next(filter(None, records), None))
    if damage := repair(writer, lambda chunks: _check_on_workers(writer, chunks, execution)):
        log.warning("Repairing %s of %s.", count(len(damage), "damaged file"), url)
    placed = place_sources(writer, listed, choices.add_source)
    if grid:
        sweep.begin_sweep(writer, grid)
    if choices.restore_forgotten and writer.attrs.get("forgotten"):
        writer.commit(forgotten=None, listed_shards=[])
    # Rows that 0.3.0 wrote have no quality, even where their pipeline is unchanged.
    is_upgraded = pipeline.fingerprint != writer.attrs["fingerprint"] or (
        choices.upgrade and bool(np.isnan(writer.read("quality", writer.status == Status.OK)).any())
    )
    if is_upgraded:
        _check_upgrade_covers_all(writer, list(placed), choices)
    files = clips.list_frames(writer, Listed.of(placed, choices), choices, execution)
    plan = plan_files(writer, files, choices._replace(retry_failed=choices.retry_failed and not is_upgraded))
    plan = clips.drop_outdated(writer, files, plan)
    pairs = {index: source.pairs for index, source in placed.items() if source.pairs and source.table.empty}
    return _Work(writer, pipeline, is_upgraded, plan, list(placed), shards.shards_of(placed), pairs)


def _read_sources(
    urls: Sequence[str], records: list[dict[str, Any]], read: Callable[..., Source], choices: Choices
) -> list[Source]:
    """A store remembers its sources, the pattern that labelled each, and whether its photos are aligned."""
    known = {record["url"]: record for record in records}
    if not urls and not known:
        raise UsageError("This store has no source yet. Name one.")
    if len(urls) == len(records) == 1 and not choices.add_source:  # it may have moved
        moved = records[0] if locations.is_folder(urls[0]) else records[0] | {"pattern": None}
        known.setdefault(urls[0], moved)
    sources = []
    for url in urls or known:
        record = known.get(url, {})
        aligned = record.get("aligned", False) if choices.aligned is None else choices.aligned
        sources.append(read(url, choices.pattern or record.get("pattern"), aligned))
    packs = [name for source in sources if source.layout == PACK for name in source.pairs]
    if len(set(packs)) < len(packs):
        raise UsageError(f"A pack's results go by its file's name, so these must differ: {', '.join(packs)}.")
    return sources


def _choose_pipeline(store: Store | None, target: Target, choices: Choices) -> Pipeline:
    options: dict[str, Any] = {"flip": choices.flip, "device": choices.device}
    if not target.takes_network_options:
        options = {}
    if store and target.pipeline is None:
        # A command that names the network again says all there is to say of it.
        if target.model is None and not choices.flip:
            options.pop("flip", None)
        loaded = load_again(store.attrs["pipeline"]["origin"], model=target.model, **options)
    else:
        loaded = load_pipeline(target.pipeline, model=target.model, **options)
    if store and loaded.fingerprint != store.attrs["fingerprint"] and not choices.upgrade:
        made = _maker(store, loaded)
        if (store.status == Status.OK).any():
            raise DfrError(
                f"{store.url} was made by {made}, and their signatures cannot be compared. "
                "Choose another output, or recompute the store with --upgrade."
            )
    return loaded


def _maker(store: Store, loaded: Pipeline) -> str:
    """The store's pipeline, by what sets it apart from `loaded`."""
    name, stored, given = store.attrs["pipeline"]["name"], store.attrs["pipeline"]["origin"], loaded.origin
    if name != loaded.name:
        return f"{name}, not {loaded.name}"
    if stored and given:
        if stored.get("flip") != given.get("flip"):
            return f"{name} {'with' if stored.get('flip') else 'without'} --flip"
        if stored.get("model") and stored["model"] != given.get("model"):
            return f"{name} with the model {stored['model']}"
    return f"another version of {name}" + " or of its model" * bool(stored and stored.get("model"))


def _described(pipeline: Pipeline) -> dict[str, Any]:
    return {name: getattr(pipeline, name) for name in ("name", "settings", "origin", "trained_on")}


def _check_on_workers(writer: Writer, chunks: list[Damage], execution: Execution) -> list[Damage]:
    """A cluster's workers read the signatures, if there are many and they can see them."""
    parts = [chunks[first : first + _CHUNKS_PER_CHECK] for first in range(0, len(chunks), _CHUNKS_PER_CHECK)]
    if len(parts) > 1 and execution.has_cluster:
        with suppress(DfrError), execution.pool(needs=[writer.url]) as pool:
            store = Store(writer.url, salvage=True)
            chunks = [
                chunk for _, found in pool.map(damaged_among, parts, setup=lambda: store) for chunk in found
            ]
    # What a worker could not read, the driver confirms.
    return damaged_among(writer, chunks)


def _check_upgrade_covers_all(writer: Writer, source_indexes: list[int], choices: Choices) -> None:
    """An upgrade drops every signature, so each must be one that this command computes again."""
    has_face = writer.status == Status.OK
    if has_face.any() and (choices.where is not None or choices.limit is not None):
        raise DfrError("An upgrade recomputes the whole store. Leave out --where and --limit.")
    for index in set(writer.read("source_index")[has_face]) - set(source_indexes):
        raise DfrError(f"An upgrade needs every source. Name {writer.attrs['sources'][index]['url']} too.")


def _begin_upgrade(work: _Work, choices: Choices) -> None:
    writer, plan = work.writer, work.plan
    vanished = np.union1d(plan.unlisted, plan.gone)
    if (lost := int((writer.status[vanished] == Status.OK).sum())) and not choices.prune:
        writer.finish()
        raise DfrError(
            f"An upgrade cannot recompute the signatures of {count(lost, 'vanished file')}. "
            "Put the files back, or give them up with --prune."
        )
    # A member of a shard that its listing failed would fail again.
    unusable = shards.unusable_rows(writer)
    writer.withdraw(np.setdiff1d(np.flatnonzero(writer.status != Status.ERASED), unusable))
    rows = np.setdiff1d(plan.selected, np.concatenate([vanished, unusable]))
    work.plan = plan._replace(rows=rows, keepable=np.zeros(len(rows), bool))


def _plan_shards(work: _Work, pool: Callable[[], Pool], choices: Choices) -> None:
    writer = work.writer
    if "tar_offset" not in writer.documents and not work.shards:
        return
    room = None if choices.limit is None else choices.limit - len(work.plan.selected)
    listed_now = shards.to_list(writer, work.shards, choices)
    covered = (
        shards.enter_shards(writer, listed_now, pool(), choices, room) if listed_now and room != 0 else []
    )
    work.plan = work.plan.joined(
        shards.plan_shards(writer, work.source_indexes, work.shards, listed_now, covered, choices, room)
    )


def _turn(works: list[_Work], pool: Callable[[], Pool], choices: Choices) -> None:
    """A sweep's second pass, over the views of the photos that the first has fitted."""
    for work in works:
        work.plan, work.is_upgraded = sweep.plan_views(work.writer, choices), False
    for alike in _passes(works):
        _run(alike, pool())


def _open_pool(works: list[_Work], choices: Choices, execution: Execution) -> AbstractContextManager[Pool]:
    """For the estimated work, on workers that can see a few of its files."""
    images, needs = 0.0, []
    for work in works:
        writer, rows = work.writer, work.plan.selected if work.is_upgraded else work.plan.rows
        unlisted = shards.to_list(writer, work.shards, choices)
        images += len(rows) + min(
            sum(shard.size for shard in unlisted) / _BYTES_PER_MEMBER, choices.limit or np.inf
        )
        roots = [source["root"] for source in writer.attrs["sources"]]
        sample = (
            items_of(writer.url, writer.documents, roots, rows[:: len(rows) // 8 + 1]) if len(rows) else []
        )
        for file in [
            *(item.file for item in sample),
            *(photos.locate(each.root, each.path) for each in unlisted[:8]),
        ]:
            with suppress(OSError, ValueError):
                photos.size_and_etag(file)
                needs.append(file)
    return execution.pool(seconds=images * SECONDS_PER_IMAGE, needs=needs, isolate=True)


def _passes(works: list[_Work]) -> list[list[_Work]]:
    """The stores that have work, in groups that would find the same faces for the same rows."""

    def key(work: _Work) -> bytes:
        writer, rows = work.writer, work.plan.rows
        roots = [source["root"] for source in writer.attrs["sources"]]
        digest = hashlib.sha256(repr((roots, writer.attrs.get("forgotten"))).encode())
        digest.update(rows.tobytes() + work.plan.keepable.tobytes())
        for name in (
            "source_index",
            "path",
            "content_hash",
            "tar_offset",
            annotated.BOX,
            annotated.LANDMARKS,
        ):
            digest.update(repr(writer.read(name, rows).tolist() if name in writer.documents else "").encode())
        return digest.digest()

    passes: list[tuple[bytes, list[_Work]]] = []
    for work in (work for work in works if len(work.plan.rows)):
        own = key(work) if len(works) > 1 else b""
        fitting = (
            group for other, group in passes if other == own and finds_alike(group[0].pipeline, work.pipeline)
        )
        if (group := next(fitting, None)) is None:
            passes.append((own, group := []))
        group.append(work)
    return [group for _, group in passes]


def _run(works: list[_Work], pool: Pool) -> None:
    plan, first = works[0].plan, works[0].writer
    row_bytes = (
        work.writer.blank(name, 1).nbytes
        for work in works
        for name in work.writer.variables
        if work.writer.role(name) is schema.Role.FACE
    )
    locations.require_space(
        first.url,
        int((first.status[plan.rows] != Status.OK).sum()) * sum(row_bytes),
        "The signatures",
        "Free some space, write to another disk or to S3, or select fewer images with --where or --limit.",
    )
    others = [url for url in fellow_stores(first.url) if url not in {work.writer.url for work in works}]
    if geometry := store_with_geometry(others, works[0].pipeline):
        log.info("Taking the faces' places and poses from %s.", geometry.url)
    with ExitStack() as held:
        stagings = [held.enter_context(staging_in(work.writer.url)) for work in works]
        pairs = list(zip(works, stagings, strict=True))
        committers = [Committer(work.writer, staging, pool.size) for work, staging in pairs]
        outputs = [
            Output(work.pipeline, work.writer.url, work.writer.documents, staging) for work, staging in pairs
        ]
        try:
            total = len(plan.selected)
            with progress(total, "extracting", done=total - len(plan.rows)) as bar:
                Schedule(pool, committers, outputs, plan, geometry).run(bar)
        except BaseException:
            # Keep what is finished, without hiding why the job stopped.
            for committer in committers:
                with suppress(Exception):
                    committer.checkpoint()
            raise
        for committer in committers:
            committer.checkpoint()
