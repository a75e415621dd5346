"""The inference runtime, on one thread and with its telemetry shut out."""

import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

# OpenVINO reports its own import through this package, and uses a stub when it is absent.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402
from openvino import opset13 as ops  # noqa: E402

__all__ = ["Network", "core", "openvino", "ops", "read_model"]

ONE_THREAD: dict[str, Any] = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
# By default OpenVINO takes bfloat16 where it can, and rounds what goes into layers with integer weights.
FLOAT32: dict[str, Any] = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}

# OpenVINO's first conversions to and from NumPy give up the GIL under a C++ lock. Two threads that both make
# them wait for each other for ever, so they are made here.
ops.constant(np.zeros(1, np.float32)).get_data()
openvino.Tensor(np.zeros(1, np.float32)).data.sum()


@cache
def core() -> openvino.Core:
    return openvino.Core()


def read_model(data: bytes, suffix: str) -> openvino.Model:
    # The TFLite reader takes only a path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, f"network{suffix}")
        path.write_bytes(data)
        return core().read_model(path, config={"ENABLE_MMAP": False})


class Network:
    """A network on one image. The outputs last until the next call.

    With `pixels`, the image is uint8, and the network gets it multiplied by the first and plus the second.
    """

    def __init__(self, model: openvino.Model, pixels: tuple[float, float] | None = None) -> None:
        if pixels:
            model = _taking_bytes(model, *pixels)
        self._request = core().compile_model(model, "CPU", ONE_THREAD | FLOAT32).create_infer_request()
        self._input: np.ndarray = self._request.get_input_tensor().data[0]
        self.size = len(self._input)
        self._outputs = [tensor.data[0] for tensor in self._request.output_tensors]

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        self._input[...] = image
        self._request.infer(share_outputs=True)
        return self._outputs


def _taking_bytes(model: openvino.Model, scale: float, offset: float) -> openvino.Model:
    steps = openvino.preprocess.PrePostProcessor(model)
    steps.input().tensor().set_element_type(openvino.Type.u8)
    steps.input().preprocess().convert_element_type(openvino.Type.f32).mean(-offset / scale).scale(1 / scale)
    return steps.build()
