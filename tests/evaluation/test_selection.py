"""Which images a figure is of, and that it says so."""

import json
import logging

import numpy as np
import pandas as pd
import pytest
from evaluation_support import make_store, people_table, score_matrix
from hypothesis import given
from hypothesis import strategies as st

import dfr
from dfr.errors import DfrError
from dfr.evaluation import identification, verification
from dfr.status import Status
from dfr.store.arrays import write_store
from dfr.store.selection import Selection

FAILED = [0, 11, 23, 34, 45]
DOOR = "gallery = 'series == 1 and label_yaw == 30'\nprobes = 'series == 2'"


@pytest.fixture(scope="module")
def unlabelled_poses(tmp_path_factory):
    table = people_table().drop(columns=["label_yaw", "label_pitch"])
    return make_store(tmp_path_factory.mktemp("s") / "s.zarr", table, noise=0.1, faceless=FAILED)


@pytest.fixture
def run(tmp_path):
    make_store(tmp_path / "run/signatures.zarr", faceless=FAILED)
    return tmp_path / "run"


@pytest.mark.parametrize(
    "where",
    ["abs(yaw) <= 45", "not abs(yaw) > 45", "yaw > -45 and pitch < 99", "face_count < 2", "roll in (0, 1)"],
)
def test_a_condition_on_a_measurement_keeps_the_failures(unlabelled_poses, where):
    result = dfr.evaluate(unlabelled_poses, where=where)
    assert result.selection.undecided.tolist() == FAILED and result.metrics["rank1_acquired"] == 1
    assert result.overall.errors["rank1"] == result.to_dict()["failures"]["no_face"] == len(FAILED)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("abs(yaw) <= 45 and series == 1", [0, 11, 23, 34]),
        ("not (abs(yaw) > 45 or series == 1)", [45]),
        ("abs(yaw) <= 45 and status == ok", []),
    ],
)
def test_labels_still_rule_a_failure_out(unlabelled_poses, where, kept):
    selection = Selection.of(unlabelled_poses, where)
    assert np.intersect1d(selection.rows, FAILED).tolist() == kept
    assert f"leaves out {len(FAILED) - len(kept)} failed" in selection.text


TESTS = st.sampled_from(["yaw > 0", "pitch != 1", "series == 1", "face_count in (1, 2)", "-1 < yaw < pitch"])
CONDITIONS = st.recursive(
    TESTS, lambda inner: st.builds("not ({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner)
)


@given(CONDITIONS, st.integers(0, 99))
def test_an_image_that_would_be_selected_is_still_selected_if_it_fails(where, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.integers(-2, 3, (40, 4)), columns=["yaw", "pitch", "series", "face_count"])
    whole = Selection.of(table.assign(status=Status.OK), where)
    failed = Selection.of(table.assign(status=Status.NO_FACE, yaw=np.nan, pitch=np.nan, face_count=0), where)
    assert set(failed.certain) <= set(whole.rows) <= set(failed.rows)


def test_failures_alone_satisfy_nothing(unlabelled_poses):
    with pytest.raises(DfrError, match="No image satisfies"):
        dfr.evaluate(unlabelled_poses, where="yaw > 500")


def test_a_protocols_conditions_keep_the_failures_too(tmp_path):
    table = people_table().drop(columns=["label_yaw", "label_pitch"])
    store = make_store(tmp_path / "s", table, noise=0.1, faceless=[*range(10), 11, 23])
    (tmp_path / "p.toml").write_text("gallery = 'abs(yaw) < 30'\nprobes = 'abs(yaw) >= 30'")
    misses = dfr.evaluate(store, tmp_path / "p.toml").errors("rank1")
    assert sorted(misses.probe) == [*range(1, 10), 11, 23]  # row 0 is a failure to enrol


def test_yaw_is_the_label_where_there_is_one():
    table = pd.DataFrame(
        {"status": [1, 1, 2, 2], "yaw": [0, 50, np.nan, np.nan], "label_yaw": [50, np.nan, 0, np.nan]}
    )
    selection = Selection.of(table, "yaw > 45")
    assert (selection.certain.tolist(), selection.undecided.tolist()) == ([0, 1], [3])
    assert Selection.of(table, "estimated_yaw > 45").certain.tolist() == [1]
    assert Selection.of(table, "label_yaw > 45").rows.tolist() == [0]


def test_every_command_selects_the_same_images(photos, tmp_path):
    manifest = pd.read_csv(photos / "manifest.csv")[:10]
    manifest.assign(yaw=-manifest.yaw).to_csv(photos / "mirrored.csv", index=False)
    where, run = "yaw > 10", tmp_path / "run"
    extracted = dfr.extract(photos / "mirrored.csv", tmp_path / "s.zarr", where=where).path.values.tolist()
    result = dfr.run(photos / "mirrored.csv", run, where=where)
    assert extracted == manifest.path[manifest.yaw < -10].tolist()
    assert extracted == result.images.table.path[result.images.selected].tolist()
    assert extracted == dfr.open(run, where=where).path.values.tolist()
    assert extracted == dfr.open(run, where="estimated_yaw < -7").path.values.tolist()
    table = pd.read_csv(dfr.export("table", run, tmp_path / "t.csv", where=where)[0])
    assert extracted == table.path.tolist() and (table.yaw_300w_lp - table.yaw).abs().max() < 3
    dfr.export("crops", run, tmp_path / "crops", where=where)
    assert (tmp_path / "crops/selection.txt").read_text("utf-8").strip() == result.selection.text


def test_the_condition_and_the_counts_go_with_every_result(run, tmp_path, cli):
    said = "Selected 60 of 120 images where series == 2"
    chosen = ["--where", "series == 2"]
    assert said in cli("evaluate", run, *chosen, "--out", tmp_path / "report").out
    cli("match", run, *chosen, "--out", tmp_path / "m.zarr")
    cli("export", "scores", tmp_path / "m.zarr", "--out", tmp_path / "matches.csv")
    for kind in ("table", "scores"):
        cli("export", kind, run, *chosen, "--out", tmp_path / f"{kind}.csv")
    for format in ("bob", "pyeer"):
        cli("export", "scores", run, *chosen, "--format", format, "--out", tmp_path / format)
    files = ["report/report.json", "report/report.html", "matches.csv", "table.csv", "scores.csv"]
    for name in (*files, "bob.selection.txt", "pyeer/selection.txt"):
        assert said in (tmp_path / name).read_text("utf-8"), name
    compared = dfr.evaluate({"a": run, "b": run}, where="series == 2")
    assert all(said in text for text in (str(compared), compared.to_csv(), compared.to_latex()))


def test_a_run_remembers_its_protocol_and_options(run, tmp_path, monkeypatch, caplog):
    (tmp_path / "door.toml").write_text(DOOR)
    monkeypatch.chdir(tmp_path)
    dfr.evaluate(run, "door.toml", out=run, where="subject != p01", fmr=0.05, by="series")
    monkeypatch.chdir(run)
    (tmp_path / "door.toml").unlink()
    with caplog.at_level(logging.INFO, "dfr"):
        assert dfr.evaluate(run).to_dict() == json.loads((run / "report.json").read_bytes())
    assert "door.toml, where subject != p01, fmr 0.05, by series. --fresh" in caplog.text
    other = dfr.evaluate(run, "all-pairs", threshold=0.5)
    assert (other.protocol, other.selection.where, other.options.by) == (
        "all-pairs",
        "subject != p01",
        ("series",),
    )
    assert dfr.evaluate(run, where="").to_dict()["images"] == 120
    assert dfr.evaluate({"a": run, "b": run}).first.protocol == "door"
    assert len(pd.read_csv(dfr.export("scores", run, tmp_path / "s.csv")[0])) == 55 * 11
    fresh = dfr.evaluate(run, fresh=True)
    assert (fresh.protocol, fresh.selection.where, fresh.options.fmr) == ("frontal-gallery", None, 0.01)


def test_running_again_keeps_the_protocol_but_ends_a_trial(own_run, rendered):
    dfr.run(rendered, own_run, protocol="all-pairs", where="yaw < 20", limit=12)
    again = dfr.run(rendered, own_run)
    assert again.protocol == "all-pairs" and not again.selection.is_partial


def test_a_limit_passes_over_erased_rows(tmp_path):
    table = people_table()
    store = make_store(
        tmp_path / "s", table.assign(status=np.where(table.index < 10, Status.ERASED, Status.OK))
    )
    assert dfr.open(store.url, limit=3).image.values.tolist() == [10, 11, 12]
    assert dfr.evaluate(store, limit=3).selection.text == "Selected 3 of 110 images, with a limit of 3."
    assert dfr.match(store, out=tmp_path / "m", limit=3).probe.values.tolist() == [10, 11, 12]


@pytest.mark.parametrize("most_pairs", [0, verification.MOST_PAIRS], ids=["histograms", "pairs"])
def test_a_group_meets_its_own_strangers(tmp_path, monkeypatch, most_pairs):
    monkeypatch.setattr(verification, "MOST_PAIRS", most_pairs)
    table = people_table().assign(sex=lambda t: np.where(t.subject < "p05", "f", "m"))
    store = make_store(tmp_path / "s", table)
    result = dfr.evaluate(store, "all-pairs", by=["sex", "probe_sex"], threshold=0.4)
    first, second = np.triu_indices(120, 1)
    strangers, scores = first // 10 != second // 10, score_matrix(store)[first, second]
    within = [scores[strangers & (second < 50)], scores[strangers & (first >= 50)]]
    rates = result.rates("sex", metrics="fmr")
    assert rates.trials.tolist() == list(map(len, within)) and set(rates.strangers) == {"within the group"}
    assert rates.errors.tolist() == pytest.approx([np.sum(each >= 0.4) for each in within], abs=2)
    assert result.rates("probe_sex", metrics="fmr").trials.sum() == strangers.sum()
    assert "FMR within group" in str(result) and "strangers within the group" in result.notes[-1]
    if most_pairs:
        assert len(result.errors("fmr", {"sex": "f"})) == rates.errors[0]


@pytest.mark.parametrize("most_pairs", [0, verification.MOST_PAIRS], ids=["histograms", "pairs"])
def test_each_pair_of_poses_has_its_own_threshold(unlabelled_poses, monkeypatch, most_pairs):
    monkeypatch.setattr(verification, "MOST_PAIRS", most_pairs)
    edges = [-90, -52.5, -22.5, 22.5, 52.5, 90]
    result = dfr.evaluate(unlabelled_poses, "all-pairs", fmr=0.05, yaw_edges=edges)
    frontal = result.rates("yaw", "gallery_yaw", metrics="fmr").query("yaw == 0").iloc[0]
    assert 0.05 - 3 / frontal.trials < frontal.value <= 0.05 and "FRR at FMR 5% per pose" in str(result)
    thresholds = result.pose_thresholds
    assert thresholds.threshold[thresholds.own].nunique() > 3
    assert (thresholds.threshold[~thresholds.own] == result.threshold).all()
    assert not result.with_options(one_threshold=True).is_judged_by_pose


def shuffled_with_gaps(store, out):
    """The same images in other rows, among erased ones."""
    rows = np.random.default_rng(1).permutation(np.r_[: store.size, :15])
    table = store.table(rows=rows).reset_index(drop=True)
    table.loc[pd.Series(rows).duplicated(), ["status", "path"]] = Status.ERASED.value, ""
    return write_store(out, table, store.signatures(rows), scoring=store.scoring)


@pytest.mark.parametrize("protocol", ["frontal-gallery", "all-pairs", "histograms", "sampled", "pairs.csv"])
def test_a_report_does_not_depend_on_the_order_of_rows(tmp_path, monkeypatch, protocol):
    table = people_table().assign(subject="") if protocol == "pairs.csv" else people_table()
    store = make_store(tmp_path / "a", table, faceless=FAILED)
    if protocol == "pairs.csv":
        pairs = {"reference": table.path, "probe": np.roll(table.path, 1), "mated": table.index % 4 > 0}
        pd.DataFrame(pairs).to_csv(protocol := tmp_path / protocol, index=False)
    elif protocol in ("histograms", "sampled"):
        monkeypatch.setattr(verification if protocol == "histograms" else identification, "MOST_PAIRS", 500)
        protocol = "all-pairs" if protocol == "histograms" else None
    ours, theirs = (
        dfr.evaluate(each, protocol, by="series").to_dict() | {"state": ""}
        for each in (store, shuffled_with_gaps(store, tmp_path / "b"))
    )
    assert ours == theirs


def test_rescoring_counts_a_failed_probe_as_a_miss(photos, tmp_path, cli):
    manifest = pd.read_csv(photos / "manifest.csv")[3:8]
    manifest.to_csv(photos / "few.csv", index=False)
    (photos / manifest.path.iloc[-1]).write_bytes(b"")
    dfr.run(photos / "few.csv", tmp_path / "run", top_k=1, where="face_size > 0")
    printed = cli("rescore", tmp_path / "run", "--out", tmp_path / "r.csv").out
    assert "Selected 5 of 5 images" in printed and " of 5; before" in printed
