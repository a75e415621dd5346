"""Small networks that stand in for a face network."""

import importlib
import os

import numpy as np
import onnx
from onnx import helper, numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnxruntime = importlib.import_module("onnxruntime")


def mobilenet(path, understated=1.0, side=112):
    """Two normalised layers and a dense one. The normalisation can understate its input's variance."""
    rng = np.random.RandomState(0)  # whose numbers stay the same in every NumPy
    arrays = {
        "first": rng.normal(0, 1 / (60 * 14), (32, 3, 8, 8)),
        "spread": rng.uniform(-1.5, 1.5, 32),
        "middle": rng.normal(0, 0.3, 32),
        "zero": np.zeros(32),
        "variance": np.full(32, 1 / understated),
        "slope": rng.uniform(-0.3, 0.3, (32, 1, 1)),
        "pointwise": rng.normal(0, 0.2, (16, 32, 1, 1)),
        "dense": rng.normal(0, 1, (64, 16 * (side // 8) ** 2)),
    }
    nodes = [
        helper.make_node("Conv", ["data", "first"], ["filtered"], strides=[8, 8]),
        helper.make_node(
            "BatchNormalization", ["filtered", "spread", "middle", "zero", "variance"], ["normal"]
        ),
        helper.make_node("PRelu", ["normal", "slope"], ["rectified"]),
        helper.make_node("Conv", ["rectified", "pointwise"], ["mixed"]),
        helper.make_node("Flatten", ["mixed"], ["flat"]),
        helper.make_node("Gemm", ["flat", "dense"], ["vector"], transB=1),
    ]
    ports = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("data", [1, 3, side, side]), ("vector", [1, 64]))
    )
    weights = [numpy_helper.from_array(array.astype(np.float32), name) for name, array in arrays.items()]
    graph = helper.make_graph(nodes, "mobile", *ports, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def projection(side=112, seed=0):
    return np.random.default_rng(seed).standard_normal((3 * (side // 8) ** 2, 64), np.float32)


def pooled_vectors(images, seed=0):
    """What `network` computes, on N × H × W × 3 pixels as it gets them."""
    count, side = images.shape[:2]
    pooled = images.reshape(count, side // 8, 8, side // 8, 8, 3).mean(axis=(2, 4))
    return pooled.transpose(0, 3, 1, 2).reshape(count, -1) @ projection(side, seed)


def network(path, side=112, seed=0, *, first=(), batch="batch", channels_last=False, external=False):
    """Pools the crop by 8 and projects it. Like SFace, it lists weights among its inputs.

    `first` lists what it does to its pixels, such as `[("Sub", 127.5)]`. A fixed batch is built into it.
    """
    arrays = {"matrix": projection(side, seed)}
    arrays["rows"] = np.array([batch if isinstance(batch, int) else -1, len(arrays["matrix"])])
    order = [0, 3, 1, 2] if channels_last else [0, 1, 2, 3]
    nodes = [helper.make_node("Transpose", ["data"], ["pixels0"], perm=order)]
    for step, (operation, value) in enumerate(first):
        arrays[f"value{step}"] = np.array(value, np.float32)
        nodes.append(helper.make_node(operation, [f"pixels{step}", f"value{step}"], [f"pixels{step + 1}"]))
    nodes += [
        helper.make_node(
            "AveragePool", [f"pixels{len(first)}"], ["pooled"], kernel_shape=[8, 8], strides=[8, 8]
        ),
        helper.make_node("Reshape", ["pooled", "rows"], ["flat"]),
        helper.make_node("MatMul", ["flat", "matrix"], ["vector"]),
    ]
    ports = {"data": [batch, side, side, 3] if channels_last else [batch, 3, side, side]}
    ports |= {"matrix": list(arrays["matrix"].shape), "vector": [batch, 64]}
    *inputs, output = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in ports.items()
    )
    weights = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    graph = helper.make_graph(nodes, "pool", inputs, [output], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data")
    return path
