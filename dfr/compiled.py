"""The one way that dfr compiles a function with numba, and the cache that keeps the result."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from numbers import Number
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

CPU_FEATURES = set(cpu_target.target_context.codegen().magic_tuple()[2].split(","))


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` without the GIL, cached on disk wherever a cache folder can be written."""
    if function is None:
        return lambda function: compiled(function, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    kernel = numba.njit(**options)(function)
    # These mean that no folder can be written, or that there is no source file.
    with suppress(RuntimeError, OSError):
        kernel._cache = _KernelCache(function, options)
    return kernel


def start_numba() -> None:
    """All that a cached kernel needs. numba itself would ready its whole compiler, in a third of a second."""
    with global_compiler_lock:
        rtsys.initialize(cpu_target.target_context)


class _KernelCache(FunctionCache):
    """Unlike numba's own, it notices changes in other files, and a failing disk costs only time."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function)
        parts = [*_constant(tuple(options.items())), *_compiled_in(function.__globals__, set())]
        digest = hashlib.sha256(b"\0".join(parts)).hexdigest()[:16]
        # numba saves its index before the code. Were names reused, a full disk would revive the old code.
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}-{digest}", digest)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        start_numba()
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # a damaged pickle raises many kinds
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception as error:
            _warn_once(getattr(error, "strerror", None) or str(error))


@cache
def _warn_once(cause: str) -> None:
    logging.getLogger("dfr").warning(
        "Compiled code cannot be cached (%s), so dfr starts slowly. Set NUMBA_CACHE_DIR to another folder.",
        cause,
    )


def _compiled_in(names: dict[str, Any], seen: set[str]) -> Iterator[bytes]:
    """What can end up in a module's kernels: its source, its constants, and the kernels that it imports."""
    file = names.get("__file__", "")
    if file in seen:
        return
    seen.add(file)
    yield Path(file).read_bytes()
    package = names["__name__"].partition(".")[0]
    for name, value in list(names.items()):
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
            yield from _compiled_in(value.__wrapped__.__globals__, seen)
        elif isinstance(value, ModuleType) and value.__name__.startswith(f"{package}."):
            yield from _compiled_in(vars(value), seen)
        elif not name.startswith("__"):
            yield from _constant(value)


def _constant(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, Number | str | np.generic):
        yield repr(value).encode()
    elif isinstance(value, tuple):
        yield b"(%b)" % b",".join(part for item in value for part in _constant(item))
    elif isinstance(value, set):
        yield from sorted(part for item in value for part in _constant(item))
