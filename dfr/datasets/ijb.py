"""IJB-B and IJB-C as InsightFace distributes them: photos in `loose_crop`, and their lists in `meta`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow

from dfr import locations
from dfr.datasets.plain_columns import read_columns
from dfr.datasets.tables import read_table
from dfr.errors import DfrError

LAYOUT = "ijb"
_IMAGES, _POINTS, _PAIRS = "_face_tid_mid.txt", "_name_5pts_score.txt", "_template_pair_label.txt"
_ONE_TO_MANY = re.compile(r"(?i)_1N_(?:gallery_[SG]([12])|probe_mixed)\.csv$")
_COORDINATES = [f"{axis}{point}" for point in range(5) for axis in "xy"]


class Ijb(NamedTuple):
    """A row for each line of the images' list. A pair names the first row of each of its templates."""

    root: str
    table: pd.DataFrame
    pairs: dict[str, pd.DataFrame]

    def pairs_among(self, chosen: np.ndarray) -> dict[str, pd.DataFrame]:
        """The pairs as a store of the `chosen` rows keeps them, with -1 for a template left out."""
        templates = self.table.template
        first = pd.Series(np.arange(len(chosen))).groupby(templates.to_numpy()[chosen]).min()
        row = templates.map(first).fillna(-1).to_numpy(np.int32)
        return {
            name: pd.DataFrame(
                {
                    "first": row[each.reference],
                    "second": row[each.probe],
                    "same": each.mated,
                    "fold": each.fold,
                },
                copy=False,
            )
            for name, each in self.pairs.items()
        }


def read_ijb(url: str) -> Ijb | None:
    """From the dataset's folder, its `meta` or `loose_crop`, or its list of images. Else None."""
    folder = locations.parent(url) if url.lower().endswith(_IMAGES) else url
    root = locations.parent(folder) if re.search(r"[/\\](meta|loose_crop)$", folder) else folder
    meta = locations.join(root, "meta")
    names = sorted(locations.children(meta)) if locations.is_folder(meta) else []
    files = [locations.join(meta, name) for name in names if not name.startswith(".")]
    images, points, pairs = (
        next((file for file in files if file.lower().endswith(end)), None)
        for end in (_IMAGES, _POINTS, _PAIRS)
    )
    if images is None:
        return None
    table = _columns(images, path="string", template="int64", media="int64").to_pandas()
    if points:
        table = table.assign(**_points(points, table.path))
    table = table.assign(path="loose_crop/" + table.path, **_one_to_many(files, table.template))
    return Ijb(root, table, {LAYOUT: _pairs(pairs, table.template.to_numpy())} if pairs else {})


def pair_columns(location: str, data: bytes, delimiter: str = " ") -> pyarrow.Table:
    """Millions of lines of two templates' numbers and 1 or 0."""
    return read_columns(location, data, delimiter, first="int32", second="int32", mated="bool")


def _columns(location: str, **types: str) -> pyarrow.Table:
    return read_columns(location, locations.read_bytes(location), " ", **types)


def _points(location: str, images: pd.Series) -> dict[str, pd.Series]:
    types = {"image": "string", **dict.fromkeys(_COORDINATES, "string"), "detector_score": "float64"}
    table = _columns(location, **types).to_pandas()
    if not table.image.equals(images):
        raise DfrError(f"{location} should list the images of *{_IMAGES}, in the same order.")
    first, *others = (table[name] for name in _COORDINATES)
    return {
        "label_landmarks": sum((" " + each for each in others), first),
        "detector_score": table.detector_score,
    }


def _one_to_many(files: list[str], templates: pd.Series) -> dict[str, pd.Series]:
    """Only these lists say whose each template is."""

    def listed() -> Iterator[pd.DataFrame]:
        for file in files:
            if found := _ONE_TO_MANY.search(file):
                table = read_table(file, ["TEMPLATE_ID", "SUBJECT_ID"]).drop_duplicates("TEMPLATE_ID")
                labels = {
                    "subject": table.SUBJECT_ID.str.removesuffix(".0"),
                    "template_set": f"G{found[1]}" if found[1] else "probe",
                }
                yield pd.DataFrame(labels).set_axis(pd.to_numeric(table.TEMPLATE_ID, errors="coerce"))

    if not (tables := list(listed())):
        return {"subject": pd.Series("", templates.index, str)}
    known = pd.concat(tables)
    if len(odd := known.index[known.index.duplicated() | ~known.index.isin(templates)]):
        raise DfrError(f"The template {odd[0]} is in two of the 1:N lists, or has no image in *{_IMAGES}.")
    return {name: templates.map(known[name]).fillna("").astype(str) for name in known}


def _pairs(location: str, templates: np.ndarray) -> pd.DataFrame:
    table = pair_columns(location, locations.read_bytes(location))
    numbers, first_rows = np.unique(templates, return_index=True)
    rows = {}
    for side, name in (("reference", "first"), ("probe", "second")):
        places = pd.Index(numbers.astype(np.int32)).get_indexer(listed := table[name].to_numpy())
        if (places < 0).any():
            raise DfrError(f"{location} names the template {listed[places < 0][0]}, which has no image.")
        rows[side] = first_rows.astype(np.int32)[places]
    return pd.DataFrame(rows | {"mated": table["mated"].to_numpy(), "fold": np.int8(0)}, copy=False)
