"""The one reader of CSV and Parquet tables, as people and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from typing import TextIO

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets.folders import has_image_suffix
from dfr.datasets.spreadsheets import restored
from dfr.datasets.unread import refuse_unread_kind
from dfr.errors import DfrError

_SEPARATORS = ",;\t|"
_HEADER_LINES = 50
_NO_NUMBER = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-"]
_TOTAL = r"(?i:(?:grand |sub-? ?)?(?:totals?|sum|count|average|mean)\b[^./\\]*)|```"


def read_table(
    location: locations.Location, required: Sequence[str], known: Sequence[str] = ()
) -> pd.DataFrame:
    """Every cell as stripped text, indexed by line number, without empty rows and rows of totals.

    The header is the first line that has all `required` columns. Those and the `known` ones are
    found in any letter case, and get the spelling given here.
    """
    url = locations.absolute(location)
    data = _read(url)
    table = _parquet(url, data) if data.startswith(b"PAR1") else _csv(url, data, required)
    spelling = {_folded(name): name for name in (*required, *known)}
    names = [spelling.get(_folded(name), name.strip()) for name in table.columns]
    table.columns = [name or f"column_{place + 1}" for place, name in enumerate(names)]
    if table.columns.has_duplicates:
        raise DfrError(f"{url} has two columns named {table.columns[table.columns.duplicated()][0]!r}.")
    if not set(required) <= set(names):
        raise _no_header(url, required, ", ".join(names))
    table = table.apply(_cells) if len(table) else table
    filled = table != ""
    table = table.loc[filled.any(axis=1), filled.any().to_numpy() | [bool(name) for name in names]]
    table = _without_totals(table, required)
    table.attrs["url"] = url
    return table


def numbers(table: pd.DataFrame, column: str) -> np.ndarray:
    """A column of `read_table` as floats, with a decimal point or comma. Empty cells are NaN."""
    codes, cells = table[column].factorize()
    text = cells.str.replace("−", "-").str.rstrip("° ").str.replace(",", ".")
    values = np.asarray(pd.to_numeric(text.astype(object), errors="coerce"), float)
    wrong = ~np.isfinite(values) & ~text.str.lower().isin(_NO_NUMBER)
    if wrong.any():
        line = table.index[wrong[codes]][0]
        raise DfrError(
            f"{table.attrs.get('url', 'The table')}, line {line}: "
            f"{column} is {cells[wrong][0]!r}, which is not a number."
        )
    return values[codes]


def typed(column: pd.Series) -> pd.Series:
    """Numbers if every cell is plainly one. `007` and `05_1` are names, so they stay text."""
    codes, cells = column.factorize()
    distinct = pd.Series(cells)
    filled = distinct[~distinct.str.lower().isin(_NO_NUMBER)]
    # 1,234 could be a thousand or one.
    plain = filled.str.fullmatch(r"[+-]?(0|[1-9]\d{0,14})(\.\d+([eE][+-]?\d+)?|,(\d{1,2}|\d{4,}))?")
    if filled.empty or not plain.all():
        return column
    converted = pd.to_numeric(distinct.astype(object).str.replace(",", "."), errors="coerce")
    # 1.1 and 1.10 must not become one label.
    return converted.iloc[codes].set_axis(column.index) if converted.nunique() == len(filled) else column


def one_spelling(name: str) -> str:
    """macOS stores accents apart from their letters, and web pages bring no-break spaces."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ")


def composed(column: pd.Series) -> pd.Series:
    other = {name: one_spelling(name) for name in column.unique().tolist() if not name.isascii()}
    return column.map(lambda name: other.get(name, name)) if other else column


def _without_totals(table: pd.DataFrame, required: Sequence[str]) -> pd.DataFrame:
    """Such a row starts with a word like "Total", and has at most a number in the required columns.

    The fence that ends a table pasted from Markdown goes too.
    """
    doubtful = table
    for name in required:
        doubtful = doubtful[doubtful[name].str.fullmatch(rf"{_TOTAL}|[\d.,]*")]
    first = doubtful.where(doubtful != "").bfill(axis=1).iloc[:, 0].astype(str) if len(doubtful) else None
    return table if first is None else table.drop(first.index[first.str.fullmatch(_TOTAL)])


def _cells(column: pd.Series) -> pd.Series:
    cells = column.fillna("").str.strip()
    return restored(cells) if cells.str.startswith("'").any() else cells


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def _read(url: str) -> bytes:
    try:
        data = locations.read_bytes(url)
    except OSError as error:
        raise DfrError(f"Cannot read {url}: {error.strerror or 'no such file'}.") from error
    refuse_unread_kind(url, data)
    return data


def _text(url: str, data: bytes) -> TextIO:
    try:
        data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise DfrError(f"{url}, line {line}: the text is not UTF-8. Save the file as 'CSV UTF-8'.") from error
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig")  # a StringIO takes four bytes a character


def _no_header(url: str, required: Sequence[str], found: str) -> DfrError:
    return DfrError(f"{url} needs a header that names {', '.join(required)}. It starts with {found[:200]!r}.")


def _csv(url: str, data: bytes, required: Sequence[str]) -> pd.DataFrame:
    text = _text(url, data)
    skipped, separator = _find_header(url, text, required)
    text.seek(0)
    for _ in range(skipped):
        text.readline()
    try:
        cells = pd.read_csv(
            text,
            sep=separator,
            header=None,
            dtype=str,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        if unclosed := re.search(r"inside string starting at row (\d+)", cause):
            raise _stray_quote(url, int(unclosed[1]) + skipped + 1) from error
        cause = re.sub(r"(?<=line )\d+", lambda line: str(int(line[0]) + skipped), cause)
        raise DfrError(f"{url}: {cause}. Put quotes around a cell that holds {separator!r}.") from error
    cells.index += skipped + 1
    if b'"' in data:
        _account_for_line_breaks(url, cells, separator)
    header = cells.iloc[0].fillna("")
    cells = cells.iloc[1:]
    # Joined files repeat their header.
    repeats = (cells.fillna("") == header).all(axis=1)
    return (cells[~repeats] if repeats.any() else cells).set_axis(list(header), axis=1)


def _account_for_line_breaks(url: str, cells: pd.DataFrame, separator: str) -> None:
    """Number the rows by their first lines, and refuse a quoted cell that has swallowed other rows."""
    breaks, swallowing = np.zeros(len(cells), int), np.zeros(len(cells), bool)
    for _, column in cells.items():
        for row in np.flatnonzero(column.str.contains("\n", regex=False, na=False)):
            cell = column.iloc[row]
            breaks[row] += (count := cell.count("\n"))
            fields = re.split(f"[\n{re.escape(separator)}]", cell)
            as_wide_as_rows = len(fields) == count * cells.shape[1] + 1
            names_images = any(has_image_suffix(field.strip()) for field in fields)
            swallowing[row] |= (as_wide_as_rows and "/" in cell) or (
                names_images and (as_wide_as_rows or separator in cell)
            )
    cells.index += breaks.cumsum() - breaks
    if swallowing.any():
        raise _stray_quote(url, cells.index[swallowing][0])


def _stray_quote(url: str, line: int) -> DfrError:
    return DfrError(
        f"{url}, line {line}: a quotation mark opens a cell that takes in the rows below. "
        'Remove it, or write it twice within quotes, as in "5ft 9""".'
    )


def _find_header(url: str, text: TextIO, required: Sequence[str]) -> tuple[int, str]:
    wanted = set(map(_folded, required))
    lines = [text.readline(1 << 16) for _ in range(_HEADER_LINES)]
    for number, line in enumerate(lines):
        splits = {
            mark: next(csv.reader([line], delimiter=mark, skipinitialspace=True), []) for mark in _SEPARATORS
        }
        fitting = [mark for mark, cells in splits.items() if wanted <= set(map(_folded, cells))]
        if fitting:
            return number, max(fitting, key=lambda mark: len(splits[mark]))
    raise _no_header(url, required, lines[0].strip())


def _parquet(url: str, data: bytes) -> pd.DataFrame:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def as_text(column: pa.ChunkedArray) -> pd.Series:
        if pa.types.is_nested(column.type):
            return pd.Series(["" if cell is None else str(cell) for cell in column.to_pylist()], dtype=str)
        text = column.cast(pa.string()).fill_null("").to_pandas()
        return text.replace("nan", "") if pa.types.is_floating(column.type) else text

    try:
        stored = pq.read_table(pa.BufferReader(data))
        names = [name for name in stored.column_names if not name.startswith("__index_level_")]
        table = pd.DataFrame({name: as_text(stored[name]) for name in names})
    except (pa.ArrowException, OSError) as error:
        raise DfrError(f"{url} is not a readable Parquet table: {error}") from error
    table.index += 1
    return table
