"""`dfr.match`."""

import logging
from typing import TYPE_CHECKING, Any

import numpy as np

from dfr import locations
from dfr.errors import DfrError, UsageError
from dfr.jobs.histograms import Binning
from dfr.jobs.match import DENSE_BLOCK, run_match
from dfr.jobs.match_plan import Plan
from dfr.jobs.pool import check_options
from dfr.status import Status
from dfr.store.matches import open_matches
from dfr.store.reading import Store
from dfr.store.selection import Selection

if TYPE_CHECKING:
    import xarray as xr


def match(
    probes: Any,
    gallery: Any = None,
    *,
    out: locations.Location,
    top_k: int = 10,
    dense: bool = False,
    histograms: bool = False,
    where: str | None = None,
    gallery_where: str | None = None,
    limit: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    shared: bool = False,
) -> "xr.Dataset":
    """Score every probe against every gallery face, or all pairs within one store. Calling it again resumes.

    Returns `score(probe, rank)` and `index(probe, rank)`, or with `dense` the whole `score(probe, gallery)`.
    `probe`, `gallery` and `index` are row numbers in the stores. `where` and `limit` select the probes,
    and within one store the gallery too, unless `gallery_where` does.

    With `histograms`, the same pass counts the scores for `dfr.evaluate(store, "all-pairs")`, which then
    scores nothing itself.
    """
    write_matches(**locals())
    return open_matches(out)


def write_matches(
    probes: Any,
    gallery: Any = None,
    *,
    out: locations.Location,
    top_k: int,
    dense: bool = False,
    histograms: bool = False,
    where: str | None,
    gallery_where: str | None = None,
    limit: int | None,
    workers: int | None,
    scheduler: str | None,
    shared: bool,
) -> tuple[int, int]:
    """`match`, but returns only the scores' shape, which spares the command line importing xarray."""
    check_options(workers, scheduler)
    if top_k < 1:
        raise UsageError(f"top_k must be at least 1, not {top_k}.")
    if histograms and (dense or gallery is not None or gallery_where is not None):
        raise UsageError("Histograms go with the top k of all pairs within one store: no gallery, not dense.")
    ours = Store.of(probes)
    theirs = ours if gallery is None else Store.of(gallery)
    chosen = against = _select(ours, where, limit)
    said = chosen.text
    if gallery is not None or gallery_where is not None:
        against = _select(theirs, gallery_where, None)
        sides = {"Probes": chosen, "Gallery": against}
        said = " ".join(f"{side}: {each.text}" for side, each in sides.items() if each.is_partial)
    if said:
        logging.getLogger("dfr").info("%s", said)
    probe_rows, gallery_rows = (_rows(*side) for side in ((ours, chosen), (theirs, against)))
    plan = Plan.of(ours, theirs, probe_rows, gallery_rows, DENSE_BLOCK if dense else None)
    url = locations.absolute(out)
    if any(url.startswith(f"{store.url}/") for store in (ours, theirs)):
        raise DfrError(f"{url} lies inside a signature store. Choose another output.")
    if histograms and locations.parent(url) != (folder := locations.parent(ours.url)):
        raise UsageError(
            f"`dfr evaluate` finds histograms only beside the store. Choose an output in {folder}."
        )
    binning = _binning(ours, where, limit) if histograms else None
    run_match(
        plan,
        url,
        None if dense else top_k,
        workers,
        scheduler,
        shared=shared,
        binning=binning,
        selection=said,
    )
    return len(probe_rows), len(gallery_rows) if dense else top_k


def _binning(store: Store, where: str | None, limit: int | None) -> Binning | None:
    # The evaluation is slow to import, and plain matching does without.
    from dfr.evaluation.options import Options
    from dfr.evaluation.protocols import select_images
    from dfr.evaluation.runs import line_up
    from dfr.evaluation.verification import all_pairs_binning

    (run,), table = line_up([store])
    return all_pairs_binning(run, select_images(table, Options(), where, limit))


def _rows(store: Store, selection: Selection) -> np.ndarray:
    """The result of a whole store has a line for every row, erased ones too, so that rows index it."""
    return selection.rows if selection.is_partial else np.arange(store.size)


def _select(store: Store, where: str | None, limit: int | None) -> Selection:
    selection = Selection.of(store, where, limit)
    if not selection.is_satisfied:
        raise DfrError(
            f"No row of {store.url} satisfies {where!r}." if where else f"{store.url} has no images."
        )
    if pending := np.count_nonzero(store.status[selection.rows] == Status.PENDING):
        logging.getLogger("dfr").warning(
            f"{pending:,} images of {store.url} are not extracted yet, and match nothing."
        )
    return selection
