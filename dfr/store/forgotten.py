"""What `forget` leaves behind, so that extraction can keep its rows out: salted digests, no names."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from dfr.datasets.photos import file_of

if TYPE_CHECKING:  # workers ask what is forgotten, and start sooner without these
    import pandas as pd

    from dfr.store.reading import Store
    from dfr.store.writing import Writer

FORMER_SUBJECT = "subject_before"  # in a curated manifest


class Forgotten:
    """Digests of values by kind.

    These keep an image out: its "subject", its "content", its "path" whatever lies there, and its path
    "filed" under its subject. An erased "name", its "ending" and a "condition" are only told from mistakes.
    """

    def __init__(self, store: "Store") -> None:
        recorded = store.attrs.get("forgotten") or {}
        self._salt = recorded.get("salt") or secrets.token_hex(16)
        self._digests = set(recorded.get("digests", ()))

    def __bool__(self) -> bool:
        return bool(self._digests)

    def has(self, kind: str, values: np.ndarray | list[str]) -> np.ndarray:
        if not self:
            return np.zeros(len(values), bool)
        return np.array([self._digest(kind, value) in self._digests for value in values], bool)

    def without_former_names(self, table: "pd.DataFrame") -> "pd.DataFrame":
        """A source's labels, but for forgotten people's names on photos that have been relabelled since."""
        if FORMER_SUBJECT not in table:
            return table
        names = table[FORMER_SUBJECT]
        return table.assign(**{FORMER_SUBJECT: names.mask(self.has("subject", names.to_numpy(object)), "")})

    def add(self, kind: str, values: Iterable[str]) -> None:
        self._digests.update(self._digest(kind, value) for value in values if value)

    def add_rows(self, store: "Store", rows: np.ndarray) -> None:
        """Remember where the rows' photos were, before they are erased."""
        paths = path_keys(store.read("source_index", rows), store.read("path", rows))
        for keys in (paths, list(map(file_of, paths))):  # an edited clip has other frames
            self.add("name", keys)
            self.add("filed", filed_keys(keys, store.read("subject", rows)))

    def record(self) -> dict[str, str | list[str]]:
        return {"salt": self._salt, "digests": sorted(self._digests)}

    def save(self, writer: "Writer") -> None:
        writer.set_attrs(forgotten=self.record())

    def _digest(self, kind: str, value: str) -> str:
        return hashlib.blake2b(
            f"{kind} {value}".encode(), digest_size=12, key=self._salt.encode()
        ).hexdigest()


def naming(texts: "pd.Series", people: Iterable[str]) -> np.ndarray:
    """Which texts hold one of these names as a whole word, in any letter case."""
    names = "|".join(map(re.escape, people))
    if not names:
        return np.zeros(len(texts), bool)
    word = re.compile(rf"(?<![^\W_])(?:{names})(?![^\W_])", re.IGNORECASE)
    codes, distinct = texts.factorize()
    return np.array([bool(word.search(text)) for text in distinct], bool)[codes]


def path_keys(source_indexes: Iterable[int], paths: Iterable[str]) -> list[str]:
    return [f"{index}:{path}" for index, path in zip(source_indexes, paths, strict=True)]


def filed_keys(keys: Iterable[str], subjects: Iterable[str]) -> list[str]:
    return [f"{key}\0{subject}" for key, subject in zip(keys, subjects, strict=True)]
