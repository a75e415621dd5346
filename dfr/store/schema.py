"""Every variable of a signature store, declared once. docs/stores.md lists them."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

import numpy as np

from dfr.datasets import sweeps
from dfr.matching.scoring import Scoring
from dfr.status import Status

FORMAT_VERSION = 1
SIGNATURES = "signatures"
RUN_STORE = "signatures.zarr"
OPENED_FROM = "opened_from"  # the attribute by which an xarray Dataset names its store
PAIRS = "pairs"
PAIR_FIELDS = ("first", "second", "same", "fold")
TEXT = "string"
SWEEP = "sweep"  # the attribute that holds a sweep's grid
FRAME_TIME = "frame_time"  # seconds into its clip, which only a store with frames has

_COLUMN_ROWS = 16384
_BLOCK_ROWS = 1024
_BLOCK_BYTES = 8 << 20


class Role(Enum):
    """Which rows of a variable hold a value. The others read as blank, whatever lies on disk."""

    LABEL = "label"  # from the source: every row that is not erased
    OUTCOME = "outcome"  # from reading the file: rows that were tried
    FACE = "face"  # from the face: rows whose status is ok

    def holds(self, status: np.ndarray) -> np.ndarray:
        if self is Role.FACE:
            return status == Status.OK
        if self is Role.OUTCOME:
            return (status != Status.ERASED) & (status != Status.PENDING)
        return status != Status.ERASED


@dataclass(frozen=True)
class Variable:
    """An array whose first dimension is `image`. `sizes` gives the other dimensions."""

    name: str
    role: Role
    dtype: str
    meaning: str
    sizes: dict[str, int] = field(default_factory=dict)
    attrs: dict[str, Any] = field(default_factory=dict)
    fill: Any = None

    def blank(self, rows: int) -> np.ndarray:
        fill = _fill_value(self.dtype) if self.fill is None else self.fill
        return np.full((rows, *self.sizes.values()), fill, object if self.dtype == TEXT else self.dtype)

    def document(self, rows: int) -> dict[str, Any]:
        """The Zarr v3 metadata of this variable in a store of `rows` rows."""
        tail = list(self.sizes.values())
        chunk_rows = _COLUMN_ROWS
        if tail:
            fitting = _BLOCK_BYTES // (math.prod(tail) * np.dtype(self.dtype).itemsize)
            chunk_rows = min(_BLOCK_ROWS, 1 << max(fitting.bit_length() - 1, 0))
        attrs = {"long_name": self.meaning, "role": self.role.value, **self.attrs}
        document = array_document({"image": rows, **self.sizes}, [chunk_rows, *tail], self.dtype, attrs)
        return document if self.fill is None else document | {"fill_value": self.fill}


def _fill_value(dtype: str) -> str | int:
    return "" if dtype == TEXT else "NaN" if dtype.startswith("float") else 0


def array_document(sizes: dict[str, int], chunks: list[int], dtype: str, attrs: dict) -> dict[str, Any]:
    text = dtype == TEXT
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(sizes.values()),
        "dimension_names": list(sizes),
        "data_type": dtype,
        "fill_value": _fill_value(dtype),
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunks}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "codecs": [
            {"name": "vlen-utf8", "configuration": {}}
            if text
            else {"name": "bytes", "configuration": {"endian": "little"}},
            {"name": "zstd", "configuration": {"level": 1 if text else -1, "checksum": False}},
            {"name": "crc32c"},
        ],
        "attributes": attrs,
    }


def _angle(name: str, meaning: str) -> Variable:
    return Variable(name, Role.FACE, "float32", meaning, attrs={"units": "degree"})


_FLAGS = {
    "flag_values": [int(status) for status in Status],
    "flag_meanings": " ".join(status.name.lower() for status in Status),
}
_FIXED = (
    Variable("path", Role.LABEL, TEXT, "the file, relative to its source"),
    Variable("subject", Role.LABEL, TEXT, "the person; empty if unlabelled"),
    Variable("source_index", Role.LABEL, "int32", "which of the attribute `sources` holds the file"),
    Variable("status", Role.LABEL, "uint8", "what became of the image", attrs=_FLAGS),
    Variable("detail", Role.OUTCOME, TEXT, "why the image failed"),
    Variable("content_hash", Role.OUTCOME, TEXT, "SHA-256 of the file"),
    Variable("file_stamp", Role.OUTCOME, "int64", "digest of the file's size and times when it was read"),
    Variable(
        "hint_stamp", Role.OUTCOME, "int64", "digest of the supplied box, landmarks and frame; 0 for none"
    ),
    Variable("face_count", Role.FACE, "int32", "faces found in the photo"),
    _angle("yaw", "estimated; positive points the nose to the image's left"),
    _angle("pitch", "estimated; positive looks up"),
    _angle("roll", "estimated; positive is clockwise in the image"),
    Variable("confidence", Role.FACE, "float32", "of the alignment, from 0 to 1"),
    Variable("face_size", Role.FACE, "float32", "in pixels"),
    Variable("sharpness", Role.FACE, "float32", "of the face; higher is sharper"),
    Variable("quality", Role.FACE, "float32", "how well the face can be recognised, from 0 to 1"),
    Variable("box", Role.FACE, "float32", "left, top, right, bottom, in pixels", {"box_side": 4}),
    Variable("landmarks", Role.FACE, "float32", "the 68-point markup, in pixels", {"landmark": 68, "xy": 2}),
    Variable(
        "camera_parameters",
        Role.FACE,
        "float32",
        "rotation vector, pixels per centimetre, x, y",
        {"camera_parameter": 6},
    ),
    Variable("shape_coefficients", Role.FACE, "float32", "of the 3D shape", {"shape_coefficient": 124}),
)
FIXED = {variable.name: variable for variable in _FIXED}
_SWEPT = (
    Variable(sweeps.ENROLLED, Role.LABEL, "bool", "whether it is the person's gallery photo", fill=False),
    Variable(sweeps.TURNED, Role.LABEL, "bool", "whether it is a view rendered from a photo", fill=False),
    Variable(sweeps.TURNED_FROM, Role.LABEL, "int64", "the row of that photo; -1 for a real photo", fill=-1),
)
SWEPT = {variable.name: variable for variable in _SWEPT}  # only a sweep's store has these
# Variables whose field of `Face` has another name.
FACE_FIELDS = {"camera_parameters": "camera", "shape_coefficients": "shape"}
# Of use to the writer only, so tables leave them out.
BOOKKEEPING = ("file_stamp", "hint_stamp", "tar_offset", "tar_size", "clip_stamp")


def signature_names(part: str) -> tuple[str, str]:
    return f"signature_{part}", f"signature_{part}_weight"


def signature_variables(scoring: Scoring) -> list[Variable]:
    variables = []
    for part in scoring.parts:
        vectors, weights = signature_names(part.name)
        patches = {f"patch_{part.name}": part.patches}
        values = {**patches, f"value_{part.name}": part.length}
        variables += [
            Variable(vectors, Role.FACE, part.dtype, "one vector per patch", values, fill=0),
            Variable(weights, Role.FACE, "float32", "how far each patch counts, 0 to 1", patches, fill=0),
        ]
    return variables


def in_safe_range(vectors: np.ndarray) -> np.ndarray:
    """Vectors whose squares would vanish or overflow in float32 are scaled, which keeps their cosines."""
    _, exponents = np.frexp(np.abs(vectors).max(axis=-1, keepdims=True, initial=0))
    return np.ldexp(vectors, np.where(np.abs(exponents) > 20, -exponents, 0))


def label_names(columns: Iterable[str], also_reserved: Iterable[str] = ()) -> dict[str, str]:
    """A variable name for each of a user's columns that is a safe file name and hides none of dfr's."""
    reserved = {*FIXED, *BOOKKEEPING, "image", PAIRS, *(name for fixed in _FIXED for name in fixed.sizes)}
    reserved.update(also_reserved)
    names: dict[str, str] = {}
    taken: set[str] = set()
    repeats: Counter[str] = Counter()
    for column in columns:
        name = re.sub(r"[^\w -]", "_", column).strip()[:60] or "unnamed"
        if column not in ("path", "subject"):
            if name.lower() in reserved or name.lower().startswith(("signature", "patch_", "value_", "__")):
                name = f"label_{name}"
            stem = name
            while name.lower() in taken:
                repeats[stem] += 1
                name = stem + ("_" * repeats[stem] if repeats[stem] < 4 else f"_{repeats[stem]}")
        names[column] = name
        taken.add(name.lower())
    return names


def label_variable(name: str, dtype: Any, column: str | None = None) -> Variable:
    """The variable for a column of the source. `column` is the name it had there."""
    stored = {"i": "int64", "u": "int64", "b": "int64", "f": "float64"}.get(dtype.kind, TEXT)
    return Variable(name, Role.LABEL, stored, "from the source", attrs={"column": column or name})
