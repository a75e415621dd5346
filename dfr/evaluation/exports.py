"""The image table and the scores, as files for other programs."""

import logging
import os
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets.spreadsheets import csv_bytes
from dfr.errors import DfrError, UsageError
from dfr.evaluation.neighbours import run_matches
from dfr.evaluation.protocols import evaluate_runs
from dfr.evaluation.request import Request
from dfr.evaluation.result import Evaluation
from dfr.evaluation.runs import line_up
from dfr.execution.choice import Execution
from dfr.geometry.camera import poses_as_300w_lp
from dfr.status import Status
from dfr.store import matches
from dfr.store.derived import Kind, register
from dfr.store.identity import telling_paths
from dfr.store.matches_dataset import open_matches
from dfr.store.output import kind_of
from dfr.store.reading import Store
from dfr.store.selection import COLUMN, Selection
from dfr.store.staleness import own_variables, store_of

TABLE_FORMATS = ("csv", "parquet")
MOST_EXPORTED_SCORES = 50_000_000
_SIDED_TABLES: tuple[Kind, ...] = ("probe table", "gallery table")


def write_table(
    table: pd.DataFrame, out: str, format: str | None = None, *, overwrite: bool = False
) -> list[str]:
    """CSV or Parquet, by `format` or else by the suffix."""
    as_csv = _format(out, format, TABLE_FORMATS) == "csv"
    return _write({out: csv_bytes(table) if as_csv else table.to_parquet(index=False)}, overwrite)


def write_export(
    source: Any,
    table: pd.DataFrame,
    out: str,
    format: str | None = None,
    *,
    overwrite: bool = False,
    kind: Kind = "table",
) -> list[str]:
    """`write_table` for lines that name the images of a store or a match result, which `forget` removes."""
    written = write_table(table, out, format, overwrite=overwrite)
    register_export(source, out, kind)
    return written


def check_table_output(out: str, overwrite: bool) -> None:
    """Refuse before long work what `write_table` would refuse after it."""
    _format(out, None, TABLE_FORMATS)
    _check_free(out, overwrite)


def export_table(
    store: Any,
    out: str,
    *,
    format: str | None = None,
    where: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
) -> list[str]:
    """A row per image, with every column of the store, and the pose in 300W-LP's convention too."""
    opened = Store.of(store)
    selection = Selection.of(opened, where, limit).announced()
    table = opened.table(rows=(rows := opened.in_order(selection.rows))).reset_index()
    angles = poses_as_300w_lp(opened.read("camera_parameters", rows))
    if np.isfinite(angles).any():
        table[["yaw_300w_lp", "pitch_300w_lp", "roll_300w_lp"]] = angles.astype(np.float32)
    table["status"] = table["status"].map({status.value: status.name.lower() for status in Status})
    return write_export(opened, selection.noted_in(table), out, format, overwrite=overwrite)


def export_scores(
    store: Any,
    out: str,
    *,
    format: str | None = None,
    protocol: locations.Location | None = None,
    where: str | None = None,
    limit: int | None = None,
    fresh: bool = False,
    overwrite: bool = False,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
) -> list[str]:
    """The pairs of a protocol. A match result, or a run without labels, gives its matches instead."""
    format = _format(out, format, (*TABLE_FORMATS, "bob", "pyeer"))
    if _is_match_result(store):
        if protocol or where or limit:
            raise UsageError(
                "A match result is exported whole. Give its store to use a protocol or a selection."
            )
        return write_export(store, _match_table(store), out, format, overwrite=overwrite)
    runs, table = line_up([store])
    request = replace(Request.of(runs, protocol, where, limit, {}, fresh=fresh), every_pair=True)
    (result,) = evaluate_runs(request, runs, table, execution=Execution.of(workers, scheduler)).values()
    selection = result.selection.announced()
    if not result.protocol and format in TABLE_FORMATS and (found := run_matches(runs[0].store)):
        listed = _match_table(found.url)
        listed = selection.noted_in(listed[result.images.selected[listed["probe"]]])
        return write_export(found.url, listed, out, format, overwrite=overwrite)
    if result.trials.is_histogram:
        raise DfrError("All pairs of so many images keep no single scores. Select fewer, or use `dfr match`.")
    for note in result.notes:
        logging.getLogger("dfr").warning(note)
    if format in TABLE_FORMATS:
        pairs = selection.noted_in(score_table(result, runs[0].store))
        return write_export(runs[0].store, pairs, out, format, overwrite=overwrite)
    files = score_files(result, format)
    written = _write(
        {locations.join(out, name) if format == "pyeer" else out: files[name] for name in files}, overwrite
    )
    selection.write_note(out)
    return written


def score_table(result: Evaluation, store: Store) -> pd.DataFrame:
    """Every compared pair with its images' names. A pair without a score has an empty cell."""
    table = result.trials.comparisons.sort_values(["probe", "reference"], ignore_index=True)
    table = result.images.name_rows(table.assign(score=table["score"].replace(-np.inf, np.nan)))
    paths = pd.Series(telling_paths(store, np.arange(store.size)))
    return table.assign(**{f"{side}_path": paths.array[table[side]] for side in ("probe", "reference")})


def score_files(result: Evaluation, format: str) -> dict[str, bytes]:
    """bob.measure's two columns, or pyeer's two files. A pair without a score gets one below all others."""
    table = result.trials.comparisons
    scores = table["score"].replace(-np.inf, np.nan)
    scores = scores.fillna(np.nan_to_num(scores.min()) - 1)
    if format == "bob":
        parts = {"scores.txt": pd.DataFrame({"label": np.where(table["mated"], 1, -1), "score": scores})}
    else:
        parts = {"genuine.txt": scores[table["mated"]], "impostor.txt": scores[~table["mated"]]}
    return {
        name: part.to_csv(sep=" ", header=False, index=False, lineterminator="\n").encode()
        for name, part in parts.items()
    }


def register_export(source: Any, out: str, kind: Kind = "export") -> None:
    """Note an export in the stores that it came from, so that `forget` finds it."""
    if not _is_match_result(source):
        return register(Store.of(source), kind, out)
    result = matches.Result(locations.absolute(source))
    for side, sided in zip(matches.SIDES, _SIDED_TABLES, strict=True):
        if url := result.store_url(side):
            register(Store.of(url), sided if kind == "table" else kind, out)
    return None


def _is_match_result(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and kind_of(locations.absolute(source)) == matches.MATCHES


def _match_table(location: locations.Location) -> pd.DataFrame:
    found = open_matches(location)
    if found["score"].size > MOST_EXPORTED_SCORES:
        raise DfrError(
            f"{location} holds over {MOST_EXPORTED_SCORES:,} scores. Read it with dfr.open_matches."
        )
    table = found.to_dataframe().reset_index().rename(columns={"index": "gallery"}).dropna(subset="score")
    result = matches.Result(found.encoding["source"])
    if "gallery_path" not in table and (gallery := store_of(result, "gallery")):
        columns = ["path"] if "subject" in own_variables(result, "gallery") else ["path", "subject"]
        names = gallery.table(columns).add_prefix("gallery_")
        table = table.join(names, on="gallery")
    return table.assign(**{COLUMN: found.attrs["selection"]}) if found.attrs.get("selection") else table


def _format(out: str, format: str | None, choices: tuple[str, ...]) -> str:
    chosen = (format or PurePath(out).suffix.lstrip(".")).lower()
    if chosen not in choices:
        raise UsageError(
            f"End the output's name in .csv or .parquet, or give a format: {', '.join(choices)}."
        )
    return chosen


def _check_free(url: str, overwrite: bool) -> None:
    if locations.is_folder(url) or (locations.exists(url) and not overwrite):
        raise DfrError(f"{url} exists. Choose another output, or replace a file with --overwrite.")


def _write(files: dict[str, bytes], overwrite: bool) -> list[str]:
    for url in files:
        _check_free(url, overwrite)
    for url, data in files.items():
        locations.write_bytes(url, data)
    return list(files)
