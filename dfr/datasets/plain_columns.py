"""Lists that programs write: up to millions of lines with the same few values, and no header."""

import io

import pyarrow
from pyarrow import csv

from dfr.errors import DfrError


def read_columns(location: str, data: bytes, delimiter: str, **types: str) -> pyarrow.Table:
    """`types` names the columns in their order. Spaces, tabs and blank lines may be untidy."""

    def read(data: bytes) -> pyarrow.Table:
        return csv.read_csv(
            io.BytesIO(data),
            csv.ReadOptions(column_names=list(types)),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(column_types=types, null_values=[]),
        )

    try:
        try:
            return read(data)
        except ValueError:  # evening out the spaces of millions of lines is slow, and seldom needed
            gap = delimiter.encode()
            return read(b"\n".join(gap.join(line.replace(gap, b" ").split()) for line in data.splitlines()))
    except ValueError as error:
        raise DfrError(f"Each line of {location} should have {', '.join(types)} ({error}).") from None
