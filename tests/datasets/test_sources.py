import os
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import dataset

from dfr.datasets import photos
from dfr.datasets.sources import read_source
from dfr.errors import DfrError, UsageError

posix = pytest.mark.skipif(sys.platform != "linux", reason="needs links and any bytes in names")


def touch(folder, *paths, data=b""):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def labels(source):
    return dict(zip(source.table.path, source.table.subject, strict=True))


def test_a_folder(tmp_path):
    touch(tmp_path, "007/a.JPG", "7/trip/b.png", "NA/100% ü 顔.heic", "loose.jpg", "7/notes.txt")
    touch(tmp_path, "7/no_extension", "7/wrong.dat", data=b"\xff\xd8\xff\xe0")
    clutter = ["7/._a.jpg", "7/.DS_Store", "7/Thumbs.db", "__MACOSX/a.jpg", ".git/a.png", "old.zarr/c/0"]
    source = read_source(touch(tmp_path, *clutter, data=b"\xff\xd8\xff\xe0"))
    assert source.layout == "folder"
    assert labels(source) == {
        "007/a.JPG": "007",
        "7/no_extension": "7",
        "7/trip/b.png": "7",
        "7/wrong.dat": "7",
        "NA/100% ü 顔.heic": "NA",
        "loose.jpg": "",
    }


@posix
def test_links_are_followed_once_and_never_upwards(tmp_path):
    root = touch(tmp_path, "set/zoe/a.jpg", "outside/b.jpg", "neighbour/c.jpg") / "set"
    links = {
        "alias": "zoe",
        "ann": "../outside",
        "zoe/loop": "..",
        "up": "..",
        "self": "self",
        "zoe/x.jpg": "x.jpg",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "zoe/pipe")
    assert list(labels(read_source(root))) == ["ann/b.jpg", "zoe/a.jpg", "zoe/x.jpg"]


@posix
def test_names_that_are_not_utf8(tmp_path):
    touch(tmp_path, os.fsdecode(b"Ren\xe9/a.jpg"), data=b"latin")
    touch(tmp_path, r"Ren\xe9/a.jpg", data=b"backslash")
    source = read_source(tmp_path)
    found = {path: photos.read_photo(source.root, path) for path in source.table.path}
    assert found == {r"Ren\xe9/a.jpg": b"latin", r"Ren\x5cxe9/a.jpg": b"backslash"}


@given(st.lists(st.sampled_from([b"\\", b"x", b"5c", b"e9", b"\xe9", b"\xc3", b"\xa9", b"%"])).map(b"".join))
def test_escaping_loses_nothing(raw):
    name = raw.decode("utf-8", "surrogateescape")
    assert photos.unescape(photos.escape(name).encode().decode()) == name


def test_no_images_is_an_error(tmp_path):
    with pytest.raises(DfrError, match="holds no images"):
        read_source(touch(tmp_path, "a/notes.txt", "a/.DS_Store"))
    with pytest.raises(DfrError, match="no folder or file"):
        read_source(tmp_path / "absent")


@pytest.mark.parametrize(
    "pattern", ["{subject}_{yaw}_cam{camera}", r"(?P<subject>\d+)_(?P<yaw>.+)_cam(?P<camera>\d+)"]
)
def test_a_pattern(tmp_path, pattern):
    table = read_source(touch(tmp_path, "x/007_-30_cam01.jpg", "x/7_+7.5_cam10.JPG"), pattern).table
    assert table.drop(columns="path").to_dict("list") == {
        "subject": ["007", "7"],
        "label_yaw": [-30, 7.5],
        "camera": ["01", "10"],
    }


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("{subject}-x", "fits no file"), ("(?P<a>", "not valid"), ("*.jpg", "needs named")],
)
def test_a_bad_pattern(tmp_path, pattern, message):
    with pytest.raises(UsageError, match=message):
        read_source(touch(tmp_path, "a.jpg"), pattern)


def test_multi_pie(tmp_path):
    names = [
        "session01/multiview/001/01/05_1/001_01_01_051_07.png",
        "session04/multiview/250/03/24_0/250_04_03_240_00.png",
    ]
    source = read_source(touch(tmp_path, *(f"data/{name}" for name in names)))
    assert source.layout == "multi-pie"
    assert source.table.drop(columns="path").to_dict("list") == {
        "subject": ["001", "250"],
        "session": [1, 4],
        "recording": [1, 3],
        "camera": ["05_1", "24_0"],
        "illumination": [7, 0],
        "expression": ["neutral", "scream"],
        "label_yaw": [0, -90],
    }


def test_the_complete_pointing04_repeats_its_frontal_images(tmp_path):
    touch(
        tmp_path,
        "Front/personne01146+0+0.jpg",
        "Personne01/personne01146+0+0.jpg",
        "Personne15/personne15201-60-90.jpg",
    )
    assert read_source(tmp_path).table.drop(columns="path").values.tolist() == [
        ["01", 1, 46, 0, 0, 0, 0],
        ["15", 2, 1, -60, -90, -90, -60],
    ]


def test_a_folder_that_is_only_named_as_lfw_is(tmp_path):
    source = read_source(
        touch(tmp_path, *(f"ann/ann_000{n}.jpg" for n in range(9)), "ann/trip/odd.jpg", "bob/odd.jpg")
    )
    assert (source.layout, source.table.subject.tolist()) == ("folder", ["ann"] * 10 + ["bob"])


@pytest.mark.parametrize(
    ("folder", "layout", "images", "people", "pairs"),
    [
        ("lfw", "lfw", 8637, None, {"lfw": 6000}),
        ("lfw/lfw-deepfunneled", "lfw", 8637, None, {"lfw": 6000}),
        ("cfp", "cfp", 2100, 150, {"cfp-ff": 2100, "cfp-fp": 2100}),
        ("cfp/Data/Images", "cfp", 2100, 150, {"cfp-ff": 2100, "cfp-fp": 2100}),
        ("pointing04", "pointing04", 1860, 10, {}),
    ],
)
def test_real_datasets_are_recognised(folder, layout, images, people, pairs):
    source = read_source(dataset(folder))
    assert (source.layout, len(source.table)) == (layout, images)
    assert people in (None, source.table.subject.nunique())
    assert {name: len(listed) for name, listed in source.pairs.items()} == pairs
    subjects = source.table.set_index("path").subject
    for listed in source.pairs.values():
        assert (
            subjects[listed.reference].values == subjects[listed.probe].values
        ).tolist() == listed.mated.tolist()


@posix
def test_a_linked_manifest_is_read_from_where_the_link_is(tmp_path):
    touch(tmp_path, "cache/1234", data=b"path,subject\na.jpg,x\n")
    (tmp_path / "m.csv").symlink_to("cache/1234")
    assert read_source(tmp_path / "m.csv").root == str(tmp_path)
