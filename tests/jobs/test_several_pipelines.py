"""`dfr run` with several pipelines, and the order of its steps."""

import json

import pytest
from store_support import assert_same_rows, decoded

import dfr
from dfr.errors import DfrError
from dfr.jobs.extract.task import Worker
from dfr.pipeline.finder import FaceFinder


@pytest.fixture
def opened(monkeypatch):
    """Grows by one for each photo that is decoded."""
    photos, open_photo = [], Worker._open
    monkeypatch.setattr(Worker, "_open", lambda *each: photos.append(each) or open_photo(*each))
    return photos


@pytest.fixture
def searched(monkeypatch):
    """Grows by one for each photo that is searched for its face."""
    photos, finding = [], FaceFinder.finding
    monkeypatch.setattr(
        FaceFinder, "finding", lambda self, *photo: photos.append(photo) or finding(self, *photo)
    )
    return photos


def test_one_pass_gives_a_run_per_pipeline_and_their_comparison(
    rendered, rendered_run, tmp_path, cli, opened, searched
):
    out, few = tmp_path / "runs", ("--top-k", 0)
    printed = cli("run", rendered, "--out", out, "--pipeline", "prfs-lbp", "--pipeline", "default", *few)
    assert len(opened) == len(searched) == 30 and "prfs-lbp/report.html" in printed.out
    assert printed.err.count("30 images: ") == printed.err.count("prfs-lbp, default:\n30 images: ") == 1
    assert_same_rows(out / "default/signatures.zarr", rendered_run / "signatures.zarr")
    assert not (out / "default/matches.zarr").exists()

    cli("run", rendered, "--out", out, "--pipeline", "label-free", *few)
    assert len(searched) == 30
    reused, fresh = (
        dfr.open(out / "label-free"),
        dfr.extract(rendered, tmp_path / "s.zarr", pipeline="label-free"),
    )
    assert abs(reused.signature_face.astype(int) - fresh.signature_face).mean() < 0.05
    assert reused[["yaw", "box", "face_count"]].equals(fresh[["yaw", "box", "face_count"]])
    assert set(json.loads((out / "comparison.json").read_text())["runs"]) == {
        "default",
        "prfs-lbp",
        "label-free",
    }
    assert dfr.forget(out / "prfs-lbp", subject="synthetic-002").rows == [5, 6, 7, 8, 9]
    assert b"synthetic-002" not in decoded(out)
    cli("run", rendered, "--out", out, "--pipeline", "prfs-tplbp", *few)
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
