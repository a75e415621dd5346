"""`dfr.similarity`."""

import dask.array
import numpy as np
import xarray as xr
from dask.base import tokenize
from dask.delayed import delayed

from dfr.jobs.match.job import DENSE_BLOCK
from dfr.jobs.match.plan import Plan
from dfr.store.dataset import names_along
from dfr.store.reading import Store, StoreLike


def similarity(probes: StoreLike, gallery: StoreLike | None = None) -> xr.DataArray:
    """The score of every probe against every gallery face, as a lazy DataArray of (`probe`, `gallery`).

    Nothing is scored until values are asked for, and then only the blocks that they need, on Dask's current
    scheduler. The coordinates are the stores' row numbers, with their paths and subjects. Without a
    `gallery`, the probes meet each other. A score is NaN where an image has no signature or meets itself.

    >>> scores = dfr.similarity(run)
    >>> scores.shape
    (30, 30)
    >>> nearest = scores.isel(probe=slice(5)).argmax("gallery").compute()
    >>> set(scores.gallery_subject[nearest].values)
    {'synthetic-001'}
    """
    ours = Store.of(probes)
    theirs = ours if gallery is None else Store.of(gallery)
    plan = Plan.of(ours, theirs, ours.rows, theirs.rows, DENSE_BLOCK)
    # Two copies of a store have one digest, but only one of them may be within the workers' reach.
    token = tokenize(plan.digest, ours.url, theirs.url)
    scores = dask.array.map_blocks(
        _block,
        delayed(plan, name=f"similarity-plan-{token}", traverse=False),
        name=f"similarity-{token}",
        chunks=tuple(tuple(span.stop - span.start for span in side) for side in plan.blocks),
        meta=np.empty((0, 0), np.float32),
    )
    coordinates = {"probe": ours.rows, "gallery": theirs.rows}
    names = names_along("probe", ours, ours.rows) | names_along("gallery", theirs, theirs.rows)
    attrs = {"long_name": "higher is more alike; NaN never matches"}
    return xr.DataArray(scores, coordinates, list(coordinates), "score", attrs).assign_coords(names)


def _block(plan: Plan, block_id: tuple[int, int]) -> np.ndarray:
    return plan.dense(block_id)
