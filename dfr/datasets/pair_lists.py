"""The published lists of pairs, as tables of `reference`, `probe`, `mated` and `fold` (from 1).

Images are named by the end of their path: `Abel_Pacheco/Abel_Pacheco_0001.jpg`, `001/frontal/05.jpg`.
"""

import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from dfr.errors import DfrError

COLUMNS = ["reference", "probe", "mated", "fold"]
_FOLDS = 10
_IMAGE = r"\S+\.(?i:jpe?g|png|bmp)"
_NO_EXTENSION = r"(?!\S*\.(?i:jpe?g|png|bmp) )\S+"

_Line = tuple[int, list[str]]  # its number and its fields


def read_lfw_pairs(path: str | Path) -> pd.DataFrame:
    """Read `pairs.txt`, or View 1's `pairsDevTrain.txt`, which is one fold."""
    return parse_lfw_pairs(Path(path).read_text("utf-8-sig"), str(path))


def read_cfp_pairs(protocol_folder: str | Path, kind: str) -> pd.DataFrame:
    """Read the folds of `kind` ("FF" or "FP") that are in CFP's `Protocol` folder."""
    folder = Path(protocol_folder)
    files = {
        path.relative_to(folder).as_posix(): path.read_text("utf-8-sig") for path in folder.rglob("*.txt")
    }
    return parse_cfp_pairs(files, kind)


def is_lfw_list(text: str) -> bool:
    """Whether a file starts as LFW's lists do: counts, then a name and a number."""
    return re.match(r"\s*\d+([\s,;]+\d+)?[ \t,;]*[\r\n][\s,;]*[^\s,;]+[ \t,;]+\d+[ \t,;]", text) is not None


def contiguous_folds(pairs: int) -> np.ndarray:
    """Ten blocks in order, the longer ones first, as InsightFace splits a pack."""
    return np.repeat(np.arange(_FOLDS) + 1, pairs // _FOLDS + (np.arange(_FOLDS) < pairs % _FOLDS))


def parse_published_pairs(text: str, name: str) -> pd.DataFrame | None:
    """A list in the format of LFW and XQLFW, RFW, CPLFW and CALFW, or SLLFW, indexed by line. Else None."""
    if is_lfw_list(text):
        return parse_lfw_pairs(text, name).set_axis([number for number, _ in _lines(text)[1:]])
    start = [" ".join(fields) for _, fields in _lines(text[:2000])[:2]]
    for form, parse in (
        (rf"{_NO_EXTENSION} \d+ ({_NO_EXTENSION} )?\d+", _named_pairs),
        (rf"{_IMAGE} \d+|\S+/{_IMAGE}", _pairs_on_two_lines),
    ):
        fits = [re.fullmatch(form, line) is not None for line in start]
        has_header = (
            fits == [False, True] and parse is _pairs_on_two_lines and not re.search(_IMAGE, start[0])
        )
        if has_header or fits[:1] == [True]:
            pairs = parse(rows := _lines(text)[has_header:], name)
            pairs.index = [number for number, _ in rows[:: len(rows) // len(pairs)]]
            return pairs.assign(fold=_folds(pairs.mated.to_numpy()))
    return None


def _lines(text: str) -> list[_Line]:
    lines = ((number, re.findall(r'[^\s,;"]+', line)) for number, line in enumerate(text.splitlines(), 1))
    return [line for line in lines if line[1]]


def _pairs_on_two_lines(rows: list[_Line], name: str) -> pd.DataFrame:
    """With a number, which is 0 for strangers; or else with the person's folder."""
    is_numbered, pairs = len(rows[0][1]) == 2, []
    for number, fields in rows:
        if not re.fullmatch(rf"{_IMAGE} \d+" if is_numbered else rf"\S+/{_IMAGE}", " ".join(fields)):
            wanted = "an image's name and a number" if is_numbered else "a person's folder and image"
            raise DfrError(f"{name}, line {number}: expected {wanted}")
    if len(rows) % 2:
        raise DfrError(f"{name} has two lines for each pair, but ends with half of one on line {rows[-1][0]}")
    for (_, first), (number, second) in zip(rows[::2], rows[1::2], strict=True):
        if first[1:] != second[1:]:
            raise DfrError(f"{name}, line {number}: the two lines of a pair should have the same number")
        people = {each[0].rpartition("/")[0] for each in (first, second)}
        pairs.append((first[0], second[0], int(first[1]) > 0 if is_numbered else len(people) == 1))
    return pd.DataFrame(pairs, columns=COLUMNS[:3])


def _folds(mated: np.ndarray) -> np.ndarray:
    """Where all mated pairs come first, as in CPLFW and CALFW, each fold takes a tenth of either kind."""
    if np.count_nonzero(np.diff(mated)) > 1:
        return contiguous_folds(len(mated))
    folds = np.empty(len(mated), int)
    for kind in (mated, ~mated):
        folds[kind] = contiguous_folds(int(kind.sum()))
    return folds


def parse_lfw_pairs(text: str, name: str) -> pd.DataFrame:
    (_, header), *rows = _lines(text) or [(0, [])]
    if not 1 <= len(header) <= 2 or not all(map(str.isdecimal, header)):
        raise DfrError(f"{name} should start with the numbers of folds and of pairs, such as '10 300'")
    folds, each = int(header[0]) if len(header) == 2 else 1, 2 * int(header[-1])
    if len(rows) != folds * each:
        raise DfrError(f"{name} announces {folds * each} pairs on its first line, but holds {len(rows)}")
    return _named_pairs(rows, name).assign(fold=np.arange(len(rows)) // max(each, 1) + 1)


def _named_pairs(rows: list[_Line], name: str) -> pd.DataFrame:
    pairs = []
    for number, fields in rows:
        both = [fields[0], fields[1], fields[0], fields[2]] if len(fields) == 3 else fields
        if len(both) != 4 or not (both[1].isdecimal() and both[3].isdecimal()):
            raise DfrError(f"{name}, line {number}: expected 'name n m' or 'name n name m'")
        images = [f"{person}/{person}_{int(photo):04d}.jpg" for person, photo in (both[:2], both[2:])]
        pairs.append((*images, len(fields) == 3))
    return pd.DataFrame(pairs, columns=COLUMNS[:3])


def parse_cfp_pairs(files: Mapping[str, str], kind: str) -> pd.DataFrame:
    """`files` maps paths within the `Protocol` folder to their text."""
    kind = kind.upper()
    pairs = []
    try:
        frontal, other = (
            dict(re.findall(r"^\s*(\d+)\s+\S*?(\d+/\w+/\d+\.\w+)\s*$", files[f"Pair_list_{view}.txt"], re.M))
            for view in kind
        )
        for name in sorted(files):
            if found := re.fullmatch(rf"Split/{kind}/(\d+)/(same|diff)\.txt", name):
                for i, j in re.findall(r"(\d+)\s*,\s*(\d+)", files[name]):
                    pairs.append((frontal[i], other[j], found[2] == "same", int(found[1])))
    except KeyError as missing:
        raise DfrError(f"CFP's Protocol folder is incomplete: it lacks {missing}") from None
    if not pairs:
        raise DfrError(f"CFP's Protocol folder holds no Split/{kind}/NN/same.txt")
    return pd.DataFrame(pairs, columns=COLUMNS)
