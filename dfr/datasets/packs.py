"""InsightFace's verification packs: a pickle of 2N encoded images and N verdicts, read without its code."""

import io
import pickle
import pickletools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dfr import locations
from dfr.errors import DfrError

SUFFIX = ".bin"
_STRINGS = bytes, bytearray, str


class Pack(NamedTuple):
    """`images` has each distinct image's name, with the offset and size of the pickle's opcode that holds it.

    An image is named for its first place in the pack, from 0, and `listed` has the name at each place.
    """

    images: dict[str, tuple[int, int]]
    listed: list[str]
    mated: np.ndarray


def read_pack(location: str) -> Pack:
    data = locations.read_bytes(location)
    try:
        places = {b"": (1, 0)} | dict(_strings_in(data))  # an empty image may have no opcode
        encoded, verdicts = _InertUnpickler(io.BytesIO(data), encoding="latin-1").load()
        images, mated = list(map(_image_bytes, encoded)), _verdicts(verdicts)
        if len(images) != 2 * len(mated) or not images:
            raise ValueError(f"it has {len(images):,} images for {len(mated):,} pairs")
        names: dict[bytes, str] = {}
        listed = [names.setdefault(image, f"{place:05d}") for place, image in enumerate(images)]
        distinct = {name: places[image] for image, name in names.items()}
    except Exception as error:  # unpickling a broken file can raise any kind
        raise DfrError(
            f"{location} is not a whole verification pack ({str(error)[:200]}). "
            "A pack is a pickled list of encoded images, with a list of booleans for their pairs."
        ) from None
    return Pack(distinct, listed, mated)


def image_in(opcode: bytes) -> bytes:
    """The image at one of `Pack.images`. If the pack has changed, the bytes stay as they are."""
    try:
        return _as_bytes(next(pickletools.genops(opcode))[1])
    except ValueError:
        return opcode


def _strings_in(data: bytes) -> Iterator[tuple[bytes, tuple[int, int]]]:
    """Also checks each length against the file's, as the unpickler would reserve whatever they claim."""
    string, start = None, 0
    for opcode, argument, offset in pickletools.genops(data):
        assert offset is not None
        if string is not None:
            yield string, (start, offset - start)
        if opcode.name.endswith("PUT") and int(argument or 0) > len(data):
            raise ValueError("it is damaged")
        string, start = _as_bytes(argument) if isinstance(argument, _STRINGS) else None, offset


def _as_bytes(string: Any) -> bytes:
    """Python 2's strings, and Python 3's bytes under protocol 2, arrive as text with a letter per byte."""
    if not isinstance(string, _STRINGS):
        raise ValueError(f"it has {type(string).__name__} in place of an encoded image")
    return string.encode("latin-1") if isinstance(string, str) else bytes(string)


class _Dtype:
    def __init__(self, code: str, *_: Any) -> None:
        self.code = code

    def __setstate__(self, state: tuple) -> None:
        self.code = state[1] + self.code


class _Array:
    """What a pickle says of a NumPy array."""

    def __init__(self, data: Any = b"", dtype: Any = None, shape: tuple = (), *_: Any) -> None:
        self.data, self.dtype, self.shape = data, dtype, shape

    def __setstate__(self, state: tuple) -> None:
        self.shape, self.dtype, _, self.data = state[-4:]

    def values(self) -> np.ndarray:
        if self.dtype.code[1] not in "biuf" or sum(side > 1 for side in self.shape) > 1:
            raise ValueError(f"it has an array of shape {self.shape} and type {self.dtype.code}")
        return np.frombuffer(_as_bytes(self.data), self.dtype.code)


_STAND_INS: dict[str, Any] = {
    "numpy dtype": _Dtype,
    "numpy ndarray": None,
    "numpy.core.multiarray _reconstruct": lambda *_: _Array(),
    "numpy.core.multiarray scalar": lambda dtype, data: _Array(data, dtype).values()[0].item(),
    "numpy.core.numeric _frombuffer": _Array,
    "_codecs encode": lambda text, _: _as_bytes(text),
    **{
        f"{module} {name}": lambda data=b"", *_: _as_bytes(data)
        for module in ("builtins", "__builtin__")
        for name in ("bytes", "bytearray")
    },
}


class _InertUnpickler(pickle.Unpickler):
    """Imports nothing: the few names that packs use get stand-ins, which only hold data."""

    def find_class(self, module: str, name: str) -> Any:
        key = f"{module.replace('numpy._core', 'numpy.core')} {name}"
        if key not in _STAND_INS:
            raise ValueError(f"it calls for {module}.{name}, which dfr does not run")
        # A new function each time, as a pickle can set attributes on whatever it is given.
        return lambda *arguments: _STAND_INS[key](*arguments)


def _image_bytes(image: Any) -> bytes:
    return image.values().tobytes() if isinstance(image, _Array) else _as_bytes(image)


def _verdicts(verdicts: Any) -> np.ndarray:
    values = verdicts.values() if isinstance(verdicts, _Array) else verdicts
    if not all(value in (0, 1) for value in values):
        raise ValueError("its second list holds more than True and False")
    return np.array(values, bool)
