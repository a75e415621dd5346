"""ONNX networks: on the processor in OpenVINO, and on a GPU in ONNX Runtime."""

import io
import os
import re
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np

from dfr.errors import DfrError
from dfr.faces.runtime import FLOAT32, ONE_THREAD, core, openvino
from dfr.features.eight_bit import to_eight_bits
from dfr.features.embedding import GPU_BATCH, REMEDY, InputForm, Runner

_GRAPH = "dfr-network.onnx"
# How protobuf spells a tensor's entry {key: "location", value: ...}, up to the value's length.
_LOCATION = re.compile(rb"\n\x08location\x12([\x01-\x7f]|[\x80-\xff][\x01-\x7f])")
_REDUCED: dict[str, str] = {}  # OpenVINO then takes bfloat16 on processors that have it
_CUDA = "CUDAExecutionProvider"


def with_external_data(graph: bytes, read: Callable[[str], bytes]) -> bytes:
    """All of a network in one piece, for workers: the graph itself, or a zip with the files that it names."""
    names = set()
    for found in _LOCATION.finditer(graph):
        length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(found[1]))
        names.add(os.fsdecode(graph[found.end() : found.end() + length]))
    if not names:
        return graph
    with zipfile.ZipFile(bundle := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(_GRAPH), graph)
        for name in sorted(names):
            if (path := PureWindowsPath(name)).anchor or ".." in path.parts:
                raise DfrError(
                    f"The model keeps its weights in {name!r}, outside its folder. Export it again."
                )
            archive.writestr(zipfile.ZipInfo(str(PurePosixPath(name))), read(name))
    return bundle.getvalue()


def is_onnx(data: bytes) -> bool:
    """Whether these bytes are `with_external_data`'s, rather than one of PyTorch's archives."""
    return not data.startswith(b"PK") or data[30:].startswith(_GRAPH.encode())


class OnnxNetwork:
    def __init__(self, data: bytes) -> None:
        self._data = data
        with self._on_disk() as path, _explained("cannot be read as ONNX"):
            self._model = core().read_model(path, config={"ENABLE_MMAP": False})
        # Some exporters list weights among the graph's inputs, where nothing reads them.
        for parameter in self._model.get_parameters():
            if not parameter.output(0).get_target_inputs():
                self._model.remove_parameter(parameter)
        shapes = [port.get_partial_shape() for port in self._model.inputs]
        self.form = InputForm.of(
            [
                [side.get_length() if side.is_static else None for side in shape]
                if shape.rank.is_static
                else []
                for shape in shapes
            ]
        )

    def runner(self, size: int, device: str, eight_bit: bool = False) -> Runner:
        """In float32, or with `eight_bit` in integers and bfloat16, as far as layers and processor allow."""
        if device != "cpu":
            return self._on_gpu(device)
        model, batch = self._model.clone(), self.form.batch or 1
        settings = ONE_THREAD | (_REDUCED if eight_bit else FLOAT32)
        with _explained(f"cannot run on {size} × {size} pixels"):
            model.reshape(openvino.PartialShape(self.form.shape(batch, size)))
            if eight_bit:
                to_eight_bits(model)
            request = core().compile_model(model, "CPU", settings).create_infer_request()
        given = request.get_input_tensor().data

        def run(images: np.ndarray) -> list[np.ndarray]:
            given[...] = images
            return list(request.infer(share_outputs=True).to_tuple())

        return Runner(run, self.form, batch)

    def _on_gpu(self, device: str) -> Runner:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        try:
            import onnxruntime
        except ImportError:
            raise DfrError(
                "--device cuda needs dfr's cuda extra: pip install '.[cuda]' in its clone."
            ) from None
        no_gpu = DfrError(
            "ONNX Runtime can use no GPU here. Install dfr's cuda extra in place of `onnxruntime`, "
            "check the driver with nvidia-smi, or leave out --device."
        )
        if _CUDA not in onnxruntime.get_available_providers():
            raise no_gpu
        onnxruntime.preload_dlls()
        # By default, recent cards round to TensorFloat-32.
        cuda = {"device_id": int(device.partition(":")[2] or 0), "use_tf32": 0}
        with self._on_disk() as path, _explained("cannot run in ONNX Runtime"):
            session = onnxruntime.InferenceSession(str(path), providers=[(_CUDA, cuda)])
        if _CUDA not in session.get_providers():  # it falls back on the processor by itself
            raise no_gpu
        session.disable_fallback()
        port = self._model.input(0)
        name, dtype = port.get_any_name(), port.get_element_type().to_dtype()
        name = next((each.name for each in session.get_inputs() if each.name in port.get_names()), name)

        def run(images: np.ndarray) -> list[np.ndarray]:
            return session.run(None, {name: images.astype(dtype, copy=False)})

        return Runner(run, self.form, self.form.batch or GPU_BATCH)

    @contextmanager
    def _on_disk(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            if self._data.startswith(b"PK"):
                zipfile.ZipFile(io.BytesIO(self._data)).extractall(folder)
            else:
                Path(folder, _GRAPH).write_bytes(self._data)
            yield Path(folder, _GRAPH)


@contextmanager
def _explained(problem: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no other base
        cause = str(error).strip().rpartition("\n")[2]
        raise DfrError(f"The model {problem} ({cause}). {REMEDY}") from None
