"""Readying a pipeline's network before any work: its size, its pixels' scaling and its precision."""

import hashlib
from pathlib import Path

import numpy as np

from dfr.errors import DfrError, UsageError
from dfr.features.embedding import Embedder
from dfr.features.onnx_networks import is_onnx
from dfr.pipeline.scaling import judged_pixels
from dfr.pipeline.spec import PipelineSpec
from dfr.pipeline.stages.images import FivePointImage, NetworkImage
from dfr.pipeline.stages.neural import Onnx
from dfr.weights import Weights

# The first values of SFace's reference embedding, in hundredths. Any export of it gives them.
_SFACE = np.array([2, -10, 6, 6, 1, -8, -8, 6, -9, -10, 1, -12, -9, -20, 6, -2]) / 100
_SFACE_WITHIN = 0.1


def with_network_ready(
    spec: PipelineSpec, part: str, folder: Path, allow_torch: bool
) -> tuple[PipelineSpec, Weights]:
    """The settings as they will really be used, and the descriptor's arrays."""
    stage = spec.parts[part].descriptor
    assert isinstance(stage, Onnx)
    arrays = stage.fetch(folder)
    in_onnx = "onnx" in arrays and is_onnx(arrays["onnx"][:100].tobytes())
    if not (in_onnx or allow_torch):
        raise DfrError(
            f"{stage.model} is a PyTorch file, which can run code. Name it with --model if you trust it."
        )
    network = stage.network(arrays)
    spec = _sized(spec, network.form.size)
    size = spec.image.shape[0]
    runner = network.runner(size, stage.device)
    reference = Embedder(runner, stage.pixels).reference_embedding(size)
    pixels, is_own = stage.pixels, is_sface(reference)
    if stage.judge_scaling and not is_own:
        image = (
            spec.image
            if isinstance(spec.image, NetworkImage)
            else FivePointImage(method="five-point", size=size)
        )
        digest = hashlib.sha256(repr((pixels, image)).encode())
        digest.update(next(iter(arrays.values())).data)
        pixels = judged_pixels(runner, pixels, image, digest.hexdigest()[:32])
        reference = Embedder(runner, pixels).reference_embedding(size)
    eight_bit = is_own if stage.eight_bit == "sface" else stage.eight_bit
    if eight_bit and (stage.device != "cpu" or not in_onnx):
        raise UsageError(
            "Eight bits, as in the pipeline sface, are for ONNX on the processor. Give --model alone."
        )
    stage = stage.model_copy(update=pixels._asdict() | {"eight_bit": eight_bit})
    parts = spec.parts | {part: spec.parts[part].model_copy(update={"descriptor": stage})}
    return spec.model_copy(update={"parts": parts}), arrays | {"witness": reference}


def is_sface(reference: np.ndarray) -> bool:
    return len(reference) == 128 and bool(np.linalg.norm(reference[: len(_SFACE)] - _SFACE) < _SFACE_WITHIN)


def _sized(spec: PipelineSpec, size: int | None) -> PipelineSpec:
    """A crop whose size the pipeline leaves unsaid takes the network's."""
    if size and isinstance(spec.image, NetworkImage) and "size" not in spec.image.model_fields_set:
        return spec.model_copy(update={"image": spec.image.model_copy(update={"size": size})})
    height, width = spec.image.shape
    if height != width or size not in (None, height):
        wanted = f"{size} × {size} pixels" if size else "a square image"
        raise DfrError(
            f"The network takes {wanted}, and the pipeline's image has {width} × {height}. "
            'Give --model alone, or set image.size and image.method = "five-point" in a pipeline file.'
        )
    return spec
