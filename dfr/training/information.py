"""Fit the network of `features.information`, with PyTorch and without identity labels.

A clear photo is degraded, and the network learns how far each part of the copy still looks like the original.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch.nn import functional
from tqdm import tqdm, trange

from dfr.faces.decode import Photo
from dfr.features.folded import CELLS, FoldedMaps
from dfr.features.information import LAYERS, MAP_SIZE, MeanFace
from dfr.geometry.lifting import lift
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.finder import Found
from dfr.status import ImageError
from dfr.training.degrading import changed, close_up, degraded, relit
from dfr.training.profile_training import BATCH, Regressor, muon_step
from dfr.weights import Weights

_TEXELS = 96
_COPIES = 4  # degraded ones of each photo
_USUAL_FACES = 500  # enough for each map's mean and spread
_FLAWED = 0.08  # the share of frontal originals that are themselves poor
_HIDDEN = 96
_RATE = 0.04


class Lessons(NamedTuple):
    levels: np.ndarray  # what the network sees
    seen: np.ndarray
    likeness: np.ndarray  # what it should answer


def lessons_from(extractor: Extractor, faces: Sequence[Found], seed: int) -> Lessons:
    rng, mean_face = np.random.default_rng(seed), MeanFace(extractor.model.grid.mean)
    describe = FoldedMaps(_TEXELS).unfolded

    def maps(found: Found) -> np.ndarray:
        return describe(
            *lift(found.region, extractor.model.grid.at(found.fit.shape), found.fit.camera, _TEXELS)[:2]
        )

    usual = np.array([maps(faces[row]) for row in rng.permutation(len(faces))[:_USUAL_FACES]])
    mean, spread = usual.mean(axis=0), usual.std(axis=0) + 1e-6
    rows = []
    for found in tqdm(faces, "degrading", mininterval=20):
        original = changed(close_up(found), relit, rng) if rng.random() < 0.6 else close_up(found)
        ours = (maps(original) - mean) / spread
        for copy in (original, *_copies(extractor, original, rng)):
            theirs = ours if copy is original else (maps(copy) - mean) / spread
            likeness = _pooled(ours * theirs) / np.sqrt(_pooled(ours**2) * _pooled(theirs**2))
            levels, seen, _ = mean_face.skin(copy.region, copy.fit.camera)
            rows.append((levels.astype(np.float16), seen, likeness.clip(0, 1)))
    return Lessons(*map(np.array, zip(*rows, strict=True)))


def _copies(extractor: Extractor, original: Found, rng: np.random.Generator) -> Iterator[Found]:
    """One of them is found and aligned anew, as a poor photo's harm is partly that it is aligned poorly."""
    first, *others = (degraded(original, rng) for _ in range(_COPIES))
    yield from others
    data = cv2.imencode(".bmp", cv2.cvtColor(first.region.pixels, cv2.COLOR_RGB2BGR))[1]
    try:
        yield extractor.finder.subject(Photo(data.tobytes()), Annotation())
    except ImageError:
        yield first


def _pooled(maps: np.ndarray) -> np.ndarray:
    return maps.sum(axis=0).reshape(MAP_SIZE, CELLS // MAP_SIZE, MAP_SIZE, -1).sum(axis=(1, 3))


def fit_information(lessons: Lessons, steps: int, seed: int) -> Weights:
    torch.manual_seed(seed)
    network, rng = Regressor(LAYERS, _HIDDEN, MAP_SIZE**2), np.random.default_rng(seed)
    network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
    matrices = [layer.weight for layer in [*network.convolutions[1:], network.hidden]]
    momenta = [torch.zeros_like(matrix) for matrix in matrices]
    adam = torch.optim.Adam([p for p in network.parameters() if all(p is not m for m in matrices)])
    usable = np.arange(len(lessons.levels))
    progress = trange(steps, desc="information", mininterval=20)
    for step in progress:
        if step and step % (steps // 3 + 1) == 0:
            usable = _of_clear_originals(network, lessons)
        rows = rng.choice(usable, BATCH)
        levels, seen, likeness = (torch.from_numpy(column[rows]).float() for column in lessons)
        if step % 2:
            levels, seen, likeness = levels.flip(2), seen.flip(2), likeness.flip(2)
        answer = network(levels.permute(0, 3, 1, 2)).reshape(likeness.shape)
        loss = functional.binary_cross_entropy_with_logits(answer, likeness, seen + 0.05)
        network.zero_grad()
        loss.backward()
        pace = _RATE * min((step + 1) / 30, 1.01 - step / steps)
        adam.param_groups[0]["lr"] = 0.15 * pace
        adam.step()
        for matrix, momentum in zip(matrices, momenta, strict=True):
            muon_step(matrix, momentum, pace)
        progress.set_postfix(error=f"{(answer.sigmoid() - likeness).abs().mean():.3f}", refresh=False)
    return network.eval().export()


@torch.no_grad()
def _of_clear_originals(network: Regressor, lessons: Lessons) -> np.ndarray:
    """The rows to learn from. An original with real sunglasses or blur would teach that those do no harm."""
    levels, seen = (column[:: _COPIES + 1] for column in lessons[:2])
    batches = torch.from_numpy(levels).permute(0, 3, 1, 2).split(BATCH)
    network.eval()
    answers = torch.cat([network(batch.float()) for batch in batches]).sigmoid().numpy().reshape(seen.shape)
    network.train()
    loss = (seen * (1 - answers) ** 2).mean(axis=(1, 2))
    # A profile always seems worse, as it is aligned less surely.
    loss[seen.mean(axis=(1, 2)) < 0.8] = 0
    return np.flatnonzero(np.repeat(loss <= np.quantile(loss, 1 - _FLAWED), _COPIES + 1))
