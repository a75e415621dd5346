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


def parse_lfw_pairs(text: str, name: str) -> pd.DataFrame:
    lines = [(number, re.findall(r"[^\s,;]+", line)) for number, line in enumerate(text.splitlines(), 1)]
    (_, header), *rows = [line for line in lines if line[1]] or [(0, [])]
    if not 1 <= len(header) <= 2 or not all(map(str.isdecimal, header)):
        raise DfrError(f"{name} should start with the numbers of folds and of pairs, such as '10 300'")
    folds, each = int(header[0]) if len(header) == 2 else 1, 2 * int(header[-1])
    if len(rows) != folds * each:
        raise DfrError(f"{name} announces {folds * each} pairs on its first line, but holds {len(rows)}")
    pairs = []
    for number, fields in rows:
        both = [fields[0], fields[1], fields[0], fields[2]] if len(fields) == 3 else fields
        if len(both) != 4 or not (both[1].isdecimal() and both[3].isdecimal()):
            raise DfrError(f"{name}, line {number}: expected 'name n m' or 'name n name m'")
        images = [f"{person}/{person}_{int(photo):04d}.jpg" for person, photo in (both[:2], both[2:])]
        pairs.append((*images, len(fields) == 3))
    return pd.DataFrame(pairs, columns=COLUMNS[:3]).assign(fold=np.arange(len(pairs)) // max(each, 1) + 1)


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
