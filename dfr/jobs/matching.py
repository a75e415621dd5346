"""Reductions of all pairs that are returned in memory: nearest neighbours, and histograms of scores."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from dfr.errors import UsageError
from dfr.jobs.match_plan import Plan, Task, read_signatures
from dfr.jobs.progress import progress
from dfr.matching.blocks import Pairing
from dfr.matching.reductions import Labels, Neighbours, count_scores, top_k
from dfr.matching.tiles import score_pairs, score_tile
from dfr.status import Status
from dfr.store.reading import Store

Result = TypeVar("Result")
MOST_CELLS = 1 << 26
SAMPLE_RUNS, SAMPLE_RUN_FACES = 16, 24


def nearest(
    store: Any,
    probe_rows: np.ndarray,
    gallery_rows: np.ndarray,
    k: int,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Neighbours:
    """Each probe's k best gallery faces in one store, as scores and store rows. None is its own neighbour."""
    store = Store.of(store)
    plan = Plan.of(store, store, probe_rows, gallery_rows)
    found = Neighbours.empty(len(plan.probe_rows), k)
    for _ in gather_neighbours(plan, plan.tasks(), found, workers, scheduler):
        pass
    return found


def histograms(
    store: Any,
    probe_group: np.ndarray,
    gallery_group: np.ndarray,
    subject: np.ndarray,
    turn: np.ndarray,
    *,
    rows: np.ndarray | None = None,
    bins: int = 1000,
    score_range: tuple[float, float] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Count all pairs of different images: counts[probe group, gallery group, mated, slot], and the edges.

    The four arrays have an entry for each of `rows`, by default the whole store; see `Labels`. A symmetric
    rule counts each pair once, and an asymmetric one in both orders. Slot 0 counts NaN scores, and slot
    1 + b the scores from edges[b] up to edges[b + 1], with both end bins open. The default range comes
    from a sample, and has the store's threshold on an edge.
    """
    store = Store.of(store)
    rows = np.arange(store.size) if rows is None else np.asarray(rows)
    codes = (np.asarray(column, np.int32) for column in (probe_group, gallery_group, subject))
    labels = Labels(*codes, turn=np.nan_to_num(np.asarray(turn, np.float32), nan=-np.inf))  # type: ignore[misc]
    if bins < 2 or any(len(column) != len(rows) for column in labels):
        raise ValueError(f"histograms needs at least 2 bins, and labels for exactly {len(rows)} rows")
    shape = (
        int(labels.probe_group.max(initial=0)) + 1,
        int(labels.gallery_group.max(initial=0)) + 1,
        2,
        1 + bins,
    )
    if np.prod(shape) > MOST_CELLS:
        raise UsageError(
            f"{shape[0]:,} × {shape[1]:,} groups are too many for all pairs. Use coarser groups."
        )
    order = np.argsort(rows)
    order = order[(np.maximum(labels.probe_group, labels.gallery_group) >= 0)[order]]
    rows, labels = rows[order], labels.of(order)
    edges = np.linspace(*score_range, bins + 1, dtype="f4") if score_range else _edges(store, rows, bins)

    plan = Plan.of(store, store, rows, rows)
    counts = np.zeros(shape, np.int64)
    context = (plan, labels, edges, shape)
    for _, (cells, found) in sweep(plan, plan.tasks(), _count_block, workers, scheduler, context=context):
        counts.reshape(-1)[cells] += found
    return counts, edges


def gather_neighbours(
    plan: Plan, tasks: Iterable[Task], found: Neighbours, workers: int | None, scheduler: str | None
) -> Iterator[Task]:
    """Merge the tasks' neighbours into `found`, yielding each task once it is in."""

    def request(task: Task) -> tuple:
        down, across = plan.spans(task)
        theirs = found.of(across if plan.pairing == Pairing.ONCE else slice(0))
        return found.row.shape[1], (found.of(down).floor, theirs.floor)

    for task, sides in sweep(plan, tasks, _best_of_block, workers, scheduler, request=request):
        for span, neighbours in zip(plan.spans(task), sides, strict=True):
            if len(neighbours.row):
                found.of(span).absorb(neighbours)
        yield task


def sweep(
    plan: Plan,
    tasks: Iterable[Task],
    function: Callable[..., Result],
    workers: int | None,
    scheduler: str | None,
    *,
    context: tuple | None = None,
    request: Callable[[Task], tuple] = lambda task: (),
) -> Iterator[tuple[Task, Result]]:
    """Yield each task with `function(*context, task, *request(task))`, showing progress."""
    tasks, shared = list(tasks), context or (plan,)
    total = sum(map(plan.pairs_in, plan.tasks()))
    done = total - sum(map(plan.pairs_in, tasks))
    with plan.pool(workers, scheduler) as pool, progress(total, "matching", "pair", done) as bar:
        calls = ((task, *request(task)) for task in tasks)
        for call, result in pool.map(_call, calls, setup=lambda: (function, shared)):
            yield call[0], result
            bar.update(plan.pairs_in(call[0]))


def sample_scores(store: Store, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Scores between different images spread over `rows`, and those images' scores with themselves."""
    rows = rows[store.status[rows] == Status.OK]
    # Short runs of rows touch few chunks. Rows that lie together often show one person, so those are no pair.
    runs = [run[:SAMPLE_RUN_FACES] for run in np.array_split(rows, SAMPLE_RUNS)]
    run = np.repeat(np.arange(SAMPLE_RUNS), [len(run) for run in runs])
    sample = read_signatures(store, np.concatenate(runs))
    scores = score_tile(store.scoring, sample, sample)[run[:, None] != run]
    return scores[~np.isnan(scores)], score_pairs(store.scoring, sample, sample)


def _call(setup: tuple, call: tuple) -> Any:
    function, context = setup
    return function(*context, *call)


def _best_of_block(plan: Plan, task: Task, k: int, floors: tuple) -> tuple[Neighbours, Neighbours]:
    return top_k(plan.load(task), k, floors)


def _count_block(
    plan: Plan, labels: Labels, edges: np.ndarray, shape: tuple, task: Task
) -> tuple[np.ndarray, np.ndarray]:
    counts = np.zeros(shape, np.uint32)
    down, across = plan.spans(task)
    count_scores(plan.load(task), labels.of(down), labels.of(across), edges, counts)
    cells = np.flatnonzero(counts).astype(np.int32)
    return cells, counts.reshape(-1)[cells]


def _edges(store: Store, rows: np.ndarray, bins: int) -> np.ndarray:
    threshold = store.scoring.threshold
    scores = np.concatenate([*sample_scores(store, rows), [] if threshold is None else [threshold]])
    low, high = (float(np.nanmin(scores)), float(np.nanmax(scores))) if len(scores) else (-1.0, 1.0)
    margin = 0.02 * (high - low) or 1.0
    edges = np.linspace(low - margin, high + margin, bins + 1)
    if threshold is not None:
        nearest_edge = np.abs(edges - threshold).argmin()
        edges = edges - edges[nearest_edge] + threshold
    return edges.astype(np.float32)
