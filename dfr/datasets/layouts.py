"""Labels from file names: the known datasets, a user's pattern, or the first folder."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets import pair_lists, photos
from dfr.errors import DfrError, UsageError

_SAMPLE = 200
_LISTS_LIKE_LFW = {"lfw": "pairs.txt", "sllfw": "pair_SLLFW.txt", "xqlfw": "xqlfw_pairs.txt"}
_RFW_GROUPS = ("African", "Asian", "Caucasian", "Indian")
_MULTI_PIE_CAMERAS = "11_0 12_0 09_0 08_0 13_0 14_0 05_1 05_0 04_1 19_0 20_0 01_0 24_0"
# Camera 12_0 sees the nose point to the image's left, which is a positive yaw.
MULTI_PIE_YAWS = dict(zip(_MULTI_PIE_CAMERAS.split(), range(90, -91, -15), strict=True))
MULTI_PIE_YAWS |= {"08_1": 45, "19_1": -45}
_MULTI_PIE_EXPRESSIONS = {
    "1 2": "smile",
    "2 2": "surprise",
    "2 3": "squint",
    "3 2": "smile",
    "3 3": "disgust",
    "4 3": "scream",
}


@dataclass
class Labelled:
    """A table of text with `path`, `subject` and the layout's fields, and its lists of pairs."""

    layout: str
    table: pd.DataFrame
    pairs: dict[str, pd.DataFrame] = field(default_factory=dict)


def label_paths(root: str, paths: list[str], pattern: str | None = None) -> Labelled:
    if pattern is not None:
        return Labelled("pattern", _by_pattern(paths, pattern))
    sample = paths[:: max(len(paths) // _SAMPLE, 1)]
    for naming, finish in _LAYOUTS:
        expression = re.compile(rf"(?:^|/){naming}\.\w+$", re.IGNORECASE)
        if sample and sum(bool(expression.search(path)) for path in sample) >= 0.8 * len(sample):
            return finish(root, _fields(paths, expression))
    return Labelled("folder", _by_folder(paths))


def _by_folder(paths: list[str]) -> pd.DataFrame:
    subjects = [path.partition("/")[0] if "/" in path else "" for path in paths]
    return pd.DataFrame({"path": paths, "subject": subjects}, dtype=str)


def _fields(paths: list[str], expression: re.Pattern[str]) -> pd.DataFrame:
    """A file that is named otherwise keeps its row, unlabelled."""
    matches = [expression.search(path) for path in paths]
    fields = {name: [(found and found[name]) or "" for found in matches] for name in expression.groupindex}
    return _by_folder(paths).assign(**fields)


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """A regular expression with named groups, or a template such as `{subject}_{yaw}.jpg`."""
    written = pattern
    if "(?P<" not in pattern:
        pieces = re.split(r"\{(\w+)\}", pattern)
        pieces[::2] = [re.escape(text).replace(r"\*", "[^/]*") for text in pieces[::2]]
        pieces[1::2] = [f"(?P<{name}>[^/]+?)" for name in pieces[1::2]]
        pattern = rf"(?i)(?:^|/){''.join(pieces)}(?:\.[a-z]\w*)?$"
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UsageError(f"The pattern {written!r} is not valid: {error}.") from error
    if not expression.groupindex or "path" in expression.groupindex:
        raise UsageError(
            f"The pattern {written!r} needs named fields other than `path`, "
            "as in '{subject}_{yaw}.jpg' or '(?P<subject>[a-z]+)_'."
        )
    return expression


def _by_pattern(paths: list[str], pattern: str) -> pd.DataFrame:
    expression = compile_pattern(pattern)
    if paths and not any(map(expression.search, paths)):
        raise UsageError(f"The pattern {pattern!r} fits no file. The first is {paths[0]}.")
    return _fields(paths, expression)


def _folders_above(root: str, table: pd.DataFrame, levels: range) -> Iterator[str]:
    """Where a dataset keeps its protocol files, seen from one of its images."""
    location = photos.locate(root, table.path[table.subject != ""].iloc[0])
    for level in range(levels.stop):
        location = locations.parent(location)
        if level in levels:
            yield location


def _text(location: str) -> str:
    return locations.read_bytes(location).decode("utf-8-sig", errors="replace")


def _with_paths(root: str, pairs: pd.DataFrame, table: pd.DataFrame, depth: int) -> pd.DataFrame:
    """Lists name an image by the last `depth` parts of its path. An absent one becomes empty."""
    ends = pd.Index(["/".join(path.split("/")[-depth:]).rpartition(".")[0] for path in table.path])
    if ends.has_duplicates:
        copies = " and ".join(table.path[ends == ends[ends.duplicated()][0]].iloc[:2])
        raise DfrError(f"{root} holds several copies of the dataset ({copies}). Name the folder of one.")
    paths = np.append(table.path.to_numpy(object), "")
    names = {side: [name.rpartition(".")[0] for name in pairs[side]] for side in ("reference", "probe")}
    return pairs.assign(**{side: paths[ends.get_indexer(listed)] for side, listed in names.items()})


def _published_list(folder: str, *names: str) -> pd.DataFrame | None:
    for name in names:
        location = locations.join(folder, name)
        if locations.exists(location):
            text = _text(location)
            # Anyone's own list may be called pairs.txt.
            if name != "pairs.txt" or pair_lists.is_lfw_list(text):
                pairs = pair_lists.parse_published_pairs(text, location)
                if pairs is None:
                    raise DfrError(
                        f"{location} is not the published list of pairs. Restore it, or move it away."
                    )
                return pairs
    return None


def _lfw(root: str, table: pd.DataFrame) -> Labelled:
    """XQLFW and RFW name their images as LFW does, and SLLFW is another list of LFW's own."""
    is_degraded = "xqlfw" in photos.locate(root, table.path.iloc[0]).lower()
    for folder in _folders_above(root, table, range(1, 4)):
        found = {name: _published_list(folder, file) for name, file in _LISTS_LIKE_LFW.items()}
        lists = {name: pairs for name, pairs in found.items() if pairs is not None}
        degraded = lists.pop("xqlfw", None)
        if degraded is not None and (is_degraded or not lists):
            return Labelled("xqlfw", table, {"xqlfw": _with_paths(root, degraded, table, 2)})
        if lists:
            return Labelled("lfw", table, {name: _with_paths(root, lists[name], table, 2) for name in lists})
        if rfw := _rfw(root, table, folder):
            return rfw
    return _without_protocol(table, 2)


def _rfw(root: str, table: pd.DataFrame, folder: str) -> Labelled | None:
    """A person may be in two of its groups, so each list is joined to its own group's folder."""
    if not locations.is_folder(locations.join(folder, "txts")):
        return None
    groups = pd.Series(
        [["", "", *photos.locate(root, path).split("/")][-3] for path in table.path], table.index
    )
    lists = {}
    for group in _RFW_GROUPS:
        pairs = _published_list(folder, f"txts/{group}/{group}_pairs.txt")
        if pairs is not None and (groups == group).any():
            lists[f"rfw-{group.lower()}"] = _with_paths(root, pairs, table[groups == group], 2)
    return Labelled("rfw", table.assign(group=groups), lists) if lists else None


def _flat(root: str, table: pd.DataFrame) -> Labelled:
    """CPLFW and CALFW keep all images in one folder, as anyone might, so only their list tells them."""
    for folder in _folders_above(root, table, range(4)):
        for name in ("CPLFW", "CALFW"):
            listed = _published_list(folder, f"pairs_{name}.txt", f"pairs_{name.lower()}.txt")
            if listed is not None and table.path.str.rpartition("/")[2].isin(listed.reference).any():
                return Labelled(name.lower(), table, {name.lower(): _with_paths(root, listed, table, 1)})
    return Labelled("folder", _by_folder(table.path.tolist()))


def _cfp(root: str, table: pd.DataFrame) -> Labelled:
    for folder in _folders_above(root, table, range(2, 5)):
        protocol = locations.join(folder, "Protocol")
        if locations.is_folder(protocol):
            names = [name for name in locations.files_under(protocol) if name.endswith(".txt")]
            files = {name: _text(locations.join(protocol, name)) for name in names}
            kinds = [
                kind for kind in ("FF", "FP") if any(name.startswith(f"Split/{kind}/") for name in names)
            ]
            pairs = {f"cfp-{kind.lower()}": pair_lists.parse_cfp_pairs(files, kind) for kind in kinds}
            return Labelled("cfp", table, {name: _with_paths(root, pairs[name], table, 3) for name in pairs})
    return _without_protocol(table, 3)


def _without_protocol(table: pd.DataFrame, depth: int) -> Labelled:
    """Anyone's folder may be named as a dataset is. Its odd files still belong to their folder's person."""
    level = table.path[table.subject != ""].iloc[0].count("/") + 1 - depth
    folders = (path.split("/")[:-1] for path in table.path)
    beside = [names[level] if len(names) > level else "" for names in folders]
    return Labelled("folder", table.assign(subject=table.subject.where(table.subject != "", beside)))


def _pointing04(root: str, table: pd.DataFrame) -> Labelled:
    # The complete set repeats each frontal image in a folder of its own.
    copies = table.path.str.contains("(?:^|/)Front/")
    table = table if copies.all() else table[~copies]
    return Labelled("pointing04", table.assign(yaw=table.pan, pitch=table.tilt))


def _multi_pie(root: str, table: pd.DataFrame) -> Labelled:
    expression = (table.session + " " + table.recording).map(_MULTI_PIE_EXPRESSIONS).fillna("neutral")
    yaw = table.camera.map({camera: str(yaw) for camera, yaw in MULTI_PIE_YAWS.items()}).fillna("")
    return Labelled("multi-pie", table.assign(expression=expression.where(table.camera != "", ""), yaw=yaw))


_LAYOUTS: list[tuple[str, Callable[[str, pd.DataFrame], Labelled]]] = [
    (r"(?P<subject>[^/]+)/(?P=subject)_(?=\d{4}\.)0*(?P<number>\d+)", _lfw),
    (r"(?P<subject>\d{3})/(?P<view>frontal|profile)/0*(?P<number>\d+)", _cfp),
    (
        r"person(?:ne)?(?P<subject>\d\d)(?P<series>\d)(?=\d\d[+-])0?(?P<number>\d+)"
        r"(?P<tilt>[+-]\d+)(?P<pan>[+-]\d+)",
        _pointing04,
    ),
    (
        r"session0*(?P<session>\d+)/multiview/(?P<subject>\d+)/0*(?P<recording>\d+)/(?P<camera>\d\d_\d)/"
        r"[^/]*?(?:_0*(?P<illumination>\d+))?",
        _multi_pie,
    ),
    (r"(?P<subject>[^/]+)_0*(?P<number>\d+)", _flat),
]
