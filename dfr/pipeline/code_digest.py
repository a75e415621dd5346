"""A digest of the user's code, which an edit changes and a new session does not."""

import hashlib
import inspect
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from dfr.errors import DfrError

# Per module: its spec, which a reload replaces, and the source that it had under that spec.
_first_seen: dict[str, tuple[Any, bytes]] = {}


def code_digest(function: Any, name: str | None) -> bytes:
    """`name` is the `module:function` that led to it, if any. Whole modules count, for their helpers."""
    layers = list(_layers(function))
    modules = {getattr(layer, "__module__", "") for layer in layers} | {(name or "").partition(":")[0]}
    digest = hashlib.sha256(b"".join(map(_source, sorted(filter(None, modules)))))
    if name is None:
        from dask.tokenize import tokenize

        # A notebook's code has no file, and a callable may carry values of its own.
        digest.update(tokenize(*map(_state, layers)).encode())
    return digest.digest()


def _layers(function: Any) -> Iterator[Any]:
    yield function
    if isinstance(function, partial):
        yield from _layers(function.func)
    elif inspect.ismethod(function):
        yield from (function.__func__, function.__self__, type(function.__self__))
    elif not (inspect.isroutine(function) or inspect.isclass(function)):
        yield type(function)


def _state(layer: Any) -> Any:
    if isinstance(layer, partial):
        return layer.args, layer.keywords
    if inspect.ismethod(layer):
        return None
    if inspect.isclass(layer):
        # A class's own pickle differs in every session.
        members = (item for base in layer.__mro__[:-1] for item in vars(base).items())
        return [(name, value) for name, value in members if inspect.isfunction(value) or name[0] != "_"]
    return layer if inspect.isroutine(layer) else getattr(layer, "__dict__", None)


def _source(name: str) -> bytes:
    module = sys.modules.get(name)
    file = getattr(module, "__file__", None)
    if module is None or file is None or name in sys.stdlib_module_names:
        return b""
    source = Path(file).read_bytes()
    if name in _first_seen and _first_seen[name][0] is module.__spec__ and _first_seen[name][1] != source:
        raise DfrError(f"{file} has changed since it was imported. Reload the module, or restart Python.")
    _first_seen[name] = module.__spec__, source
    return source
