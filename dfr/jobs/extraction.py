"""One extraction from start to end: lock, repair, plan, run, finish."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow

from dfr import locations
from dfr.datasets.sources import Source, read_source
from dfr.errors import DfrError, UsageError
from dfr.jobs import extract
from dfr.jobs.batches import BatchExtractor
from dfr.jobs.extract_shards import ShardPlan, extract_shards, plan_shards
from dfr.jobs.placing import place_sources
from dfr.jobs.planning import Choices, Plan, plan_files, select_files
from dfr.jobs.pool import open_pool
from dfr.jobs.recording import Recorder
from dfr.jobs.vanished import settle_vanished
from dfr.pipeline.loading import Pipeline, load_pipeline
from dfr.progress import progress
from dfr.status import Status
from dfr.store import schema
from dfr.store.damage import repair
from dfr.store.lock import writer_lock
from dfr.store.output import claim, kind_of, refuse_if_taken
from dfr.store.reading import Store
from dfr.store.writing import Writer, create_store
from dfr.words import count

log = logging.getLogger("dfr")


def extract_store(sources: Sequence[str], url: str, pipeline: Any, model: Any, choices: Choices) -> None:
    if kind_of(url) != schema.SIGNATURES:
        if not sources:
            raise UsageError("Name the photos: a folder, a manifest or tar shards.")
        refuse_if_taken(url)
    with writer_lock(url) as lock:
        before = Store(url, salvage=True) if kind_of(url) == schema.SIGNATURES else None
        if before and "arrays" in before.attrs:
            raise DfrError(f"{url} holds imported signatures. Choose another output.")
        listed = _read_sources(sources, before.attrs["sources"] if before else [], choices)
        select_files(listed, choices)  # a mistake here must not leave an empty store
        loaded = _choose_pipeline(before, pipeline, model, choices)
        described = {name: getattr(loaded, name) for name in ("name", "settings", "origin", "trained_on")}
        if not claim(url, schema.SIGNATURES, shared=choices.shared):
            create_store(url, scoring=loaded.scoring, fingerprint=loaded.fingerprint, pipeline=described)
        writer = Writer(url, lock)
        if damage := repair(writer):
            log.warning("Repairing %s of %s.", count(len(damage), "damaged file"), url)
        placed = place_sources(writer, listed, choices.add_source)
        if choices.restore_forgotten and writer.attrs.get("forgotten"):
            writer.commit(forgotten=None, finished_shards=[])
        # Rows that 0.3.0 wrote have no quality, even where their pipeline is unchanged.
        lacks_quality = choices.upgrade and np.isnan(writer.read("quality", writer.status == Status.OK)).any()
        if loaded.fingerprint != writer.attrs["fingerprint"] or lacks_quality:
            _check_upgrade_loses_nothing(writer, placed, choices)
            writer.withdraw(np.flatnonzero(writer.status != Status.ERASED))
        writer.set_method(loaded.scoring, loaded.fingerprint, described)

        files, shards = plan_files(writer, placed, choices), plan_shards(writer, placed, choices)
        # From here on the store is the list of images, so memory need not grow with the source.
        named, indexes = ", ".join(source.url for source in listed), list(placed)
        del listed, placed
        pyarrow.default_memory_pool().release_unused()
        if len(files.rows) or shards.todo:
            _run(writer, loaded, files, shards, choices)
        unlisted = np.sort(np.concatenate([files.unlisted, *shards.unlisted]))
        settle_vanished(writer, indexes, unlisted, files.gone, choices.prune)
        writer.finish()
        if not writer.size:
            raise DfrError(f"Found no images in {named}.")


def _read_sources(urls: Sequence[str], records: list[dict[str, Any]], choices: Choices) -> list[Source]:
    """A store remembers its sources, and the pattern that labelled each."""
    patterns = {record["url"]: record.get("pattern") for record in records}
    if not urls and not patterns:
        raise UsageError("This store has no source yet. Name one.")
    if len(urls) == len(records) == 1 and not choices.add_source and locations.is_folder(urls[0]):
        patterns[urls[0]] = records[0].get("pattern")  # it may have moved
    return [read_source(url, choices.pattern or patterns.get(url)) for url in urls or patterns]


def _choose_pipeline(store: Store | None, pipeline: Any, model: Any, choices: Choices) -> Pipeline:
    if store and pipeline is None:
        origin = store.attrs["pipeline"]["origin"]
        loaded = load_pipeline(**origin | ({"model": model} if model else {}), allow_code=False)
    else:
        loaded = load_pipeline("default" if pipeline is None else pipeline, model=model)
    if store and loaded.fingerprint != store.attrs["fingerprint"] and not choices.upgrade:
        name = store.attrs["pipeline"]["name"]
        made = f"another version of {name}" if name == loaded.name else f"{name}, not {loaded.name}"
        if (store.status == Status.OK).any():
            raise DfrError(
                f"{store.url} was made by {made}, and their signatures cannot be compared. "
                "Choose another output, or recompute the store with --upgrade."
            )
    return loaded


def _check_upgrade_loses_nothing(writer: Writer, sources: dict[int, Source], choices: Choices) -> None:
    """An upgrade drops every signature, so each must be one that this command computes again."""
    has_face = writer.status == Status.OK
    if not has_face.any():
        return
    if choices.where is not None or choices.limit is not None:
        raise DfrError("An upgrade recomputes the whole store. Leave out --where and --limit.")
    for index in set(writer.read("source_index")[has_face]) - set(sources):
        raise DfrError(f"An upgrade needs every source. Name {writer.attrs['sources'][index]['url']} too.")
    files = plan_files(writer, sources, choices._replace(retry_failed=False))
    vanished = np.concatenate([files.unlisted, files.gone, *plan_shards(writer, sources, choices).unlisted])
    if (lost := has_face[vanished[vanished < len(has_face)]].sum()) and not choices.prune:
        writer.finish()
        raise DfrError(
            f"An upgrade cannot recompute the signatures of {count(lost, 'vanished file')}. "
            "Put the files back, or give them up with --prune."
        )


def _check_space(writer: Writer, rows: np.ndarray) -> None:
    faces = (name for name in writer.variables if writer.role(name) is schema.Role.FACE)
    needed = (writer.status[rows] != Status.OK).sum() * sum(writer.blank(name, 1).nbytes for name in faces)
    if needed > (free := locations.free_bytes(writer.url)):
        raise DfrError(
            f"The signatures need {needed / 1e6:,.1f} MB, but {writer.url} has {free / 1e6:,.1f} MB free. "
            "Free some space, write to another disk or to S3, or select fewer images with --where or --limit."
        )


def _run(writer: Writer, pipeline: Pipeline, files: Plan, shards: ShardPlan, choices: Choices) -> None:
    _check_space(writer, files.rows)
    seconds = extract.estimate_seconds(len(files.rows))
    if len(shards.todo) > 1:
        seconds += extract.estimate_shard_seconds(shards.sizes)
    needs = [*extract.sample_files(writer, files.rows), *list(shards.sizes)[:8]]
    recorder = Recorder(writer)
    try:
        with open_pool(
            choices.workers, choices.scheduler, seconds=seconds, needs=needs, isolate=True
        ) as pool:
            recorder.workers = pool.size
            job = extract.Extraction(writer, pool, partial(BatchExtractor, pipeline), recorder)
            if len(files.rows):
                with progress(files.selected, "extracting", done=files.selected - len(files.rows)) as bar:
                    extract.extract_rows(job, files.rows, files.keepable, bar)
            room = None if choices.limit is None else choices.limit - files.selected
            if shards.todo and room != 0:
                extract_shards(job, writer, shards, choices, room)
            recorder.checkpoint()
    except BaseException:
        # Keep what is finished, without hiding why the job stopped.
        with suppress(Exception):
            recorder.checkpoint()
        raise
