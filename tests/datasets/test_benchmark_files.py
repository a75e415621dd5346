"""Packs, RecordIO, the published lists of pairs and IJB's lists, as they are read."""

import gzip
import io
import os
import pickle
import struct

import numpy as np
import pytest
from benchmark_support import ijb_folder, write_recordio
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import KFold
from support import dataset

from dfr.datasets import recordio
from dfr.datasets.pair_lists import contiguous_folds, parse_published_pairs
from dfr.datasets.photos import read_photo
from dfr.datasets.shards import list_shard, part_of, parts_of
from dfr.datasets.sources import read_source
from dfr.errors import DfrError
from dfr.faces.decode import Photo

FIRST, SECOND, THIRD = (b"\xff\xd8\xff" + bytes(range(256)) * size for size in (1, 2, 300))
IMAGES, SAME = [FIRST, SECOND, FIRST, THIRD, b"", THIRD], [True, False, True]


def members(path, part=None):
    samples = list_shard(str(path.parent), path.name, part)[0]
    return {each.path: (read_photo(str(path.parent), *each[:3]), each) for each in samples}


def images_of(pack):
    listed, (pairs,) = members(pack), read_source(pack).pairs.values()
    return [
        listed[path][0] for path in pairs[["reference", "probe"]].to_numpy().ravel()
    ], pairs.mated.tolist()


def as_python_2(images, same):
    strings = b"".join(b"T" + struct.pack("<i", len(image)) + image for image in images)
    return b"\x80\x02](" + strings + b"e](" + b"".join(b"\x88" if s else b"\x89" for s in same) + b"e\x86."


def arrays(shape):
    return [np.frombuffer(image, np.uint8).reshape(shape).copy() for image in IMAGES]


PACKS = {
    "Python 2": as_python_2(IMAGES, SAME),
    **{f"bytes {protocol}": pickle.dumps((IMAGES, SAME), protocol) for protocol in range(6)},
    **{f"columns {protocol}": pickle.dumps((arrays((-1, 1)), SAME), protocol) for protocol in (2, 3, 4, 5)},
    **{f"rows {protocol}": pickle.dumps([arrays(-1), np.array(SAME)], protocol) for protocol in (2, 4, 5)},
    "NumPy 1": pickle.dumps((arrays(-1), SAME), 3).replace(b"numpy._core", b"numpy.core"),
    "NumPy's booleans": pickle.dumps((IMAGES, list(np.array(SAME)))),
    "numbers": pickle.dumps((list(map(bytearray, IMAGES)), np.array(SAME, int))),
}


@pytest.mark.parametrize("writer", PACKS)
def test_every_writers_pack_gives_its_images_once_each(writer, tmp_path):
    (pack := tmp_path / "any.bin").write_bytes(PACKS[writer])
    assert images_of(pack) == (IMAGES, SAME)
    assert list(members(pack)) == [f"any.bin/0000{place}" for place in (0, 1, 3, 4)]


def test_a_real_pack():
    images, same = images_of(dataset("formats/benchmarks") / "small_lfw.bin")
    assert same == [True] * 10
    assert {Photo(image).size for image in images} == {(112, 112)}


class Calls:
    def __init__(self, *call):
        self.call = call

    def __reduce__(self):
        return self.call


def test_a_packs_code_is_not_run(tmp_path):
    (pack := tmp_path / "a.bin").write_bytes(pickle.dumps(([Calls(os.mkdir, (str(tmp_path / "ran"),))], [])))
    with pytest.raises(DfrError, match=r"mkdir, which dfr does not run"):
        read_source(pack)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (PACKS["bytes 4"][:-900], "not a whole verification pack"),
        (pickle.dumps((IMAGES[:5], SAME)), "5 images for 3 pairs"),
        (pickle.dumps((IMAGES, [1, 2, 3])), "more than True and False"),
        (pickle.dumps(([np.zeros((4, 4, 3), np.uint8)] * 2, [True])), r"array of shape \(4, 4, 3\)"),
        (b"\x80\x02]r\xff\xff\xff\x7f.", "damaged"),
    ],
    ids=range(5),
)
def test_a_broken_pack_is_named(data, cause, tmp_path):
    (tmp_path / "a.bin").write_bytes(data)
    with pytest.raises(DfrError, match=cause):
        read_source(tmp_path / "a.bin")
    with pytest.raises(DfrError, match=r"Name its packs .*a\.bin"):
        read_source(tmp_path)


@pytest.mark.parametrize("pairs", [10, 17, 6000])
def test_folds_are_those_of_kfold(pairs):
    expected = [fold + 1 for fold, (_, test) in enumerate(KFold(10).split(range(pairs))) for _ in test]
    assert contiguous_folds(pairs).tolist() == expected


PIECES = st.lists(st.just(recordio.MAGIC) | st.binary(min_size=1, max_size=8), min_size=1, max_size=6)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(PIECES.map(b"".join), min_size=1, max_size=5), st.sampled_from(["header", "plain", "lists"]))
def test_any_bytes_come_back_from_recordio(tmp_path_factory, images, kind):
    people = [7 + place // 2 for place in range(len(images))]
    file = write_recordio(tmp_path_factory.mktemp("rec") / "train.rec", images, people, kind)
    found = [(image, int(sample.labels["subject"])) for image, sample in members(file).values()]
    assert found == list(zip(images, people, strict=True))


def test_recordio_is_listed_in_parts_and_survives_a_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(recordio, "KEYS_PER_PART", 4)
    file = write_recordio(tmp_path / "train.rec", [SECOND] * 10, range(10), "plain")
    file.write_bytes(file.read_bytes()[:-100])
    (index := tmp_path / "train.idx").write_text(index.read_text().replace("\n", "\t\r\n \n"))
    parts = {part: members(file, part) for part in parts_of(str(tmp_path), file.name)}
    assert [list(map(part_of, own)) for own in parts.values()] == [[0] * 4, [1] * 4, [2] * 2]
    assert [bool(sample.error) for _, sample in parts[2].values()] == [False, True]
    (tmp_path / "train.idx").unlink()
    with pytest.raises(DfrError, match=r"needs its index, .*train\.idx"):
        read_source(file)


def test_identities_that_a_cut_takes_from_recordio_are_no_failed_images(tmp_path):
    file = write_recordio(tmp_path / "train.rec", [SECOND] * 3, range(3))
    file.write_bytes(file.read_bytes()[:-100])
    assert [bool(sample.error) for _, sample in members(file).values()] == [False, False, True]


def touch(folder, paths):
    for path in set(paths):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).touch()


@pytest.mark.parametrize("name", ["CPLFW", "CALFW"])
def test_each_fold_of_the_real_lists_has_300_of_either_kind(name, tmp_path):
    data = (dataset("formats/benchmarks") / f"pairs_{name}.txt").read_bytes()
    pairs = parse_published_pairs(data.decode(), name)
    assert pairs.fold.tolist() == np.tile(np.repeat(range(1, 11), 300), 2).tolist()
    assert pairs.mated.tolist() == [True] * 3000 + [False] * 3000
    assert pairs.index[-1] == len(data.splitlines()) - 1
    (tmp_path / f"pairs_{name}.txt").write_bytes(data)
    touch(tmp_path / "aligned images", [*pairs.reference[:3], *pairs.probe[:3]])
    for source in map(read_source, (tmp_path, tmp_path / "aligned images")):
        assert source.pairs[name.lower()].probe.iloc[0].endswith(pairs.probe.iloc[0])
        assert source.table.subject.nunique() <= 3


def test_a_list_that_has_slipped_a_line_is_refused():
    with pytest.raises(DfrError, match="line 4: the two lines"):
        parse_published_pairs("a_1.jpg 1\na_2.jpg 1\nb_1.jpg 1\nc_1.jpg 0\n", "list")
    with pytest.raises(DfrError, match="half of one on line 3"):
        parse_published_pairs("a_1.jpg 1\na_2.jpg 1\nb_1.jpg 1\n", "list")
    for text in ("a.jpg b.jpg 1\nc.jpg d.jpg 0", "reference,probe\na/1.jpg,b/1.jpg", "x,y,z\n1,2,3", ""):
        assert parse_published_pairs(text, "list") is None


PEOPLE = ["Al/Al_0001.jpg", "Al/Al_0002.jpg", "Bo/Bo_0001.jpg"]


def test_lists_of_images_named_as_lfws_go_with_their_own_images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for file in ("pairs.txt", "xqlfw_pairs.txt"):
        (folder / file).write_text("1\t1\nAl\t1\t2\nAl\t1\tBo\t1\n")
    (folder / "pair_SLLFW.txt").write_text("\r\n".join([PEOPLE[0], PEOPLE[1], PEOPLE[1], PEOPLE[2]] * 20))
    for images in ("lfw", "xqlfw_aligned_112"):
        touch(folder / images, PEOPLE)
    assert list(read_source(folder / "xqlfw_aligned_112").pairs) == ["xqlfw"]
    lists = read_source(folder / "lfw").pairs
    assert list(lists) == ["lfw", "sllfw"]
    assert lists["sllfw"].groupby("fold").mated.agg(list).tolist() == [[True, False] * 2] * 10


def test_rfws_lists_keep_to_their_group(tmp_path):
    for group in ("African", "Indian"):
        touch(
            tmp_path / "data" / group, [path.replace("Al", "m.0a").replace("Bo", "m.0b") for path in PEOPLE]
        )
        (tmp_path / "txts" / group).mkdir(parents=True)
        (tmp_path / "txts" / group / f"{group}_pairs.txt").write_text("m.0a\t1\t2\nm.0a\t1\tm.0b\t1\n" * 10)
    source = read_source(tmp_path)
    assert source.table.group.tolist() == ["African"] * 3 + ["Indian"] * 3
    assert source.pairs["rfw-indian"].iloc[-1].tolist() == [
        *("data/Indian/m.0a/m.0a_0001.jpg", "data/Indian/m.0b/m.0b_0001.jpg", False, 10)
    ]
    assert list(read_source(tmp_path / "data" / "African").pairs) == ["rfw-african"]


def test_ijbs_lists(tmp_path):
    folder = ijb_folder(tmp_path, [b""] * 6, np.arange(60).reshape(6, 10) / 2)
    (pairs := folder / "meta/ijbc_template_pair_label.txt").write_text(
        pairs.read_text().replace("\n", " \r\n")
    )
    for place in (folder, folder / "loose_crop", folder / "meta/ijbc_face_tid_mid.txt"):
        source = read_source(place)
        assert source.table.iloc[2].to_dict() == {
            **{"path": "loose_crop/3.jpg", "template": 30, "media": 2, "detector_score": 0.5},
            **{"label_landmarks": " ".join(map(str, np.arange(20, 30) / 2)), "subject": "1"},
            "template_set": "probe",
        }
        assert source.pairs["ijb"].to_numpy(int).tolist() == [
            [0, 2, 1, 0],
            [3, 2, 0, 0],
            [3, 5, 1, 0],
            [0, 5, 0, 0],
        ]
    pairs.write_text("10 99 1\n")
    with pytest.raises(DfrError, match="template 99, which has no image"):
        read_source(folder)


def npy():
    np.save(file := io.BytesIO(), np.zeros(3))
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "kind"),
    [
        ("a.tar.gz", gzip.compress(b"x"), "a compressed archive"),
        ("a.pkl", PACKS["bytes 4"], "a Python pickle"),
        ("a.npy", npy(), "a NumPy file"),
        ("train.idx", b"0\t0\n", "RecordIO's index"),
        ("a.onnx", b"\x08\x07", "a model"),
        ("a.csv", b"<!DOCTYPE html>", "a web page"),
        ("a.dat", bytes(range(256)), "a binary file"),
    ],
    ids=range(7),
)
def test_a_file_of_another_kind_is_named(name, data, kind, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(DfrError, match=f"is {kind}, which dfr does not read") as raised:
        read_source(tmp_path / name)
    assert "CSV UTF-8" not in str(raised.value)
