import shutil
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from distributed import Client
from matching_support import random_store
from numpy.testing import assert_array_equal

import dfr
from dfr.errors import DfrError
from dfr.jobs.match import job as match
from dfr.jobs.match import plan as match_plan
from dfr.jobs.match.plan import Plan
from dfr.store.lock import writer_lock
from dfr.store.matches import ResultWriter, erase_rows
from dfr.store.writing import Writer

TASKS = 10  # four blocks, each pair of them once
KINDS = pytest.mark.parametrize("dense", [False, True], ids=["top-k", "dense"])
DIE_AT_A_CHECKPOINT = """
import os, sys, dfr
from dfr.jobs.match import job as match, plan as match_plan
from dfr.store.matches import ResultWriter
match_plan.BLOCK_FACES, match.CHECKPOINT_SECONDS, match.CHECKPOINT_SHARE = 8, 0, 1e9
save = ResultWriter.save_checkpoint
ResultWriter.save_checkpoint = lambda self, **a: os._exit(9) if a["done"].sum() == 7 else save(self, **a)
dfr.match(sys.argv[1], out=sys.argv[2], dense=sys.argv[3] == "True")
"""


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(match_plan, "BLOCK_FACES", 8)
    return random_store(tmp_path / "run" / "signatures.zarr", 30)[0].url


@pytest.fixture
def loaded(monkeypatch):
    """The tasks that have been computed."""
    tasks, load = [], Plan.load
    monkeypatch.setattr(Plan, "load", lambda plan, task: tasks.append(task) or load(plan, task))
    return tasks


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def erase_in_store(url, rows):
    with writer_lock(url) as lock:
        writer = Writer(url, lock)
        state = writer.state
        writer.erase(np.array(rows))
        writer.finish()
    return state


@KINDS
def test_a_killed_job_keeps_its_blocks_and_ends_identical(store, tmp_path, loaded, dense):
    out = tmp_path / "killed"
    assert subprocess.run([sys.executable, "-c", DIE_AT_A_CHECKPOINT, store, out, str(dense)]).returncode == 9
    with pytest.raises(DfrError, match="unfinished"):
        dfr.open_matches(out)
    assert not xr.open_zarr(out).variables
    dfr.match(store, out=out, dense=dense)
    assert len(loaded) == TASKS - 6
    dfr.match(store, out=tmp_path / "calm", dense=dense)
    assert files(out) == files(tmp_path / "calm")


@KINDS
@pytest.mark.parametrize("fault", [KeyboardInterrupt, OSError])
def test_a_job_stopped_at_any_write_ends_identical(store, tmp_path, monkeypatch, dense, fault):
    monkeypatch.setattr(match_plan, "BLOCK_FACES", 16)
    monkeypatch.setattr(match, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(match, "CHECKPOINT_SHARE", 1e9)
    dfr.match(store, out=tmp_path / "calm", dense=dense)
    writes_left = [0]

    def failing(method):
        def call(*args, **kwargs):
            writes_left[0] -= 1
            # Ctrl-C strikes once, and a full disk stays full.
            if writes_left[0] == -1 or (writes_left[0] < 0 and fault is OSError):
                raise fault
            return method(*args, **kwargs)

        return call

    for name in ("write", "commit_chunks", "commit", "save_checkpoint", "tidy"):
        monkeypatch.setattr(ResultWriter, name, failing(getattr(ResultWriter, name)))
    for step in range(0, 12, 1 if fault is OSError else 7):
        writes_left[0] = step
        with pytest.raises(fault):
            dfr.match(store, out=tmp_path / f"at{step}", dense=dense)
        writes_left[0] = 1000
        dfr.match(store, out=tmp_path / f"at{step}", dense=dense)
        assert files(tmp_path / f"at{step}") == files(tmp_path / "calm")


@KINDS
@pytest.mark.parametrize("damage", ["missing", "flipped"])
def test_a_damaged_chunk_is_an_error_and_matching_repairs_it(store, tmp_path, loaded, dense, damage):
    out = tmp_path / "result"
    dfr.match(store, out=out, dense=dense)
    whole, chunk = files(out), out / "score" / "c" / "0" / "0"
    if damage == "missing":
        chunk.unlink()
    else:
        data = bytearray(chunk.read_bytes())
        data[len(data) // 2] ^= 1
        chunk.write_bytes(data)
    with pytest.raises(DfrError, match="damaged"):
        dfr.open_matches(out).load()
    dfr.match(store, out=out, dense=dense)
    assert files(out) == whole
    assert len(loaded) == TASKS + (1 if dense else TASKS)


def test_a_stale_result_is_refused_and_redone_but_a_moved_one_is_not(store, tmp_path, loaded):
    dfr.match(store, out=tmp_path / "run" / "matches.zarr")
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    assert (dfr.match(moved, out=moved / "matches.zarr")["index"] == 7).any()
    assert len(loaded) == TASKS
    erase_in_store(str(moved.resolve() / "signatures.zarr"), [7])
    with pytest.raises(DfrError, match="stale"):
        dfr.open_matches(moved)
    assert not (dfr.match(moved, out=moved / "matches.zarr")["index"] == 7).any()


def test_erasing_blanks_rows_as_probes_and_as_neighbours(store, tmp_path):
    top, dense = (
        dfr.match(store, out=tmp_path / name, dense=name == "dense").load() for name in ("top", "dense")
    )
    other, _ = random_store(tmp_path / "other", 12, seed=5)
    dfr.match(other, out=tmp_path / "unrelated")
    unrelated = files(tmp_path / "unrelated")
    (tmp_path / "top" / "progress.npz.1.partial").write_text("left by a kill")
    state = erase_in_store(store, [2, 9])
    for name in ("top", "dense", "unrelated"):
        erase_rows(tmp_path / name, store, np.array([2, 9]), state_before=state)

    expected = dense["score"].values
    expected[[2, 9]] = expected[:, [2, 9]] = np.nan
    assert_array_equal(dfr.open_matches(tmp_path / "dense")["score"], expected)
    after = dfr.open_matches(tmp_path / "top").load()
    for row, (old, new) in enumerate(zip(top["index"].values, after["index"].values, strict=True)):
        assert list(new[new >= 0]) == [n for n in old if n not in (-1, 2, 9) and row not in (2, 9)]
    assert_array_equal(after["score"].isnull(), after["index"] < 0)
    assert not list((tmp_path / "top").glob("*.partial"))
    assert files(tmp_path / "unrelated") == unrelated
    assert (dfr.match(store, out=tmp_path / "top")["index"][0] >= 0).all()


def test_the_callers_dask_client_does_the_work(store, tmp_path):
    dfr.match(store, out=tmp_path / "threads")
    with Client(
        processes=False,
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address=None,
    ) as client:
        dfr.match(store, out=tmp_path / "cluster")
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= TASKS
    assert files(tmp_path / "cluster") == files(tmp_path / "threads")
