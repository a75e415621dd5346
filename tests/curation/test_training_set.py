import io
import json
import struct
import tarfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dfr
from dfr.curation.training_set import split_people
from dfr.datasets import photos, recordio
from dfr.datasets.shards import list_shard
from dfr.jobs.export import archives
from dfr.jobs.export.faces import FORMATS


def read_back(out):
    """Each crop's subject and bytes by its place, as dfr's readers find them."""
    found = {
        each.relative_to(out).as_posix(): (each.parent.name, each.read_bytes()) for each in out.rglob("*.png")
    }
    for file in (*out.rglob("*.tar"), *out.rglob("*.rec")):
        for sample in list_shard(str(out), file.relative_to(out).as_posix())[0]:
            assert sample.error is None
            found[sample.path] = sample.labels["subject"], photos.read_photo(str(out), *sample[:3])
    return found


def crops_by_path(out, format):
    listed, found = pd.read_csv(out / "manifest.csv"), read_back(out)
    assert sorted(found) == sorted(listed["crop"])
    labels = listed["class" if format == "recordio" else "subject"].astype(str)
    assert [found[place][0] for place in listed["crop"]] == labels.tolist()
    return {path: found[place][1] for path, place in listed[["path", "crop"]].values}


@pytest.fixture(scope="module")
def plain(rendered_run, tmp_path_factory):
    dfr.export("crops", rendered_run, out := tmp_path_factory.mktemp("crops") / "out", size=32)
    return crops_by_path(out, "folders")


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_holds_the_same_crops_until_a_person_is_forgotten(
    own_run, plain, tmp_path, monkeypatch, cli, format
):
    monkeypatch.setattr(archives, "SHARD_BYTES", 15_000)
    out = tmp_path / "far/set"
    cli("export", "crops", own_run, "--out", out, "--format", format, "--split", "4,1,1", "--size", 32)
    assert crops_by_path(out, format) == plain
    people = pd.read_csv(out / "manifest.csv").drop_duplicates(["subject", "split"]).sort_values("split")
    assert people["split"].tolist() == ["test", *["train"] * 4, "val"]
    assert format == "folders" or people.groupby("split")["class"].max().tolist() == [0, 3, 0]

    erased = people["subject"][:2].tolist()
    assert out.resolve().as_posix() in dfr.forget(own_run, subject=erased).outputs
    assert crops_by_path(out, format) == {
        path: crop for path, crop in plain.items() if path.split("/")[-2] not in erased
    }
    left = b"".join(bytes(each) + (each.read_bytes() if each.is_file() else b"") for each in out.rglob("*"))
    assert not [name for name in erased if name.encode() in left]


def test_forgetting_reaches_an_export_without_its_manifest(own_run, tmp_path):
    for format in ("folders", "webdataset"):
        dfr.export("crops", own_run, tmp_path / format, format=format, size=16, limit=10)
        (tmp_path / format / "manifest.csv").unlink()
    dfr.forget(own_run, subject="synthetic-001")
    assert {subject for subject, _ in read_back(tmp_path / "folders").values()} == {"synthetic-002"}
    assert not read_back(tmp_path / "webdataset") and not (tmp_path / "folders/synthetic-001").exists()


def test_the_archives_have_the_layout_that_training_code_expects(rendered_run, tmp_path):
    _, shard = dfr.export("crops", rendered_run, tmp_path / "tar", format="webdataset", size=16)
    with tarfile.open(shard) as archive:
        members = {member.name: archive.extractfile(member).read() for member in archive}
    assert [name[7:] for name in members] == [".cls", ".json", ".png"] * 30 and list(members) != sorted(
        members
    )
    assert (members["0000007.cls"], json.loads(members["0000007.json"])) == (
        b"1",
        {"subject": "synthetic-002"},
    )

    _, file = dfr.export("crops", rendered_run, tmp_path / "rec", format="recordio", size=16)
    data, offsets = (tmp_path / "rec/train.rec").read_bytes(), dict(recordio.read_index(file).tolist())
    ranges = [struct.unpack_from("<2f", data, offsets[key] + 32) for key in (0, 31, 36)]
    assert ranges == [(31, 37), (1, 6), (26, 31)] and sorted(offsets) == list(range(37))
    assert (tmp_path / "rec/property").read_text() == "6,16,16\n30\n"


@given(st.lists(st.one_of(st.binary(min_size=1, max_size=9), st.just(recordio.MAGIC)), min_size=1))
def test_a_record_is_read_back_whatever_its_bytes(pieces):
    data = recordio.record_bytes(1, 7, image := b"".join(pieces))
    (record,) = recordio.image_records(io.BytesIO(data), np.array([[1, 0]]), np.inf)
    assert (record.subject, recordio.image_in(data[record.offset :]), len(data) % 4) == ("7", image, 0)


@given(st.integers(3, 200), st.lists(st.floats(0.01, 100), min_size=2, max_size=3))
def test_a_split_gives_each_part_its_share_of_the_people(people, shares):
    names = list(map(str, range(people)))
    parts = split_people(names, shares)
    sizes = pd.Series(parts).value_counts().reindex(["train", "val", "test"]).dropna()
    assert np.abs(sizes - np.divide(shares, sum(shares)) * people).max() <= 2
    assert parts == split_people(names[::-1], shares)


def test_decisions_apply_and_a_balance_keeps_every_person(rendered_run, tmp_path):
    paths = dfr.open(rendered_run)["path"].values
    (tmp_path / "d.csv").write_text(
        f"path,decision,new_subject\n{paths[0]},drop,\n{paths[2]},relabel,../Ann\n"
    )
    options = {"decisions": tmp_path / "d.csv", "balance": "pose", "size": 16}
    listed = pd.read_csv(dfr.export("crops", rendered_run, tmp_path / "out", **options)[0])
    assert listed["estimated_yaw"].abs().gt(22.5).mean() == 0.5 and listed["subject"].nunique() == 7
    assert not listed["path"].str.endswith(paths[0]).any() and (tmp_path / "out/___Ann/0000002.png").exists()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--split", "80"], "two or three"),
        (["--split", "80,0"], "positive"),
        (["--split", "a,b"], "not shares"),
        (["--format", "zip"], "webdataset"),
    ],
)
def test_a_wrong_option_writes_nothing(rendered_run, tmp_path, cli, options, words):
    assert words in cli("export", "crops", rendered_run, "--out", tmp_path / "out", *options, status=2).err
    assert not (tmp_path / "out").exists()
