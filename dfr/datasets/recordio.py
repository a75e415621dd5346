"""MXNet's RecordIO, in which InsightFace's training sets come: `train.rec`, with `train.idx` beside it."""

import io
import math
import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import IO, NamedTuple

import numpy as np

from dfr import locations
from dfr.errors import DfrError

SUFFIX = ".rec"
MAGIC = struct.pack("<I", 0xCED7230A)
KEYS_PER_PART = 1 << 15  # what one worker lists at a time
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_LENGTH_BITS = 29
_HEADER = struct.Struct("<IfQQ")  # how many labels follow, the label if none do, and two ids


class Record(NamedTuple):
    """It starts after its magic number, so no offset is 0. `subject` is None if the record is damaged."""

    key: int
    offset: int
    size: int
    subject: str | None


def read_index(location: str) -> np.ndarray:
    """Each record's key and offset, by key."""
    index = f"{location[: -len(SUFFIX)]}.idx"
    if locations.read_bytes(location, 0, len(MAGIC)) != MAGIC:
        raise DfrError(f"{location} is not RecordIO: it does not start with its magic number.")
    if not locations.exists(index):
        raise DfrError(f"{location} needs its index, {index}.")
    system, path = locations.filesystem(index)
    return _parsed(index, system.ukey(path))


@lru_cache(maxsize=1)
def _parsed(index: str, version: str) -> np.ndarray:
    """A worker lists many parts of one file, and reads its index once for each `version` of it."""
    from dfr.datasets.plain_columns import read_columns

    table = read_columns(index, locations.read_bytes(index), "\t", key="int64", offset="int64")
    entries = np.column_stack([column.to_numpy() for column in table.columns])
    entries = entries[np.argsort(entries[:, 0], kind="stable")]
    if (entries < 0).any() or not np.diff(entries[:, 0]).all():
        raise DfrError(f"{index} repeats a key, or has a negative number.")
    return entries


def first_identity(file: IO[bytes], index: np.ndarray) -> float:
    """The key from which records list identities. Record 0 gives it, if it has labels and no image."""
    if not len(index) or index[0, 0] != 0:
        return math.inf
    file.seek(int(index[0, 1]) + len(MAGIC))
    try:
        labels, label, image = _read_record(file)
    except ValueError, struct.error:
        return math.inf
    return label if labels and not image else math.inf


def image_records(file: IO[bytes], entries: np.ndarray, identities_from: float) -> Iterator[Record]:
    """Those that list the identities have labels and no image, and are left out even if they are damaged."""
    for key, offset in entries.tolist():
        file.seek(offset)
        try:
            if file.read(len(MAGIC)) != MAGIC:
                raise ValueError("no record starts here")
            labels, label, image = _read_record(file)
        except ValueError, struct.error:
            if key < identities_from:
                yield Record(key, offset + len(MAGIC), 0, None)
            continue
        if image or not labels:
            subject = f"{label:.0f}" if label.is_integer() else "" if math.isnan(label) else f"{label:g}"
            yield Record(key, offset + len(MAGIC), file.tell() - offset - len(MAGIC), subject)


def image_in(record: bytes) -> bytes:
    """The image at a `Record`'s place. If the file has changed, the bytes stay as they are."""
    try:
        return _read_record(io.BytesIO(record))[2]
    except ValueError, struct.error:
        return record


def record_bytes(key: int, label: float | list[int], image: bytes = b"") -> bytes:
    """One record as MXNet writes it, with one label or a list of them."""
    listed = label if isinstance(label, list) else []
    payload = (
        _HEADER.pack(len(listed), 0 if listed else label, key, 0) + np.array(listed, "<f4").tobytes() + image
    )
    words = np.frombuffer(payload, "<u4", len(payload) // 4)
    cuts = (4 * np.flatnonzero(words == int.from_bytes(MAGIC, "little"))).tolist()
    pieces = [payload[start + 4 : end] for start, end in zip([-4, *cuts], [*cuts, len(payload)], strict=True)]
    kinds = [_FIRST, *[_MIDDLE] * (len(cuts) - 1), _LAST] if cuts else [_WHOLE]
    return b"".join(
        MAGIC + struct.pack("<I", kind << _LENGTH_BITS | len(piece)) + piece + bytes(-len(piece) % 4)
        for kind, piece in zip(kinds, pieces, strict=True)
    )


def _read_record(file: IO[bytes]) -> tuple[int, float, bytes]:
    """How many labels are listed, the first, and the image."""
    pieces: list[bytes] = []
    while True:
        kind, length = divmod(struct.unpack("<I", file.read(4))[0], 1 << _LENGTH_BITS)
        pieces.append(file.read(length))
        if len(pieces[-1]) < length or kind not in ((_MIDDLE, _LAST) if pieces[1:] else (_WHOLE, _FIRST)):
            raise ValueError("the record is cut short")
        if kind in (_WHOLE, _LAST):
            break
        if file.read(-length % 4 + len(MAGIC))[-len(MAGIC) :] != MAGIC:
            raise ValueError("the record breaks off")
    # Writers split a record wherever it holds the magic number, and leave that out.
    payload = MAGIC.join(pieces)
    labels, label, _, _ = _HEADER.unpack_from(payload)
    if labels:
        (label,) = struct.unpack_from("<f", payload, _HEADER.size)
    return labels, label, payload[_HEADER.size + 4 * labels :]
