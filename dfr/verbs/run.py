"""`dfr.run`."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Unpack, overload

import dfr
from dfr import locations
from dfr.datasets.where import mentions
from dfr.errors import DfrError, UsageError
from dfr.execution.choice import Execution
from dfr.jobs.extract.job import Target, extract_stores
from dfr.jobs.extract.plan import Choices
from dfr.jobs.match.job import match_stores
from dfr.keywords import ExtractionOptions, ModelLike, PipelineLike, RunKeywords
from dfr.locations import Location
from dfr.pipeline.loading import Pipeline, read_pipeline
from dfr.store import schema
from dfr.store.matches import RUN_MATCHES
from dfr.store.output import SEVERAL_RUNS, claim_empty_folder, contents, kind_of, runs_in
from dfr.store.reading import Store
from dfr.store.selection import Selection
from dfr.verbs.match import all_pairs_histograms

if TYPE_CHECKING:
    from dfr.evaluation.comparison import Comparison
    from dfr.evaluation.result import Evaluation

log = logging.getLogger("dfr")

_RESULTS = schema.FIXED.keys() - {"path", "subject"}
_SLOW_TO_MATCH = 20_000  # images


@overload
def run(  # type: ignore[overload-overlap]
    source: Location | Sequence[Location],
    out: Location,
    *,
    pipeline: PipelineLike | None = None,
    **keywords: Unpack[RunKeywords],
) -> "Evaluation": ...
@overload
def run(
    source: Location | Sequence[Location],
    out: Location,
    *,
    pipeline: Sequence[PipelineLike],
    **keywords: Unpack[RunKeywords],
) -> "Comparison": ...
def run(
    source: Location | Sequence[Location],
    out: Location,
    *,
    pipeline: PipelineLike | Sequence[PipelineLike] | None = None,
    model: ModelLike | None = None,
    protocol: Location | None = None,
    top_k: int = 10,
    fresh: bool = False,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
    **options: Unpack[ExtractionOptions],
) -> "Evaluation | Comparison":
    """Extract, evaluate and match, into `signatures.zarr`, the report and `matches.zarr` in `out`.

    Calling it again resumes. The `options` are those of `dfr.extract`. A `where` that names an
    estimate, such as `yaw`, selects for the matches and the report only. The protocol and options
    of the run's earlier report stay, unless `fresh`; its condition and limit do not. With a `top_k`
    of 0 there are no matches.

    A list of pipelines gives a run for each in `out/NAME`, from one pass over the photos, and returns
    their comparison, which is written to `out`. More pipelines can be added to such a folder later.

    >>> result = dfr.run(photos / "manifest.csv", "first", limit=10)
    >>> result.protocol, dfr.open("first").sizes["image"]
    ('frontal-gallery', 10)
    """
    choices, execution = Choices.of(options), Execution.of(workers, scheduler)
    if top_k < 0:
        raise UsageError(f"top_k must be 0 or more, not {top_k}.")
    with claimed_runs(out, pipeline, model, choices.shared) as (folder, runs):
        results = run_in(runs, source, choices, execution, protocol, top_k, fresh)
    if folder in runs:
        return results[0]
    every = {each.rpartition("/")[2]: each for each in runs}
    where, limit = choices.where or "", choices.limit
    return dfr.evaluate(every, protocol, out=folder, where=where, limit=limit, fresh=fresh, workers=execution)


@contextmanager
def claimed_runs(
    out: Location, pipeline: Any, model: Any, shared: bool
) -> Iterator[tuple[str, dict[str, tuple[Any, ...]]]]:
    """The folder, and each run's folder with its pipeline and model. New ones that stay empty are removed."""
    folder = locations.absolute(out)
    pipelines = list(pipeline) if isinstance(pipeline, list | tuple) else [pipeline] * (pipeline is not None)
    is_several = isinstance(pipeline, list | tuple) or bool(runs_in(folder))
    runs = _several(folder, pipelines, model) if is_several else {folder: (pipeline, model)}
    new = [each for each in dict.fromkeys([*runs, folder]) if not locations.exists(each)]
    try:
        if is_several and not locations.exists(mark := locations.join(folder, SEVERAL_RUNS)):
            claim_empty_folder(folder, shared=shared)
            locations.write_bytes(mark, b"", private=False)
        for each in runs:
            if kind_of(locations.join(each, schema.RUN_STORE)) != schema.SIGNATURES and not _is_begun(each):
                claim_empty_folder(each, shared=shared)
        yield folder, runs
    finally:
        for each in new:
            if not contents(each):
                locations.remove(each)


def targets_of(runs: dict[str, tuple[Any, ...]]) -> list[Target]:
    return [Target(locations.join(folder, schema.RUN_STORE), *method) for folder, method in runs.items()]


def names_results(where: str | None) -> bool:
    """Whether a condition can be tested only after the extraction."""
    return where is not None and mentions(where, _RESULTS)


def _several(folder: str, pipelines: list[Any], model: Any) -> dict[str, tuple[Any, ...]]:
    """Each run's folder, pipeline and model. The model is for the one pipeline that needs or takes one.

    `flip` and `device` go where the model would.
    """
    if kind_of(locations.join(folder, schema.RUN_STORE)) == schema.SIGNATURES:
        raise DfrError(f"{folder} is the run of one pipeline. Choose another output for several.")
    if not pipelines:
        if model is not None or not runs_in(folder):
            raise UsageError("Name the pipelines to run.")
        return dict.fromkeys(runs_in(folder), (None, None))
    names, networks = zip(*map(_name_and_networks, pipelines), strict=True)
    if len(set(names)) < len(names):
        raise UsageError(f"Each run takes its pipeline's name, so these must differ: {', '.join(names)}.")
    takers = [place for place, own in enumerate(networks) if "" in own]
    takers = takers or [place for place, own in enumerate(networks) if own]
    if model is not None and len(takers) != 1:
        raise UsageError("--model goes with exactly one pipeline. Name the others' models in their files.")
    named: dict[str, tuple[Any, ...]] = {
        locations.join(folder, name): (
            pipelines[place],
            model if place in takers else None,
            place in takers or not takers,
        )
        for place, name in enumerate(names)
    }
    # The folder's other runs are compared too, so they are brought up to date with the same photos.
    return named | {run: (None, None, False) for run in runs_in(folder) if run not in named}


def _name_and_networks(pipeline: Any) -> tuple[str, list[str]]:
    """The model that each of its networks names, or "" where it names none. Nothing is loaded."""
    if isinstance(pipeline, Pipeline):
        return pipeline.name, []
    name, _, settings, _ = read_pipeline(pipeline)
    descriptors = (part.get("descriptor", {}) for part in settings.get("parts", {}).values())
    return name, [each.get("model") or "" for each in descriptors if each.get("method") == "onnx"]


def _is_begun(folder: str) -> bool:
    """Whether a run was killed there before its store was whole."""
    return contents(folder) == [schema.RUN_STORE]


def run_in(
    runs: dict[str, tuple[Any, ...]],
    source: Location | Sequence[Location],
    choices: Choices,
    execution: Execution,
    protocol: Location | None = None,
    top_k: int = 10,
    fresh: bool = False,
) -> list["Evaluation"]:
    """`run` for each folder, which has been claimed, with its pipeline and model."""
    if protocol is not None:
        from dfr.evaluation.request import check_protocol

        check_protocol(str(protocol))
    where, limit = choices.where, choices.limit
    if names_results(where):
        choices = choices._replace(where=None)
    stores = list(map(Store, extract_stores(source, targets_of(runs), choices, execution)))

    def report(folder: str) -> "Evaluation":
        return dfr.evaluate(
            folder, protocol, out=folder, where=where or "", limit=limit, fresh=fresh, workers=execution
        )

    def match(folder: str, store: Store, histograms: bool = False) -> None:
        images, out = Selection.of(store, where, limit), locations.join(folder, RUN_MATCHES)
        binning = all_pairs_histograms(store, images) if histograms else None
        match_stores(store, images, out, top_k, execution, binning=binning, shared=choices.shared)

    results: list[Evaluation] = []
    unmatched = []
    _tell_outcomes(dict(zip(runs, stores, strict=True)))
    for folder, store in zip(runs, stores, strict=True):
        # That report needs every pair anyway, and gets them from the pass that finds the neighbours.
        if top_k and _is_of_all_pairs(store, protocol, fresh):
            match(folder, store, histograms=True)
        elif top_k:
            unmatched.append((len(results), folder, store))
        results.append(report(folder))
    for place, folder, store in unmatched:
        if store.size > _SLOW_TO_MATCH:
            log.info(
                "%s/report.html is ready. Finding each face's neighbours; --top-k 0 leaves them out.", folder
            )
        match(folder, store)
        if not results[place].protocol:  # without labels, the closest pairs are what a report shows
            results[place] = report(folder)
    return results


def _tell_outcomes(stores: dict[str, Store]) -> None:
    """Once for the runs that agree, after their names if there are several."""
    alike: dict[str, list[str]] = {}
    for folder, store in stores.items():
        alike.setdefault(dfr.info(store).outcome(), []).append(folder.rpartition("/")[2])
    for outcome, names in alike.items():
        log.info("%s%s\n", f"{', '.join(names)}:\n" * (len(stores) > 1), outcome)


def _is_of_all_pairs(store: Store, protocol: Location | None, fresh: bool) -> bool:
    if protocol is None and not fresh:
        from dfr.evaluation.request import Request

        protocol = Request.remembered_by(store).protocol
    return str(protocol).lower() == "all-pairs"
