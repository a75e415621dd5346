"""The one way that dfr compiles a function with numba."""

from collections.abc import Callable
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target


def compiled(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` without the GIL, cached on disk wherever a cache folder can be written."""
    if function is None:
        return lambda function: compiled(function, **options)
    options = {"nogil": True, "error_model": "numpy", **options}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # both the installation and the home folder are read-only
        return numba.njit(**options)(function)


def start_numba() -> None:
    """The imports, a third of a second, that numba otherwise makes when it loads its first kernel."""
    with global_compiler_lock:
        cpu_target.target_context.refresh()
