"""However a network is saved, dfr gives the vectors that it computes, in float32."""

import logging

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_support import mobilenet, network, onnxruntime, pooled_vectors, projection

import dfr
from dfr.errors import DfrError, UsageError
from dfr.features import onnx_networks
from dfr.geometry.lifting import Lifted
from dfr.pipeline import networks
from dfr.pipeline.loading import load_again, load_pipeline
from dfr.weights import SHIPPED

pytestmark = pytest.mark.usefixtures("no_estimate")


def crops(side=112):
    coarse = np.random.default_rng(0).integers(0, 256, (5, 9, 9, 3), np.uint8)
    return np.array([cv2.resize(each, (side, side)) for each in coarse])


def with_settings(base="arcface", **descriptor):
    return {"extends": base, "parts": {"embedding": {"descriptor": descriptor}}}


def vectors_of(model, pipeline=None, **options):
    loaded = load_pipeline(pipeline, model=model, allow_unfitted=True, **options)
    stage, shape = loaded.spec.parts["embedding"].descriptor, loaded.spec.image.shape
    describe = stage.build_for_batches(shape, loaded.arrays("embedding.descriptor"))
    return np.concatenate(describe([Lifted(crop, None, None) for crop in crops(shape[0])]))


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, atol=2e-5 * np.abs(theirs).max())


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"channels_last": True},
        {"external": True},
        {"batch": 3},
        {"batch": 8, "channels_last": True},
        {"side": 160},
        {"first": [("Sub", 127.5), ("Div", 127.5)]},
        {"first": [("Mul", 1 / 127.5), ("Sub", 1)]},
        {"first": [("Div", 127.5), ("Add", -1)]},
    ],
    ids=str,
)
def test_every_form_of_one_network_gives_its_vectors(form, tmp_path):
    expected = pooled_vectors(crops(form.get("side", 112)) / 127.5 - 1)
    assert_same(vectors_of(network(tmp_path / "net.onnx", **form)), expected)


@pytest.mark.parametrize(
    ("pipeline", "side", "pixels"),
    [
        ("adaface", 112, lambda rgb: rgb[..., ::-1] / 127.5 - 1),
        ("magface", 112, lambda rgb: rgb[..., ::-1] / 255),
        ("facenet", 160, lambda rgb: (rgb - 127.5) / 128),
        (
            with_settings(scale=[0.01, 0.02, 0.03], offset=[-1, -2, -4]),
            112,
            lambda rgb: rgb * [0.01, 0.02, 0.03] - [1, 2, 4],
        ),
    ],
)
def test_each_family_gets_the_pixels_that_it_expects(pipeline, side, pixels, tmp_path):
    assert_same(
        vectors_of(network(tmp_path / "net.onnx", side), pipeline), pooled_vectors(pixels(crops(side)))
    )


def test_flip_adds_the_mirrored_crops_raw_vector(tmp_path):
    model, pixels = network(tmp_path / "net.onnx", batch=3), crops() / 127.5 - 1
    assert_same(vectors_of(model, flip=True), pooled_vectors(pixels) + pooled_vectors(pixels[:, :, ::-1]))
    plain, flipped = (load_pipeline(model=model, flip=flip, allow_unfitted=True) for flip in (False, True))
    assert plain.fingerprint != flipped.fingerprint == load_again(flipped.origin).fingerprint


def test_external_weights_are_part_of_the_fingerprint_and_stay_in_their_folder(tmp_path):
    model = network(tmp_path / "net.onnx", external=True)
    before = load_pipeline(model=model, allow_unfitted=True).fingerprint
    (tmp_path / "net.onnx.data").write_bytes(projection(seed=1).tobytes())
    assert load_pipeline(model=model, allow_unfitted=True).fingerprint != before
    model.write_bytes(model.read_bytes().replace(b"net.onnx.data", b"../other.data"))
    with pytest.raises(DfrError, match="outside its folder"):
        load_pipeline(model=model)


def test_another_scaling_is_announced(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "dfr"):
        vectors_of(network(tmp_path / "net.onnx", first=[("Mul", 1 / 127.5), ("Sub", 1)]))
    assert "gets pixels from 0 to 255" in caplog.text


@pytest.mark.parametrize(
    "first", [[("Mul", 0), ("Add", 1)], [("Add", 1e5)], [("Mul", 0)], [("Div", 0)]], ids=str
)
def test_a_network_that_cannot_tell_people_apart_stops_the_work(first, rendered, tmp_path):
    model = network(tmp_path / "net.onnx", first=first)
    with pytest.raises(DfrError, match="cannot tell rendered people apart"):
        dfr.extract(rendered, tmp_path / "store.zarr", model=model)
    assert not (tmp_path / "store.zarr").exists()
    assert load_pipeline(with_settings(judge_scaling=False), model=model).scoring.parts[0].length == 64


@pytest.mark.parametrize("pipeline", ["arcface", "sface"])
def test_a_network_under_test_is_not_quantised(pipeline, tmp_path):
    model = mobilenet(tmp_path / "net.onnx")
    settings = with_settings(pipeline, scale=1, offset=0, judge_scaling=False)
    images = crops().transpose(0, 3, 1, 2).astype(np.float32)
    session = onnxruntime.InferenceSession(model)
    assert_same(
        vectors_of(model, settings), np.concatenate([session.run(None, {"data": [x]})[0] for x in images])
    )
    assert load_pipeline(settings, model=model, allow_unfitted=True).scoring.parts[0].dtype == "float32"


def test_sface_is_known_by_the_reference_embedding_that_it_was_calibrated_with():
    shipped = np.load(SHIPPED / "sface.npz")["decision.witnesses"]
    assert networks.is_sface(shipped)
    assert not networks.is_sface(np.roll(shipped, 1))


def test_the_vector_is_found_among_several_outputs(tmp_path):
    model = onnx.load(network(tmp_path / "net.onnx", batch=2))
    model.graph.node.append(helper.make_node("ReduceL2", ["vector"], ["norm"], axes=[1]))
    model.graph.output.insert(0, helper.make_tensor_value_info("norm", onnx.TensorProto.FLOAT, [2, 1]))
    onnx.save(model, tmp_path / "two.onnx")
    assert_same(vectors_of(tmp_path / "two.onnx"), pooled_vectors(crops() / 127.5 - 1))


@pytest.mark.filterwarnings("ignore:.*CUDA")
def test_the_gpus_code_gives_the_same_vectors_on_the_processor(tmp_path, monkeypatch):
    model = network(tmp_path / "net.onnx", external=True)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(DfrError, match="no GPU"):
        load_pipeline(model=model, device="cuda")
    with pytest.raises(UsageError, match="cpu, cuda"):
        load_pipeline(model=model, device="gpu")
    monkeypatch.setattr(onnx_networks, "_CUDA", "CPUExecutionProvider")
    assert_same(vectors_of(model, device="cuda"), pooled_vectors(crops() / 127.5 - 1))
    loaded = [load_pipeline(model=model, device=device, allow_unfitted=True) for device in ("cpu", "cuda")]
    assert loaded[0].fingerprint == loaded[1].fingerprint
