"""The write protocol. A writer can be killed between any two of its steps.

The root document is the commit point for rows and variables, and `status` for a row's values.
`state` is empty from a writer's first change until it finishes, which tells the next one to tidy.
`revision` is odd while finished rows are being withdrawn, and readers stop when it moves.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from dfr import __version__, locations
from dfr.matching.scoring import Scoring
from dfr.status import Status
from dfr.store import migration, schema
from dfr.store.lock import Lock
from dfr.store.output import DOCUMENT, GROUP, KIND, DamagedStoreError, root_document, write_root
from dfr.store.reading import Store
from dfr.store.schema import Role, Variable
from dfr.store.staging import discard_staging

_OWN_FILE = re.compile(rf"(?P<name>.+?)/(c/(?P<chunk>\d+)(/0)*|{re.escape(DOCUMENT)})")


def create_store(url: str, *, scoring: Scoring, fingerprint: str, pipeline: Mapping[str, Any]) -> None:
    """Write a store of no rows at a path that has been claimed."""
    variables = [*schema.FIXED.values(), *schema.signature_variables(scoring)]
    attrs = {
        KIND: schema.SIGNATURES,
        "format_version": schema.FORMAT_VERSION,
        **migration.CONVENTIONS,
        **_method(scoring, fingerprint, pipeline),
        "sources": [],
        "source": "",
        "layout": "",
        "state": "",
        "revision": 0,
    }
    write_root(url, root_document(attrs, {variable.name: variable.document(0) for variable in variables}))


def _method(scoring: Scoring, fingerprint: str, pipeline: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "dfr_version": __version__,
        "scoring": scoring.model_dump(mode="json"),
        "fingerprint": fingerprint,
        "pipeline": json.loads(json.dumps(pipeline)),
    }


class Writer(Store):
    """Changes a store whose lock is held. Nothing is written until something differs."""

    def __init__(self, url: str, lock: Lock) -> None:
        self._lock = lock
        super().__init__(url, salvage=True)
        self._needs_tidying = not self.attrs["state"]
        discard_staging(self.url)
        if self._corrections:
            self._save_corrections()
        if self.attrs["revision"] % 2:
            self.commit(revision=self.attrs["revision"] + 1)

    def commit(self, **attrs: Any) -> None:
        """Publish the variables, the number of rows, and these attributes."""
        self._lock.check()
        self.attrs |= {"state": ""} | attrs
        write_root(self.url, root_document(self.attrs, self.documents))

    def set_attrs(self, **attrs: Any) -> None:
        if any(self.attrs.get(name) != value for name, value in attrs.items()):
            self.commit(**attrs)

    def set_sources(self, sources: list[dict[str, Any]]) -> None:
        """`source` and `layout` are the first source's."""
        self.set_attrs(sources=sources, source=sources[0]["url"], layout=sources[0]["layout"])

    def set_method(self, scoring: Scoring, fingerprint: str, pipeline: Mapping[str, Any]) -> None:
        """Record the pipeline. With a new fingerprint, every row that has a signature becomes pending."""
        if fingerprint != self.attrs["fingerprint"]:
            self.withdraw(np.flatnonzero(self.status == Status.OK))
            self.documents = {
                name: array for name, array in self.documents.items() if not name.startswith("signature_")
            }
            for variable in schema.signature_variables(scoring):
                self._declare(variable)
            self.commit(**_method(scoring, fingerprint, pipeline))
            self._needs_tidying = True
        method = _method(scoring, fingerprint, pipeline)
        self.set_attrs(scoring=method["scoring"], pipeline=method["pipeline"])
        self.scoring = scoring

    @contextmanager
    def rewriting(self) -> Iterator[None]:
        """Stop the readers that opened the store before these changes were complete."""
        self.commit(revision=self.attrs["revision"] + 1)
        yield
        self.commit(revision=self.attrs["revision"] + 1)

    def withdraw(self, rows: np.ndarray, status: Status = Status.PENDING) -> None:
        rows = rows[self.status[rows] != status]
        if len(rows):
            with self.rewriting():
                self.put("status", rows, np.full(len(rows), status))

    def erase(self, rows: np.ndarray) -> None:
        """Blank rows in place. Their bytes are gone once the writer finishes."""
        self.withdraw(rows, Status.ERASED)
        self._needs_tidying |= len(rows) > 0

    def append(self, count: int, labels: Mapping[str, np.ndarray]) -> np.ndarray:
        """Add pending rows, with a value for every label of the store."""
        rows = np.arange(self.size, self.size + count)
        if not len(rows):
            return rows
        self.begin()
        # Until their labels are written, the new rows hold nothing, as erased ones do.
        self.status = np.concatenate([self.status, np.full(len(rows), Status.ERASED, np.uint8)])
        for name in self.variables:
            self.documents[name]["shape"][0] = len(self.status)
        self._arrays.clear()
        for name in self.variables:
            if self.role(name) is Role.LABEL and name != "status":
                self.put(name, rows, labels[name])
        self.put("status", rows, np.full(len(rows), Status.PENDING))
        self.commit()
        return rows

    def add_labels(self, columns: Collection[tuple[Variable, np.ndarray]]) -> None:
        if not columns:
            return
        self.begin()
        for variable, values in columns:
            self._declare(variable)
            for chunk in self.chunks(variable.name):
                self.write_chunk(variable.name, chunk, values[chunk])
        self.commit()

    def drop(self, *names: str) -> None:
        if present := self.documents.keys() & names:
            with self.rewriting():
                for name in present:
                    del self.documents[name]
            self._needs_tidying = True

    def set_pairs(self, protocol: str, pairs: pd.DataFrame) -> None:
        name, values = f"{schema.PAIRS}/{protocol}", pairs[list(schema.PAIR_FIELDS)].to_numpy(np.int64)
        if name in self.documents and np.array_equal(self.pairs(protocol).to_numpy(np.int64), values):
            return
        self.drop(name)
        sizes = {f"pair_{protocol}": len(values), "pair_field": values.shape[1]}
        self.documents[schema.PAIRS] = GROUP
        self.documents[name] = schema.array_document(sizes, list(values.shape), "int64", {})
        self._arrays.pop(name, None)
        self.write_chunk(name, slice(0, len(values)), values)
        self.commit()

    def write_rows(
        self, rows: np.ndarray, values: Mapping[str, Any], *, others_are_written: bool = False
    ) -> None:
        """Finish rows. What `values` lacks of the outcome and face becomes blank, unless it is written."""
        self.withdraw(rows)
        for name in self.variables:
            if self.role(name) is not Role.LABEL and (name in values or not others_are_written):
                self.put(name, rows, values[name] if name in values else self.blank(name, len(rows)))
        self.put("status", rows, values["status"])

    def put(self, name: str, rows: np.ndarray, values: Any) -> None:
        """Set ascending rows of one variable, rewriting each chunk that they touch."""
        step = self.chunk_rows(name)
        firsts = np.flatnonzero(np.diff(rows // step, prepend=-1))
        for first, last in zip(firsts, [*firsts[1:], len(rows)], strict=False):
            start = int(rows[first]) // step * step
            chunk = slice(start, min(start + step, self.size))
            merged = self.read(name, chunk)
            merged[rows[first:last] - start] = values[first:last]
            self.write_chunk(name, chunk, merged)
            if name == "status":
                self.status[chunk] = merged

    def write_chunk(self, name: str, chunk: slice, values: np.ndarray) -> None:
        self.begin()
        self._array(name).write(chunk, values)

    def finish(self) -> None:
        if self.attrs["state"]:
            return
        if self._needs_tidying:
            self._scrub()
            self._delete_leftovers()
        self._write_documents()
        self.commit(state=self._digest())
        self._needs_tidying = False

    def _save_corrections(self) -> None:
        """Readers have seen the corrected values all along, so the state stays and no result goes stale."""
        self.attrs["revision"] += 2
        done = migration.CONVENTIONS
        for name in self._corrections:
            if name == "quality":  # a label of that name must be safe under its new one first
                others = {other: array for other, array in self.documents.items() if other != name}
                write_root(self.url, root_document(self.attrs, others))
            for chunk in self.chunks(name):
                self._lock.check()
                try:
                    self._array(name).write(chunk, self.read(name, chunk))
                except DamagedStoreError:
                    done = {}  # the next writer tries again, after this one's repair
        self._corrections = {}
        if "" in self._as_stored:
            locations.remove(locations.join(self.url, "c/0"))
        self._delete_leftovers()
        self._write_documents()
        self.commit(state=self.attrs["state"], **done)

    def _write_documents(self) -> None:
        for name, document in self.documents.items():
            location = locations.join(self.url, f"{name}/{DOCUMENT}")
            locations.write_bytes(location, json.dumps(document, sort_keys=True).encode(), private=False)

    def begin(self) -> None:
        """Before any file of the store changes."""
        self._lock.check()
        if self.attrs["state"]:
            self.commit()

    def _declare(self, variable: Variable) -> None:
        self.documents[variable.name] = variable.document(self.size)
        self._arrays.pop(variable.name, None)

    def check_unchanged(self) -> None:
        """No one else can rewrite rows."""

    def _scrub(self) -> None:
        """Rewrite the chunks that may hold bytes of an erased row, or of rows past the end."""
        for name in self.variables:
            for chunk in self.chunks(name):
                if chunk.stop == self.size or (self.status[chunk] == Status.ERASED).any():
                    self.write_chunk(name, chunk, self.read(name, chunk))

    def _delete_leftovers(self) -> None:
        self._lock.check()
        for file in locations.files_under(self.url):
            own = _OWN_FILE.fullmatch(file)
            if file.endswith(locations.PARTIAL) or (own and not self._has(own["name"], own["chunk"])):
                locations.remove(locations.join(self.url, file))
        kept = {DOCUMENT, *self.documents}
        for name in locations.children(self.url):
            folder = locations.join(self.url, name)
            if name not in kept and locations.is_folder(folder) and not locations.files_under(folder):
                locations.remove(folder)

    def _has(self, name: str, chunk: str | None) -> bool:
        if name not in self.documents:
            return False
        return chunk is None or int(chunk) * self.chunk_rows(name) < self.documents[name]["shape"][0]

    def _digest(self) -> str:
        """Depends on what the store holds, not on how it got there."""
        method = [self.attrs.get(name) for name in ("fingerprint", "scoring", "arrays")]
        digest = hashlib.sha256(json.dumps(method, sort_keys=True).encode())
        for name in (*self.columns, "hint_stamp"):
            digest.update(name.encode())
            for chunk in self.chunks(name):
                digest.update(_as_bytes(self.read(name, chunk)))
        for protocol in sorted(self.pair_protocols):
            digest.update(self.pairs(protocol).to_numpy(np.int64).tobytes())
        return digest.hexdigest()[:32]


def _as_bytes(values: np.ndarray | Iterable[str]) -> bytes:
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.tobytes()
    return "\0".join(values).encode()
