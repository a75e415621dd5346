import shutil
import stat
import sys

import numpy as np
import pytest
import xarray as xr
from matching_support import COSINE, RULES, best_of, loop_scores, random_store
from numpy.testing import assert_allclose, assert_array_equal

import dfr
from dfr.cli.main import main
from dfr.errors import DfrError
from dfr.execution.choice import Execution
from dfr.jobs.match import plan as match_plan
from dfr.jobs.match.histograms import Binning
from dfr.jobs.match.task import count_pairs
from dfr.matching import reductions
from dfr.matching.tiles import score_tile
from dfr.store.lock import writer_lock


@pytest.fixture
def store(tmp_path):
    random_store(tmp_path / "run" / "signatures.zarr", 30, session=np.arange(30) % 3)
    return tmp_path / "run"


def all_pairs(scoring, signatures):
    scores = score_tile(scoring, signatures, signatures)
    np.fill_diagonal(scores, np.nan)
    return scores


@pytest.mark.parametrize("rule", ["cosine", "probe-weighted"])
def test_results_agree_with_a_plain_loop_across_block_sizes(tmp_path, monkeypatch, rule):
    scoring = RULES[rule]
    ours, probes = random_store(tmp_path / "a", 13, scoring, seed=1)
    theirs, gallery = random_store(tmp_path / "b", 10, scoring, seed=2)
    within = loop_scores(scoring, probes, probes)
    np.fill_diagonal(within, np.nan)
    for block in (4, 64):
        monkeypatch.setattr(match_plan, "BLOCK_FACES", block)
        for other, expected in ((None, within), (theirs, loop_scores(scoring, probes, gallery))):
            out = tmp_path / f"{block}-{other is None}"
            assert_allclose(dfr.match(ours, other, out=out, dense=True)["score"], expected, atol=1e-5)
            result = dfr.match(ours, other, out=out, top_k=11)
            assert_allclose(result["score"], best_of(expected, 11)[0], atol=1e-5)
            assert_array_equal(result["index"], best_of(expected, 11)[1])


def test_the_quantised_top_k_is_exactly_that_of_the_dense_matrix(tmp_path, monkeypatch):
    monkeypatch.setattr(match_plan, "QUANTISED_OPERATIONS", 0)
    monkeypatch.setattr(match_plan, "BLOCK_FACES", 128)
    monkeypatch.setattr(reductions, "SORTED_PAIRS", 6000)  # the last blocks are sorted, and the others not
    store, signatures = random_store(tmp_path / "a", 300)
    dense = dfr.match(store, out=tmp_path / "dense", dense=True)["score"].values
    result = dfr.match(store, out=tmp_path / "top")
    assert_array_equal((result["score"], result["index"]), best_of(dense, 10))
    assert_allclose(dense, all_pairs(COSINE, signatures), atol=0.01)


def test_plain_xarray_opens_a_result_and_dfr_adds_the_names(store, capsys):
    assert main(["match", str(store), str(store), "--out", str(store / "matches.zarr"), "--top-k", "3"]) == 0
    assert "the top 3 of 30 images" in capsys.readouterr().out
    plain, named = xr.open_zarr(store / "matches.zarr"), dfr.open_matches(store)
    assert plain["score"].dims == plain["index"].dims == ("probe", "rank")
    assert_array_equal(plain["index"], named["index"])
    assert (plain["index"][4] == -1).all() and not (plain["index"] == plain["probe"]).any()
    assert named["probe_subject"][7] == "p7"
    assert sys.platform == "win32" or stat.S_IMODE((store / "matches.zarr").stat().st_mode) == 0o700


def test_selected_rows_keep_their_numbers_in_the_store(store, tmp_path):
    whole = dfr.match(store, out=tmp_path / "whole", dense=True)["score"]
    part = dfr.match(store, out=tmp_path / "part", dense=True, where="session == 1", limit=4)["score"]
    assert part["probe"].values.tolist() == part["gallery"].values.tolist() == [1, 4, 7, 10]
    assert_allclose(part, whole.sel(probe=part["probe"], gallery=part["gallery"]), atol=1e-6)
    top = dfr.match(store, out=tmp_path / "top", top_k=2, where="session == 1", gallery_where="session > 0")
    expected = whole.values[1::3] + np.where(np.arange(30) % 3 > 0, 0, np.nan)
    assert_array_equal(top["index"], best_of(expected, 2)[1])
    with pytest.raises(DfrError, match="No row"):
        dfr.match(store, out=tmp_path / "none", where="session == 9")


def test_mixed_fingerprints_are_refused_with_the_remedy(store, tmp_path):
    other, _ = random_store(tmp_path / "other", 5, fingerprint="newer")
    with pytest.raises(DfrError, match=r"different pipelines.*--upgrade"):
        dfr.match(store, other, out=tmp_path / "result")
    assert not (tmp_path / "result").exists()


def test_nothing_else_is_overwritten(store, tmp_path):
    other, _ = random_store(tmp_path / "other", 5)
    dfr.match(other, out=tmp_path / "theirs")
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "a.jpg").write_text("a photo")

    def files():
        return {
            path: path.read_bytes()
            for path in tmp_path.rglob("*")
            if path.is_file() and path.suffix != ".lock"
        }

    before = files()
    for out in ("theirs", "photos", "photos/a.jpg", "other", "run", "run/signatures.zarr/inside"):
        with pytest.raises(DfrError, match="Choose another output"):
            dfr.match(store, out=tmp_path / out)
    assert files() == before


def test_a_second_writer_is_refused(store):
    with writer_lock(str(store.resolve() / "matches.zarr")), pytest.raises(DfrError, match="Another dfr job"):
        dfr.match(store, out=store / "matches.zarr")


def test_a_matrix_that_cannot_fit_is_refused_with_its_size(store, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=3000)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with pytest.raises(DfrError, match=r"30 × 30 scores .* need about 3\.6 kB.*3\.0 kB free.*--top-k"):
        dfr.match(store, out=tmp_path / "result", dense=True)
    with pytest.raises(DfrError, match="of memory"):
        dfr.match(store, out=tmp_path / "result", top_k=10**12)
    assert not (tmp_path / "result").exists()


@pytest.mark.parametrize("rule", ["cosine", "probe-weighted"])
def test_histograms_across_blocks(tmp_path, monkeypatch, rule):
    monkeypatch.setattr(match_plan, "BLOCK_FACES", 16)
    store, signatures = random_store(tmp_path / "a", 50, RULES[rule])
    scores, subject = all_pairs(RULES[rule], signatures), np.arange(50) // 5
    group = np.where(np.arange(50) == 0, -1, 0)
    binning = Binning.of(store, np.arange(50), reductions.Labels(group, group, subject, np.zeros(50)), 20)
    counts, edges = count_pairs(store, binning, Execution()).counts, binning.bins.edges
    counted = np.triu(np.ones((50, 50), bool), 1) if rule == "cosine" else ~np.eye(50, dtype=bool)
    counted[0] = counted[:, 0] = False
    for mated in (0, 1):
        own = scores[counted & ((subject[:, None] == subject) == mated)]
        slots = np.where(np.isnan(own), 0, 1 + np.digitize(own, edges[1:-1]))
        assert_array_equal(counts[0, 0, mated], np.bincount(slots, minlength=21))
    assert rule != "cosine" or np.float32(COSINE.threshold) in edges
