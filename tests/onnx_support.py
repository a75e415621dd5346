"""A small network with the layers of a face network."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def mobilenet(path, understated=1.0):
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
        "dense": rng.normal(0, 1, (64, 16 * 14 * 14)),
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
        for name, shape in (("data", [1, 3, 112, 112]), ("vector", [1, 64]))
    )
    weights = [numpy_helper.from_array(array.astype(np.float32), name) for name, array in arrays.items()]
    graph = helper.make_graph(nodes, "mobile", *ports, weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path
