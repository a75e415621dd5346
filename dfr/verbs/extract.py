"""`dfr.extract`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

from dfr.execution.choice import Execution
from dfr.jobs.extract.job import Target, extract_stores
from dfr.jobs.extract.plan import Choices
from dfr.keywords import ExtractionOptions, ModelLike, PipelineLike
from dfr.locations import Location
from dfr.store.reading import Store

if TYPE_CHECKING:
    import xarray as xr


def extract(
    source: Location | Sequence[Location],
    out: Location,
    *,
    pipeline: PipelineLike | None = None,
    model: ModelLike | None = None,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
    **options: Unpack[ExtractionOptions],
) -> "xr.Dataset":
    """Write a signature store with a row for every image of one or more sources, and open it.

    Calling it again resumes, and picks up new and changed files. An existing store remembers its
    pipeline, and its sources if `source` is an empty list. `model` is an ONNX or .pt2 file, an hf://
    address or a PyTorch module. The `options` are those of the command:

    - `pattern`: labels from file names, as in "{subject}_{yaw}.jpg"
    - `aligned`: the photos are the network's crops, and reach it as they are
    - `flip`: add the embedding of the mirrored crop
    - `device`: where the network runs, such as "cuda"
    - `where`, `limit`: only these images
    - `workers`, `scheduler`: where to run; the caller's Dask client, if there is one, or else threads
    - `upgrade`: recompute a store that another pipeline made
    - `prune`: drop the signatures of files that have vanished
    - `retry_failed`: read every image without a signature again
    - `add_source`: add a source to a store that has others
    - `restore_forgotten`: let in again what `forget` erased
    - `shared`: let other users read a new store

    >>> faces = dfr.extract(photos, "faces.zarr", limit=2)
    >>> faces.subject.values.tolist()
    ['synthetic-001', 'synthetic-001']
    """
    target, execution = Target(out, pipeline, model), Execution.of(workers, scheduler)
    return Store(*extract_stores(source, [target], Choices.of(options), execution)).dataset()
