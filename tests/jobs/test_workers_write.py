"""On a cluster the workers write the signatures, and one that outlives its job can change nothing."""

import threading

import pytest
from store_support import decoded, files_of
from support import wait_until

import dfr
from dfr import locations
from dfr.errors import DfrError
from dfr.jobs.extract import job, schedule, task
from dfr.jobs.extract.commit import Committer
from dfr.store import schema, staging
from dfr.store.reading import Store


@pytest.fixture(autouse=True)
def blocks_of_eight(monkeypatch):
    monkeypatch.setattr(schema, "_BLOCK_ROWS", 8)


@pytest.fixture(scope="module")
def on_threads(rendered, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schema, "_BLOCK_ROWS", 8)
        dfr.extract(rendered, store := tmp_path_factory.mktemp("threads") / "s.zarr", workers=1)
    return files_of(store)


@pytest.fixture
def returned(monkeypatch):
    """The rows whose signatures came back to the driver."""
    rows, add = [], Committer.add

    def counting(self, batch):
        rows.extend(batch.rows if "signature_face" in batch.columns else ())
        add(self, batch)

    monkeypatch.setattr(Committer, "add", counting)
    return rows


def test_no_signature_passes_through_the_driver(client, rendered, tmp_path, on_threads, returned):
    dfr.extract(rendered, tmp_path / "s.zarr")
    assert not returned
    assert files_of(tmp_path / "s.zarr") == on_threads


def test_a_block_that_is_begun_keeps_its_rows(client, rendered, tmp_path, returned):
    first = dfr.extract(rendered, tmp_path / "s.zarr", limit=3).load()
    whole = dfr.extract(rendered, tmp_path / "s.zarr")
    assert sorted(returned) == list(range(8))
    assert whole.isel(image=slice(3)).equals(first) and whole.signature_face_weight.any("patch_face").all()


def test_workers_that_cannot_write_return_their_rows(
    client, rendered, tmp_path, on_threads, returned, monkeypatch
):
    monkeypatch.setattr(staging.Staging, "put", lambda self, data: data)
    dfr.extract(rendered, tmp_path / "s.zarr")
    assert sorted(returned) == list(range(30))
    assert files_of(tmp_path / "s.zarr") == on_threads


def test_a_block_that_takes_too_long_is_finished_in_parts(client, rendered, tmp_path, returned, monkeypatch):
    monkeypatch.setattr(task, "TOGETHER", 4)
    monkeypatch.setattr(schedule, "Task", lambda rows, items=None, seconds=0: task.Task(rows, items, 0))
    assert (dfr.extract(rendered, tmp_path / "s.zarr").status == 1).all()
    assert sorted(returned) == list(range(30))


def test_a_stopped_worker_that_wakes_after_forget_changes_nothing(client, rendered, tmp_path, monkeypatch):
    store, asleep, wake, woke = tmp_path / "out/s.zarr", threading.Event(), threading.Event(), []

    def sleep_before_writing(output, batch, staged=task._staged):
        asleep.set()
        wake.wait(300)
        woke.append(staged(output, batch))
        return woke[-1]

    def die_once_it_sleeps(self):
        if asleep.is_set():
            raise DfrError("the driver is killed")

    with monkeypatch.context() as patch:
        patch.setattr(task, "_staged", sleep_before_writing)
        patch.setattr("dfr.execution.cluster._Cluster._check_stall", die_once_it_sleeps)
        patch.setattr(staging, "discard_staging", lambda _: None)  # as after kill -9
        with pytest.raises(DfrError, match="killed"):
            dfr.extract(rendered, store)
    assert list(store.glob(".*.staging"))
    dfr.forget(store, subject="synthetic-001")
    before = files_of(store.parent)
    wake.set()
    wait_until(lambda: woke)
    assert all(isinstance(chunk, bytes) for chunk in woke[0].chunks.values())
    assert files_of(store.parent) == before and b"synthetic-001" not in decoded(store.parent)


def test_the_workers_check_a_store_before_it_is_resumed(client, rendered, tmp_path, monkeypatch):
    dfr.extract(rendered, store := tmp_path / "s.zarr")
    (store / "signature_face/c/1/0/0").write_bytes(b"damaged")
    read, fetch = [], Store._fetch

    def recording(self, name, rows):
        read.extend([name] * (self.__class__ is not Store))
        return fetch(self, name, rows)

    monkeypatch.setattr(job, "_CHUNKS_PER_CHECK", 16)
    monkeypatch.setattr(Store, "_fetch", recording)
    monkeypatch.setattr(job, "warn_if_aligned", lambda *_: None)  # it looks at a few of the new rows
    dfr.extract(rendered, store)
    assert (read.count("signature_face"), read.count("landmarks")) == (1, 0)
    assert dfr.check(store).ok


def test_workers_write_tiles_and_exported_files(rendered_run, tmp_path, monkeypatch):
    written, write_bytes = [], locations.write_bytes
    monkeypatch.setattr(
        locations, "write_bytes", lambda at, *a, **k: written.append(at) or write_bytes(at, *a, **k)
    )
    assert dfr.match(rendered_run, out=tmp_path / "m.zarr", dense=True).score.count() == 30 * 29
    assert len(dfr.export("crops", rendered_run, tmp_path / "crops", limit=3)) == 4
    assert not [at for at in written if "score/c" in at or at.endswith(".png")]
    assert not list(tmp_path.rglob("*.staging"))
