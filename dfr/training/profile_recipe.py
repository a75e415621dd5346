"""What the profile network learns from, and in which order."""

import heapq
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from dfr.faces.crops import Region
from dfr.faces.decode import Photo
from dfr.faces.detector import Detector
from dfr.geometry.alignment import HAND_OVER, Aligner, MeshAligner, ProfileAligner
from dfr.geometry.camera import pose_of
from dfr.geometry.grid import head_places
from dfr.geometry.profile_net import ProfileNet, window_of
from dfr.geometry.shape_model import Fit, LinearPoints, ShapeModel
from dfr.lockstep import alone
from dfr.pipeline.finder import surroundings
from dfr.training.corpus import ROTATIONS, held_out
from dfr.training.heads import MorphableHead
from dfr.training.profile_negatives import faceless_picture
from dfr.training.profile_samples import (
    Sample,
    cut_sample,
    faceless_sample,
    marked_profiles,
    mesh_sample,
    turned_samples,
)
from dfr.weights import Weights

_TURNS_PER_PHOTO = 4
_FIRST_STEPS = 5000
_SECOND_STEPS = 700
_FACELESS = 16_000
_MINED, _HARDEST_SHARE = 40_000, 0.06


def fit_profile_networks(
    photos: pd.DataFrame,
    head: MorphableHead,
    model: ShapeModel,
    networks: dict[str, bytes],
    checkpoints: Path,
    seed: int,
    effort: float = 1.0,
) -> Iterator[tuple[int | None, Weights]]:
    """The network of each rotation, then the shipped one (None). `effort` scales the length of training.

    All share a first stage on LFW View 1, as it is and turned, less the people whom CFP also has. The second
    adds CFP, Pointing'04 and the pictures without a face that fool the first stage most.
    """
    from dfr.training.profile_training import train

    first_steps, second_steps, faceless_count, mined_count = (
        math.ceil(effort * count) for count in (_FIRST_STEPS, _SECOND_STEPS, _FACELESS, _MINED)
    )
    detector, rng = Detector(networks), np.random.default_rng(seed)
    view1 = photos[photos.view1 & ~photos.shared]
    real, turned = _from_lfw(view1, detector, MeshAligner(networks, model), head, rng)
    portraits = _lone_portraits(view1, detector)
    faceless = [faceless_sample(faceless_picture(portraits, rng)) for _ in range(faceless_count)]
    mixture = [(0.22, real), (0.69, turned), (0.09, faceless)]
    first = train(mixture, model.markup, checkpoints / "first.pt", steps=first_steps, rate=0.02, seed=seed)

    hardest = _most_face_like(ProfileNet(first.export()), portraits, mined_count, rng)
    by_person = _second_stage_pools(photos, model, networks, first.export())
    for rotation in (*range(ROTATIONS), None):
        left_out = held_out(photos, rotation)
        pools = [[sample for row, sample in pool if not left_out[row]] for pool in by_person]
        mixture = [(0.13, real), (0.36, turned), (0.04, faceless), (0.08, hardest)]
        mixture += zip((0.23, 0.04, 0.12), pools, strict=True)
        checkpoint = checkpoints / f"second-{rotation}.pt"
        second = train(
            mixture, model.markup, checkpoint, steps=second_steps, rate=0.012, seed=seed + 1, start=first
        )
        yield rotation, second.export()


def _second_stage_pools(
    photos: pd.DataFrame, model: ShapeModel, networks: dict[str, bytes], first_stage: Weights
) -> list[list[tuple[int, Sample]]]:
    """CFP's profiles, CFP's frontal photos and Pointing'04, each sample with its photo's row."""
    detector, markup = Detector(networks), model.markup
    frontal = photos[(photos.dataset == "cfp") & ~photos.profile].iloc[::2]
    pointing = photos[(photos.dataset == "pointing04") & (photos.tilt.abs() <= 60)]
    aligner = ProfileAligner(networks, model, first_stage)
    return [
        [
            (row, each)
            for row, photo, fit in aligned_photos(photos[photos.profile], detector, aligner, 0.1)
            for each in marked_profiles(photos.file[row], photo, fit, markup)
        ],
        [
            (row, mesh_sample(photo, fit, markup))
            for row, photo, fit in aligned_photos(frontal, detector, MeshAligner(networks, model))
        ],
        [
            (row, _self_labelled(photo, fit, markup))
            for row, photo, fit in aligned_photos(pointing, detector, aligner, 0.3)
        ],
    ]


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
    for _, photo, fit in aligned_photos(photos, detector, aligner):
        if abs(fit.camera.turn) < 42:
            real.append(mesh_sample(photo, fit, markup))
            # A photo that is already turned shows the cheek and the ear.
            count = _TURNS_PER_PHOTO * (2 if abs(fit.camera.turn) > 15 else 1)
            turned.extend(turned_samples(photo, fit, backdrops, grid, markup, count, rng))
    return real, turned


def _lone_portraits(photos: pd.DataFrame, detector: Detector) -> list[np.ndarray]:
    """The pixels of the photos with no one in the background."""
    opened = (Photo(file.read_bytes()) for file in photos.file)
    return [photo.pixels() for photo in opened if len(detector.upright(photo)) == 1]


def _most_face_like(
    network: ProfileNet, portraits: list[np.ndarray], count: int, rng: np.random.Generator
) -> list[Sample]:
    """Those of `count` new pictures without a face in which the network is surest of one."""

    def presence(sample: Sample) -> float:
        return network(Region(sample.pixels, np.zeros(2), np.ones(2)), window_of(sample.camera)).presence

    samples = (faceless_sample(faceless_picture(portraits, rng)) for _ in range(count))
    return heapq.nlargest(math.ceil(_HARDEST_SHARE * count), samples, presence)


def aligned_photos(
    photos: pd.DataFrame, detector: Detector, aligner: Aligner, least_confidence: float = 0.99
) -> Iterator[tuple[int, Photo, Fit]]:
    for row, file in tqdm(photos.file.items(), "aligning", len(photos), mininterval=20):
        photo = Photo(file.read_bytes())
        if found := next(filter(None, detector.searches(photo)), None):
            window = found[0].window
            fit, confidence, _ = alone(aligner(surroundings(photo, window), window))
            if confidence >= least_confidence:
                yield row, photo, fit


def _self_labelled(photo: Photo, fit: Fit, markup: LinearPoints) -> Sample:
    """A Pointing'04 photo shows a real head in a steep pose, with the first stage's fit as its label.

    The set's own labels say where people aimed, partly with their eyes, and are not used.
    """
    sample, _ = cut_sample(photo, fit, markup)
    yaw, pitch, _ = pose_of(fit.camera.rotation)
    if abs(yaw) <= HAND_OVER[0] and abs(pitch) <= 25:
        return sample._replace(axis_weights=(0.5, 0.2, 0.2))
    return sample._replace(point_weights=0.1 * sample.point_weights, axis_weights=(0, 0, 0))
