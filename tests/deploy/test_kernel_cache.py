"""Compiled code is reused until something in it changes, and a failing cache costs only time."""

import errno
import importlib
import sys

import pytest
from numba.core.caching import IndexDataCacheFile

from dfr import compiled

KERNEL = """
from dfr.compiled import compiled
from kernels import dotted
from kernels.constants import OFFSET
from kernels.inner import inner
from kernels.unrelated import helper

@compiled(fastmath={"contract", "reassoc"})
def outer():
    return inner() + OFFSET + dotted.OFFSET
"""
INTRINSIC = """
from numba import types
from numba.extending import intrinsic

@intrinsic
def inner(context):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 100)
"""
FILES = {"outer": KERNEL, "inner": INTRINSIC, "constants": "OFFSET = 10", "dotted": "OFFSET = 1"}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Writes some files of a package and imports it anew. Gives the kernel's result and its cache hits."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "kernels").mkdir()

    def run(**files):
        for name, source in files.items():
            (tmp_path / "kernels" / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        kernel = importlib.import_module("kernels.outer").outer
        outcome = kernel(), kernel.stats.cache_hits.total()
        for name in [name for name in sys.modules if name.partition(".")[0] == "kernels"]:
            del sys.modules[name]
        return outcome

    assert run(**FILES, unrelated="def helper(): ...") == (111, 0)
    return run


def test_only_a_change_in_what_was_compiled_compiles_again(start):
    assert start() == (111, 1)
    assert start(unrelated="def helper(): return 1", constants="OFFSET = 10  # as before") == (111, 1)
    assert start(inner=INTRINSIC.replace("100", "200")) == (211, 0)
    assert start(constants="OFFSET = 20") == (221, 0)
    assert start(dotted="OFFSET = 2") == (222, 0)


@pytest.mark.parametrize("failing", ["_save_index", "_save_data"])
def test_a_full_disk_neither_fails_nor_revives_old_code(start, monkeypatch, caplog, failing):
    def full(*_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    compiled._warn_once.cache_clear()
    monkeypatch.setattr(IndexDataCacheFile, failing, full)
    assert start(outer=KERNEL.replace("inner() +", "inner() -")) == start() == (91, 0)
    assert caplog.text.count("Disk quota exceeded") == 1


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_damaged_cache_is_replaced(start, tmp_path, pattern):
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(file.read_bytes()[:40])
    assert [start(), start()] == [(111, 0), (111, 1)]
