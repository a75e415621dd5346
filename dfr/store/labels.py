"""Bringing a store's labels into line with its sources', whatever their types have become."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from dfr.datasets.photos import fragment_of
from dfr.status import Status
from dfr.store import schema
from dfr.store.schema import Role
from dfr.store.writing import Writer


def stacked(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Tables one below the other. A column that is text in any of them is text in all."""
    if len(tables) == 1:
        return tables[0]
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        pieces = [_values(table, name) for table in tables]
        dtype = _common_type(pieces)
        columns[name] = np.concatenate([_as_type(piece, dtype) for piece in pieces])
    return pd.DataFrame(columns)


def with_frame_times(table: pd.DataFrame) -> pd.DataFrame:
    """A table that names frames of clips gains their times as a column."""
    is_frame = table.path.str.contains("#t=", regex=False).to_numpy(bool)
    if not is_frame.any():
        return table
    times = np.full(len(table), np.nan)
    times[is_frame] = [fragment_of(path).get("t", np.nan) for path in table.path[is_frame]]
    return table.assign(**{schema.FRAME_TIME: times})


def write_labels(writer: Writer, rows: np.ndarray, table: pd.DataFrame, **own: np.ndarray) -> np.ndarray:
    """Give `rows` the labels of `table`, appending where a row is -1. Returns every row's number.

    `own` holds labels that are dfr's, such as `source_index`.
    """
    marks = schema.SWEPT if schema.SWEEP in writer.attrs else {}
    columns = {name: column for column, name in schema.label_names(table.columns, marks).items()}
    stored = [name for name in writer.variables if writer.role(name) is Role.LABEL and name != "status"]
    new = rows < 0
    appended, changes = {}, _Changes([], {}, {})
    for name in dict.fromkeys([*stored, *columns, *own]):
        if name in marks:  # no source lists these, so the rows that exist keep theirs
            appended[name] = own.get(name, writer.blank(name, len(table)))[new]
            continue
        if name in columns or name not in (*schema.FIXED, *schema.BOOKKEEPING):
            values = _values(table, columns.get(name))
        else:
            values = own[name] if name in own else writer.blank(name, len(table))
        if new.all() and name in writer.documents and _fits(values, writer.blank(name, 0).dtype):
            appended[name] = _as_type(values, writer.blank(name, 0).dtype)
        elif (dtype := _compare(writer, name, columns.get(name), rows, values, changes)) is not None:
            appended[name] = _as_type(values[new], dtype)
    # Every commit writes the description of all columns, so they change together.
    writer.drop(*changes.dropped, *changes.replaced)
    writer.add_labels(changes.replaced.values())
    if changes.edited:
        with writer.rewriting():
            for name, edits in changes.edited.items():
                writer.put(name, *edits)
    rows = rows.copy()
    rows[new] = writer.append(int(new.sum()), appended)
    return rows


class _Changes(NamedTuple):
    dropped: list[str]
    replaced: dict[str, tuple[schema.Variable, np.ndarray]]
    edited: dict[str, tuple[np.ndarray, np.ndarray]]  # rows, and their new values


def _compare(
    writer: Writer, name: str, column: str | None, rows: np.ndarray, values: np.ndarray, changes: _Changes
) -> np.dtype | None:
    """Notes in `changes` what a column needs. Returns its type, or None if no row has it any more."""
    exists = name in writer.documents
    if exists:
        before = writer.read(name)
    else:
        before = np.zeros(writer.size, int) if name in schema.BOOKKEEPING else np.full(writer.size, np.nan)
    known = rows >= 0
    others = writer.status != Status.ERASED
    others[rows[known]] = False
    if column is None and name not in (*schema.FIXED, *schema.BOOKKEEPING) and _is_blank(before[others]):
        changes.dropped.append(name)
        return None
    dtype = before.dtype if name in schema.FIXED else _common_type([values, before[others]])
    after = np.full(writer.size, "" if dtype.kind == "O" else np.nan if dtype.kind == "f" else 0, dtype)
    after[others] = _as_type(before[others], dtype)
    after[rows[known]] = _as_type(values[known], dtype)
    if not exists or dtype != before.dtype:
        changes.replaced[name] = schema.label_variable(name, dtype, column), after
    elif len(changed := np.flatnonzero((after != before) & ~(pd.isna(after) & pd.isna(before)))):
        changes.edited[name] = changed, after[changed]
    return dtype


def as_text(values: np.ndarray) -> np.ndarray:
    """A column of labels as text, whatever type it was given."""
    return _as_type(values, np.dtype(object))


def _values(table: pd.DataFrame, name: str | None) -> np.ndarray:
    """A column as int64, float64 or objects that are text. An absent one is NaN."""
    if name not in table:
        return np.full(len(table), np.nan)
    column = table[name]
    if column.dtype.kind in "iub" and not column.hasnans:
        return column.to_numpy(np.int64)
    if column.dtype.kind in "iubf":
        return column.to_numpy(np.float64, na_value=np.nan)
    return column.astype("string").to_numpy(object, na_value="")


def _is_blank(values: np.ndarray) -> bool:
    return bool((values == "").all() if values.dtype == object else np.isnan(values).all())


def _common_type(pieces: Sequence[np.ndarray]) -> np.dtype:
    text = [piece for piece in pieces if len(piece) and piece.dtype == object]
    filled = [piece for piece in pieces if not _is_blank(piece)] or text or pieces[:1]
    dtype = np.result_type(*filled)
    has_gaps = any(len(piece) and _is_blank(piece) for piece in pieces)
    return np.dtype(float) if has_gaps and dtype.kind == "i" else dtype


def _fits(values: np.ndarray, dtype: np.dtype) -> bool:
    if dtype.kind == "i":
        return values.dtype.kind == "i"
    return dtype.kind == "O" or values.dtype != object or _is_blank(values)


def _as_type(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if dtype.kind == "O" and values.dtype != object:
        return np.array(["" if np.isnan(value) else f"{value:.15g}" for value in values], object)
    if values.dtype == object and dtype.kind != "O":
        return np.full(len(values), np.nan).astype(dtype)  # it is blank
    return values.astype(dtype, copy=False)
