"""A PyTorch network through dfr on a GPU, against PyTorch itself on the processor.

    python benchmarks/gpu.py [--device cuda]

The network is a ResNet of 50 layers with random weights, and the crops are noise. Only NumPy and PyTorch
are needed.
"""

import argparse
import copy
import io
import time

import numpy as np
import torch
from torch import nn

from dfr.features.embedding import Embedder, Pixels
from dfr.features.torch_networks import TorchNetwork, weights_digest

CROPS, TOGETHER = 45, 32


class Block(nn.Module):
    def __init__(self, given: int, width: int, stride: int) -> None:
        super().__init__()
        first, second = nn.Conv2d(given, width, 3, 1, 1), nn.Conv2d(width, width, 3, stride, 1)
        self.main = nn.Sequential(nn.BatchNorm2d(given), first, nn.PReLU(width), second)
        self.shortcut = nn.Conv2d(given, width, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, signal: torch.Tensor) -> torch.Tensor:
        return self.main(signal) + self.shortcut(signal)


def resnet() -> nn.Module:
    layers, given = [nn.Conv2d(3, 64, 3, 1, 1), nn.PReLU(64)], 64
    for width, count in ((64, 3), (128, 4), (256, 14), (512, 3)):
        layers += [Block(given, width, 2), *(Block(width, width, 1) for _ in range(count - 1))]
        given = width
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(512 * 7 * 7, 512), nn.BatchNorm1d(512)).eval()


def program(module: nn.Module, device: str, open_batch: bool) -> bytes:
    shapes = ({0: torch.export.Dim.AUTO},) if open_batch else None
    example = (torch.zeros(4, 3, 112, 112, device=device),)
    exported = torch.export.export(copy.deepcopy(module).to(device), example, dynamic_shapes=shapes)
    torch.export.save(exported, file := io.BytesIO())
    return file.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    gpu = parser.parse_args().device
    torch.manual_seed(0)
    module, crops = resnet(), np.random.default_rng(0).integers(0, 256, (CROPS, 112, 112, 3), np.uint8)
    images = torch.from_numpy(crops).permute(0, 3, 1, 2) / 127.5 - 1
    with torch.inference_mode():
        theirs = (module(images) + module(images.flip(3))).numpy()
    moved = copy.deepcopy(module).to(gpu)
    assert weights_digest(moved) == weights_digest(module)
    cases = {
        "Module": (module, gpu),
        "Module that is on the GPU": (moved, gpu),
        "The same, run on the processor": (moved, "cpu"),
        "Program with a batch of 4": (program(module, "cpu", False), gpu),
        "Program with an open batch": (program(module, "cpu", True), gpu),
        "Program exported on the GPU": (program(module, gpu, True), gpu),
        "That program, run on the processor": (program(module, gpu, True), "cpu"),
    }
    print(f"PyTorch {torch.__version__}\n| Model | Largest error, of the largest value | Faces a second |")
    print("|---|---|---|")
    for name, (model, device) in cases.items():
        embed = Embedder(TorchNetwork(model).runner(112, device), Pixels(1 / 127.5, -1), flip=True)
        error = np.abs(np.concatenate([embed(crops[:-1]), embed(crops[-1:])]) - theirs).max()
        repeats, started = 1 if device == "cpu" else 20, time.perf_counter()
        for _ in range(repeats):
            embed(crops[:TOGETHER])
        speed = repeats * TOGETHER / (time.perf_counter() - started)
        print(f"| {name} | {error / np.abs(theirs).max():.0e} | {speed:,.0f} |", flush=True)


if __name__ == "__main__":
    main()
