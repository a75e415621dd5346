import json
import shutil

import pytest
from store_support import assert_same_rows

import dfr
from dfr.errors import DfrError
from dfr.store.reading import Store


def flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


FAULTS = {
    "deleted": lambda file: file.unlink(),
    "flipped": flip,
    "emptied": lambda file: file.write_bytes(b""),
}


def chunk_of(run, name):
    return next(path for path in sorted((run / "signatures.zarr").glob(f"{name}/c/**/*")) if path.is_file())


@pytest.mark.parametrize("fault", FAULTS)
def test_every_damaged_chunk_raises_and_is_found(own_run, fault):
    for name in Store(own_run).variables:
        chunk = chunk_of(own_run, name)
        intact = chunk.read_bytes()
        FAULTS[fault](chunk)
        with pytest.raises(DfrError, match="is damaged"):
            Store(own_run).read(name, [3])
        if name in ("status", "path", "box"):
            (problem,) = dfr.check(own_run).problems
            assert f"{name} is missing or damaged in rows 0 to 29" in problem
        chunk.write_bytes(intact)


@pytest.mark.parametrize(
    ("names", "fault", "redone"),
    [
        (["signature_*"], "flipped", 25),
        (["status"], "deleted", 25),
        (["path", "source_index", "content_hash"], "emptied", 25),
        (["subject", "label_yaw"], "deleted", 0),
    ],
)
def test_extraction_repairs_damage_and_keeps_erasures(
    own_run, rendered, tmp_path, extracted, cli, names, fault, redone
):
    dfr.forget(own_run / "signatures.zarr", subject="synthetic-002")
    store, intact = own_run / "signatures.zarr", tmp_path / "intact.zarr"
    shutil.copytree(store, intact)
    for name in names:
        FAULTS[fault](chunk_of(own_run, name))
    (store / "yaw/zarr.json").unlink()
    assert len(json.loads(cli("check", own_run, "--json", status=1).out)["problems"]) == len(names) + 1
    dfr.extract(rendered, store)
    assert len(extracted) == redone
    assert_same_rows(store, intact)
    assert "is intact" in cli("check", own_run).out


def test_damaged_matches_are_found(own_run):
    flip(own_run / "matches.zarr/score/c/0/0")
    assert "chunks of score" in dfr.check(own_run).problems[0]
