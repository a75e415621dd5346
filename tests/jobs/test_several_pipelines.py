"""`dfr run` with several pipelines, and the order of its steps."""

import json

import pytest
from store_support import assert_same_rows, decoded

import dfr
from dfr.errors import DfrError
from dfr.jobs.extract import task


@pytest.fixture
def opened(monkeypatch):
    """Grows by one for each photo that is decoded."""
    photos, photo = [], task.Photo
    monkeypatch.setattr(task, "Photo", lambda data: photos.append(data) or photo(data))
    return photos


def test_one_pass_gives_a_run_per_pipeline_and_their_comparison(
    rendered, rendered_run, tmp_path, cli, opened
):
    out, few = tmp_path / "runs", ("--top-k", 0)
    printed = cli("run", rendered, "--out", out, "--pipeline", "default", "--pipeline", "prfs-lbp", *few).out
    assert len(opened) == 30 and "prfs-lbp/report.html" in printed
    assert_same_rows(out / "default/signatures.zarr", rendered_run / "signatures.zarr")
    assert not (out / "default/matches.zarr").exists()

    cli("run", rendered, "--out", out, "--pipeline", "label-free", *few)
    assert set(json.loads((out / "comparison.json").read_text())["runs"]) == {
        "default",
        "prfs-lbp",
        "label-free",
    }
    assert dfr.forget(out / "prfs-lbp", subject="synthetic-002").rows == [5, 6, 7, 8, 9]
    assert b"synthetic-002" not in decoded(out)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pipeline": ["default", "default"]}, "must differ"),
        ({"pipeline": ["default", "label-free"], "model": "a.onnx"}, "exactly one pipeline"),
        ({"pipeline": ["default", "nonsense"]}, "nonsense"),
        ({"pipeline": ["default", "label-free"], "where": "age > 3"}, "no column"),
        ({"top_k": -1}, "0 or more"),
    ],
)
def test_a_mistake_leaves_nothing(rendered, tmp_path, options, message):
    with pytest.raises(DfrError, match=message):
        dfr.run(rendered, tmp_path / "runs", **options)
    assert not list(tmp_path.iterdir())


def test_the_report_is_written_before_the_neighbours(rendered, own_run, monkeypatch):
    (own_run / "report.html").unlink()
    monkeypatch.setattr("dfr.verbs.run.match_stores", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        dfr.run(rendered, own_run)
    assert (own_run / "report.html").exists()
