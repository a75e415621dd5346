"""Accuracy under a protocol, per pose."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack, overload

from dfr import locations
from dfr.errors import DfrError, UsageError
from dfr.evaluation import saved
from dfr.evaluation.comparison import Comparison
from dfr.evaluation.fusion import Rule
from dfr.evaluation.notes import NO_LABELS
from dfr.evaluation.options import Options
from dfr.evaluation.protocols import evaluate_runs
from dfr.evaluation.request import Request, check_protocol, run_folder
from dfr.evaluation.result import Evaluation
from dfr.evaluation.runs import line_up
from dfr.execution.choice import Execution
from dfr.keywords import EvaluateKeywords, EvaluationOptions
from dfr.plot.paper import comparison_files
from dfr.plot.report import render_report
from dfr.store.derived import deriving
from dfr.store.reading import Store, StoreLike


# A path is a sequence and a Dataset is a mapping, so the order of the overloads decides.
@overload
def evaluate(  # type: ignore[overload-overlap]
    store: StoreLike, protocol: locations.Location | None = None, **keywords: Unpack[EvaluateKeywords]
) -> Evaluation: ...
@overload
def evaluate(
    store: Sequence[StoreLike] | Mapping[str, StoreLike],
    protocol: locations.Location | None = None,
    **keywords: Unpack[EvaluateKeywords],
) -> Comparison: ...
def evaluate(
    store: StoreLike | Sequence[StoreLike] | Mapping[str, StoreLike],
    protocol: locations.Location | None = None,
    *,
    out: locations.Location | None = None,
    fusion: Rule | None = None,
    where: str | None = None,
    limit: int | None = None,
    fresh: bool = False,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
    **options: Unpack[EvaluationOptions],
) -> Evaluation | Comparison:
    """Evaluate a store or a run's folder, and return an `Evaluation`.

    A list of stores, or a dict of them by name, gives a `Comparison` on the images that they share,
    and `fusion` ("vote" or "score") adds their fusion to it. `protocol` is a name, a pairs file or a
    protocol file; the default suits the store's layout. `out` is a folder for the report.

    A run remembers the protocol, the condition and the options of the report in its folder. They apply
    wherever none is given here, unless `fresh`. `where=""` lifts the condition alone.

    `options` are `pose` ("labelled" or "estimated"), `yaw_edges`, `pitch_edges`, `absolute_yaw`,
    `fmr`, `fpir`, `threshold`, `one_threshold`, `by` (the columns that the rates are broken down by),
    `metric` (which leads the tables), `max_frr` (which ends the usable range), and `accuracy_rule`.

    >>> result = dfr.evaluate(run, "frontal-gallery")
    >>> result.rates("yaw", metrics=["rank1"])["value"].tolist()
    [1.0, 1.0, 1.0, 1.0]
    >>> faces = dfr.open(run)
    >>> by_side = dfr.evaluate(faces.assign(left=faces.label_yaw > 0), by="left")
    >>> by_side.rates("left", metrics=["rank1"])["trials"].tolist()
    [12, 12]
    """
    if unknown := options.keys() - vars(Options()).keys():
        raise UsageError(f"There is no option {unknown.pop()!r}. Choose from {', '.join(vars(Options()))}.")
    given: dict[str, Any] = {**options}
    Options(**given)  # refuses a wrong value before any work
    several = isinstance(store, list | tuple | dict)
    check_protocol(None if protocol is None else os.fspath(protocol))
    folder = None if out is None else locations.absolute(out)
    if folder:
        names = saved.COMPARISON_FILES if several else saved.FILES
        saved.check_free(folder, names, marker=names[-1])
    stores: Any = store if several else [store]
    runs, table = line_up(stores)
    request = Request.of(runs, protocol, where, limit, given, fresh=fresh)
    results = evaluate_runs(request, runs, table, fusion, Execution.of(workers, scheduler))
    first = next(iter(results.values()))
    if first.protocol and options.get("metric") not in (None, *first.available):
        choices = ", ".join(first.available)
        raise UsageError(f"The protocol {first.protocol} has no {options['metric']}. Choose from {choices}.")
    if several:
        if not first.protocol:
            raise DfrError(f"There are no accuracy figures: {NO_LABELS}.")
        comparison = Comparison(results)
        if folder:
            _write_comparison(comparison, [run.store for run in runs], folder)
        return comparison
    if folder:
        _write_report(first, runs[0].store, folder, request)
    return first


def refresh_reports(
    folder: locations.Location, store: locations.Location | None = None, names: Iterable[str] = ()
) -> None:
    """After rows were erased: delete a report, and write it again as it was asked for.

    `store` is by default the run's in `folder`. `names` are the erased subjects and paths.
    """
    folder = locations.absolute(folder)
    if "dfr_version" not in (saved.read_json(folder, saved.REPORT_JSON) or {}):
        return
    record = saved.read_json(folder, saved.REQUEST)
    saved.remove_files(folder)
    try:
        if not record:
            raise DfrError("It did not say how it was made.")
        if record["about"].get("dataset"):
            raise DfrError("It was of a Dataset, so evaluate that again.")
        request, (runs, table) = Request.from_record(record).under(None), line_up([store or folder])
        if request.may_name(runs[0].store, names):
            raise DfrError("Its condition or protocol could name who was erased, so give those again.")
        (result,) = evaluate_runs(request, runs, table).values()
        _write_report(result, runs[0].store, folder, request)
    except DfrError as error:
        logging.getLogger("dfr").warning(
            "The report was deleted, and `dfr evaluate --out` makes a new one. %s", error
        )


def _write_report(result: Evaluation, store: Store, folder: str, request: Request) -> None:
    tables = result.trials.files() if result.protocol else {}
    record = request.to_record() | {
        "store": store.url,
        "of_this_run": folder == run_folder(store),
        "about": result.about,
        "trials": result.trials.facts() if result.protocol else None,
        "tables": list(tables),
    }
    files = {
        saved.REPORT_JSON: saved.json_bytes(result.to_dict()),
        saved.REPORT_HTML: render_report(result, store).encode(),
        **{f"trials/{name}": data for name, data in tables.items()},
        saved.REQUEST: saved.json_bytes(record),  # last: it says that the tables are whole
    }
    with deriving([store], "report", folder, saved.FILES):
        saved.remove_files(folder)
        saved.write_files(folder, files, private=_is_private(store))


def _write_comparison(comparison: Comparison, stores: list[Store], folder: str) -> None:
    files = comparison_files(comparison)
    with deriving(stores, "comparison", folder, saved.COMPARISON_FILES):
        saved.remove_files(folder, saved.COMPARISON_FILES)
        saved.write_files(folder, files, private=True)


def _is_private(store: Store) -> bool:
    """Reports name people, so others may read them only if they may read the store."""
    return locations.is_remote(store.url) or not os.stat(store.url).st_mode & 0o044  # noqa: PTH116
