"""A writer stopped between any two of its writes leaves a store that reads right and can be finished."""

import errno
import random
import shutil
from itertools import pairwise

import numpy as np
import pytest
from store_support import files_of

import dfr
from dfr import locations
from dfr.jobs.extract import commit
from dfr.jobs.extract import job as extraction
from dfr.pipeline.extractor import Extractor
from dfr.status import Status
from dfr.store import schema
from dfr.store.reading import Store

SAMPLED_STEPS = 8


@pytest.fixture(autouse=True)
def small_and_quick(monkeypatch):
    """Several chunks and checkpoints in 30 rows, and one extractor for all the jobs."""
    monkeypatch.setattr(schema, "_BLOCK_ROWS", 8)
    monkeypatch.setattr(schema, "_COLUMN_ROWS", 16)
    monkeypatch.setattr(commit, "CHECKPOINT_SECONDS", (0, 0))
    pipeline = extraction.load_pipeline("default")
    monkeypatch.setattr(extraction, "load_pipeline", lambda *_, **__: pipeline)
    extractor = Extractor(pipeline)
    monkeypatch.setattr("dfr.pipeline.extractor.Extractor", lambda _: extractor)


def after_each_write(patch, action):
    write_bytes = locations.write_bytes
    patch.setattr(locations, "write_bytes", lambda *a, **k: (write_bytes(*a, **k), action()))


def states_during(job, store):
    """What the disk held after a seeded sample of the job's writes."""
    states = []
    with pytest.MonkeyPatch.context() as patch:
        after_each_write(patch, lambda: states.append(files_of(store)))
        job()
    telling = [state for before, state in pairwise(states) if before["zarr.json"] != state["zarr.json"]]
    chooser = random.Random(0)
    return chooser.sample(states, SAMPLED_STEPS) + chooser.sample(telling, min(len(telling), 4))


def restore(store, files):
    shutil.rmtree(store)
    for name, data in files.items():
        (store / name).parent.mkdir(parents=True, exist_ok=True)
        (store / name).write_bytes(data)


def whole_rows(store):
    opened = Store(store)
    arrays = [opened.read(name) for name in opened.variables if opened.role(name) is schema.Role.FACE]
    hashes = opened.read("content_hash")
    assert not any(part.weights.any() for part in opened.signatures(opened.status != Status.OK).values())
    return {
        (hashes[row], *(array[row].tobytes() for array in arrays))
        for row in np.flatnonzero(opened.status == Status.OK)
    }


def without_revision(files):
    return {name: data for name, data in files.items() if name != "zarr.json"}


@pytest.mark.parametrize("task", ["first extraction", "update", "forget"])
def test_a_kill_after_any_write(photos, tmp_path, task):
    store, before = tmp_path / "s.zarr", set()

    def job():
        if task == "forget":
            return dfr.forget(store, subject="synthetic-002")
        return dfr.extract(photos, store, prune=True, workers=1)

    if task != "first extraction":
        dfr.extract(photos, store, workers=1)
        before = whole_rows(store)
        shutil.copytree(photos / "synthetic-001", photos / "new")
        shutil.copy(photos / "synthetic-003/00_yaw-30.jpg", photos / "synthetic-004/02_yaw+00.jpg")
        (photos / "synthetic-005/02_yaw+00.jpg").unlink()
    states = states_during(job, store)
    files, state, after = files_of(store), Store(store).state, whole_rows(store)
    for left in states:
        restore(
            store,
            left | {"path/c/0.x.partial": b"synthetic-002"} if b'"state": ""' in left["zarr.json"] else left,
        )
        assert whole_rows(store) <= before | after
        assert dfr.check(store).ok
        job()
        assert without_revision(files_of(store)) == without_revision(files)
        assert Store(store).state == state


def test_a_full_disk_keeps_the_finished_rows(rendered, tmp_path, cli, monkeypatch):
    command = "extract", rendered, "--workers", 1, "--out"
    cli(*command, tmp_path / "calm.zarr")
    store = tmp_path / "s.zarr"

    def fill_up():
        if (store / "landmarks/c/2").exists():
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        after_each_write(patch, fill_up)
        assert "Free some space" in cli(*command, store, status=1).err
    assert 8 <= Store(store).counts()["ok"] < 30
    cli(*command, store)
    assert files_of(store) == files_of(tmp_path / "calm.zarr")


def test_a_reader_keeps_its_snapshot_or_is_stopped(photos, tmp_path):
    store = tmp_path / "s.zarr"
    early = dfr.extract(photos, store, limit=3, workers=1)
    full = dfr.extract(photos, store, workers=1)
    np.testing.assert_array_equal(early.yaw, full.yaw[:3])
    shutil.copy(photos / "synthetic-002/00_yaw-30.jpg", photos / "synthetic-001/00_yaw-30.jpg")
    dfr.extract(photos, store, workers=1)
    with pytest.raises(dfr.errors.DfrError, match="Open it again"):
        full.landmarks.load()
