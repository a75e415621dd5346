"""The match job: a plan's scores into a result on disk, resuming whatever an earlier run finished."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from dfr import locations
from dfr.errors import DfrError, UsageError
from dfr.execution.choice import Execution
from dfr.jobs.match.histograms import Binning, Histograms
from dfr.jobs.match.plan import Plan, Task
from dfr.jobs.match.task import gather_neighbours, map_blocks
from dfr.matching.blocks import Pairing
from dfr.matching.reductions import Neighbours
from dfr.status import Status
from dfr.store.chunks import encode_chunk
from dfr.store.lock import Lock, writer_lock
from dfr.store.matches import CHECKPOINT, HISTOGRAMS, MATCHES, ResultWriter
from dfr.store.output import claim
from dfr.store.reading import Store
from dfr.store.selection import Selection
from dfr.store.staging import Staged, Staging, staging_in
from dfr.words import size_text

DENSE_BLOCK = 2048
CHECKPOINT_SECONDS = 5.0
CHECKPOINT_SHARE = 0.005  # of the time, at most

log = logging.getLogger("dfr")


def match_stores(
    probes: Store,
    chosen: Selection,
    out: locations.Location,
    top_k: int | None,
    execution: Execution,
    *,
    gallery: tuple[Store, Selection] | None = None,
    binning: Binning | None = None,
    shared: bool = False,
) -> None:
    """Write each chosen probe's `top_k` neighbours, or without `top_k` the dense matrix.

    Without a `gallery`, that is all pairs of the chosen images, whose scores a `binning` also counts.
    """
    if top_k is not None and top_k < 1:
        raise UsageError(f"top_k must be at least 1, not {top_k}.")
    theirs, against = gallery or (probes, chosen)
    sides = {"Probes: ": chosen, "Gallery: ": against} if gallery else {"": chosen}
    if said := " ".join(side + each.text for side, each in sides.items() if each.is_partial):
        log.info("%s", said)
    rows = _rows(probes, chosen)
    plan = Plan.of(
        probes, theirs, rows, _rows(theirs, against) if gallery else rows, None if top_k else DENSE_BLOCK
    )
    url = locations.absolute(out)
    if any(url.startswith(f"{store.url}/") for store in (probes, theirs)):
        raise DfrError(f"{url} lies inside a signature store. Choose another output.")
    if binning and locations.parent(url) != (folder := locations.parent(probes.url)):
        raise UsageError(
            f"`dfr evaluate` finds histograms only beside the store. Choose an output in {folder}."
        )
    _write(plan, url, top_k, execution, shared, binning, said)


def _rows(store: Store, selection: Selection) -> np.ndarray:
    """The result of a whole store has a line for every row, erased ones too, so that rows index it."""
    if not selection.is_satisfied:
        where = selection.where
        raise DfrError(
            f"No row of {store.url} satisfies {where!r}." if where else f"{store.url} has no images."
        )
    if pending := np.count_nonzero(store.status[selection.rows] == Status.PENDING):
        log.warning(f"{pending:,} images of {store.url} are not extracted yet, and match nothing.")
    return store.in_order(selection.rows) if selection.is_partial else store.rows


def _write(
    plan: Plan,
    url: str,
    top_k: int | None,
    execution: Execution,
    shared: bool,
    binning: Binning | None,
    selection: str,
) -> None:
    """`selection` says which rows were chosen, and is kept among the result's attributes."""
    _check_room(plan, url, top_k)
    with writer_lock(url) as lock:
        writer = _open(plan, url, lock, f"{plan.digest} {top_k or 'dense'}", shared)
        if writer.attrs.get("selection", "") != selection:
            writer.commit(selection=selection)
        was_finished = writer.finished
        has_histograms = binning is None or Histograms(binning).restore(writer.load(HISTOGRAMS))
        if (
            was_finished
            and has_histograms
            and all(
                writer.is_intact(name, chunk) for name in writer.documents for chunk in writer.chunks(name)
            )
        ):
            return writer.tidy()
        writer.declare(len(plan.probe_rows), len(plan.gallery_rows), top_k, plan.block)
        writer.commit(publish=False)
        if top_k:
            _match_top_k(plan, writer, top_k, binning, execution)
        else:
            _match_dense(plan, writer, was_finished, execution)
        writer.write_all("probe", plan.probe_rows)
        writer.finish()


def _open(plan: Plan, url: str, lock: Lock, job: str, shared: bool) -> ResultWriter:
    if claim(url, MATCHES, shared=shared):
        earlier = ResultWriter(url, lock)
        if earlier.attrs["job"] == job:
            return earlier
        if not (earlier.is_of("probe", plan.probes) and earlier.is_of("gallery", plan.gallery)):
            raise DfrError(
                f"{url} holds matches of other stores, which dfr will not overwrite. Choose another output."
            )
        log.info(f"{url} is from an earlier state of its stores, or from other options. Matching again.")
    writer = ResultWriter.create(url, lock, plan.probes, plan.gallery)
    writer.commit(job=job)
    return writer


def _match_top_k(
    plan: Plan,
    writer: ResultWriter,
    k: int,
    binning: Binning | None,
    execution: Execution,
) -> None:
    saved, histograms = writer.load(CHECKPOINT), Histograms(binning) if binning else None
    if histograms and not histograms.restore(saved):
        saved = {}
    done = saved.get("done", np.zeros([len(blocks) for blocks in plan.blocks], bool))
    found = Neighbours(saved["score"], saved["row"]) if saved else Neighbours.empty(len(plan.probe_rows), k)

    def checkpoint() -> None:
        # Neighbours may be merged twice, but not counts: Ctrl-C can strike before a task is marked.
        if histograms is None or histograms.tasks == done.sum():
            counts = histograms.saved() if histograms else {}
            writer.save_checkpoint(done=done, score=found.score, row=found.row, **counts)

    tasks = (task for task in plan.tasks() if not done[task])
    _follow(gather_neighbours(plan, tasks, found, execution, histograms), done, checkpoint)
    if histograms:
        writer.save(HISTOGRAMS, **histograms.saved())
    writer.write_all("score", found.score)
    writer.write_all("index", found.row)


def _match_dense(plan: Plan, writer: ResultWriter, was_finished: bool, execution: Execution) -> None:
    done = writer.load(CHECKPOINT).get("done", np.full([len(blocks) for blocks in plan.blocks], was_finished))

    def finishing(staging: Staging) -> Iterator[Task]:
        tasks, context = (
            (task for task in plan.tasks() if not done[task]),
            (plan, writer.documents["score"], staging),
        )
        for task, files in map_blocks(plan, tasks, _write_tile, execution, context=context):
            writer.commit_chunks(staging, files)
            yield task

    for task in plan.tasks():
        done[task] = done[task] and all(writer.is_intact("score", chunk) for chunk in _chunks(plan, task))
    with staging_in(writer.url) as staging:
        _follow(finishing(staging), done, lambda: writer.save_checkpoint(done=done))
    writer.write_all("gallery", plan.gallery_rows)


def _chunks(plan: Plan, task: Task) -> list[tuple[slice, ...]]:
    mirrored = plan.pairing == Pairing.ONCE and task[0] != task[1]
    return [plan.spans(task), plan.spans(task)[::-1]] if mirrored else [plan.spans(task)]


def _write_tile(plan: Plan, document: dict[str, Any], staging: Staging, task: Task) -> dict[str, Staged]:
    """A worker's part of a dense result. Returns the staged chunks, by their file in the result."""
    scores = plan.dense(task)
    encoded = (
        encode_chunk("score", document, (down.start, across.start), values)
        for (down, across), values in zip(_chunks(plan, task), (scores, scores.T), strict=False)
    )
    return {key: staging.put(data) for key, data in encoded}


def _follow(finishing: Iterator[Task], done: np.ndarray, checkpoint: Callable[[], None]) -> None:
    """Mark tasks as they finish, with a checkpoint every so often and when anything stops the job."""
    due = time.monotonic() + CHECKPOINT_SECONDS
    try:
        with closing(finishing):  # type: ignore[type-var]
            for task in finishing:
                done[task] = True
                if (started := time.monotonic()) >= due:
                    checkpoint()
                    due = started + max(CHECKPOINT_SECONDS, (time.monotonic() - started) / CHECKPOINT_SHARE)
    except BaseException:
        with suppress(OSError, DfrError):
            checkpoint()
        raise


def _check_room(plan: Plan, url: str, top_k: int | None) -> None:
    probes, gallery = len(plan.probe_rows), len(plan.gallery_rows)
    if top_k:
        # The lists are held in memory, and twice more on their way to a checkpoint.
        size, what, remedy = (
            3 * 8 * probes * top_k,
            f"The top {top_k:,} of {probes:,} faces",
            "a smaller --top-k",
        )
        if size > (memory := psutil.virtual_memory().total):
            raise DfrError(
                f"{what} take {size_text(size)} of memory, out of {size_text(memory)}. Use {remedy}."
            )
    else:
        size, what = 4 * probes * gallery, f"The {probes:,} × {gallery:,} scores of a dense matrix"
        remedy = f"--top-k 10, which takes {size_text(80 * probes)}"
    if size > locations.free_bytes(url):
        written = sum(file.stat().st_size for file in Path(url, "score").rglob("*"))
        locations.require_space(
            url, size - written, what, f"Use {remedy}, or select fewer rows with --where."
        )
