"""From stores and a protocol's name to evaluations."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any, get_args

import numpy as np
import pandas as pd

from dfr.datasets import sweeps
from dfr.errors import DfrError, UsageError
from dfr.evaluation import forecast, protocol_file, summary
from dfr.evaluation.fusion import Rule
from dfr.evaluation.grouping import side_of
from dfr.evaluation.identification import identify
from dfr.evaluation.images import Images
from dfr.evaluation.options import Options
from dfr.evaluation.pair_lists import LISTED, PACK, PairList, is_benchmark, verify
from dfr.evaluation.pairs_file import read_pairs
from dfr.evaluation.protocol_file import ProtocolFile
from dfr.evaluation.request import Request
from dfr.evaluation.result import Evaluation
from dfr.evaluation.runs import Run, model_of
from dfr.evaluation.trials import Trials
from dfr.evaluation.verification import all_pairs
from dfr.execution.choice import UNSPECIFIED, Execution
from dfr.status import Status
from dfr.store.identity import vanished_rows
from dfr.store.provenance import datasets_among
from dfr.store.reading import Store
from dfr.store.selection import Selection
from dfr.words import printable


def protocols_for(store: Store) -> list[str]:
    """The built-in protocols that suit a store's layout, the usual one first."""
    if sweeps.is_sweep(store):
        return [forecast.PROTOCOL]
    own = [name for name in LISTED if name in store.pair_protocols]
    own += sorted(set(store.pair_protocols) - set(LISTED))
    layout = store.attrs.get("layout")
    own += [name for name in protocol_file.BUILT_IN if name == layout or name.startswith(f"{layout}-1n")]
    return [*own, "frontal-gallery", "all-pairs"]


def select_images(
    table: pd.DataFrame, options: Options, where: str | None, limit: int | None, store: Store | None = None
) -> Images:
    selection = Selection.of(table, where, limit, store)
    if not selection.is_satisfied:
        raise DfrError(f"No image satisfies {where!r}." if where else "The store holds no images.")
    images = Images(table, forecast.fitted_to_grid(options, table), selection)
    for name in images.options.by:
        images.groups(side_of(images, name)[1])
    return images


def evaluate_runs(
    request: Request,
    runs: list[Run],
    table: pd.DataFrame,
    fusion: Rule | None = None,
    execution: Execution = UNSPECIFIED,
) -> dict[str, Evaluation]:
    """Each run's evaluation by name, then their fusion's. Without a protocol, the first that suits."""
    if fusion and (fusion not in get_args(Rule) or len(runs) < 2):
        raise UsageError(f"Fusion is {' or '.join(get_args(Rule))}, and needs two stores or more.")
    try:
        images = select_images(table, request.options, request.where, request.limit, runs[0].store)
    except DfrError as error:
        raise type(error)(f"{error} {request.reminder}".strip()) from None
    stored = cache(partial(PairList.stored, runs[0].store))
    protocol = request.protocol or _usual_protocol(runs[0].store, stored, images)
    if not protocol and len(runs) > 1:
        raise DfrError("Comparing runs needs two labelled people, one of them with two images.")
    forecast.check_suits_views(protocol, request.protocol_text is not None, images)
    request = replace(request, protocol=protocol)
    trials = _trials(request, stored, runs, images, fusion, execution) if protocol else [None]
    statuses = [run.read("status", Status.ERASED) for run in runs]
    facts = [describe(run, runs[0], images, each) for run, each in zip(runs, trials, strict=False)]
    if fusion:
        name = {"vote": "majority vote", "score": "score fusion"}[fusion]
        statuses.append(np.where((np.array(statuses) == Status.OK).any(axis=0), Status.OK, statuses[0]))
        seen = [entry for each in facts for entry in each["seen_in_training"]]
        of_images = {key: facts[0][key] for key in ("synthetic", "forecast")}
        facts.append({"name": name, "pipeline": name, **of_images, "seen_in_training": seen})
    results = [
        Evaluation(images.with_status(status), each, about)
        for about, status, each in zip(facts, statuses, trials, strict=True)
    ]
    benchmarks = list(filter(is_benchmark, protocols_for(runs[0].store)))
    if protocol in benchmarks and len(benchmarks) > 1:
        for listed in (each for each in map(stored, benchmarks) if each.is_testable(images)):
            for result, each in zip(results, verify(listed, runs, images, fusion), strict=True):
                result.about.setdefault("benchmarks", []).extend(
                    _benchmark(Evaluation(result.images, each, {}))
                )
                if listed.name != protocol and each.notes:
                    notes = result.about.setdefault("benchmark_notes", [])
                    notes += [f"{printable(listed.name)}: {note}" for note in each.notes]
    return {result.about["name"]: result for result in results}


def _benchmark(result: Evaluation) -> list[dict[str, Any]]:
    """A list's row in the table of all the store's lists, if it has folds."""
    if not result.folds:
        return []
    row = {"protocol": result.protocol, "accuracy_rule": result.trials.accuracy_rule, **result.fold_figures}
    return [row | {"auc": result.curve.auc, "eer": result.curve.eer, "pairs": len(result.trials.comparisons)}]


def describe(run: Run, first: Run, images: Images, trials: Trials | None) -> dict[str, Any]:
    store, table = run.store, images.table
    marks = pd.Series(table["synthetic"].unique() if "synthetic" in table else []).astype(str).str.lower()
    rows = images.selection.rows
    vanished = images.by_path(rows[np.isin(run.own_rows(rows), vanished_rows(store))])
    return {
        "name": run.name,
        "pipeline": store.attrs["pipeline"]["name"],
        **({"model": model} if (model := model_of(store)) else {}),
        "fingerprint": store.attrs["fingerprint"],
        "state": store.state,
        **({"dataset": store.difference} if store.difference else {}),
        "layout": store.attrs.get("layout"),
        "synthetic": bool(marks.isin(["1", "1.0", "true", "yes"]).any()),
        "forecast": forecast.describe_forecast(images),
        "seen_in_training": _seen_in_training(run, first, trials) if trials else [],
        "vanished": len(vanished),
        "vanished_images": table["path"].iloc[vanished[: summary.LISTED_IMAGES]].tolist(),
        **({"clips": len(set(images.clip[rows]) - {0})} if images.clip.any() else {}),
        "other_content": 0 if run is first else _count_other_content(run, first, rows),
        "calibrated_threshold": store.scoring.threshold,
        "calibrated_fmr": store.scoring.false_match_rate,
    }


def _usual_protocol(store: Store, stored: Callable[[str], PairList], images: Images) -> str | None:
    """The layout's protocol, unless too little of its dataset is here, as in a trial run."""
    suited = protocols_for(store)
    if suited == [forecast.PROTOCOL] and not images.selection.is_forecast:
        suited = ["frontal-gallery"]
    for name in (name for name in suited if name != "all-pairs"):
        if name in store.pair_protocols:
            if stored(name).is_testable(images):
                return name
            continue
        try:
            ProtocolFile.built_in(name).splits(images)
        except DfrError:
            continue
        return name
    return None


def _trials(
    request: Request,
    stored: Callable[[str], PairList],
    runs: list[Run],
    images: Images,
    fusion: Rule | None,
    execution: Execution,
) -> list[Any]:
    name = str(request.protocol)
    if name == "all-pairs":
        return all_pairs(runs, images, fusion, execution)
    if name in protocol_file.BUILT_IN:
        return identify(ProtocolFile.built_in(name), runs, images, fusion, execution)
    if request.protocol_text is not None:
        return identify(ProtocolFile.parse(request.protocol_text, name), runs, images, fusion, execution)
    is_stored = name in LISTED or name.lower().endswith(PACK)
    listed = stored(name) if is_stored else read_pairs(name, runs[0].store, images)
    return verify(listed, runs, images, fusion, every_pair=request.every_pair)


def _count_other_content(run: Run, first: Run, rows: np.ndarray) -> int:
    """The images that only their path ties to the first run's, as in a blurred copy of a dataset."""
    ours, theirs = (each.store.read("content_hash", each.own_rows(rows)) for each in (run, first))
    return int(np.count_nonzero((ours != theirs) & (ours != "") & (theirs != "")))


def _seen_in_training(run: Run, first: Run, trials: Trials) -> list[dict[str, Any]]:
    """The pipeline's training sets that these trials draw on. One that names no folds covers them all."""
    entries = run.store.attrs["pipeline"].get("trained_on", ())
    if not entries:
        return []
    rows = run.own_rows(trials.rows())
    datasets = datasets_among(run.store, rows, [entry["dataset"] for entry in entries])

    def is_seen(entry: dict[str, Any]) -> bool:
        tested = datasets[entry["dataset"]] or _listed_folds(first.store, trials)
        return not (tested and entry.get("folds") and tested.isdisjoint(entry["folds"]))

    return [entry for entry in entries if entry["dataset"] in datasets and is_seen(entry)]


def _listed_folds(store: Store, trials: Trials) -> set[int]:
    if trials.protocol not in store.pair_protocols:
        return set()
    if "fold" in trials.comparisons:
        return set(trials.comparisons["fold"])
    return set(store.pairs(trials.protocol).query("first >= 0 and second >= 0")["fold"])
