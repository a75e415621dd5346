import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from evaluation_support import make_store, people_table, score_matrix

import dfr
from dfr.cli.main import main
from dfr.datasets.spreadsheets import csv_bytes
from dfr.errors import DfrError
from dfr.store.lock import writer_lock
from dfr.store.writing import Writer
from dfr.verbs.evaluate import refresh_reports


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_the_command_prints_and_writes_the_same_numbers(tmp_path, capsys):
    table = people_table().assign(synthetic=True, light=lambda t: np.where(t.series == 1, "<b>", "=1+1"))
    table.loc[0, "path"] = "</script><img src=x>.jpg"
    make_store(tmp_path / "signatures.zarr", table, faceless=[0])
    command = ["evaluate", str(tmp_path), "--yaw-edges", "-75,-15,15,75", "--fmr", "5%", "--by", "light"]
    assert main([*command, "--json", "--out", str(tmp_path)]) == 0
    report = strict_json(capsys.readouterr().out)
    assert report == strict_json((tmp_path / "report.json").read_text("utf-8"))
    assert report["synthetic"] and report["failures"] == {"no_face": 1} and report["options"]["fmr"] == 0.05
    assert report["pose"] == {"yaw": "labelled", "pitch": "labelled"}
    assert [row["yaw"] for row in report["rates"]["yaw"] if row["metric"] == "rank1"] == [-45, 0, 45]

    assert main(command) == 0
    page, rank1 = (tmp_path / "report.html").read_text("utf-8"), f"{report['metrics']['rank1']:.1%}"
    body = page[page.rindex("<body>") :]
    for text in (body, capsys.readouterr().out):
        assert rank1 in text and "Synthetic" in text
    assert "&lt;/script&gt;&lt;img src=x&gt;.jpg" in body and "<img" not in body and "&lt;b&gt;" in body
    assert not re.search(r"(src|href)=[\"']", body)


def test_an_unlabelled_set_gets_its_poses_and_matches(tmp_path):
    store = make_store(tmp_path / "signatures.zarr", people_table(3).assign(subject=""))
    dfr.match(store, out=tmp_path / "matches.zarr")
    result = dfr.evaluate(tmp_path, out=tmp_path)
    report = strict_json((tmp_path / "report.json").read_text("utf-8"))
    assert report["protocol"] is None and report["metrics"] == {} and "No accuracy" in str(result)
    assert [cell["images"] for cell in report["pose_distribution"]] == [6] * 5
    best = np.triu(score_matrix(store), 1).max()
    assert f"<td>{best:.3f}</td>" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(DfrError, match="two labelled people"):
        result.rates("yaw")


def test_a_set_without_any_face_still_gets_a_report(tmp_path):
    make_store(tmp_path / "signatures.zarr", people_table(3).drop(columns="label_yaw"), faceless=range(30))
    result = dfr.evaluate(tmp_path, out=tmp_path)
    assert (result.metrics["rank1"], result.metrics["fta"], result.metrics["frr"]) == (0, 1, 1)


def test_someone_elses_report_is_not_overwritten(tmp_path):
    store = make_store(tmp_path / "s")
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(DfrError, match="did not write"):
        dfr.evaluate(store, out=tmp_path)
    refresh_reports(tmp_path)
    assert (tmp_path / "report.html").read_text() == "mine"


def without(run, subject):
    """Blank a person's rows, as `forget` does before it turns to the reports."""
    with writer_lock(url := str(run / "signatures.zarr")) as lock:
        writer = Writer(url, lock)
        writer.erase(np.flatnonzero(writer.read("subject") == subject))
        writer.finish()


@pytest.mark.parametrize(
    ("where", "protocol", "kept"),
    [
        ("subject != p05 and abs(yaw) < 45", "gallery = 'series == 1'", True),
        ("subject != p03", "gallery = 'series == 1'", False),
        ("badge != 1003", "gallery = 'series == 1'", False),
        (None, "gallery = \"series == 1 and email != 'ann@p03.example'\"", False),
        (None, "gallery = 'series == 1'  # for P03", False),
    ],
)
def test_a_refreshed_report_keeps_its_request_unless_that_names_the_erased(tmp_path, where, protocol, kept):
    table = people_table().assign(
        badge=lambda t: 1000 + t.index // 10, email=lambda t: "ann@" + t.subject + ".example"
    )
    make_store((run := tmp_path / "run") / "signatures.zarr", table)
    (tmp_path / "door.toml").write_text(protocol)
    dfr.evaluate(run, tmp_path / "door.toml", out=run, fmr=0.2, where=where)
    without(run, "p03")
    refresh_reports(run, names=["p03"])
    assert bool([*run.glob("report*"), *run.glob("trials/*")]) == kept
    if kept:
        report = strict_json((run / "report.json").read_text("utf-8"))
        assert (report["protocol"], report["options"]["fmr"], report["people"]) == ("door", 0.2, 10)


def test_an_evaluation_that_overlaps_an_erasure_writes_nothing(tmp_path, monkeypatch):
    make_store(tmp_path / "signatures.zarr", faceless=[30])
    monkeypatch.setattr("dfr.verbs.evaluate.render_report", lambda *_: without(tmp_path, "p03") or "p03")
    with pytest.raises(DfrError):
        dfr.evaluate(tmp_path, out=tmp_path)
    assert not [*tmp_path.glob("report*"), *tmp_path.glob("trials/*")]


def test_runs_are_compared_on_identical_probes(tmp_path):
    table = people_table()
    first = make_store(tmp_path / "a", table, faceless=[1])
    shuffled = make_store(tmp_path / "b", table[table.subject != "p00"].iloc[::-1], noise=0.3, seed=1)
    comparison = dfr.evaluate({"=a_1 & b": first, "$good$": shuffled}, out=tmp_path / "out")
    one, other = comparison.values()
    assert one.searches.probe.tolist() == other.searches.probe.tolist() and len(one.searches) == 99
    assert one.metrics == dfr.evaluate(first, where="subject != p00").metrics
    rows = 119 - other.searches[["probe", "reference"]]
    np.testing.assert_allclose(
        other.searches.score, score_matrix(shuffled)[rows.probe, rows.reference], atol=1e-6
    )

    header, ours, _ = csv.reader((tmp_path / "out/comparison.csv").read_text("utf-8").splitlines())
    assert header == ["method", *map(str, range(-60, 61, 15)), "all", "seen_in_training", "metric"]
    assert ours[0] == "'=a_1 & b" and float(ours[10]) == one.metrics["rank1"]
    latex = (tmp_path / "out/comparison.tex").read_text("utf-8")
    assert r"=a\_1 \& b & " in latex and rf"\textbf{{{100 * other.metrics['rank1']:.1f}}} \\" in latex
    for name in ("yaw", "roc", "det", "cmc", "open-set"):
        picture = (tmp_path / f"out/comparison-{name}.svg").read_text("utf-8")
        assert "$good$" in picture and "<image" not in picture
        assert (tmp_path / f"out/comparison-{name}.pdf").read_bytes().startswith(b"%PDF")


def test_runs_that_disagree_on_who_is_who_are_refused(tmp_path):
    table = people_table()
    stores = [
        make_store(tmp_path / "a"),
        make_store(tmp_path / "b", table.replace({"subject": {"p01": "p02"}})),
    ]
    with pytest.raises(DfrError, match=r"p01/10\.jpg different subjects"):
        dfr.evaluate(stores)


def test_identification_by_vote_takes_the_majoritys_first_choice(tmp_path):
    comparison = dfr.evaluate(
        [make_store(tmp_path / name, seed=seed) for seed, name in enumerate("abc")], fusion="vote"
    )
    assert list(comparison) == ["a", "b", "c", "majority vote"]
    *choices, voted = (
        r.searches.reference.where(r.searches["rank"] == 1, r.searches.rival) for r in comparison.values()
    )
    majority = pd.concat(choices, axis=1).apply(lambda row: row[row.duplicated()].max(), axis=1).dropna()
    assert len(majority) > 50 and (voted[majority.index] == majority).all()


def test_formulas_stay_text_and_numbers_stay_numbers():
    table = pd.DataFrame({"=h": ["=1+1", "-2+3", "@x", " +1", "-30", "a\rb", "007"], "n": -1.5})
    header, *rows = csv.reader(io.StringIO(csv_bytes(table).decode(), newline=""))
    assert header == ["'=h", "n"] and {row[1] for row in rows} == {"-1.5"}
    assert [row[0] for row in rows] == ["'=1+1", "'-2+3", "'@x", "' +1", "-30", "a\rb", "007"]
