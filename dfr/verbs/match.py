"""`dfr.match`."""

from typing import TYPE_CHECKING

from dfr import locations
from dfr.errors import UsageError
from dfr.execution.choice import Execution
from dfr.jobs.match.histograms import Binning
from dfr.jobs.match.job import match_stores
from dfr.store.matches import Result
from dfr.store.reading import Store, StoreLike
from dfr.store.selection import Selection

if TYPE_CHECKING:
    import xarray as xr


def match(
    probes: StoreLike,
    gallery: StoreLike | None = None,
    *,
    out: locations.Location,
    top_k: int = 10,
    dense: bool = False,
    histograms: bool = False,
    where: str | None = None,
    gallery_where: str | None = None,
    limit: int | None = None,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
    shared: bool = False,
) -> "xr.Dataset":
    """Score every probe against every gallery face, or all pairs within one store. Calling it again resumes.

    Returns `score(probe, rank)` and `index(probe, rank)`, or with `dense` the whole `score(probe, gallery)`.
    `probe`, `gallery` and `index` are row numbers in the stores. `where` and `limit` select the probes,
    and within one store the gallery too, unless `gallery_where` does.

    With `histograms`, the same pass counts the scores for `dfr.evaluate(store, "all-pairs")`, which then
    scores nothing itself.

    >>> found = dfr.match(run, out="nearest.zarr", top_k=4)
    >>> sorted(found["index"].sel(probe=0).values.tolist())  # the other photos of the first person
    [1, 2, 3, 4]
    """
    if histograms and (dense or gallery is not None or gallery_where is not None):
        raise UsageError("Histograms go with the top k of all pairs within one store: no gallery, not dense.")
    execution, ours, against = Execution.of(workers, scheduler), Store.of(probes), None
    chosen = Selection.of(ours, where, limit)
    if gallery is not None or gallery_where is not None:
        theirs = ours if gallery is None else Store.of(gallery)
        against = theirs, Selection.of(theirs, gallery_where)
    binning = all_pairs_histograms(ours, chosen) if histograms else None
    match_stores(
        ours,
        chosen,
        out,
        None if dense else top_k,
        execution,
        gallery=against,
        binning=binning,
        shared=shared,
    )
    from dfr.store.matches_dataset import matches_dataset

    return matches_dataset(Result(locations.absolute(out)), ours, against[0] if against else ours)


def all_pairs_histograms(store: Store, chosen: Selection) -> Binning | None:
    """How to count a pass's scores so that the protocol all-pairs need not score anything itself."""
    # The evaluation is slow to import, and plain matching does without.
    from dfr.evaluation.options import Options
    from dfr.evaluation.protocols import select_images
    from dfr.evaluation.runs import line_up
    from dfr.evaluation.verification import all_pairs_binning

    (run,), table = line_up([store])
    return all_pairs_binning(run, select_images(table, Options(), chosen.where, chosen.limit, store))
