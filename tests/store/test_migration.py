"""Stores that 0.3.0 wrote."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from store_support import plain, store_of_paths

import dfr
from dfr.errors import DfrError
from dfr.geometry.camera import Camera, poses_of
from dfr.geometry.shape_model import Fit
from dfr.pipeline.loading import load_pipeline
from dfr.store.lock import writer_lock
from dfr.store.writing import Writer
from dfr.training.saving import save_pipeline

RELEASED = Path(__file__).parent / "released"


@pytest.fixture
def run(tmp_path):
    shutil.unpack_archive(RELEASED / "run-0.3.0.zip", tmp_path)
    return tmp_path / "run"


def opened_for_writing(store):
    with writer_lock(str(store)) as lock:
        Writer(str(store), lock).finish()


def test_a_run_opens_whole_with_corrected_angles_and_labels(run, tmp_path):
    stored = plain(run / "signatures.zarr")
    for _ in ("as it is read", "as the next writer saves it"):
        opened = dfr.open(run).load()
        np.testing.assert_allclose(opened.yaw, poses_of(stored.camera_parameters.values)[:, 0], atol=1e-4)
        assert abs(opened.yaw - stored.yaw).max() > 2
        assert opened.label_quality.values.tolist() == stored.quality.values.tolist()
        assert opened.quality.isnull().all()
        assert opened.drop_vars(["image", "yaw", "quality", "label_quality"]).equals(
            stored.drop_vars(["yaw", "quality"])
        )
        assert dfr.check(run).ok and dfr.open_matches(run).score.notnull().all()
        opened_for_writing(run / "signatures.zarr")
    assert plain(run / "signatures.zarr").equals(opened.drop_vars("image"))


def test_without_its_photos_a_run_matches_evaluates_exports_and_forgets(run, tmp_path):
    report = json.loads((run / "report.json").read_text())
    assert dfr.evaluate(run).metrics["rank1"] == report["metrics"]["rank1"]
    before, after = dfr.open_matches(run), dfr.match(run, out=tmp_path / "m.zarr", top_k=3)
    assert (before["index"][:, 0] == after["index"][:, 0]).all()
    assert "label_quality" in Path(dfr.export("table", run, tmp_path / "t.csv")[0]).read_text()
    assert dfr.forget(run, subject="synthetic-001").rows == [0, 1, 2]
    assert json.loads((run / "report.json").read_text())["images"] == report["images"] - 3


def test_an_upgrade_gives_a_fresh_store(run, tmp_path):
    upgraded = dfr.extract(tmp_path / "photos/manifest.csv", run, upgrade=True)
    fresh = dfr.extract(tmp_path / "photos/manifest.csv", tmp_path / "fresh.zarr")
    assert upgraded.drop_vars("file_stamp").equals(fresh.drop_vars("file_stamp"))


def test_with_its_photos_a_run_is_drawn_as_it_is_but_searched_only_after_an_upgrade(run, tmp_path):
    root = json.loads((file := run / "signatures.zarr/zarr.json").read_text())
    root["attributes"]["sources"][0]["root"] = str(tmp_path / "photos")
    file.write_text(json.dumps(root))
    for kind in ("frontal", "mean-faces"):
        assert len(dfr.export(kind, run, tmp_path / kind, limit=1, workers=1)) == 2
    # Drawing is right only while the shape model is the one that placed these landmarks.
    face = dfr.open(run).isel(image=0)
    fit = Fit(Camera.from_vector(face.camera_parameters.values), face.shape_coefficients.values)
    np.testing.assert_allclose(
        load_pipeline().shape_model().markup.seen(fit)[:, :2], face.landmarks, atol=0.1
    )
    with pytest.raises(DfrError, match=r"made by dfr 0\.3\.0.*--upgrade"):
        dfr.search(run, tmp_path / "photos" / face.path.item())


def test_a_fitted_folder_keeps_what_it_learned_and_asks_for_a_new_threshold(tmp_path, caplog):
    shipped = load_pipeline()
    earlier = {name: 2 * array for name, array in shipped.alignment_weights.items() if name == "output"}
    learned = shipped.learned | {"decision.digest": np.array("of 0.3.0")}
    weights = {"alignment_weights": shipped.alignment_weights | earlier, "information_weights": {}}
    save_pipeline(replace(shipped, learned=learned, **weights), tmp_path)
    loaded = load_pipeline(tmp_path)
    assert "fitted by dfr 0.3.0" in caplog.text and "--threshold-only" in caplog.text
    assert loaded.scoring.threshold is None and not loaded.unfitted
    assert np.array_equal(loaded.alignment_weights["output"], shipped.alignment_weights["output"])


def as_0_3_0_wrote_it(store, **arrays):
    root = json.loads((file := store / "zarr.json").read_text())
    del root["attributes"]["conventions"]
    root["consolidated_metadata"]["metadata"] |= arrays
    file.write_text(json.dumps(root))


def test_multi_pie_labels_get_the_right_sign_once(tmp_path):
    labels = {"camera": ["12_0", "05_1", "24_0", "19_1"], "label_yaw": [-75.0, 0, 90, 12]}
    store_of_paths(store := tmp_path / "s.zarr", {"/pie": list("abcd")}, layout="multi-pie", **labels)
    as_0_3_0_wrote_it(store)
    for _ in range(2):
        assert dfr.open(store).label_yaw.values.tolist() == [75, 0, -90, 12]
        opened_for_writing(store)


def test_a_store_with_a_nameless_column_works_again(tmp_path):
    written = store_of_paths(store := tmp_path / "s.zarr", {"/photos": ["a", "b"]}, subject=["ann", "ben"])
    as_0_3_0_wrote_it(store, **{"": written.documents["subject"]})
    shutil.copytree(store / "subject/c", store / "c")
    assert dfr.forget(store, subject="ann").rows == [0]
    assert dfr.check(store).ok and not (store / "c/0").exists()
