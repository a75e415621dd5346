"""Pipelines that run a network, and its estimated threshold."""

import json
import pickle
from dataclasses import replace

import huggingface_hub
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_support import network

import dfr
from dfr.datasets.synthetic import render_people
from dfr.errors import DfrError, UsageError
from dfr.features.embedding import five_point_map
from dfr.matching.tiles import score_tile
from dfr.matching.verdicts import Conditions, kind_of_pair
from dfr.pipeline import strangers
from dfr.pipeline.bounds import pipeline_bounds
from dfr.pipeline.loading import load_pipeline
from dfr.store.reading import Store

pytestmark = pytest.mark.usefixtures("own_models_folder")


def reference(file):
    return load_pipeline("arcface", model=file, allow_unfitted=True).learned["embedding.descriptor.witness"]


@pytest.mark.usefixtures("no_estimate")
@pytest.mark.parametrize("family", ["sface", "arcface"])
def test_any_network_runs_on_the_same_rails(family, rendered, rendered_run, tmp_path):
    dfr.run(rendered, tmp_path / "run", pipeline=family, model=network(tmp_path / "net.onnx"))
    store = dfr.open(tmp_path / "run")
    assert store.signature_embedding.shape == (30, 1, 64)
    np.testing.assert_allclose(store.yaw, dfr.open(rendered_run).yaw, atol=0.01)
    assert dfr.evaluate(tmp_path / "run").metrics["rank1"] > 0.2


def test_sfaces_threshold_is_not_lent_to_another_network(tmp_path):
    first, second = (load_pipeline("sface", model=network(tmp_path / f"{n}.onnx", seed=n)) for n in (0, 1))
    assert first.fingerprint != second.fingerprint
    assert first.scoring.threshold is None  # on raw pixels, all faces look alike to it


def test_an_unknown_network_gets_an_estimated_threshold_once(rendered, tmp_path, cli, monkeypatch):
    options = "--pipeline", "arcface", "--model", network(tmp_path / "net.onnx")
    cli("extract", rendered, "--out", tmp_path / "store.zarr", *options)
    monkeypatch.setattr(strangers, "_estimate", None)
    first, second = sorted(rendered.parent.glob("*/*.jpg"))[:2]
    for command in (("compare", first, second, *options), ("search", tmp_path / "store.zarr", first)):
        assert "estimated on rendered faces; no rate was measured" in cli(*command).out
        assert json.loads(cli(*command, "--json").out)["threshold_estimated"]
        assert "estimated" not in cli(*command, "--threshold", "0.5").out


def test_a_store_without_a_threshold_gains_it_without_extracting(rendered, tmp_path, monkeypatch, extracted):
    store = tmp_path / "store.zarr"
    with monkeypatch.context() as patch:
        patch.setattr(strangers, "estimated_decision", lambda _: {})
        dfr.extract(rendered, store, pipeline="arcface", model=network(tmp_path / "net.onnx"))
    assert Store(store).scoring.threshold is None
    extracted.clear()
    dfr.extract([], store)
    assert Store(store).scoring.threshold > 0
    assert not extracted


def test_the_estimate_holds_for_other_rendered_strangers(tmp_path):
    pipeline = load_pipeline("arcface", model=network(tmp_path / "net.onnx"))
    yaws = np.repeat([0, 75, -75], [150, 40, 40]) + np.random.default_rng(1).normal(0, 8, 230)
    faces = strangers.rendered_strangers(pipeline, yaws, seed=1)
    matches = score_tile(pipeline.normalised_scoring, faces, faces) >= pipeline.scoring.threshold
    assert pipeline.scoring.calibration is None  # its scores stay its own cosines
    assert 0.003 < matches[np.triu_indices(150, 1)].mean() < 0.03
    assert 0.003 < matches[:150, 150:].mean() < 0.03


def test_a_raw_score_is_called_the_same_only_where_a_normalised_one_would_be(tmp_path):
    pipeline = load_pipeline(model=network(tmp_path / "net.onnx"))
    tables = {"yaw_edges": (-45.0, 45.0), "offset": np.eye(3) * [0.2, 0, 0.2], "gain": np.ones((3, 3))}
    estimate = {name: np.array(table) for name, table in tables.items()} | {"threshold": np.array(0.3)}
    moved, flat = (
        pipeline_bounds(replace(pipeline, estimate=estimate | {"offset": share * estimate["offset"]}))
        for share in (1, 0)
    )
    kinds = kind_of_pair(Conditions(np.array([0, 80, 80]), 1), Conditions(np.array([0, 80, -80]), 1))
    np.testing.assert_allclose(moved.same[kinds] - flat.same[kinds], [0, 0.2, 0], atol=1e-6)


def test_a_fit_replaces_the_estimate_and_still_levels_poses(tmp_path):
    photos = render_people(tmp_path / "photos", people=30, yaws=(-60, 0, 60))
    loaded = load_pipeline(
        dfr.fit(photos, tmp_path / "fit", pipeline="arcface", model=network(tmp_path / "net.onnx")).path
    )
    assert loaded.scoring.calibration is not None
    assert not loaded.is_estimated


def test_a_vector_without_a_batch_axis_is_read_whole(tmp_path):
    model = onnx.load(network(tmp_path / "net.onnx"))
    model.graph.node.append(helper.make_node("Squeeze", ["vector"], ["bare"]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("bare", onnx.TensorProto.FLOAT, [64]))
    onnx.save(model, tmp_path / "bare.onnx")
    assert reference(tmp_path / "net.onnx") @ reference(tmp_path / "bare.onnx") > 0.999


def test_a_bad_model_fails_before_work_with_the_remedy(rendered, tmp_path):
    (tmp_path / "text.onnx").write_text("<html>")
    cases = {None: "--model", "absent.onnx": "does not exist", "hf://owner": "OWNER/REPOSITORY/FILE"}
    cases |= {
        tmp_path / "text.onnx": "cannot be read",
        tmp_path / "weights.pth": "checkpoint.*torch.export",
        network(tmp_path / "bare.onnx", external=True): "bare.onnx.data does not exist",
    }
    (tmp_path / "weights.pth").write_bytes(pickle.dumps({}))
    (tmp_path / "bare.onnx.data").unlink()
    for model, message in cases.items():
        with pytest.raises(DfrError, match=message):
            dfr.extract(rendered, tmp_path / "store.zarr", pipeline="arcface", model=model)
        assert not (tmp_path / "store.zarr").exists()
    with pytest.raises(UsageError, match="sface or arcface"):
        load_pipeline("default", model=tmp_path / "text.onnx")
    with pytest.raises(DfrError, match="takes 112 × 112 pixels, and the pipeline's image has 160 × 160"):
        load_pipeline("facenet", model=network(tmp_path / "net.onnx"))


@pytest.mark.usefixtures("no_estimate")
def test_sface_comes_from_its_makers_repository(tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda *name: asked.append(name) or network(tmp_path / "hub.onnx")
    )
    assert load_pipeline("sface").scoring.parts[0].length == 64
    assert asked == [("opencv/face_recognition_sface", "face_recognition_sface_2021dec.onnx")]


def test_the_five_point_crop_follows_the_face():
    landmarks = np.zeros((68, 2))
    landmarks[36:42], landmarks[42:48], landmarks[30] = (
        (38.2946, 51.6963),
        (73.5318, 51.5014),
        (56.0252, 71.7366),
    )
    landmarks[[48, 54]] = (41.5493, 92.3655), (70.7299, 92.2041)
    moved = np.array([[0, -2, 300], [2, 0, 10]])
    np.testing.assert_allclose(five_point_map(landmarks @ moved[:, :2].T + moved[:, 2]), moved, atol=1e-9)


def test_a_model_lies_beside_the_file_that_names_it(tmp_path):
    (tmp_path / "base").mkdir()
    network(tmp_path / "base" / "net.onnx")
    (tmp_path / "base" / "p.toml").write_text(
        'extends = "arcface"\nparts.embedding.descriptor.model = "net.onnx"'
    )
    (tmp_path / "child.toml").write_text('extends = "base/p.toml"')
    assert load_pipeline(tmp_path / "child.toml").scoring.parts[0].length == 64
