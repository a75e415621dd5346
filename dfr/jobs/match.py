"""The match job: a plan's scores into a result on disk, resuming whatever an earlier run finished."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil
from dask.utils import format_bytes

from dfr import locations
from dfr.errors import DfrError
from dfr.jobs.histograms import Binning, Histograms
from dfr.jobs.match_plan import Plan, Task
from dfr.jobs.matching import gather_neighbours, sweep
from dfr.matching.blocks import Pairing
from dfr.matching.reductions import Neighbours
from dfr.store.lock import Lock, writer_lock
from dfr.store.matches import CHECKPOINT, HISTOGRAMS, MATCHES, ResultWriter
from dfr.store.output import claim

DENSE_BLOCK = 2048
CHECKPOINT_SECONDS = 5.0
CHECKPOINT_SHARE = 0.005  # of the time, at most

log = logging.getLogger("dfr")


def run_match(
    plan: Plan,
    url: str,
    top_k: int | None,
    workers: int | None,
    scheduler: str | None,
    *,
    shared: bool = False,
    binning: Binning | None = None,
    selection: str = "",
) -> None:
    """Write each probe's `top_k` neighbours, with histograms if `binning`, or else the dense matrix.

    `selection` says which rows were chosen, and is kept among the result's attributes.
    """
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
            _match_top_k(plan, writer, top_k, binning, workers, scheduler)
        else:
            _match_dense(plan, writer, was_finished, workers, scheduler)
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
    workers: int | None,
    scheduler: str | None,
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
    _follow(gather_neighbours(plan, tasks, found, workers, scheduler, histograms), done, checkpoint)
    if histograms:
        writer.save(HISTOGRAMS, **histograms.saved())
    writer.write_all("score", found.score)
    writer.write_all("index", found.row)


def _match_dense(
    plan: Plan, writer: ResultWriter, was_finished: bool, workers: int | None, scheduler: str | None
) -> None:
    done = writer.load(CHECKPOINT).get("done", np.full([len(blocks) for blocks in plan.blocks], was_finished))

    def chunks(task: Task) -> list[tuple[slice, ...]]:
        mirrored = plan.pairing == Pairing.ONCE and task[0] != task[1]
        return [plan.spans(task), plan.spans(task)[::-1]] if mirrored else [plan.spans(task)]

    def finishing() -> Iterator[Task]:
        for task, scores in sweep(
            plan, (task for task in plan.tasks() if not done[task]), _dense_block, workers, scheduler
        ):
            for chunk, values in zip(chunks(task), (scores, scores.T), strict=False):
                writer.write("score", chunk, values)
            yield task

    for task in plan.tasks():
        done[task] = done[task] and all(writer.is_intact("score", chunk) for chunk in chunks(task))
    _follow(finishing(), done, lambda: writer.save_checkpoint(done=done))
    writer.write_all("gallery", plan.gallery_rows)


def _dense_block(plan: Plan, task: Task) -> np.ndarray:
    scores = plan.load(task).dense()
    return np.fmax(scores, scores.T) if plan.pairing == Pairing.ONCE and task[0] == task[1] else scores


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
        size, job, remedy = (
            3 * 8 * probes * top_k,
            f"The top {top_k:,} of {probes:,} faces",
            "a smaller --top-k",
        )
        if size > (memory := psutil.virtual_memory().total):
            raise DfrError(
                f"{job} takes {format_bytes(size)} of memory, out of {format_bytes(memory)}. Use {remedy}."
            )
    else:
        size, job = 4 * probes * gallery, f"A dense matrix of {probes:,} × {gallery:,} scores"
        remedy = f"--top-k 10, which takes {format_bytes(80 * probes)}"
    free = locations.free_bytes(url)
    if size > free and size > free + sum(file.stat().st_size for file in Path(url, "score").rglob("*")):
        raise DfrError(
            f"{job} takes {format_bytes(size)}, and the disk has {format_bytes(int(free))} free. "
            f"Use {remedy}, or select fewer rows with --where."
        )
