"""`dfr.extract`."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dfr import locations
from dfr.errors import UsageError
from dfr.jobs.extraction import extract_store
from dfr.jobs.planning import Choices
from dfr.jobs.pool import check_options
from dfr.locations import Location
from dfr.store.reading import Store, find_store

if TYPE_CHECKING:
    import xarray as xr


def extract(
    source: Location | Sequence[Location],
    out: Location,
    *,
    pipeline: Any = None,
    model: Location | None = None,
    **options: Any,
) -> "xr.Dataset":
    """Write a signature store with a row for every image of one or more sources, and open it.

    Calling it again resumes, and picks up new and changed files. An existing store remembers its
    pipeline, and its sources if `source` is an empty list. The `options` are those of the command:

    - `pattern`: labels from file names, as in "{subject}_{yaw}.jpg"
    - `where`, `limit`: only these images
    - `workers`, `scheduler`: where to run; the caller's Dask client, if there is one, or else threads
    - `upgrade`: recompute a store that another pipeline made
    - `prune`: drop the signatures of files that have vanished
    - `retry_failed`: read every image without a signature again
    - `add_source`: add a source to a store that has others
    - `restore_forgotten`: let in again what `forget` erased
    - `shared`: let other users read a new store
    """
    return Store(update_store(source, out, pipeline=pipeline, model=model, **options)).dataset()


def update_store(
    source: Location | Sequence[Location],
    out: Location,
    *,
    pipeline: Any = None,
    model: Any = None,
    **options: Any,
) -> str:
    """`extract` for callers that need no Dataset. Returns the store's location."""
    if unknown := options.keys() - set(Choices._fields):
        raise UsageError(f"There is no option {unknown.pop()!r}. Choose from {', '.join(Choices._fields)}.")
    choices = Choices(**options)
    check_options(choices.workers, choices.scheduler)
    sources = [source] if isinstance(source, str | os.PathLike) else list(source)
    url = find_store(out)
    extract_store(list(dict.fromkeys(map(locations.absolute_source, sources))), url, pipeline, model, choices)
    return url
