"""`match` with histograms, then `evaluate`, gives the report that `evaluate` gives alone."""

import numpy as np
import pytest
from evaluation_support import SCORING, make_store, people_table
from numpy.testing import assert_array_equal

import dfr
from dfr.cli.main import main
from dfr.errors import DfrError, UsageError
from dfr.evaluation import verification
from dfr.jobs.match import job as match
from dfr.jobs.match import plan as match_plan
from dfr.jobs.match.histograms import Histograms
from dfr.jobs.match.plan import Plan
from dfr.matching import blocks
from dfr.matching.tiles import score_tile

TASKS = 10  # four blocks, each pair of them once


@pytest.fixture(autouse=True)
def loaded(monkeypatch):
    """The tasks that have been computed. Scores are rounded, as float sums depend on the tile."""
    monkeypatch.setattr(verification, "MOST_PAIRS", 0)
    monkeypatch.setattr(match_plan, "BLOCK_FACES", 16)
    monkeypatch.setattr(blocks, "score_tile", lambda *sides: score_tile(*sides).round(1))
    tasks, load = [], Plan.load
    monkeypatch.setattr(Plan, "load", lambda plan, task: tasks.append(task) or load(plan, task))
    return tasks


def make_run(folder, scoring=SCORING):
    table = people_table(people=6)
    table.loc[[5, 33], "subject"] = ""
    make_store(folder / "signatures.zarr", table, faceless=[7], scoring=scoring)
    return folder


def one_pass(run, **options):
    return dfr.match(run, out=run / "matches.zarr", histograms=True, **options)


def trials(run, **options):
    return dfr.evaluate(run, "all-pairs", **options).trials.comparisons


@pytest.mark.parametrize(("weighting", "where"), [("both", None), ("probe", "label_yaw > -60")])
def test_one_pass_gives_the_report_and_the_neighbours_of_two(tmp_path, loaded, weighting, where):
    part = SCORING.parts[0].model_copy(update={"weighting": weighting})
    run = make_run(tmp_path, SCORING.model_copy(update={"parts": (part,)}))
    report = dfr.evaluate(run, "all-pairs", where=where).to_dict()
    plain = dfr.match(run, out=run / "matches.zarr", where=where).load()
    both = one_pass(run, where=where)
    assert_array_equal(both["index"], plain["index"])
    assert_array_equal(both["score"], plain["score"])
    loaded.clear()
    one_pass(run, where=where)
    dfr.match(run, out=run / "matches.zarr", where=where)
    assert dfr.evaluate(run, "all-pairs", where=where).to_dict() == report
    assert not loaded


@pytest.mark.parametrize("after_counting", [False, True])
def test_no_pair_is_counted_twice_after_an_interruption(tmp_path, monkeypatch, loaded, after_counting):
    run, add = make_run(tmp_path), Histograms.add
    expected = trials(run)

    def interrupted(histograms, *counts):
        last = histograms.tasks == 6
        if after_counting or not last:
            add(histograms, *counts)
        if last:
            raise KeyboardInterrupt

    monkeypatch.setattr(match, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(match, "CHECKPOINT_SHARE", 1e9)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Histograms, "add", interrupted)
        one_pass(run)
    loaded.clear()
    assert not main(["match", str(run), "--out", str(run / "matches.zarr"), "--histograms"])
    assert trials(run).equals(expected)
    assert len(loaded) == TASKS - 6


def test_other_groups_and_damaged_histograms_are_counted_anew(tmp_path, loaded):
    run = make_run(tmp_path)
    expected, by_series = trials(run), trials(run, by="series")
    one_pass(run)
    assert trials(run, by="series").equals(by_series)
    file = run / "matches.zarr" / "histograms.npz"
    whole = file.read_bytes()
    file.write_bytes(whole[:-900] + bytes([whole[-900] ^ 1]) + whole[-899:])
    loaded.clear()
    assert trials(run).equals(expected)
    one_pass(run)
    assert len(loaded) == 2 * TASKS


def test_forgetting_deletes_the_histograms_and_stale_ones_are_not_used(tmp_path):
    run = make_run(tmp_path)
    one_pass(run)
    file = run / "matches.zarr" / "histograms.npz"
    stale = file.read_bytes()
    dfr.forget(run, subject="p04")
    assert not file.exists()
    file.write_bytes(stale)
    assert trials(run)["count"].sum() == 48 * 47 // 2


def test_histograms_that_nothing_could_use_are_refused(tmp_path):
    run = make_run(tmp_path / "run")
    for options in ({"dense": True}, {"gallery": run}, {"gallery_where": "yaw > 0"}):
        with pytest.raises(UsageError, match="within one store"):
            one_pass(run, **options)
    with pytest.raises(UsageError, match="beside the store"):
        dfr.match(run, out=tmp_path / "elsewhere", histograms=True)
    with pytest.raises(DfrError, match="two labelled people"):
        one_pass(run, limit=3)


def test_a_run_under_all_pairs_scores_each_pair_once(tmp_path, monkeypatch, loaded):
    run = make_run(tmp_path)
    monkeypatch.setattr("dfr.verbs.run.extract_stores", lambda source, targets, *_: [targets[0].url])
    result = dfr.run("photos", run, protocol="all-pairs")
    assert np.sum(result.trials.comparisons["count"]) == 58 * 57 // 2
    assert len(loaded) == TASKS
