import base64
import io
import json
import re
import shutil

import numcodecs
import numpy as np
import pandas as pd
import pytest
from store_support import files_of, plain

import dfr
from dfr.errors import DfrError

NAME = "synthetic-002"
ROWS = [5, 6, 7, 8, 9]


def decoded(folder):
    """Every byte under a folder, with chunks, tables and pages unpacked, the part past an array's end too."""
    pieces = []
    for name, data in files_of(folder).items():
        pieces += [name.encode(), data]
        if "/c/" in name and not name.endswith(".partial"):
            pieces.append(bytes(numcodecs.Zstd().decode(data[:-4])))
        elif name.endswith(".parquet"):
            pieces.append(pd.read_parquet(io.BytesIO(data)).to_csv().encode())
        elif name.endswith(".html"):
            pieces += [base64.b64decode(found) for found in re.findall(rb"jpeg;base64,([\w+/=]+)", data)]
    return b"\0".join(pieces)


def traces(run, rows):
    store = dfr.open(run).isel(image=rows)
    arrays = [values for name, values in store.items() if values.ndim > 1 and not name.endswith("_weight")]
    text = [*store.subject.values, *store.path.values, *store.content_hash.values]
    return [value.encode() for value in text] + [row.tobytes() for array in arrays for row in array.values]


def test_nothing_of_a_person_is_left(own_run, cli):
    dfr.match(own_run, out=own_run / "dense.zarr", dense=True)
    dfr.audit(own_run, out=own_run / "audit")
    (own_run / "mine.txt").write_text("notes")
    for leftover in ("path/c/0", "landmarks/c/0/0/0"):
        chunk = own_run / "signatures.zarr" / leftover
        shutil.copy(chunk, f"{chunk}.1234.partial")
    shutil.copy(own_run / "report.html", own_run / "report.html.1234.partial")
    before, secrets = plain(own_run / "signatures.zarr"), traces(own_run, ROWS)
    everything = decoded(own_run)
    assert all(secret in everything for secret in secrets)

    printed = cli("forget", own_run, "--subject", NAME).out
    everything = decoded(own_run)
    assert not any(secret in everything for secret in secrets)
    assert not list(own_run.rglob("*.partial"))
    assert all(
        words in printed for words in ("Erased 5 images", "the photos", "exports", "fitted", "S3", "mine.txt")
    )

    after = plain(own_run / "signatures.zarr")
    assert after.drop_isel(image=ROWS).equals(before.drop_isel(image=ROWS))
    for name, values in after.isel(image=ROWS).drop_vars("status").items():
        assert set(pd.Series(values.values.ravel().tolist()).dropna()) <= {0, ""}, name
    nearest, dense = plain(own_run / "matches.zarr"), plain(own_run / "dense.zarr").score
    assert not np.isin(nearest["index"], ROWS).any()
    assert all(scores.isnull().all() for scores in (nearest.score[ROWS], dense[ROWS], dense[:, ROWS]))
    assert json.loads((own_run / "report.json").read_text())["dfr_version"]


def test_a_dry_run_changes_nothing(own_run):
    before = files_of(own_run)
    assert dfr.forget(own_run, subject=NAME, dry_run=True).rows == ROWS
    assert files_of(own_run) == before


def test_extraction_brings_no_one_back_unasked(own_run, photos):
    dfr.forget(own_run, subject=NAME, path="synthetic-001/00_yaw-30.jpg")
    shutil.copy(photos / "synthetic-003/00_yaw-30.jpg", photos / NAME / "new photo.jpg")
    shutil.copy(photos / NAME / "00_yaw-30.jpg", photos / "renamed.jpg")
    for _ in range(2):
        store = dfr.extract(photos, own_run)
        assert dfr.info(store).facts["statuses"] == {"ok": 24, "erased": 7}
        assert not re.search(rb"synthetic-002|renamed|001/00_yaw", decoded(own_run / "signatures.zarr"))
    assert dfr.info(dfr.extract(photos, own_run, restore_forgotten=True)).facts["statuses"]["ok"] == 32


def test_copies_of_an_image_go_with_it(photos, tmp_path):
    shutil.copy(photos / NAME / "00_yaw-30.jpg", photos / NAME / "copy.jpg")
    dfr.extract(photos / NAME, tmp_path / "s.zarr")
    dfr.match(tmp_path / "s.zarr", out=tmp_path / "far/m.zarr")
    erasure = dfr.forget(tmp_path / "s.zarr", path=photos / NAME / "copy.jpg", also=tmp_path / "far/m.zarr")
    assert (erasure.rows, erasure.copies) == ([0, 5], ["00_yaw-30.jpg"])
    assert set(plain(tmp_path / "far/m.zarr")["index"].values.ravel()) == {-1, 1, 2, 3, 4}


def test_a_typing_mistake_erases_nothing(own_run, cli):
    before = files_of(own_run)
    with pytest.raises(DfrError, match=f"Did you mean '{NAME}'"):
        dfr.forget(own_run, subject=["synthetic-001", NAME.upper()])
    assert "has no image" in cli("forget", own_run, "--path", "a.jpg", status=1).err
    assert "No image" in cli("forget", own_run, "--where", "yaw > 999", status=1).err
    cli("forget", own_run, status=2)
    cli("forget", own_run, "--subject", "", status=2)
    assert files_of(own_run) == before
