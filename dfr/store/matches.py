"""A match result: its schema, and reading and writing it. It holds row numbers and scores, never names.

The root document lists no array until the result is whole. Until then, what is finished is in one checkpoint.
"""

import io
import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from dfr import __version__, locations
from dfr.errors import DfrError
from dfr.matching.blocks import spans
from dfr.store import schema
from dfr.store.derived import register
from dfr.store.lock import Lock, writer_lock
from dfr.store.output import (
    DOCUMENT,
    KIND,
    DamagedStoreError,
    contents,
    kind_of,
    read_root,
    root_document,
    write_root,
    write_whole_chunk,
    zarr_store,
)
from dfr.store.reading import Store
from dfr.store.staging import Staged, Staging, discard_staging

if TYPE_CHECKING:
    import zarr

MATCHES = "matches"
RUN_MATCHES = "matches.zarr"
FORMAT_VERSION = 1
CHECKPOINT = "progress.npz"
HISTOGRAMS = "histograms.npz"
SIDES = ("probe", "gallery")
_ARRAYS = ("score", "index", *SIDES)
_CHUNK_VALUES = 1 << 20
_MEANINGS = {
    "score": "higher is more alike; NaN never matches",
    "index": "the neighbour's row in the gallery store; -1 for none",
    "probe": "row in the probe store",
    "gallery": "row in the gallery store",
}


def histograms_beside(store: Store) -> Iterator[dict[str, np.ndarray]]:
    """The histograms of the results in a store's folder, which may also hold other people's files."""
    folder = locations.parent(store.url)
    with suppress(OSError):
        for name in contents(folder):
            with suppress(OSError, DfrError):
                yield Result(locations.join(folder, name)).load(HISTOGRAMS)


def erase_rows(
    result: locations.Location,
    store: locations.Location,
    rows: np.ndarray,
    *,
    state_before: str | None = None,
) -> None:
    """Blank a store's rows in a result, as probes and as neighbours. Another store's result is left alone.

    A result that was up to date with `state_before` stays so. Matching again refills its shortened lists.
    """
    url, erased = locations.absolute(result), Store.of(store)
    if kind_of(url) != MATCHES or not len(rows):
        return
    with writer_lock(url) as lock:
        writer = ResultWriter(url, lock)
        sides = [side for side in SIDES if writer.is_of(side, erased, state_before)]
        if not sides:
            return
        try:
            writer.erase(*(np.asarray(rows if side in sides else [], np.int64) for side in SIDES))
        except DamagedStoreError:
            writer.clear()
            return
        current = [side for side in sides if writer.attrs[side]["state"] == state_before]
        writer.commit(publish=True, **{side: _describe(erased, url) for side in current})


class Result:
    """A result as it was at the moment of opening."""

    def __init__(self, url: str) -> None:
        root = read_root(url)
        if root is None or root.get("attributes", {}).get(KIND) != MATCHES:
            raise DfrError(f"{url} is not a match result. Make one with `dfr match`.")
        self.url = url
        self.attrs: dict[str, Any] = root["attributes"]
        if self.attrs["format_version"] > FORMAT_VERSION:
            raise DfrError(f"{url} was written by a newer dfr. Upgrade dfr to open it.")
        self.documents: dict[str, Any] = (root.get("consolidated_metadata") or {}).get("metadata", {})

    @property
    def finished(self) -> bool:
        return bool(self.documents)

    @property
    def variables(self) -> list[str]:
        return list(self.documents)

    def store_url(self, side: str) -> str | None:
        """Where a side's store is now: beside the result if they were moved together, else where it was."""
        record = self.attrs[side]
        places = [record["url"]]
        if not locations.is_remote(self.url) and record["relative"]:
            places.insert(0, locations.absolute(locations.join(self.url, record["relative"])))
        return next((place for place in places if kind_of(place) == schema.SIGNATURES), None)

    def is_of(self, side: str, store: Store, state_before: str | None = None) -> bool:
        return self.store_url(side) == store.url or self.attrs[side]["state"] in (store.state, state_before)

    def read(self, name: str, key: Any = ...) -> np.ndarray:
        try:
            return np.asarray(self._array(name).oindex[key])
        except (DamagedStoreError, ValueError, RuntimeError) as error:
            cause = error if isinstance(error, DamagedStoreError) else f"a chunk of {name} is corrupt"
            raise DamagedStoreError(
                f"{self.url} is damaged: {cause}. Running `dfr match` again repairs it."
            ) from error
        finally:
            self._check_unchanged()

    read_part = read

    def load(self, file: str) -> dict[str, np.ndarray]:
        """The checkpoint or the histograms. Empty if the file is absent, or fails its checksum."""
        with suppress(FileNotFoundError, zipfile.BadZipFile, ValueError, EOFError):
            return dict(np.load(io.BytesIO(locations.read_bytes(locations.join(self.url, file)))))
        return {}

    def chunks(self, name: str) -> Iterator[tuple[slice, ...]]:
        array = self._array(name)
        return product(*map(spans, array.shape, array.chunks, strict=True))

    def is_intact(self, name: str, key: Any = ...) -> bool:
        try:
            self.read(name, key)
        except DamagedStoreError:
            return False
        return True

    def _array(self, name: str) -> "zarr.Array":
        import zarr
        from zarr.storage import StorePath

        return zarr.Array.from_dict(StorePath(zarr_store(self.url), name), self.documents[name])

    def _check_unchanged(self) -> None:
        if (read_root(self.url) or {}).get("attributes") != self.attrs:
            raise DfrError(f"{self.url} was rewritten after it was opened. Open it again.")


class ResultWriter(Result):
    """Changes a result whose lock is held."""

    def __init__(self, url: str, lock: Lock) -> None:
        super().__init__(url)
        self._lock = lock

    @classmethod
    def create(cls, url: str, lock: Lock, probes: Store, gallery: Store) -> "ResultWriter":
        """Start an empty result, in place of any earlier one."""
        attrs = {
            KIND: MATCHES,
            "format_version": FORMAT_VERSION,
            "dfr_version": __version__,
            "fingerprint": gallery.attrs["fingerprint"],
            "scoring": gallery.attrs["scoring"],
            "probe": _describe(probes, url),
            "gallery": _describe(gallery, url),
            "job": "",
        }
        for store in (probes, gallery):
            register(store, "matches", url)
        lock.check()
        write_root(url, root_document(attrs, {}))
        writer = cls(url, lock)
        writer.clear()
        return writer

    def declare(self, probes: int, gallery: int, top_k: int | None, chunk: int) -> None:
        """Lay out a top-k result, or without `top_k` a dense one in square chunks. Readers see none."""
        rows = min(probes, _CHUNK_VALUES)
        layout = {"probe": ({"probe": probes}, [rows], "int32")}
        if top_k:
            ranks = {"probe": probes, "rank": top_k}, [min(rows, max(_CHUNK_VALUES // top_k, 1)), top_k]
            layout |= {"score": (*ranks, "float32"), "index": (*ranks, "int32")}
        else:
            layout["gallery"] = {"gallery": gallery}, [min(gallery, _CHUNK_VALUES)], "int32"
            layout["score"] = (
                {"probe": probes, "gallery": gallery},
                [min(probes, chunk), min(gallery, chunk)],
                "float32",
            )
        self.documents = {
            name: schema.array_document(*array, {"long_name": _MEANINGS[name]})
            for name, array in layout.items()
        }

    def write(self, name: str, chunk: tuple[slice, ...], values: np.ndarray) -> None:
        """Replace one whole chunk."""
        self._lock.check()
        write_whole_chunk(self._array(name), chunk, values)

    def commit_chunks(self, staging: Staging, files: dict[str, Staged]) -> None:
        """Put in place the chunks that a worker wrote."""
        self._lock.check()
        for key, staged in files.items():
            staging.commit(staged, locations.join(self.url, key))

    def write_all(self, name: str, values: np.ndarray) -> None:
        for chunk in self.chunks(name):
            self.write(name, chunk, values[chunk])

    def save_checkpoint(self, **arrays: Any) -> None:
        self.save(CHECKPOINT, **arrays)

    def save(self, file: str, **arrays: Any) -> None:
        self._lock.check()
        data = io.BytesIO()
        np.savez(data, **arrays)
        locations.write_bytes(locations.join(self.url, file), data.getvalue(), private=False)

    def commit(self, *, publish: bool = True, **attrs: Any) -> None:
        self._lock.check()
        self.attrs |= attrs
        write_root(self.url, root_document(self.attrs, self.documents if publish else {}))

    def finish(self) -> None:
        for name, document in self.documents.items():
            location = locations.join(self.url, f"{name}/{DOCUMENT}")
            locations.write_bytes(location, json.dumps(document, sort_keys=True).encode(), private=False)
        self.commit()
        self.tidy()

    def tidy(self) -> None:
        discard_staging(self.url)
        for file in locations.files_under(self.url):
            if file == CHECKPOINT or file.endswith(locations.PARTIAL):
                locations.remove(locations.join(self.url, file))

    def clear(self) -> None:
        self.documents = {}
        self.commit(job="")
        self.tidy()
        for name in (*_ARRAYS, HISTOGRAMS):
            locations.remove(locations.join(self.url, name))

    def erase(self, probe_rows: np.ndarray, gallery_rows: np.ndarray) -> None:
        if self.attrs.get("selection"):  # it may spell out a name
            self.commit(selection="Selected by a condition, which `dfr forget` has removed.")
        if not self.finished:
            return self.clear()
        self.commit(job="")
        self.tidy()
        locations.remove(locations.join(self.url, HISTOGRAMS))
        erased_probes = np.isin(self.read("probe"), probe_rows)
        if "index" in self.documents:
            score, index = self.read("score"), self.read("index")
            erased = np.isin(index, gallery_rows) | erased_probes[:, None]
            order = np.argsort(erased, axis=1, kind="stable")
            self.commit(publish=False)  # the two arrays disagree until both are written
            self.write_all("score", np.take_along_axis(np.where(erased, np.nan, score), order, axis=1))
            self.write_all("index", np.take_along_axis(np.where(erased, -1, index), order, axis=1))
            return
        erased_columns = np.isin(self.read("gallery"), gallery_rows)
        for down, across in self.chunks("score"):
            erased = erased_probes[down, None] | erased_columns[across]
            if erased.any():
                self.write(
                    "score", (down, across), np.where(erased, np.nan, self.read("score", (down, across)))
                )

    def _check_unchanged(self) -> None:
        """No one else can write."""


def _describe(store: Store, result_url: str) -> dict[str, Any]:
    relative = ""
    if not (locations.is_remote(store.url) or locations.is_remote(result_url)):
        with suppress(ValueError):  # another drive
            relative = os.path.relpath(store.url, result_url).replace(os.sep, "/")
    return {"url": store.url, "relative": relative, **store.identify()}
