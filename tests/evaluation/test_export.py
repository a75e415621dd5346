import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from evaluation_support import make_store, people_table, score_matrix

import dfr
from dfr.cli.main import main


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    table = people_table().replace({"subject": {"p01": "=1+1", "p02": "007"}})
    return make_store(tmp_path_factory.mktemp("run") / "signatures.zarr", table, faceless=[0])


def test_the_table_keeps_names_as_text(store, tmp_path):
    for name in ("t.csv", "t.parquet"):
        assert (
            main(["export", "table", store.url, "--out", str(tmp_path / name), "--where", "series == 1"]) == 0
        )
    text, typed = (
        pd.read_csv(tmp_path / "t.csv", dtype={"subject": str}),
        pd.read_parquet(tmp_path / "t.parquet"),
    )
    assert text.subject.unique()[1:3].tolist() == ["'=1+1", "007"] and typed.subject[5] == "=1+1"
    assert len(text) == 60 and text.status[:2].tolist() == ["no_face", "ok"]
    np.testing.assert_allclose(text.yaw, store.read("yaw", typed.image.to_numpy()), atol=1e-5)


def test_scores_name_their_images(store, tmp_path):
    dfr.export("scores", store, tmp_path / "s.parquet", protocol="all-pairs")
    table = pd.read_parquet(tmp_path / "s.parquet")
    np.testing.assert_allclose(
        table.score.fillna(-np.inf), score_matrix(store)[table.probe, table.reference], atol=1e-6
    )
    assert table.mated.equals(table.probe_subject == table.reference_subject) and len(table) == 120 * 119 / 2


@pytest.mark.filterwarnings("ignore:.*invalid escape sequence")
def test_pyeer_reads_the_files_and_finds_the_same_eer(store, tmp_path, monkeypatch):
    # pyeer imports setuptools' retired pkg_resources, only to print its own version.
    monkeypatch.setitem(sys.modules, "pkg_resources", ModuleType("pkg_resources"))
    from pyeer import eer_info

    found = []
    monkeypatch.setattr(eer_info, "generate_eer_report", lambda stats, *_: found.extend(stats))
    for name in ("plot_eer_stats", "export_error_rates"):
        monkeypatch.setattr(eer_info, name, lambda *_: None)
    dfr.export("scores", store, tmp_path, format="pyeer", protocol="all-pairs")
    monkeypatch.setattr(
        sys, "argv", ["geteerinf", "-p", str(tmp_path), "-g", "genuine.txt", "-i", "impostor.txt"]
    )
    eer_info.get_eer_info_cmd()
    ours = dfr.evaluate(store, "all-pairs").metrics["eer"]
    assert found[0].eer_low <= ours <= found[0].eer_high and found[0].eer == pytest.approx(ours, abs=1e-3)

    dfr.export("scores", store, tmp_path / "bob.txt", format="bob", protocol="all-pairs")
    label, score = np.loadtxt(tmp_path / "bob.txt", unpack=True)
    assert (score[label == 1].tolist(), score[label == -1].tolist()) == (
        found[0].gen_scores,
        found[0].imp_scores,
    )


def test_matches_are_the_scores_of_an_unlabelled_run(tmp_path):
    store = make_store(tmp_path / "signatures.zarr", people_table(2).assign(subject=""))
    dfr.match(store, out=tmp_path / "matches.zarr", top_k=3)
    dfr.match(store, out=tmp_path / "dense.zarr", dense=True)
    for source, rows in ((tmp_path, 20 * 3), (tmp_path / "dense.zarr", 20 * 19)):
        table = pd.read_csv(dfr.export("scores", source, tmp_path / f"{rows}.csv")[0])
        np.testing.assert_allclose(table.score, score_matrix(store)[table.probe, table.gallery], atol=0.01)
        assert (
            table.gallery_path.tolist() == store.read("path")[table.gallery].tolist() and len(table) == rows
        )


def test_refusals(store, tmp_path, capsys):
    mine = tmp_path / "mine.csv"
    mine.write_text("mine")
    command = ["export", "table", store.url, "--out"]
    assert main([*command, str(mine)]) == 1 and mine.read_text() == "mine"
    assert main([*command, str(tmp_path / "t.xlsx")]) == 2
    assert main([*command, str(tmp_path / "t.csv"), "--protocol", "lfw"]) == 2
    assert "protocol" in capsys.readouterr().err
    assert main([*command, str(mine), "--overwrite"]) == 0 and mine.read_text().startswith("image,path")
