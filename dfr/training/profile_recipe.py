"""What the profile network learns from, and in which order."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from dfr.faces.crops import Window, region_of
from dfr.faces.decode import Photo
from dfr.faces.detector import Detector
from dfr.geometry.alignment import Aligner, MeshAligner, ProfileAligner
from dfr.geometry.camera import rotation_of
from dfr.geometry.grid import head_places
from dfr.geometry.shape_model import Fit, LinearPoints, ShapeModel
from dfr.training.corpus import ROTATIONS, held_out
from dfr.training.heads import MorphableHead
from dfr.training.profile_samples import Sample, cut_sample, marked_profile, turned_samples
from dfr.weights import Weights

_TURNS_PER_PHOTO = 4
_FIRST_STEPS = 4500
_SECOND_STEPS = 700


def fit_profile_networks(
    photos: pd.DataFrame,
    head: MorphableHead,
    model: ShapeModel,
    networks: dict[str, bytes],
    checkpoints: Path,
    seed: int,
) -> Iterator[tuple[int | None, Weights]]:
    """The network of each rotation, then the shipped one (None).

    All share a first stage on LFW View 1, as it is and turned. The second adds CFP and Pointing'04.
    """
    from dfr.training.profile_training import train

    detector, mesh_aligner = Detector(networks), MeshAligner(networks, model)
    real, turned = _from_lfw(photos[photos.view1], detector, mesh_aligner, head, np.random.default_rng(seed))
    first = train(
        [(0.25, real), (0.75, turned)],
        model.markup,
        checkpoints / "first.pt",
        steps=_FIRST_STEPS,
        rate=0.02,
        seed=seed,
    )

    profiles = {row: marked_profile(file, model.markup) for row, file in photos.file[photos.profile].items()}
    frontal = _aligned(photos[(photos.dataset == "cfp") & ~photos.profile], detector, mesh_aligner)
    frontals = {row: cut_sample(photo, fit, model.markup)[0] for row, photo, fit in frontal}
    pointing = photos[(photos.dataset == "pointing04") & (photos.tilt.abs() <= 60)]
    aligned = _aligned(
        pointing, detector, ProfileAligner(networks, model, first.export()), least_confidence=0.2
    )
    aimed = {
        row: _aimed(photo, fit, model.markup, photos.pan[row], photos.tilt[row])
        for row, photo, fit in aligned
    }
    for rotation in (*range(ROTATIONS), None):
        left_out = held_out(photos, rotation)
        pools = [
            [sample for row, sample in pool.items() if not left_out[row]]
            for pool in (profiles, frontals, aimed)
        ]
        mixture = [(0.14, real), (0.36, turned), *zip((0.24, 0.06, 0.2), pools, strict=True)]
        checkpoint = checkpoints / f"second-{rotation}.pt"
        yield (
            rotation,
            train(
                mixture, model.markup, checkpoint, steps=_SECOND_STEPS, rate=0.012, seed=seed + 1, start=first
            ).export(),
        )


def _from_lfw(
    photos: pd.DataFrame, detector: Detector, aligner: Aligner, head: MorphableHead, rng: np.random.Generator
) -> tuple[list[Sample], list[Sample]]:
    grid, markup = (
        LinearPoints(*(part.astype(np.float32) for part in head.sample(head_places()))),
        head.markup,
    )
    backdrops = [Photo(file.read_bytes()).pixels() for file in photos.file[::3]]
    real: list[Sample] = []
    turned: list[Sample] = []
    for _, photo, fit in _aligned(photos, detector, aligner):
        if abs(fit.camera.turn) < 42:
            real.append(cut_sample(photo, fit, markup)[0])
            # A photo that is already turned shows the cheek and the ear.
            count = _TURNS_PER_PHOTO * (2 if abs(fit.camera.turn) > 15 else 1)
            turned.extend(turned_samples(photo, fit, backdrops, grid, markup, count, rng))
    return real, turned


def _aligned(
    photos: pd.DataFrame, detector: Detector, aligner: Aligner, least_confidence: float = 0.99
) -> Iterator[tuple[int, Photo, Fit]]:
    for row, file in tqdm(photos.file.items(), "aligning", len(photos), mininterval=20):
        photo = Photo(file.read_bytes())
        if found := next(filter(None, detector.searches(photo)), None):
            window: Window = found[0].window
            fit, confidence = aligner(region_of(photo, window._replace(side=2.2 * window.side), 224), window)
            if confidence >= least_confidence:
                yield row, photo, fit


def _aimed(photo: Photo, fit: Fit, markup: LinearPoints, pan: float, tilt: float) -> Sample:
    """A Pointing'04 photo teaches the nose's direction; its landmarks are only the first stage's guess."""
    sample, _ = cut_sample(photo, fit, markup)
    labelled = sample.camera._replace(rotation=rotation_of(pan, tilt, 0))
    trusted = abs(pan) <= 30 and abs(tilt) <= 30
    return sample._replace(
        camera=labelled, point_weights=sample.point_weights * trusted, rotation_weight=0.5, turn_only=True
    )
