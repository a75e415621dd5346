"""Rows of one array of a store.

Zarr spends milliseconds on a chunk while holding the GIL, most when rows are picked by number. So chunks
on a disk, with the codecs that dfr writes, go straight through those codecs. Zarr handles any others.
"""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import VLenUTF8, Zstd

from dfr import locations
from dfr.store import schema
from dfr.store.output import DamagedStoreError, write_whole_chunk, zarr_store

_LAYOUT = ("codecs", "chunk_grid", "chunk_key_encoding", "data_type")
_CHECKSUM_BYTES = 4


def open_array(url: str, name: str, document: dict[str, Any]) -> "DiskArray | ZarrArray":
    return (DiskArray if is_plain(document) and not locations.is_remote(url) else ZarrArray)(
        url, name, document
    )


def is_plain(document: dict[str, Any]) -> bool:
    """Whether an array of a signature store is laid out and encoded as dfr does it."""
    step = document["chunk_grid"]["configuration"]["chunk_shape"][0]
    own = schema.array_document({}, [step, *document["shape"][1:]], str(document["data_type"]), {})
    return all(document[key] == own[key] for key in _LAYOUT)


def encode_chunk(
    name: str,
    document: dict[str, Any],
    starts: tuple[int, ...],
    values: np.ndarray,
    at: np.ndarray | None = None,
) -> tuple[str, bytes]:
    """The file of the chunk that begins at `starts`, with dfr's codecs, and its content.

    `values` fill the chunk from its corner, or its rows `at`. The rest is blank.
    """
    shape = document["chunk_grid"]["configuration"]["chunk_shape"]
    whole = _blank(document, shape)
    whole[tuple(map(slice, values.shape)) if at is None else at] = values
    raw = VLenUTF8().encode(whole) if whole.dtype == object else whole
    packed = Zstd(**document["codecs"][1]["configuration"]).encode(raw)
    place = [start // size for start, size in zip_longest(starts, shape, fillvalue=0)]
    return "/".join([name, "c", *map(str, place)]), packed + _checksum(packed)


def _dtype_of(document: dict[str, Any]) -> np.dtype:
    is_text = document["data_type"] == schema.TEXT
    return np.dtype(object) if is_text else np.dtype(document["data_type"]).newbyteorder("<")


def _blank(document: dict[str, Any], shape: Sequence[int]) -> np.ndarray:
    values = np.empty(shape, _dtype_of(document))
    values.fill(values.dtype.type(document["fill_value"]))
    return values


class DiskArray:
    def __init__(self, url: str, name: str, document: dict[str, Any]) -> None:
        self._url, self._name, self._document = url, name, document
        self._length, *self._tail = document["shape"]
        self._step = document["chunk_grid"]["configuration"]["chunk_shape"][0]
        self._is_text = document["data_type"] == schema.TEXT
        self._dtype = _dtype_of(document)
        self._zstd = Zstd(**document["codecs"][1]["configuration"])

    def blank(self, rows: int) -> np.ndarray:
        return _blank(self._document, (rows, *self._tail))

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        if isinstance(rows, slice):
            numbers = np.arange(*rows.indices(self._length))
        else:
            numbers = np.where(rows < 0, rows + self._length, rows)
        if (numbers[1:] < numbers[:-1]).any():
            distinct, places = np.unique(numbers, return_inverse=True)
            return self.read(distinct)[places]
        values = np.empty((len(numbers), *self._tail), self._dtype)
        first = 0
        while first < len(numbers):
            chunk = int(numbers[first]) // self._step
            last = int(numbers.searchsorted((chunk + 1) * self._step))
            # With any mode but "raise", `take` needs no buffer.
            self._decode(chunk).take(numbers[first:last] - chunk * self._step, 0, values[first:last], "clip")
            first = last
        return values

    def write(self, chunk: slice, values: np.ndarray) -> None:
        """Replace the chunk that begins where the slice does. What `values` leaves out becomes blank."""
        key, data = encode_chunk(self._name, self._document, (chunk.start,), values)
        locations.write_bytes(f"{self._url}/{key}", data, private=False)

    def _key(self, chunk: int) -> str:
        return f"{self._name}/c/{chunk}" + "/0" * len(self._tail)

    def _decode(self, chunk: int) -> np.ndarray:
        try:
            data = np.frombuffer(Path(self._url, self._key(chunk)).read_bytes(), np.uint8)
        except FileNotFoundError, IsADirectoryError, NotADirectoryError:
            raise DamagedStoreError(f"the chunk {self._key(chunk)} is missing") from None
        packed, checksum = data[:-_CHECKSUM_BYTES], data[-_CHECKSUM_BYTES:]
        if not len(packed) or _checksum(packed) != checksum.tobytes():
            raise ValueError("wrong checksum")
        raw = self._zstd.decode(packed)
        values = VLenUTF8().decode(raw) if self._is_text else np.frombuffer(raw, self._dtype)
        return values.reshape(self._step, *self._tail)


class ZarrArray:
    """The same through Zarr, which fetches remote chunks side by side."""

    def __init__(self, url: str, name: str, document: dict[str, Any]) -> None:
        from zarr import Array
        from zarr.storage import StorePath

        self._array = Array.from_dict(StorePath(zarr_store(url), name), document)
        self._dtype = object if document["data_type"] == schema.TEXT else self._array.dtype

    def blank(self, rows: int) -> np.ndarray:
        return np.full((rows, *self._array.shape[1:]), self._array.fill_value, self._dtype)

    def read(self, rows: slice | np.ndarray) -> np.ndarray:
        if not isinstance(rows, slice) and rows[0] >= 0 and (np.diff(rows) == 1).all():
            rows = slice(int(rows[0]), int(rows[-1]) + 1)
        return np.asarray(self._array.oindex[rows]).astype(self._dtype, copy=False)

    def write(self, chunk: slice, values: np.ndarray) -> None:
        write_whole_chunk(self._array, (chunk,), values)


def _checksum(data: bytes | np.ndarray) -> bytes:
    return google_crc32c.value(data).to_bytes(_CHECKSUM_BYTES, "little")
