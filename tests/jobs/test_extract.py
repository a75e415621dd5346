"""Extraction over sources that keep changing."""

import os
import shutil
import stat
import sys

import numpy as np
import pandas as pd
import pytest
from store_support import assert_same_rows, files_of, plain, statuses

import dfr
from dfr.datasets import photos as photo_files
from dfr.errors import DfrError, UsageError
from dfr.store.lock import writer_lock
from dfr.store.reading import Store

FIRST, SECOND = "synthetic-001/02_yaw+00.jpg", "synthetic-002/02_yaw+00.jpg"


@pytest.fixture
def store(own_run, photos, extracted):
    """A store of `photos/manifest.csv`."""
    dfr.extract(photos / "manifest.csv", own_run)
    assert not extracted  # the source has only moved
    return own_run / "signatures.zarr"


def edit(photos, change, out="manifest.csv"):
    change(pd.read_csv(photos / "manifest.csv", dtype=str)).to_csv(photos / out, index=False)
    return photos / out


def row(dataset, path):
    return dataset.isel(image=list(dataset.path.values).index(path))


def signature(dataset):
    return next(values for name, values in dataset.items() if name.startswith("signature")).values


def test_plain_xarray_reads_the_same_store(rendered_run):
    ours, theirs = dfr.open(rendered_run), plain(rendered_run / "signatures.zarr")
    assert set(ours) == set(theirs)
    for name in ours:
        np.testing.assert_array_equal(ours[name], theirs[name])
    assert theirs.status.flag_meanings.split()[:3] == ["pending", "ok", "no_face"]
    assert (theirs.path.values[2], theirs.subject.values[2], theirs.label_yaw.values[0]) == (
        FIRST,
        "synthetic-001",
        -30,
    )
    assert np.abs(theirs.yaw - theirs.label_yaw).mean() < 6


def test_a_rerun_reads_and_writes_nothing(store, photos, monkeypatch):
    times = {path: path.stat().st_mtime_ns for path in store.rglob("*")}
    monkeypatch.setattr(photo_files, "read_span", None)
    dfr.extract(photos / "manifest.csv", store)
    assert {path: path.stat().st_mtime_ns for path in store.rglob("*")} == times


def test_new_files_are_appended_and_changed_ones_redone(store, photos, extracted):
    before = dfr.open(store).load()
    times = (photos / FIRST).stat()
    shutil.copy(photos / SECOND, photos / FIRST)
    os.utime(photos / FIRST, ns=(times.st_atime_ns, times.st_mtime_ns))
    shutil.copy(photos / SECOND, photos / "a.jpg")
    after = dfr.extract(photos, store)
    assert len(extracted) == 2
    assert list(after.path.values) == [*before.path.values, "a.jpg"]
    for path in (FIRST, "a.jpg"):
        np.testing.assert_array_equal(signature(row(after, path)), signature(row(before, SECOND)))
    with pytest.raises(DfrError, match=r"stale|earlier state"):
        dfr.open_matches(store.parent)
    assert dfr.info(store).facts["matches"] == "stale"


def test_a_read_that_failed_is_retried(photos, tmp_path, monkeypatch, rendered_run):
    def flaky(root, path, *place):
        if path == FIRST:
            raise OSError(5, "Input/output error")
        return read_span(root, path, *place)

    read_span = photo_files.read_photo
    (photos / SECOND).rename(tmp_path / "away")
    with monkeypatch.context() as patch:
        patch.setattr(photo_files, "read_span", flaky)
        first = dfr.extract(photos / "manifest.csv", tmp_path / "s.zarr")
        assert (statuses(first)[FIRST], statuses(first)[SECOND]) == ("unreadable", "missing")
        assert dfr.extract(photos / "manifest.csv", tmp_path / "s.zarr").attrs == first.attrs
    (tmp_path / "away").rename(photos / SECOND)
    dfr.extract(photos / "manifest.csv", tmp_path / "s.zarr")
    assert_same_rows(tmp_path / "s.zarr", rendered_run / "signatures.zarr")


def test_vanished_files_are_kept_until_pruned(store, photos, caplog):
    (photos / FIRST).unlink()
    manifest = edit(photos, lambda table: table[table.path != SECOND])
    assert set(statuses(dfr.extract(manifest, store)).values()) == {"ok"}
    assert f"2 files vanished from the source: {FIRST}, {SECOND}" in caplog.text
    pruned = dfr.extract(manifest, store, prune=True)
    assert (pruned.sizes["image"], statuses(pruned)[FIRST], statuses(pruned)[""]) == (30, "missing", "erased")
    assert not signature(plain(store))[[2, 7]].any()


def test_relabelling_never_extracts(store, photos, extracted):
    def relabel(table):
        table.loc[2, "subject"] = "007"
        return table.assign(age=range(30), status="new", camera="05_1").drop(columns="roll").iloc[::-1]

    before = dfr.open(store).load()
    after = dfr.extract(edit(photos, relabel), store)
    assert not extracted
    assert list(after.path.values) == list(before.path.values)
    first = row(after, FIRST)
    assert [first[name].item() for name in ("subject", "age", "label_status", "camera")] == [
        "007",
        2,
        "new",
        "05_1",
    ]
    assert "label_roll" not in after
    assert not (store / "label_roll").exists()
    assert after.attrs["state"] != before.attrs["state"]

    after = dfr.extract(edit(photos, lambda table: table.assign(age="adult").iloc[:-1]), store)
    assert list(after.age.values[:2]) == ["0", "adult"]


def test_a_manifest_elsewhere_takes_over(store, photos, extracted, tmp_path):
    curated = edit(
        photos, lambda table: table.assign(path="photos/" + table.path, subject="x")[1:], "../c.csv"
    )
    after = dfr.extract(curated, store)
    assert (after.sizes["image"], len(extracted), after.subject.values[1]) == (30, 0, "x")
    assert Store(store).photo(0) == (photos / "synthetic-001/00_yaw-30.jpg").read_bytes()


def test_a_box_or_landmarks_count_as_a_change(store, photos, extracted):
    known = dfr.open(store).load()
    cells = {name: " ".join(map(str, known[name][2].values.ravel())) for name in ("box", "landmarks")}

    def supply(table):
        table.loc[2, "landmarks"], table.loc[3, "box"], table.loc[4, "box"] = (
            cells["landmarks"],
            cells["box"],
            "1 2 3",
        )
        return table

    after = dfr.extract(edit(photos, supply), store)
    assert sorted(annotation.box is None for annotation in extracted) == [False, True]
    assert list(statuses(after).values())[2:5] == ["ok", "ok", "invalid_landmarks"]
    dfr.extract(photos / "manifest.csv", store)
    assert len(extracted) == 2


def test_where_and_limit_choose_what_is_extracted(rendered, tmp_path):
    trial = dfr.extract(rendered, tmp_path / "s.zarr", where="yaw == 0", limit=2)
    assert list(trial.path.values) == [FIRST, SECOND]
    assert dfr.extract(rendered, tmp_path / "s.zarr", limit=4, prune=True).sizes["image"] == 5
    with pytest.raises(DfrError, match="No image"):
        dfr.extract(rendered, tmp_path / "s.zarr", where="yaw > 90")


def test_several_sources(photos, tmp_path, extracted):
    one, two, store = photos / "synthetic-001", photos / "synthetic-002", tmp_path / "s.zarr"
    dfr.extract(one, store)
    with pytest.raises(DfrError, match="holds other photos"):  # though their names are the same
        dfr.extract(two, store)
    assert dfr.extract(two, store, add_source=True).source_index.values.tolist() == [0] * 5 + [1] * 5
    dfr.extract([two.rename(tmp_path / "moved"), one], store, prune=True)
    assert len(extracted) == 10
    assert Store(store).photo(7) == (tmp_path / "moved/02_yaw+00.jpg").read_bytes()
    with pytest.raises(UsageError, match="two of the sources"):
        dfr.extract([photos, one], tmp_path / "twice.zarr")


def test_upgrade_keeps_labels_and_erasures(store, photos, tmp_path):
    manifest = photos / "manifest.csv"
    dfr.forget(store, subject="synthetic-006")
    before = files_of(store)
    with pytest.raises(DfrError, match="--upgrade"):
        dfr.extract(manifest, store, pipeline="prfs-lbp")
    (photos / FIRST).rename(tmp_path / "away")
    with pytest.raises(DfrError, match="1 vanished file"):
        dfr.extract(manifest, store, pipeline="prfs-lbp", upgrade=True)
    assert files_of(store) == before

    (tmp_path / "away").rename(photos / FIRST)
    upgraded = dfr.extract(manifest, store, pipeline="prfs-lbp", upgrade=True)
    fresh = dfr.extract(manifest, tmp_path / "fresh.zarr", pipeline="prfs-lbp", limit=25)
    assert upgraded.isel(image=slice(25)).drop_vars("file_stamp").equals(fresh.drop_vars("file_stamp"))
    assert (upgraded.status[25:] == 11).all()
    assert set(files_of(store)) == set(files_of(tmp_path / "fresh.zarr"))
    assert dfr.extract(manifest, store, upgrade=True).attrs["pipeline"]["name"] == "prfs-lbp"


def test_a_second_writer_is_refused(store, photos):
    with writer_lock(str(store)):
        for write in (lambda: dfr.extract(photos, store), lambda: dfr.forget(store, subject="synthetic-001")):
            with pytest.raises(DfrError, match="Another dfr job"):
                write()
        assert dfr.open(store).yaw.notnull().all()


@pytest.mark.parametrize("verb", ["extract", "run", "demo"])
@pytest.mark.parametrize("out", ["photos", "photos/manifest.csv", "run/matches.zarr"])
def test_other_content_is_never_overwritten(own_run, photos, tmp_path, verb, out):
    (photos / "notes.txt").write_text("mine")
    before = files_of(tmp_path)
    with pytest.raises(DfrError, match="will not overwrite"):
        getattr(dfr, verb)(*[photos] * (verb != "demo"), tmp_path / out)
    assert files_of(tmp_path) == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_stores_are_private_unless_shared(rendered, rendered_run, tmp_path):
    dfr.extract(rendered, tmp_path / "s.zarr", limit=1, shared=True)
    (tmp_path / "usual").mkdir()
    folders = rendered_run, rendered_run / "signatures.zarr", tmp_path / "s.zarr", tmp_path / "usual"
    modes = [stat.S_IMODE(folder.stat().st_mode) for folder in folders]
    assert modes[:3] == [0o700, 0o700, modes[3]]


def test_a_pipeline_that_always_fails_stops_the_job(rendered, tmp_path, monkeypatch):
    monkeypatch.setattr("dfr.pipeline.extractor.Extractor.extract_batch", lambda *_: 1 / 0)
    with pytest.raises(DfrError, match="fails on every image: ZeroDivisionError"):
        dfr.extract(rendered, tmp_path / "s.zarr")
    assert dfr.info(tmp_path / "s.zarr").facts["statuses"] == {"pending": 30}


def test_a_store_remembers_its_source_and_pattern(photos, tmp_path, cli):
    store = tmp_path / "s.zarr"
    before = dfr.extract(photos, store, pattern="{subject}/{take}_yaw{yaw}", limit=2).load()
    cli("extract", photos.rename(tmp_path / "moved"), "--out", store, "--limit", 2)
    cli("extract", "--out", store, "--limit", 2)
    assert dfr.open(store).label_yaw.values.tolist() == before.label_yaw.values.tolist() == [-30, -15]
    assert "Name the photos" in cli("extract", "--out", tmp_path / "new.zarr", status=2).err


def test_files_that_cannot_be_looked_at_are_not_pruned(store, photos, monkeypatch):
    def denying(function, name):
        def call(location):
            if name in str(location):
                raise PermissionError(13, "Permission denied")
            return function(location)

        return call

    monkeypatch.setattr(os, "scandir", denying(os.scandir, "synthetic-001"))
    monkeypatch.setattr(photo_files, "size_and_etag", denying(photo_files.size_and_etag, "synthetic-002"))
    after = dfr.extract(photos, store, prune=True)
    assert dfr.info(after).facts["statuses"] == {"ok": 30}


def test_a_job_that_cannot_fit_is_refused(rendered, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(DfrError, match=r"need .* 1.0 kB free"):
        dfr.extract(rendered, tmp_path / "s.zarr")
