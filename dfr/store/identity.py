"""Which photo a row holds: its source, its path there, and its content.

Everything that finds rows by a name, or joins the rows of two stores, does so here.
"""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from operator import eq

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets import photos
from dfr.errors import DfrError
from dfr.status import Status
from dfr.store.forgotten import Forgotten, path_keys
from dfr.store.reading import EVERY_ROW, Rows, Store

ABSENT, ERASED, AMBIGUOUS = -1, -2, -3
_EXTENSION = re.compile(r"\.[A-Za-z][A-Za-z0-9]{1,3}$")
# From the surest sign that two rows hold one face to the weakest. A file may be listed once per face.
_EVIDENCE = (
    ("location", "content_hash", "hint_stamp"),
    ("path", "content_hash", "hint_stamp"),
    ("content_hash", "hint_stamp", "subject"),
    ("content_hash", "hint_stamp"),
    ("location", "hint_stamp"),
    ("location",),
    ("content_hash",),
    ("lone_path", "hint_stamp"),
    ("lone_path",),
)

Parts = tuple[str, ...]


def locate(roots: np.ndarray | str, paths: Iterable[str]) -> pd.Series:
    """Paths under their roots, in one spelling per file. An empty path stays empty."""
    relative = pd.Series(np.asarray(paths, object), dtype=str)
    folders = pd.Series(roots, relative.index, str)
    located = (folders.str.rstrip("/") + "/" + relative).where((folders != "") & (relative != ""), relative)
    for place in np.flatnonzero(relative.str.contains(r"^/|:|\\|(?:^|/)\.|//")):
        path = locations.join(folders[place], relative[place]) if folders[place] else relative[place]
        located[place] = path if locations.is_remote(path) else posixpath.normpath(path.replace(os.sep, "/"))
    return located


def photo_locations(store: Store, rows: Rows = EVERY_ROW) -> pd.Series:
    """The rows' paths under their sources, if the store knows those, indexed by row."""
    table = store.table(["source_index", "path"], rows)
    return locate(np.array(_roots(store), object)[table["source_index"]], table["path"]).set_axis(table.index)


def telling_paths(store: Store, rows: np.ndarray) -> np.ndarray:
    """The rows' paths for people to read. Among several sources, that is their place on the disk."""
    return (
        photo_locations(store, rows).to_numpy(object)
        if len(set(_roots(store))) > 1
        else store.read("path", rows)
    )


def vanished_rows(store: Store) -> np.ndarray:
    """The rows that are kept although the last extraction did not find their file in its source."""
    return np.flatnonzero(store.read("file_stamp") == photos.VANISHED)


def identities(store: Store) -> pd.DataFrame:
    """What tells each row's photo from others, for `same_photos`."""
    table = store.table(["source_index", "path", "subject", "content_hash", "hint_stamp"])
    return table.assign(location=photo_locations(store))


def same_photos(ours: pd.DataFrame, theirs: pd.DataFrame) -> np.ndarray:
    """For each of our `identities`, the row of theirs that holds the same photo, or ABSENT.

    A place on the disk or the same bytes identify a photo. Failing those, the same relative path does, as
    between a dataset and its edited copy, unless two sources hold that path. Either table may lack columns.
    """
    found, free = np.full(len(ours), ABSENT), np.ones(len(theirs), bool)
    ours, theirs = _with_lone_paths(ours), _with_lone_paths(theirs)
    for evidence in _EVIDENCE:
        if set(evidence) <= set(ours) & set(theirs) and (found == ABSENT).any() and free.any():
            sides = _numbered(ours, found == ABSENT, evidence), _numbered(theirs, free, evidence)
            pairs = sides[0].merge(sides[1], on=[*evidence, "repeat"])
            found[pairs["row_x"]] = pairs["row_y"]
            free[pairs["row_y"]] = False
    return found


def _with_lone_paths(table: pd.DataFrame) -> pd.DataFrame:
    table = table.reset_index(drop=True)
    if "source_index" not in table or table["source_index"].nunique() < 2:
        return table.assign(lone_path=table["path"])
    sources = table.groupby("path")["source_index"].transform("nunique")
    return table.assign(lone_path=table["path"].where(sources == 1, ""))


def _numbered(table: pd.DataFrame, wanted: np.ndarray, evidence: Sequence[str]) -> pd.DataFrame:
    known = (table[[name for name in evidence if name != "hint_stamp"]] != "").all(axis=1)
    keys = table.loc[wanted & known, list(evidence)]
    if "hint_stamp" in evidence:  # a Dataset that was saved after `where` has it rounded to a float
        keys = keys.astype({"hint_stamp": float})
    return keys.assign(repeat=keys.groupby(list(evidence)).cumcount(), row=keys.index)


class Names:
    """The rows that users mean by their paths, each found in constant time.

    A name is a row's path, its place on the disk, or anything between, such as `day1/a/1.jpg`. If `loose`,
    it may also have fewer folders, another extension, or the leading folders of another machine.
    """

    def __init__(self, store: Store, *, loose: bool = True) -> None:
        store = store.original  # a photo that a Dataset leaves out keeps its name
        self._store, self._loose = store, loose
        self._paths, self._sources = store.read("path"), store.read("source_index")
        self._roots = [_parts(root) for root in _roots(store)]
        self._forgotten = Forgotten(store)
        self._endings: dict[tuple[int, bool], dict[Parts, list[int]]] = {}

    def rows(self, names: Iterable[str], context: str) -> np.ndarray:
        """Each name's row, ABSENT, or ERASED if `forget` took it. Raises if a name fits several rows."""
        found = self.find(names := np.asarray(names, object))
        for name in names[found == AMBIGUOUS][:1]:
            example = self._paths[self.faces_in(name, context)[-1]]
            if photos.fragment_of(example):
                raise DfrError(f"{context}: {name!r} gives several images. Name one, such as {example!r}.")
            raise DfrError(f"{context}: {name!r} is listed once for each of several faces in it.")
        return found

    def find(self, names: Iterable[str]) -> np.ndarray:
        """Each name's row, ABSENT, ERASED or AMBIGUOUS."""
        codes, distinct = pd.factorize(np.asarray(names, object))
        rows = pd.Series(np.arange(len(self._paths)), self._paths)[self._paths != ""]
        lone = rows[~rows.index.duplicated(keep=False)]
        found = lone.reindex(distinct, fill_value=ABSENT).to_numpy(copy=True)
        for place in np.flatnonzero(found == ABSENT):
            if fitting := self.fitting(distinct[place]):
                found[place] = fitting[0] if len(fitting) == 1 else AMBIGUOUS
            elif self.was_erased(distinct[place]):
                found[place] = ERASED
        return found[codes]

    def fitting(self, name: str) -> list[int]:
        """Every row that `name` could mean. A clip's name means all its frames."""
        file = photos.file_of(name)
        rows = self._candidates(file, bare=False) or (
            self._candidates(file, bare=True) if self._loose else []
        )
        if file == name:
            return rows
        return [row for row in rows if photos.fragment_of(self._paths[row]) == photos.fragment_of(name)]

    def faces_in(self, name: str, context: str) -> list[int]:
        """The rows of the one file that `name` means; none if there is no such file."""
        rows = self.fitting(name)
        files = list(dict.fromkeys(self._locations[row] for row in rows))
        if len(files) > 1:
            raise DfrError(
                f"{context}: {name!r} could be {files[0]!r} or {files[1]!r}. Give more of its path."
            )
        return rows

    def was_erased(self, name: str) -> bool:
        wanted = _parts(photos.file_of(name))
        if self._loose and self._forgotten.has("ending", ["/".join(_bare(wanted))])[0]:
            return True
        keys = [
            key
            for start in range(len(wanted))
            for source in self._sources_named(wanted[:start])
            for key in path_keys([source], ["/".join(wanted[start:])])
        ]
        as_given = path_keys(range(len(self._roots)), [name] * len(self._roots))
        return any(self._forgotten.has(kind, keys + as_given).any() for kind in ("name", "path"))

    def _candidates(self, name: str, bare: bool) -> list[int]:
        wanted = _bare(_parts(name)) if bare else _parts(name)
        rows = self._ending_in(wanted, bare)
        exact = [row for row in rows if self._depths[row] == len(wanted)]
        rows = exact or [row for row in rows if self._loose or self._depths[row] < len(wanted)]
        # An erased photo's name must not come to mean another, which it merely resembles.
        if not exact and rows and self._depths[rows[0]] > len(wanted) and self.was_erased(name):
            return []
        if rows or not self._loose or self.was_erased(name):
            return rows
        for start in range(1, len(wanted)):
            sources = self._sources_named(wanted[:start])
            if rows := [
                row for row in self._by_path[bare].get(wanted[start:], ()) if self._sources[row] in sources
            ]:
                return rows
        return []

    def _sources_named(self, folders: Parts) -> list[int]:
        """The sources that could lie at the end of these folders. Those of one root need no naming."""
        if not folders or (self._loose and len(set(self._roots)) == 1):
            return list(range(len(self._roots)))
        shared = [_common_ending(folders, root) for root in self._roots]
        least = max(*shared, 1) if self._loose else len(folders)
        return [source for source, count in enumerate(shared) if count >= least]

    def _ending_in(self, wanted: Parts, bare: bool) -> list[int]:
        if (key := (len(wanted), bare)) not in self._endings:
            self._endings[key] = self._rows_by([len(wanted)] * len(self._paths), bare)
        return self._endings[key].get(wanted, [])

    @cached_property
    def _by_path(self) -> dict[bool, dict[Parts, list[int]]]:
        return {bare: self._rows_by(self._depths, bare) for bare in (False, True)}

    def _rows_by(self, lengths: Sequence[int], bare: bool) -> dict[Parts, list[int]]:
        rows = defaultdict(list)
        for row in np.flatnonzero(self._store.status != Status.ERASED).tolist():
            ending = self._whole[row][-lengths[row] :]
            rows[_bare(ending) if bare else ending].append(row)
        return rows

    @cached_property
    def _locations(self) -> list[str]:
        return list(map(photos.file_of, photo_locations(self._store).tolist()))

    @cached_property
    def _whole(self) -> list[Parts]:
        return list(map(_parts, self._locations))

    @cached_property
    def _depths(self) -> list[int]:
        return [len(_parts(path)) for path in self._paths]


def endings(paths: Iterable[str]) -> list[str]:
    """The loose spellings of paths, which `forget` remembers so that `Names` knows them afterwards."""
    bare = (_bare(_parts(photos.file_of(path))) for path in paths)
    return ["/".join(parts[start:]) for parts in bare for start in range(len(parts))]


def _common_ending(ours: Parts, theirs: Parts) -> int:
    return len(list(takewhile(bool, map(eq, reversed(ours), reversed(theirs), strict=False))))


def _roots(store: Store) -> list[str]:
    return [source["root"] for source in store.attrs["sources"]] or [""]


def _parts(path: str) -> Parts:
    pieces = re.split(r"[/\\]", unicodedata.normalize("NFC", path))
    return tuple(piece for piece in pieces if piece not in ("", ".", "..")) or ("",)


def _bare(parts: Parts) -> Parts:
    return (*parts[:-1], _EXTENSION.sub("", parts[-1]))
