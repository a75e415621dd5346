"""The descriptor that runs a neural embedding, and where its model comes from."""

import posixpath
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_serializer, field_validator

from dfr.errors import DfrError
from dfr.features.blocks import Blocks
from dfr.features.embedding import Embedder, PerChannel, Pixels
from dfr.features.onnx_networks import OnnxNetwork, is_onnx, with_external_data
from dfr.features.torch_networks import TorchNetwork, check_is_program, is_module, weights_digest
from dfr.pipeline.code_digest import code_digest
from dfr.pipeline.stages.descriptors import DescribeBatch, Descriptor
from dfr.weights import Weights

HUB = "hf://"
MODULE = "module:"  # before a class's name, where a PyTorch module has to be written down
DEVICES = r"^(cpu|cuda(:\d+)?)$"
_FAITHFUL = 0.975  # cosine; in eight bits SFace keeps 0.99 on the pattern and 0.996 on faces
_NAME_ONE = "Name an ONNX or .pt2 file with --model PATH or hf://REPO/FILE."


class Onnx(Descriptor):
    """One vector per face, from ONNX or PyTorch. The network gets pixels · `scale` + `offset`.

    `eight_bit = "sface"` reduces the precision of SFace itself, and of no network put in its place.
    """

    method: Literal["onnx"]
    model: Any = None  # a path, an address on the hub, or a PyTorch module
    scale: PerChannel = 1.0
    offset: PerChannel = 0.0
    channels: Literal["RGB", "BGR"] = "RGB"
    judge_scaling: bool = True  # whether one that works clearly better replaces `scale` and `offset`
    flip: bool = False
    eight_bit: bool | Literal["sface"] = False
    device: Annotated[str, Field(pattern=DEVICES, exclude=True)] = "cpu"

    @field_validator("model")
    @classmethod
    def _check_model(cls, model: Any) -> Any:
        if not (model is None or isinstance(model, str) or is_module(model)):
            raise ValueError("it should be a path, an hf:// address or a PyTorch module")
        return model

    @field_serializer("model", when_used="json")
    def _name(self, model: Any) -> str | None:
        return model_name(model)

    @property
    def layout(self) -> Blocks:
        return Blocks(1, 1)

    @property
    def pixels(self) -> Pixels:
        return Pixels(self.scale, self.offset, self.channels)

    @property
    def keeps_floats(self) -> bool:
        return not self.eight_bit

    def fingerprinted(self) -> dict[str, Any]:
        settings = self.model_dump(
            mode="json", exclude={"model", "judge_scaling", "eight_bit"}, exclude_defaults=True
        )
        return settings if self.eight_bit else settings | {"precision": "float32"}

    def fetch(self, folder: Path) -> Weights:
        """The model's bytes, or a module's digest."""
        if is_module(self.model):
            kind = type(self.model)
            code = b"" if kind.__module__.startswith("torch.") else code_digest(kind, None)
            return {"digest": np.frombuffer(weights_digest(self.model) + code, np.uint8)}
        if self.model is None:
            raise DfrError(f"This pipeline needs a network. {_NAME_ONE}")
        if self.model.startswith(MODULE):
            raise DfrError(
                f"The network was the PyTorch module {self.model.removeprefix(MODULE)}, which no file keeps. "
                "In Python, give it again as `model`."
            )
        data = self._read(self.model, folder, _NAME_ONE)
        if data.startswith((b"PK", b"\x80")):
            check_is_program(data, self.model)
        else:
            beside, remedy = posixpath.dirname(self.model.replace("\\", "/")), "It holds the model's weights."
            data = with_external_data(
                data, lambda name: self._read(posixpath.join(beside, name), folder, remedy)
            )
        return {"onnx": np.frombuffer(data, np.uint8)}

    def network(self, learned: Weights) -> OnnxNetwork | TorchNetwork:
        if is_module(self.model):
            return TorchNetwork(self.model)
        data = learned["onnx"].tobytes()
        return OnnxNetwork(data) if is_onnx(data) else TorchNetwork(data)

    def length(self, shape: tuple[int, int], learned: Weights) -> int:
        return len(learned["witness"])

    def build_for_batches(self, shape: tuple[int, int], learned: Weights) -> DescribeBatch:
        network, size = self.network(learned), shape[0]
        embed = Embedder(network.runner(size, self.device, bool(self.eight_bit)), self.pixels, self.flip)
        if self.eight_bit and not embed.reference_embedding(size) @ learned["witness"] > _FAITHFUL:
            embed = Embedder(network.runner(size, self.device), self.pixels, self.flip)
        return lambda images: list(embed(np.stack([image.texture for image in images]))[:, None])

    @staticmethod
    def _read(name: str, folder: Path, remedy: str) -> bytes:
        path = _from_hub(name) if name.startswith(HUB) else folder / name
        if not path.is_file():
            raise DfrError(f"The file {path} does not exist. {remedy}")
        return path.read_bytes()


def model_name(model: Any) -> str | None:
    return f"{MODULE}{type(model).__qualname__}" if is_module(model) else model


def _from_hub(address: str) -> Path:
    owner, name, file = [*address.removeprefix(HUB).split("/", 2), "", ""][:3]
    if not file:
        raise DfrError(f"{address} should read hf://OWNER/REPOSITORY/FILE.")
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        # A cached model is used as it is, so that only the first run goes online.
        if isinstance(cached := try_to_load_from_cache(f"{owner}/{name}", file), str):
            return Path(cached)
        return Path(hf_hub_download(f"{owner}/{name}", file))
    except Exception as error:  # the hub's client raises its HTTP library's errors too
        cause = str(error).strip().partition("\n")[0]
        raise DfrError(
            f"{address} could not be fetched ({cause}). Download it, and give --model PATH."
        ) from None
