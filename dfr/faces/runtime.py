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
    """A network on one image. The outputs last until the next call."""

    def __init__(self, model: openvino.Model, *, reduced_precision: bool = False) -> None:
        settings: dict[str, Any] = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
        if not reduced_precision:
            settings["INFERENCE_PRECISION_HINT"] = "f32"
        self._request = core().compile_model(model, "CPU", settings).create_infer_request()
        self.input: np.ndarray = self._request.get_input_tensor().data[0]

    def __call__(self, image: np.ndarray, scale: float = 1.0, offset: float = 0.0) -> list[np.ndarray]:
        np.multiply(image, np.float32(scale), out=self.input)
        if offset:
            self.input += np.float32(offset)
        self._request.infer(share_outputs=True)
        return [tensor.data[0] for tensor in self._request.output_tensors]
