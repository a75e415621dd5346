"""Reductions of all pairs that are returned in memory: nearest neighbours, and histograms of scores."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from dfr.execution.choice import Execution
from dfr.jobs.match.histograms import Binning, Histograms, filled
from dfr.jobs.match.plan import Plan, Task
from dfr.matching.blocks import Pairing
from dfr.matching.reductions import Neighbours, Tally, count_scores, top_k
from dfr.progress import progress
from dfr.store.matches import histograms_beside
from dfr.store.reading import Store


def count_pairs(store: Store, binning: Binning, execution: Execution) -> Histograms:
    """Count all pairs of different images, unless a match result beside the store has done so."""
    histograms = Histograms(binning)
    if not any(map(histograms.restore, histograms_beside(store))):
        plan = Plan.of(store, store, binning.rows, binning.rows)
        for _, counts in map_blocks(plan, plan.tasks(), _count_block, execution, context=(plan, binning)):
            histograms.add(*counts)
    return histograms


def gather_neighbours(
    plan: Plan,
    tasks: Iterable[Task],
    found: Neighbours,
    execution: Execution,
    histograms: Histograms | None = None,
) -> Iterator[Task]:
    """Merge the tasks' neighbours into `found` and their scores into `histograms`, yielding each task."""

    def request(task: Task) -> tuple:
        down, across = plan.spans(task)
        theirs = found.of(across if plan.pairing == Pairing.ONCE else slice(0))
        return found.row.shape[1], (found.of(down).floor, theirs.floor)

    context = plan, histograms and histograms.binning
    results = map_blocks(plan, tasks, _best_of_block, execution, context=context, request=request)
    for task, (sides, counts) in results:
        for span, neighbours in zip(plan.spans(task), sides, strict=True):
            if len(neighbours.row):
                found.of(span).absorb(neighbours)
        if histograms:
            histograms.add(*counts)
        yield task


def map_blocks[Result](
    plan: Plan,
    tasks: Iterable[Task],
    function: Callable[..., Result],
    execution: Execution,
    *,
    context: tuple | None = None,
    request: Callable[[Task], tuple] = lambda task: (),
) -> Iterator[tuple[Task, Result]]:
    """Yield each task with `function(*context, task, *request(task))`, showing progress."""
    tasks, shared = list(tasks), context or (plan,)
    total = sum(map(plan.pairs_in, plan.tasks()))
    done = total - sum(map(plan.pairs_in, tasks))
    with plan.pool(execution) as pool, progress(total, "matching", "pair", done) as bar:
        calls = ((task, *request(task)) for task in tasks)
        for call, result in pool.map(_call, calls, setup=lambda: (function, shared)):
            yield call[0], result
            bar.update(plan.pairs_in(call[0]))


def _call(setup: tuple, call: tuple) -> Any:
    function, context = setup
    return function(*context, *call)


def _best_of_block(plan: Plan, binning: Binning | None, task: Task, k: int, floors: tuple) -> tuple:
    tally = _tally(binning) if binning else None
    return top_k(plan.load(task), k, floors, tally=tally), tally and filled(tally.counts)


def _count_block(plan: Plan, binning: Binning, task: Task) -> tuple[np.ndarray, np.ndarray]:
    count_scores(plan.load(task), tally := _tally(binning))
    return filled(tally.counts)


def _tally(binning: Binning) -> Tally:
    return Tally(binning.labels, binning.bins, np.zeros(binning.shape, np.uint32))
