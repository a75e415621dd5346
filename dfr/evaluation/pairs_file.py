"""Users' own lists of pairs, joined to a store's rows."""

import re

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets.pair_lists import is_lfw_list, parse_lfw_pairs
from dfr.datasets.tables import read_table
from dfr.errors import DfrError
from dfr.evaluation.images import Images
from dfr.store.identity import ABSENT, Names
from dfr.store.reading import Store

_HEADERS = [("reference", "probe"), ("gallery", "probe"), ("first", "second")] + [
    (f"{stem}{gap}1", f"{stem}{gap}2") for stem in ("path", "image", "img", "file") for gap in ("", "_")
]
_VERDICT_COLUMNS = ("mated", "same", "match", "label", "issame", "is_same")
_VERDICTS = {
    **dict.fromkeys([1, "true", "yes", "y", "same", "mated", "genuine"], True),
    **dict.fromkeys([0, -1, "false", "no", "n", "diff", "different", "non-mated", "impostor"], False),
}
_IMAGE = r'"?([^"]+?\.[A-Za-z][A-Za-z0-9]{1,3})"?'
_BARE_LINE = re.compile(rf'{_IMAGE}[\s,;|]+{_IMAGE}(?:[\s,;|]+"?([^\s,;|"]+)"?)?[\s,;|]*')


def read_pairs(url: str, store: Store, images: Images) -> pd.DataFrame:
    """`reference` and `probe` rows, `mated`, and `fold` if the file has it. An erased image is -1."""
    listed = _read(url)
    rows = Names(store).rows(pd.concat([listed["reference"], listed["probe"]]), url)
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
    return pairs


def _read(url: str) -> pd.DataFrame:
    """A table with a header, LFW's format, or bare lines of two images and a verdict. Indexed by line."""
    text = locations.read_bytes(url).decode("utf-8-sig", "replace")
    if is_lfw_list(text):
        listed = parse_lfw_pairs(text, url)
        return listed.set_axis(listed.index + 2)
    lines = {n: line.strip() for n, line in enumerate(text.splitlines(), 1) if re.search(r'[^\s,;|"]', line)}
    if lines and _BARE_LINE.fullmatch(next(iter(lines.values()))[:2000]):
        found = {number: _BARE_LINE.fullmatch(line[:2000]) for number, line in lines.items()}
        if bad := [number for number, match in found.items() if not match]:
            raise DfrError(f"{url}, line {bad[0]}: expected two image files, then 1 (same person) or 0.")
        cells = {number: match.groups("") for number, match in found.items() if match}
        listed = pd.DataFrame.from_dict(cells, "index", columns=["reference", "probe", "mated"])
        return listed if (listed["mated"] != "").any() else listed.drop(columns="mated")
    failures = []
    for header in _HEADERS:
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
        return table.rename(
            columns=dict(zip([*header, *verdicts], ["reference", "probe", "mated"], strict=False))
        )
    raise next((error for error in failures if "needs a header" not in str(error)), failures[0])
