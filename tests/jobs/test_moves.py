"""A photo is one row, wherever it goes."""

import shutil
import tarfile

import numpy as np
import pandas as pd
import pytest
from store_support import files_of, statuses

import dfr
from dfr.errors import DfrError

PHOTO = "synthetic-001/00_yaw-30.jpg"


@pytest.fixture
def store(own_run, photos, extracted):
    dfr.extract(photos, own_run)
    return own_run


def labels(dataset):
    return {
        path: subject
        for path, subject in zip(dataset.path.values, dataset.subject.values, strict=True)
        if path
    }


def test_moved_files_keep_their_rows_and_take_their_new_labels(store, photos, extracted):
    before = dfr.open(store).load()
    (photos / "synthetic-002").rename(photos / "ann")
    (photos / PHOTO).rename(photos / "synthetic-003/renamed.jpg")
    after = dfr.extract(photos, store)
    assert not extracted
    assert (after.path.values[0], after.subject.values[0]) == ("synthetic-003/renamed.jpg", "synthetic-003")
    assert after.subject.values[5:10].tolist() == ["ann"] * 5
    np.testing.assert_array_equal(after.signature_face, before.signature_face)


def test_a_folder_that_takes_the_name_of_another_counts_once(store, photos):
    (photos / "synthetic-001").rename(photos / "ann")
    (photos / "synthetic-002").rename(photos / "synthetic-001")
    found = labels(dfr.extract(photos, store))
    assert sorted(found) == sorted(file.relative_to(photos).as_posix() for file in photos.glob("*/*.jpg"))


def test_a_file_that_moves_to_another_source_counts_once(store, photos, tmp_path):
    (day2 := tmp_path / "day2/ann").mkdir(parents=True)
    (photos / PHOTO).rename(day2 / "1.jpg")
    found = labels(dfr.extract(day2.parent, store, add_source=True))
    assert (len(found), found["ann/1.jpg"]) == (30, "ann")


def test_a_report_names_vanished_files_until_they_are_back(store, photos, tmp_path):
    (photos / PHOTO).rename(tmp_path / "away")
    dfr.extract(photos, store)
    assert PHOTO in repr(dfr.evaluate(store)) and dfr.info(store).facts["vanished"] == 1
    (tmp_path / "away").rename(photos / PHOTO)
    assert dfr.info(dfr.extract(photos, store)).facts["vanished"] == 0


@pytest.mark.parametrize("new_photos", [0, 5])
def test_a_source_with_one_photo_in_common_is_another_source(store, photos, tmp_path, new_photos):
    (day2 := tmp_path / "day2" / PHOTO).parent.mkdir(parents=True)
    shutil.copy(photos / PHOTO, day2)
    for number in range(new_photos):
        day2.with_name(f"{number}.jpg").write_bytes(day2.read_bytes() + bytes(number + 1))
    with pytest.raises(DfrError, match="--add-source"):
        dfr.extract(tmp_path / "day2", store, prune=True)
    after = dfr.extract(tmp_path / "day2", store, add_source=True, prune=True)
    assert after.source_index.values.tolist() == [0] * 30 + [1] * (1 + new_photos)
    assert dfr.info(after).facts["statuses"] == {"ok": 31 + new_photos}
    with pytest.raises(DfrError, match="could be"):
        dfr.forget(store, path=PHOTO)


def test_an_added_manifest_that_shares_a_file_prunes_nothing(store, photos):
    pd.DataFrame({"path": [PHOTO], "subject": "ann"}).to_csv(photos / "other.csv", index=False)
    with pytest.raises(DfrError, match="List each photo once"):
        dfr.extract(photos / "other.csv", store, add_source=True, prune=True)
    assert list(statuses(dfr.open(store)).values()) == ["ok"] * 30


@pytest.mark.parametrize(
    "erased", [{"subject": "synthetic-001"}, {"path": "00.jpg"}], ids=["person", "photo"]
)
@pytest.mark.parametrize("packed", [False, True], ids=["files", "shard"])
def test_photos_that_take_the_places_of_erased_ones_keep_their_rows(photos, tmp_path, erased, packed):
    def number(files):
        shutil.rmtree(folder := tmp_path / "numbered", ignore_errors=True)
        folder.mkdir()
        table = pd.DataFrame({"path": [f"{n:02}.jpg" for n in range(len(files))]})
        table["subject"] = [file.parent.name for file in files]
        table.to_csv(folder / "manifest.csv", index=False)
        with tarfile.open(folder / "all.tar", "w") as shard:
            for file, (path, subject) in zip(files, table.values, strict=True):
                shard.add(shutil.copy(file, folder / path), path)
                (label := folder / f"{path[:2]}.cls").write_text(subject)
                shard.add(label, label.name)
        return dfr.extract(folder / ("all.tar" if packed else "manifest.csv"), tmp_path / "s.zarr")

    files = sorted(photos.glob("*/*.jpg"))[2:9]
    number(files)
    gone = len(
        dfr.forget(
            tmp_path / "s.zarr",
            **{by: "all.tar/" * (packed and by == "path") + name for by, name in erased.items()},
        ).rows
    )
    assert sorted(labels(number(files[gone:])).values()) == [file.parent.name for file in files[gone:]]


def test_one_manifest_over_two_sources_is_refused(photos, tmp_path):
    dfr.extract([photos / "synthetic-001", photos / "synthetic-002"], store := tmp_path / "s.zarr")
    before = files_of(store)
    with pytest.raises(DfrError, match="would count twice"):
        dfr.extract(photos / "manifest.csv", store)
    assert files_of(store) == before
