import io
import json
import tarfile

import numpy as np
import pytest
from store_support import statuses

import dfr
from dfr.datasets.shards import list_shard
from dfr.jobs.extract import shards as listing
from dfr.store.reading import Store


def pack(file, members):
    with tarfile.open(file, "w") as shard:
        for name, data in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            shard.addfile(info, io.BytesIO(data))


@pytest.fixture
def members(rendered_run):
    """The rendered photos, as the members of three shards."""
    store, shards = Store(rendered_run), [{}, {}, {}]
    for row, labels in store.table(["subject", "label_yaw"]).iterrows():
        sidecar = json.dumps({"Subject": labels.subject, "yaw": labels.label_yaw, "consent": "007"}).encode()
        shards[row // 10] |= {f"{row:03}.jpg": store.photo(row), f"{row:03}.json": sidecar}
    return shards


@pytest.fixture
def source(members, tmp_path):
    (tmp_path / "shards").mkdir()
    for number, shard in enumerate(members):
        pack(tmp_path / f"shards/{number}.tar", shard)
    return tmp_path / "shards"


def test_shards_give_what_loose_files_do_and_are_listed_once(source, rendered_run, tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(listing, "list_shard", lambda *place: reads.append(place[1]) or list_shard(*place))
    dfr.extract(source, tmp_path / "s.zarr")
    packed, loose = dfr.extract(source, tmp_path / "s.zarr"), dfr.open(rendered_run)
    assert sorted(reads) == ["0.tar", "1.tar", "2.tar"]
    for name in {*packed} & {*loose} - {"path", "file_stamp"}:
        np.testing.assert_array_equal(packed[name], loose[name])
    assert (packed.path.values[12], packed.consent.values[12]) == ("1.tar/012.jpg", "007")
    assert Store(tmp_path / "s.zarr").photo(12) == Store(rendered_run).photo(12)


def test_a_trial_then_changes_then_erasure(source, members, tmp_path, extracted, caplog):
    store = tmp_path / "s.zarr"
    assert dfr.extract(source, store, where="yaw == 0", limit=3).sizes["image"] == 3
    assert list(statuses(dfr.extract(source, store)).values()) == ["ok"] * 30
    dfr.forget(store, subject="synthetic-002")

    extracted.clear()
    members[0]["000.json"], members[0]["001.jpg"] = b'{"subject": "ann"}', members[1]["010.jpg"]
    del members[0]["002.jpg"]
    pack(source / "0.tar", members[0])
    (source / "2.tar").unlink()
    after = dfr.extract(source.rename(tmp_path / "moved"), store).swap_dims(image="path")
    assert "11 files vanished" in caplog.text
    assert after.subject.values[list(after.path.values).index("0.tar/000.jpg")] == "ann"
    assert "synthetic-002" not in after.subject.values
    assert len(extracted) == 1
    assert dfr.info(dfr.extract(tmp_path / "moved", store, prune=True)).facts["statuses"] == {
        "ok": 14,
        "erased": 16,
    }


@pytest.mark.parametrize("fault", ["cut", "header"])
def test_a_damaged_shard_keeps_what_can_be_read(members, tmp_path, fault):
    pack(tmp_path / "a.tar", members[0] | {"001.json": b"{broken"})
    with tarfile.open(tmp_path / "a.tar") as shard:
        at = shard.getmember("004.jpg").offset
    data = (tmp_path / "a.tar").read_bytes()
    (tmp_path / "a.tar").write_bytes(
        data[: at + 900] if fault == "cut" else data[:at] + b"?" + data[at + 1 :]
    )
    found = statuses(dfr.extract(tmp_path / "a.tar", tmp_path / "s.zarr"))
    assert [found[f"a.tar/{name}"] for name in ("002.jpg", "001.jpg", "(rest)")] == [
        "ok",
        *["damaged_image"] * 2,
    ]
    pack(tmp_path / "a.tar", members[0])
    assert dfr.info(dfr.extract([], tmp_path / "s.zarr")).facts["statuses"] == {"ok": 10, "erased": 1}


def test_rows_that_lost_their_place_in_a_shard_are_read_again(source, tmp_path):
    dfr.extract(source / "0.tar", tmp_path / "s.zarr")
    (tmp_path / "s.zarr/tar_offset/c/0").unlink()
    assert dfr.info(dfr.extract([], tmp_path / "s.zarr")).facts["statuses"]["ok"] == 10


def labels_in(folder, *members):
    """Each image's subject, or its failure, in a shard of these names and texts."""
    pack(folder / "a.tar", [(name, text.encode()) for name, text in members])
    return [
        sample.error.status.name if sample.error else sample.labels["subject"]
        for sample in list_shard(str(folder), "a.tar")[0]
    ]


def person(name):
    return json.dumps({"subject": name})


@pytest.mark.parametrize(
    ("members", "subjects"),
    [
        (
            [(f"shot.{k}.{end}", person(f"p{k}")) for k in range(3) for end in ("jpg", "json")],
            ["p0", "p1", "p2"],
        ),
        ([(f"a.{end}", person(f"p{k}")) for k in range(3) for end in ("json", "jpg")], ["p0", "p1", "p2"]),
        ([("a.jpg", ""), ("b.jpg", ""), ("b.json", person("b")), ("a.cls", "7")], ["7", "b"]),
        ([("a.l.jpg", ""), ("a.r.jpg", ""), ("a.r.json", person("r")), ("a.json", person("a"))], ["a", "r"]),
        (
            [("a.jpg", ""), ("a.meta.json", person("a")), ("b.jpg", ""), ("b.jpg.json", person("b"))],
            ["a", "b"],
        ),
        ([("shot.0.jpg", ""), ("shot.1.json", person("absent"))], [""]),
        ([("a.jpg", ""), ("a.json", person("a")), ("a.jpg", "")], ["DAMAGED_IMAGE"] * 2),
        ([("a.jpg", ""), ("a.json", person("a" * 2**20))], ["TOO_LARGE"]),
        ([("a.jpg", ""), ("a.json", '{"a": ' + "[" * 5000 + "]" * 5000 + "}")], ["DAMAGED_IMAGE"]),
    ],
    ids=["dotted", "repeated", "apart", "shared", "longer", "stray", "unclear", "large", "nested"],
)
def test_each_image_gets_its_own_sidecar_or_a_failure(tmp_path, members, subjects):
    assert labels_in(tmp_path, *members) == subjects


def test_no_field_of_a_sidecar_chooses_a_path(members, tmp_path, caplog):
    sidecar = rb'{"subject": "x", "": "3", "../up": "4", "/": "5", "caption": "\ud83d", "\ud83d": "6"}'
    pack(tmp_path / "a.tar", {"a.jpg": members[0]["000.jpg"], "a.json": sidecar, "b.json": b"{}"})
    store = dfr.extract(tmp_path / "a.tar", tmp_path / "out/s.zarr")
    assert [store[name].item() for name in ("unnamed", "label____up", "_", "caption")] == [3, 4, 5, r"\ud83d"]
    assert "1 sidecar for no image of its own, such as b.json" in caplog.text
    assert dfr.check(tmp_path / "out/s.zarr").ok and dfr.forget(
        tmp_path / "out/s.zarr", subject="x"
    ).rows == [0]


def test_a_renamed_shard_counts_once(source, tmp_path):
    dfr.extract(source, tmp_path / "s.zarr")
    (source / "0.tar").rename(source / "9.tar")
    assert dfr.info(dfr.extract(source, tmp_path / "s.zarr")).facts["images"] == 30
