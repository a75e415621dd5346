"""PyTorch networks: a module, or a program from `torch.export.save`."""

import copy
import hashlib
import io
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from dfr.errors import DfrError
from dfr.features.embedding import GPU_BATCH, REMEDY, InputForm, Runner

_CPU_BATCH = 8
_EXPORT = (
    "Save it with `torch.export.save(torch.export.export(model.eval(), (images,)), 'model.pt2')` "
    "or as ONNX, or give the module to `dfr.run(..., model=module)`."
)


def is_module(model: Any) -> bool:
    return hasattr(model, "state_dict") and callable(model)


def weights_digest(module: Any) -> bytes:
    """Of its layers' settings and its weights."""
    import torch

    digest = hashlib.sha256(repr(module).encode())
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        digest.update(name.encode())
        digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    return digest.digest()


def check_is_program(data: bytes, name: str) -> None:
    """Refuse PyTorch's other archives, without unpickling them."""
    with suppress(zipfile.BadZipFile):
        members = zipfile.ZipFile(io.BytesIO(data)).namelist()
        if any(member.endswith(("archive_format", "serialized_exported_program.json")) for member in members):
            return
    raise DfrError(f"{name} is a checkpoint, TorchScript or another archive, not a whole network. {_EXPORT}")


class TorchNetwork:
    def __init__(self, model: Any) -> None:
        """From a module, which is left as it is, or from the bytes of a program."""
        try:
            import torch
        except ImportError:
            raise DfrError("This model needs PyTorch: install dfr's torch extra, or torch itself.") from None
        self._module, self._program, self.form = model, None, InputForm(None, None)
        self._most = GPU_BATCH
        if is_module(model):
            return
        try:
            self._program = program = torch.export.load(io.BytesIO(model))
        except Exception as error:
            raise DfrError(
                f"PyTorch {torch.__version__} cannot read the model ({error}). {_EXPORT}"
            ) from None
        names = program.graph_signature.user_inputs
        examples = [
            node.meta["val"] for node in program.graph.find_nodes(op="placeholder") if node.name in names
        ]
        shapes: list[Any] = [getattr(example, "shape", ()) for example in examples]
        self.form = InputForm.of(
            [[side if isinstance(side, int) else None for side in each] for each in shapes]
        )
        if self.form.batch is None and (allowed := program.range_constraints.get(shapes[0][0].node.expr)):
            self._most = int(min(allowed.upper, GPU_BATCH))

    def runner(self, size: int, device: str, eight_bit: bool = False) -> Runner:
        import torch

        if device != "cpu":
            if int(device.partition(":")[2] or 0) >= torch.cuda.device_count():
                raise DfrError(
                    f"PyTorch finds no GPU {device!r}. Install a CUDA build, or leave out --device."
                )
            # By default, recent cards round convolutions to TensorFloat-32.
            torch.backends.cudnn.allow_tf32 = False
        if self._program is None:
            module = copy.deepcopy(self._module).eval().to(device, torch.float32)
        else:
            from torch.export.passes import move_to_device_pass

            module = move_to_device_pass(self._program, device).module()

        def run(images: np.ndarray) -> list[np.ndarray]:
            try:
                with torch.inference_mode():
                    outputs = module(torch.from_numpy(images).to(device))
            except Exception as error:  # the user's own code
                cause = f"{type(error).__name__}: {error}".strip().partition("\n")[0]
                raise DfrError(
                    f"The model fails on a batch of shape {list(images.shape)} ({cause}). {REMEDY} "
                    "A pipeline file sets another size."
                ) from error
            return [each.float().cpu().numpy() for each in _leaves(outputs) if torch.is_tensor(each)]

        most = self._most if device != "cpu" else min(self._most, _CPU_BATCH)
        return Runner(run, self.form, self.form.batch or most)


def _leaves(outputs: Any) -> Iterator[Any]:
    if isinstance(outputs, Mapping | tuple | list):
        for each in outputs.values() if isinstance(outputs, Mapping) else outputs:
            yield from _leaves(each)
    else:
        yield outputs
