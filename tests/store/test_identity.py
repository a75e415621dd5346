"""Finding rows by name, and the same photo in two stores."""

import numpy as np
import pandas as pd
import pytest
from store_support import store_of_paths
from support import dataset

import dfr
from dfr.datasets.photos import content_hash
from dfr.errors import DfrError
from dfr.store.identity import ABSENT, ERASED, Names, identities, locate, same_photos
from dfr.store.provenance import datasets_among
from dfr.store.reading import Store

DAYS = {"/data/day1": ["a/1.jpg", "a/2.jpg", "1.jpg"], "/data/day2": ["a/1.jpg", "b/9.png"]}


@pytest.fixture
def days(tmp_path):
    return store_of_paths(tmp_path / "s.zarr", DAYS)


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("day1/a/1.jpg", 0),
        ("day2/a/1.jpg", 3),
        ("/data/day2/a/1.jpg", 3),
        (r"D:\old\day1\a\1.jpg", 0),
        ("./a/2.jpg", 1),
        ("2.png", 1),
        ("1.jpg", 2),
        ("b/9", 4),
        ("day1/b/9.png", ABSENT),
        ("day3/b/9.png", ABSENT),
        ("b/8.png", ABSENT),
    ],
)
def test_a_name_finds_the_photo_of_its_source(days, name, row):
    assert Names(days).rows([name], "pairs.csv").tolist() == [row]


def test_a_path_in_two_sources_is_refused(days):
    with pytest.raises(DfrError, match=r"'/data/day1/a/1.jpg' or '/data/day2/a/1.jpg'"):
        Names(days).rows(["a/1.jpg"], "pairs.csv")


def test_an_erased_name_is_told_from_a_mistake_and_means_no_other_photo(days):
    assert dfr.forget(days.url, path=["day1/a/1.jpg", "a/2.jpg"]).rows == [0, 1]
    names = [
        "day1/a/1.jpg",
        "a/2.jpg",
        "2.png",
        "/old/day1/a/2.jpg",
        "a/3.jpg",
        "day2/a/2.jpg",
        "day2/a/1.jpg",
    ]
    assert Names(Store(days.url)).rows(names, "").tolist() == [*[ERASED] * 4, ABSENT, ABSENT, 3]


def test_files_that_share_one_name_are_found_in_linear_time(tmp_path):
    paths = [f"{person}/{number}.jpg" for person in range(10_000) for number in (1, 2)]
    names = Names(store_of_paths(tmp_path / "s.zarr", {"/data": paths}))
    assert names.rows([f"old/{path[:-3]}png" for path in paths], "").tolist() == list(range(len(paths)))


def test_one_spelling_per_file():
    paths = ["a.jpg", "../b/./c.jpg", "/d.jpg", "s3://bucket/e.jpg", ""]
    assert locate("/x/y", paths).tolist() == ["/x/y/a.jpg", "/x/b/c.jpg", "/d.jpg", "s3://bucket/e.jpg", ""]


def test_stores_share_photos_by_place_then_by_content_then_by_path(days, tmp_path):
    from_above = store_of_paths(tmp_path / "above.zarr", {"/data": ["day2/a/1.jpg", "day1/a/1.jpg"]})
    assert same_photos(identities(from_above), identities(days)).tolist() == [3, 0]
    edited = store_of_paths(tmp_path / "edited.zarr", {"/blurred": ["a/2.jpg", "a/1.jpg"]})
    assert same_photos(identities(edited), identities(days)).tolist() == [1, ABSENT]
    ours = pd.DataFrame({"path": ["a", "b", "c"], "content_hash": ["1", "2", ""]})
    assert same_photos(ours, ours.assign(content_hash=["2", "1", ""])).tolist() == [1, 0, 2]


def test_public_photos_are_known_by_their_bytes_or_by_their_names(tmp_path):
    files = [min(dataset(name).rglob("*.jpg")) for name in ("lfw", "pointing04")]
    hashes = [content_hash(file.read_bytes()) for file in files]
    renamed = store_of_paths(tmp_path / "a.zarr", {"/x": ["1.jpg", "2.jpg"]}, content_hash=hashes)
    assert datasets_among(renamed, np.arange(2)).keys() == {"lfw", "pointing04"}
    assert datasets_among(renamed, np.array([1])) == {"pointing04": {1}}

    listed = {"/x": ["lfw_funneled/Ann/Ann_0001.jpg", "mine/Ann/Ann_0001.jpg", "p/person12146+0+0.jpg"]}
    named = store_of_paths(tmp_path / "b.zarr", listed)
    assert datasets_among(named, np.arange(3)) == {"lfw": None, "pointing04": {12}}
    assert datasets_among(named, np.array([1]), ["/x/mine", "/x/min"]) == {"/x/mine": None}
