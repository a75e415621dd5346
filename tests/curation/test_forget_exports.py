import numpy as np
import pandas as pd
import pytest

import dfr

NAME = "synthetic-002"


def read(file):
    return pd.read_parquet(file) if file.endswith("parquet") else pd.read_csv(file)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_tables_lose_the_erased_lines_and_nothing_else(own_run, tmp_path, suffix):
    (tmp_path / "d.csv").write_text(f"path,decision\n{NAME}/00_yaw-30.jpg,drop\n")
    files = [
        *dfr.export("table", own_run, tmp_path / f"table.{suffix}"),
        *dfr.export("scores", own_run, tmp_path / f"scores.{suffix}"),
        *dfr.export("scores", own_run / "matches.zarr", tmp_path / f"nearest.{suffix}"),
        *dfr.export("manifest", own_run, tmp_path / f"clean.{suffix}", decisions=tmp_path / "d.csv"),
    ]
    before = list(map(read, files))
    assert set(files) <= set(dfr.forget(own_run, subject=NAME, path="synthetic-001/00_yaw-30.jpg").outputs)
    for file, table in zip(files, before, strict=True):
        paths = table.filter(like="path").apply(lambda own: own.str.contains(f"{NAME}|001/00_"))
        expected = table[~paths.any(axis=1)].reset_index(drop=True)
        assert len(expected) < len(table)
        pd.testing.assert_frame_equal(read(file), expected, check_dtype=suffix == "parquet")


def test_a_table_of_two_stores_loses_only_the_erased_side(tmp_path):
    table = pd.DataFrame({"path": ["1.jpg", "2.jpg"], "subject": ["1", "2"]})
    for name, vectors in (("ours", [[1, 0], [0, 1]]), ("theirs", [[-1e-5, 1], [1, -1e-5]])):
        dfr.from_embeddings(np.array(vectors, np.float32), table, out=tmp_path / name / "signatures.zarr")
    dfr.match(tmp_path / "ours", tmp_path / "theirs", out=tmp_path / "m.zarr", top_k=2)
    (file,) = dfr.export("scores", tmp_path / "m.zarr", tmp_path / "m.csv")
    before = read(file)
    dfr.forget(tmp_path / "theirs", subject="1")
    assert read(file).equals(before[before["gallery_path"] == "2.jpg"].reset_index(drop=True))


def test_a_file_that_was_replaced_is_only_listed(own_run, tmp_path):
    (file,) = dfr.export("table", own_run, tmp_path / "table.csv")
    (tmp_path / "table.csv").write_text("my notes")
    assert file in dfr.forget(own_run, subject=NAME).out_of_reach


def test_a_mean_face_goes_with_any_of_its_photos(own_run, tmp_path):
    manifest, first, second = dfr.export(
        "mean-faces", own_run, tmp_path / "means", size=32, where="subject < synthetic-003"
    )
    dfr.forget(own_run, path=f"{NAME}/00_yaw-30.jpg")
    assert [str(file) for file in (tmp_path / "means").glob("*.png")] == [first] != [second]
    assert read(manifest)["subject"].tolist() == ["synthetic-001"]
