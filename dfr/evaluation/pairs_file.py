"""Users' own lists of pairs, joined to a store's rows."""

import re
from pathlib import PurePath

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets.ijb import pair_columns
from dfr.datasets.pair_lists import parse_published_pairs
from dfr.datasets.tables import read_table
from dfr.errors import DfrError
from dfr.evaluation import templates
from dfr.evaluation.images import Images
from dfr.evaluation.pair_lists import PairList
from dfr.status import Status
from dfr.store.identity import ABSENT, Names
from dfr.store.reading import Store

_HEADERS = [("reference", "probe"), ("gallery", "probe"), ("first", "second")] + [
    (f"{stem}{gap}1", f"{stem}{gap}2") for stem in ("path", "image", "img", "file") for gap in ("", "_")
]
_TEMPLATE_HEADERS = [("reference_template", "probe_template"), ("template1", "template2")]
_IJB_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\d+([ \t,])\d+\1[01][ \t]*[\r\n]")
_VERDICT_COLUMNS = ("mated", "same", "match", "label", "issame", "is_same")
_VERDICTS = {
    **dict.fromkeys([1, "true", "yes", "y", "same", "mated", "genuine"], True),
    **dict.fromkeys([0, -1, "false", "no", "n", "diff", "different", "non-mated", "impostor"], False),
}
_IMAGE = r'"?([^"]+?\.[A-Za-z][A-Za-z0-9]{1,3})"?'
_BARE_LINE = re.compile(rf'{_IMAGE}[\s,;|]+{_IMAGE}(?:[\s,;|]+"?([^\s,;|"]+)"?)?[\s,;|]*')


def read_pairs(url: str, store: Store, images: Images) -> PairList:
    """The pairs by row. An erased image is -1."""
    data, name = locations.read_bytes(url), PurePath(url).name
    if first_line := _IJB_LINE.match(data):
        listed = pair_columns(url, data, first_line[1].decode()).to_pandas(self_destruct=True)
        listed.columns = ["reference", "probe", "mated"]
        listed.index += 1
        sides = {side: _template_rows(listed[side], images, url) for side in ("reference", "probe")}
        return PairList(name, listed.assign(**sides), of_templates=True)
    listed, of_templates = _read(url, data.decode("utf-8-sig", "replace"))
    names = pd.concat([listed["reference"], listed["probe"]])
    rows = _template_rows(names, images, url) if of_templates else Names(store).rows(names, url)
    pairs = pd.DataFrame(rows.reshape(2, -1).T, listed.index, ["reference", "probe"])
    if (rows == ABSENT).any():
        line, side = pairs.eq(ABSENT).stack().idxmax()
        raise DfrError(f"{url}, line {line}: the store has no image {listed[side][line]!r}.")
    pairs = pairs.clip(lower=-1)
    if "mated" in listed:
        words = listed["mated"].astype(str).str.lower().str.replace(",", ".")
        values = pd.to_numeric(words, errors="coerce")
        mated = values.astype(object).where(values.notna(), words).map(_VERDICTS)
        if mated.isna().any():
            line = mated.isna().idxmax()
            raise DfrError(f"{url}, line {line}: {listed['mated'][line]!r} should be 1 (same person) or 0.")
    else:
        people = images.person[pairs]
        takes_part = np.r_[images.selected, False][pairs]
        if len(unknown := pairs.index[((people < 0) & takes_part).any(axis=1)]):
            raise DfrError(f"{url}, line {unknown[0]}: an image has no subject, so add a column 'mated'.")
        mated = people[:, 0] == people[:, 1]
    pairs["mated"] = np.asarray(mated, bool)
    if "fold" in listed and (listed["fold"] != "").any():
        if (listed["fold"] == "").any():
            raise DfrError(f"{url}, line {(listed['fold'] == '').idxmax()}: the fold is empty.")
        numbers = pd.to_numeric(listed["fold"], errors="coerce")
        pairs["fold"] = numbers if numbers.notna().all() else pd.factorize(listed["fold"])[0] + 1
    return PairList(name, pairs, of_templates)


def _template_rows(names: pd.Series, images: Images, url: str) -> np.ndarray:
    """A row of each named template, or -1."""
    if templates.COLUMN not in images.table:
        raise DfrError(f"{url} pairs templates, so the images need a column {templates.COLUMN!r}.")
    rows = np.flatnonzero(images.status != Status.ERASED)
    known = images.table[templates.COLUMN].iloc[rows].set_axis(rows).drop_duplicates()
    if pd.api.types.is_numeric_dtype(known):
        places = pd.Index(known).get_indexer(pd.to_numeric(names, errors="coerce"))
    else:
        places = pd.Index(known).get_indexer(names.astype(str))
    if (places < 0).any() and len(rows) == len(images.table):  # or else it may have been erased
        first = int((places < 0).argmax())
        raise DfrError(
            f"{url}, line {names.index[first]}: no image has the template {str(names.iloc[first])!r}."
        )
    return np.asarray(np.r_[known.index, -1].astype(np.int32)[places])


def _read(url: str, text: str) -> tuple[pd.DataFrame, bool]:
    """A table with a header, a published list, or bare lines of two images and a verdict. Indexed by line.

    Also says whether it names templates.
    """
    if (listed := parse_published_pairs(text, url)) is not None:
        return listed, False
    lines = {n: line.strip() for n, line in enumerate(text.splitlines(), 1) if re.search(r'[^\s,;|"]', line)}
    if lines and _BARE_LINE.fullmatch(next(iter(lines.values()))[:2000]):
        found = {number: _BARE_LINE.fullmatch(line[:2000]) for number, line in lines.items()}
        if bad := [number for number, match in found.items() if not match]:
            raise DfrError(f"{url}, line {bad[0]}: expected two image files, then 1 (same person) or 0.")
        cells = {number: match.groups("") for number, match in found.items() if match}
        listed = pd.DataFrame.from_dict(cells, "index", columns=["reference", "probe", "mated"])
        return listed if (listed["mated"] != "").any() else listed.drop(columns="mated"), False
    failures = []
    for header in _HEADERS + _TEMPLATE_HEADERS:
        try:
            table = read_table(url, header, [*_VERDICT_COLUMNS, "fold"])
        except DfrError as error:
            failures.append(error)
            continue
        verdicts = table.columns.intersection(_VERDICT_COLUMNS)
        if len(verdicts) > 1:
            raise DfrError(
                f"{url} has both {verdicts[0]!r} and {verdicts[1]!r}. Keep the one that says who is who."
            )
        names = dict(zip([*header, *verdicts], ["reference", "probe", "mated"], strict=False))
        return table.rename(columns=names), header in _TEMPLATE_HEADERS
    raise next((error for error in failures if "needs a header" not in str(error)), failures[0])
