"""`dfr.sweep`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

import dfr
from dfr.datasets import sweeps
from dfr.errors import DfrError, UsageError
from dfr.execution.choice import Execution
from dfr.jobs.extract.job import extract_stores
from dfr.jobs.extract.plan import Choices
from dfr.keywords import ExtractionOptions, ModelLike, PipelineLike, SweepKeywords
from dfr.locations import Location
from dfr.store.reading import Store
from dfr.verbs.run import claimed_runs, names_results, targets_of

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from dfr.evaluation.comparison import Comparison
    from dfr.evaluation.result import Evaluation

_NEEDS_TWO = (
    "A sweep needs two labelled people with a frontal photo, and a second frontal photo of at least one. "
    "A photo turned and compared with itself is accepted far more often than a real one. "
    "Add photos from another day or clip, and run this again."
)


@overload
def sweep(  # type: ignore[overload-overlap]
    source: Location | Sequence[Location],
    out: Location,
    *,
    pipeline: PipelineLike | None = None,
    **keywords: Unpack[SweepKeywords],
) -> "Evaluation": ...
@overload
def sweep(
    source: Location | Sequence[Location],
    out: Location,
    *,
    pipeline: Sequence[PipelineLike],
    **keywords: Unpack[SweepKeywords],
) -> "Comparison": ...
def sweep(
    source: Location | Sequence[Location],
    out: Location,
    *,
    pipeline: PipelineLike | Sequence[PipelineLike] | None = None,
    model: ModelLike | None = None,
    yaws: "ArrayLike | None" = None,
    pitches: "ArrayLike | None" = None,
    sizes: "ArrayLike | None" = None,
    fmr: float | None = None,
    max_frr: float | None = None,
    fresh: bool = False,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
    **options: Unpack[ExtractionOptions],
) -> "Evaluation | Comparison":
    """Forecast a network's accuracy per pose from frontal photos, as a run in the folder `out`.

    Each person's most frontal photo is enrolled. Their other frontal photos are turned in 3D to every
    combination of `yaws` and `pitches`, in degrees, and of face `sizes`, in pixels. The default is every
    15° to ±90° of yaw and ±30° of pitch, at each photo's own size. A run remembers its grid, and another
    grid replaces it. `fmr` and `max_frr` set the usable range.

    Calling it again resumes. Several pipelines, `fresh` and the `options` are as for `dfr.run`, except
    that `where` and `limit` only choose which photos to add: the report is of the whole run.

    >>> lbp = {"descriptor": {"method": "lbp", "blocks": [4, 4]}}
    >>> flat = {"image": {"method": "five-point"}, "parts": {"lbp": lbp}}
    >>> forecast = dfr.sweep(photos / "manifest.csv", "sweep", pipeline=flat, yaws=[-40, 40], pitches=0)
    >>> forecast.rates("yaw", metrics=["frr"])["yaw"].tolist()
    [-40.0, 40.0]
    """
    from dfr.evaluation.options import Options

    axes = sweeps.checked_axes({"yaws": yaws, "pitches": pitches, "sizes": sizes})
    choices, execution = Choices.of(options)._replace(sweep=axes), Execution.of(workers, scheduler)
    if names_results(choices.where):
        raise UsageError(
            "A sweep's condition chooses photos by their labels, such as label_yaw. "
            "To select by what is measured, use `dfr evaluate --where` on the finished sweep."
        )
    judging: dict[str, Any] = {"fmr": fmr, "max_frr": max_frr}
    judging = {name: value for name, value in judging.items() if value is not None}
    Options(**judging)  # refuses a wrong value before any work

    def report(runs: Any, folder: str) -> Any:
        return dfr.evaluate(runs, "sweep", out=folder, where="", fresh=fresh, workers=execution, **judging)

    with claimed_runs(out, pipeline, model, choices.shared) as (folder, runs):
        for store in map(Store, extract_stores(source, targets_of(runs), choices, execution)):
            if store.read(sweeps.ENROLLED).sum() < 2 or not sweeps.turned_rows(store).any():
                raise DfrError(_NEEDS_TWO)
        results = [report(each, each) for each in runs]
    return results[0] if folder in runs else report({each.rpartition("/")[2]: each for each in runs}, folder)
