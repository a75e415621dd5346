"""Fit the profile network. This is the only module that needs PyTorch."""

import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from dfr.geometry import profile_net as layout
from dfr.geometry.shape_model import LinearPoints
from dfr.training.profile_samples import Sample, jittered
from dfr.weights import Weights

BATCH = 128
_HIDDEN = 192
_MISSED = 0.05  # the share of crops that miss the face, or show it on its side or upside down

Mixture = Sequence[tuple[float, Sequence[Sample]]]


class Regressor(nn.Module):
    def __init__(
        self,
        layers: tuple[tuple[int, int], ...] = layout.LAYERS,
        hidden: int = _HIDDEN,
        outputs: int = layout.OUTPUTS,
    ) -> None:
        super().__init__()
        self.layers = layers
        widths = [3, *(width for width, _ in layers)]
        self.convolutions = nn.ModuleList(
            nn.Conv2d(before, after, 3, stride, 1, bias=False)
            for before, (after, stride) in zip(widths, layers, strict=False)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for width in widths[1:])
        self.hidden = nn.Linear(widths[-1] * 16, hidden, bias=False)
        self.hidden_norm = nn.BatchNorm1d(hidden)
        self.output = nn.Linear(hidden, outputs)
        with torch.no_grad():
            self.output.weight *= 0.1
            self.output.bias.zero_()[[1, 5]] = 1

    def forward(self, signal: Tensor) -> Tensor:
        for convolution, norm, (_, stride) in zip(self.convolutions, self.norms, self.layers, strict=True):
            filtered = norm(convolution(signal))
            signal = functional.relu(filtered + signal if stride == 1 else filtered, inplace=True)
        return self.output(functional.relu(self.hidden_norm(self.hidden(signal.flatten(1)))))

    def export(self) -> Weights:
        """The weights that `ProfileNet` runs, with the batch norms folded in."""
        weights = {"output": self.output.weight, "output_bias": self.output.bias}
        names = [*(f"conv{index}" for index in range(len(self.norms))), "hidden"]
        layers = zip(names, [*self.convolutions, self.hidden], [*self.norms, self.hidden_norm], strict=True)
        for name, layer, norm in layers:
            state, kernel = norm.state_dict(), layer.state_dict()["weight"]
            gain = state["weight"] / (state["running_var"] + 1e-5).sqrt()
            ones = (1,) * (kernel.ndim - 2)
            weights[name] = kernel * gain.reshape(-1, 1, *ones)
            weights[f"{name}_bias"] = (state["bias"] - gain * state["running_mean"]).reshape(-1, *ones)
        return {
            name: value.detach().contiguous().numpy().astype(np.float16) for name, value in weights.items()
        }


def train(
    mixture: Mixture,
    markup: LinearPoints,
    checkpoint: Path,
    *,
    steps: int,
    rate: float,
    seed: int,
    start: Regressor | None = None,
) -> Regressor:
    """Train on samples drawn from each pool by its share. Running again resumes from `checkpoint`."""
    torch.manual_seed(seed)
    network = Regressor().to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
    if start is not None:
        network.load_state_dict(start.state_dict())
    matrices = [layer.weight for layer in [*network.convolutions[1:], network.hidden]]
    momenta = [torch.zeros_like(matrix) for matrix in matrices]
    adam = torch.optim.Adam([p for p in network.parameters() if all(p is not m for m in matrices)])
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        network.load_state_dict(saved["network"])
        adam.load_state_dict(saved["adam"])
        momenta, done = saved["momenta"], saved["done"]
    mean = torch.tensor(markup.mean - layout.PIVOT, dtype=torch.float32)
    basis = torch.tensor(markup.basis[layout.COEFFICIENTS], dtype=torch.float32)
    progress = trange(done, steps, desc=checkpoint.stem, mininterval=20)
    for step in progress:
        crops, *labels = _batch(mixture, np.random.default_rng([seed, step]))
        loss, error = _loss(network(crops.permute(0, 3, 1, 2)), mean, basis, *labels)
        network.zero_grad()
        loss.backward()
        pace = rate * min((step + 1) / 30, 1.0, 1.4 * (1 - step / steps) + 0.01)
        adam.param_groups[0]["lr"] = 0.15 * pace
        adam.step()
        for matrix, momentum in zip(matrices, momenta, strict=True):
            muon_step(matrix, momentum, pace)
        progress.set_postfix(centimetres=f"{error:.3f}", refresh=False)
        if (step + 1) % 250 == 0 or step + 1 == steps:
            state = {"network": network.state_dict(), "adam": adam.state_dict(), "momenta": momenta}
            torch.save({**state, "done": step + 1}, checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
    return network.eval()


@torch.no_grad()
def muon_step(weight: Tensor, momentum: Tensor, rate: float) -> None:
    """Step along the orthogonalised momentum, which needs far fewer samples than Adam.

    torch.optim.Muon takes no convolutions, and works in bfloat16, which most CPUs emulate.
    """
    assert weight.grad is not None
    momentum.lerp_(weight.grad, 0.1)
    update = weight.grad.lerp(momentum, 0.9).flatten(1)
    update /= update.norm() + 1e-9
    for _ in range(4):
        gram = update @ update.T
        update = 3.4445 * update + (2.0315 * gram @ gram - 4.775 * gram) @ update
    weight.mul_(1 - 0.03 * rate).sub_(update.reshape(weight.shape), alpha=rate)


def _batch(mixture: Mixture, rng: np.random.Generator) -> list[Tensor]:
    shares = np.array([share for share, _ in mixture])
    rows = []
    for choice in rng.choice(len(mixture), BATCH, p=shares / shares.sum()):
        pool = mixture[choice][1]
        region, window, sample = jittered(pool[rng.integers(len(pool))], rng)
        is_missed = sample.is_face and rng.random() < _MISSED
        is_face = sample.is_face and not is_missed
        if is_missed and rng.random() < 0.5:
            window = window._replace(angle=sample.camera.lean + rng.uniform(0.45, 1.55) * math.pi)
        elif is_missed:
            x, y = 72 + rng.choice([-1, 1], 2) * rng.uniform(25, 50, 2)
            window = window._replace(x=x, y=y, side=rng.uniform(25, 60))
        to_crop = cv2.invertAffineTransform(window.to_photo(layout.INPUT_SIZE))
        camera = sample.camera if sample.aim is None else sample.camera._replace(rotation=sample.aim)
        camera = camera.moved(to_crop)
        points = sample.points @ to_crop[:, :2].T + to_crop[:, 2]
        axis_weights = is_face * np.array(sample.axis_weights)
        crop = layout.network_input(region, window)
        rows.append(
            (
                crop,
                points,
                is_face * sample.point_weights,
                camera.scale,
                camera.rotation,
                axis_weights,
                is_face,
            )
        )
    return [torch.from_numpy(np.array(column, np.float32)) for column in zip(*rows, strict=True)]


def _loss(output: Tensor, mean: Tensor, basis: Tensor, *labels: Tensor) -> tuple[Tensor, float]:
    points, point_weights, true_scale, true_rotation, axis_weights, is_face = labels
    forward = functional.normalize(output[:, 3:6])
    up = functional.normalize(output[:, :3] - (output[:, :3] * forward).sum(1, keepdim=True) * forward)
    rotation = torch.stack([torch.linalg.cross(up, forward), up, forward], dim=2)
    shape = output[:, 11:]
    turned = (mean + (shape @ basis).reshape(-1, 68, 3)) @ rotation[:, :2].mT * torch.tensor([1.0, -1.0])
    scale = output[:, 6, None, None].exp() * layout.INPUT_SIZE / layout.WINDOW_CM
    projected = scale * turned + (layout.INPUT_SIZE - 1) / 2 + layout.SHIFT_UNIT * output[:, None, 7:9]
    distances = ((projected - points).square().sum(2) + 0.01).sqrt() / true_scale[:, None]
    marked = point_weights.sum(1) > 0
    error = ((distances * point_weights).sum(1) / point_weights.sum(1).clamp(1e-6))[marked]
    axis_error = ((rotation - true_rotation).square().sum(1) + 1e-4).sqrt()
    log_error = output[marked, 9]
    loss = (
        (distances * point_weights).sum(1).div(point_weights.sum(1).clamp(20)).mean()
        + (axis_error * axis_weights).sum(1).mean()
        + 0.0015 * shape.square().sum(1).mean()
        + 0.05 * (log_error + error.detach() * (-log_error).exp()).mean()
        + 0.5 * functional.binary_cross_entropy_with_logits(output[:, 10], is_face)
    )
    return loss, error.mean().item()
