"""A CSV or Parquet table of images."""

import logging
import posixpath
import re

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets.tables import numbers, read_table
from dfr.errors import DfrError

POSES = ("yaw", "pitch", "roll")
# A box or landmarks may be one cell of numbers, or these columns.
_SPREAD = {
    "box": ["box_left", "box_top", "box_right", "box_bottom"],
    "landmarks": [f"{axis}_{point}" for point in range(68) for axis in "xy"],
}
_WINDOWS_SEPARATOR = re.compile(r"\\(?!x(?:[89a-f][0-9a-f]|5c))")


def read_manifest(url: str) -> pd.DataFrame:
    """A table of text with `path` and `subject`, and one row for each of the manifest's."""
    known = ["subject", *POSES, *_SPREAD, *_SPREAD["box"], *_SPREAD["landmarks"]]
    table = read_table(url, ["path"], known)
    # What `dfr export table` says of its condition is no label, and may name a person.
    table = table.drop(columns="dfr_selection", errors="ignore")
    if (table.path == "").any():
        raise DfrError(f"{url}, line {table.index[table.path == ''][0]}: the path is empty.")
    table["path"] = tidy_paths(table.path, locations.parent(url))
    if "subject" not in table:
        logging.getLogger("dfr").warning("%s has no column `subject`, so its images are unlabelled.", url)
        table.insert(1, "subject", "")
    return gather_annotations(table)


def tidy_paths(paths: pd.Series, root: str) -> pd.Series:
    """One spelling per file: forward slashes, no `./`, and relative if it lies under `root`."""

    def tidy(path: str) -> str:
        path = _WINDOWS_SEPARATOR.sub("/", path).removeprefix("file://")
        return path if locations.is_remote(path) else posixpath.normpath(path)

    odd = paths.str.contains(r"\\|\./|//")
    if odd.any():
        paths = paths.mask(odd, paths[odd].map(tidy))
    return paths.str.removeprefix(f"{root}/")


def gather_annotations(table: pd.DataFrame) -> pd.DataFrame:
    """Join the columns of a box, or of landmarks, into one."""
    for name, columns in _SPREAD.items():
        absent = [column for column in columns if column not in table]
        if not absent:
            values = np.column_stack([numbers(table, column) for column in columns])
            cells = ["" if np.isnan(row).all() else " ".join(map(str, row)) for row in values]
            table = table.drop(columns=columns).assign(**{name: cells})
        elif len(absent) <= len(columns) // 2:
            raise DfrError(f"{table.attrs.get('url')} gives a face's {name}, but has no column {absent[0]}.")
    return table


def without_repeats(url: str, table: pd.DataFrame) -> pd.DataFrame:
    """A file may be listed again only for another face in it. Identical lines count once."""
    if not table.path.duplicated().any():
        return table
    table = table.drop_duplicates()
    faces = table[[name for name in ("path", *_SPREAD) if name in table]]
    if faces.duplicated().any():
        path = faces.path[faces.duplicated()].iloc[0]
        first, second = faces.index[faces.duplicated(keep=False) & (faces.path == path)][:2]
        raise DfrError(
            f"{url}, lines {first} and {second}: {path} is listed twice with different labels. "
            "Keep one, or give each face its box."
        )
    return table
