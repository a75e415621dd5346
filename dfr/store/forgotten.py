"""What `forget` leaves behind, so that extraction can keep its rows out: salted digests, no names."""

import hashlib
import secrets
from collections.abc import Iterable

import numpy as np

from dfr.store.reading import Store
from dfr.store.writing import Writer


class Forgotten:
    """Digests of three kinds of value: "subject", "path" and "content"."""

    def __init__(self, store: Store) -> None:
        recorded = store.attrs.get("forgotten") or {}
        self._salt = recorded.get("salt") or secrets.token_hex(16)
        self._digests = set(recorded.get("digests", ()))

    def __bool__(self) -> bool:
        return bool(self._digests)

    def has(self, kind: str, values: np.ndarray | list[str]) -> np.ndarray:
        if not self:
            return np.zeros(len(values), bool)
        return np.array([self._digest(kind, value) in self._digests for value in values], bool)

    def add(self, kind: str, values: Iterable[str]) -> None:
        self._digests.update(self._digest(kind, value) for value in values if value)

    def save(self, writer: Writer) -> None:
        writer.set_attrs(forgotten={"salt": self._salt, "digests": sorted(self._digests)})

    def _digest(self, kind: str, value: str) -> str:
        return hashlib.blake2b(
            f"{kind} {value}".encode(), digest_size=12, key=self._salt.encode()
        ).hexdigest()


def path_keys(source_indexes: Iterable[int], paths: Iterable[str]) -> list[str]:
    return [f"{index}:{path}" for index, path in zip(source_indexes, paths, strict=True)]
