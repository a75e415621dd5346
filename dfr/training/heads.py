"""Registered head meshes, and how they are sampled onto dfr's grids."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import distance_transform_edt

from dfr.geometry.grid import places_of
from dfr.geometry.raster import rasterise
from dfr.geometry.shape_model import EXPRESSION_LENGTH, IDENTITY_LENGTH, LinearPoints

TRAINING_HEADS = 250
_CHART_SCALE = np.array([10.0, 60.0])  # pixels per degree and per centimetre
_CHART_ORIGIN = np.array([-180.0, -20.0])


class MorphableHead(NamedTuple):
    """A mesh in dfr's frame, with SHAPE_LENGTH × V × 3 offsets whose coefficients have unit variance."""

    mean: np.ndarray
    basis: np.ndarray
    triangles: np.ndarray
    landmarks68: np.ndarray

    @property
    def markup(self) -> LinearPoints:
        return LinearPoints(self.mean, self.basis).select(self.landmarks68)

    def sample(self, places: np.ndarray) -> LinearPoints:
        """The outermost surface at each (azimuth, height) of the mean head."""
        chart = places_of(self.mean).astype(np.float32)
        whole = self.triangles[np.ptp(chart[self.triangles, 0], axis=1) < 120]  # not across the seam
        chart[:, :2] = (chart[:, :2] - _CHART_ORIGIN) * _CHART_SCALE
        _, owner, weights = rasterise(chart, whole, 2101, 3601)
        x, y = np.rint((places.reshape(-1, 2) - _CHART_ORIGIN) * _CHART_SCALE).astype(int).T
        # The mouth and the crown are openings, and take the nearest skin.
        y, x = distance_transform_edt(owner < 0, return_distances=False, return_indices=True)[:, y, x]
        corners = whole[owner[y, x]]
        shares = np.column_stack([1 - weights[y, x].sum(axis=1), weights[y, x]])
        mean = np.einsum("pc,pcd->pd", shares, self.mean[corners])
        basis = np.einsum("pc,kpcd->kpd", shares, self.basis[:, corners])
        return LinearPoints(mean.reshape(*places.shape[:-1], 3), basis.reshape(len(basis), -1))


def principal_offsets(
    offsets: np.ndarray, count: int, importance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`count` principal components of N × V × 3 offsets, and each sample's unit-variance coefficients.

    `importance` weighs the vertices. Components past the rank are zero.
    """
    flat = offsets.reshape(len(offsets), -1)
    weighted = (offsets * importance[:, None]).reshape(flat.shape).astype(float)
    energy, vectors = np.linalg.eigh(weighted @ weighted.T)
    kept = np.flatnonzero(energy > 1e-9 * energy[-1])[::-1][:count]
    coefficients = np.zeros((len(flat), count), np.float32)
    coefficients[:, : len(kept)] = vectors[:, kept] * np.sign(vectors[0, kept]) * np.sqrt(len(flat))
    return (coefficients.T @ flat / len(flat)).reshape(count, -1, 3), coefficients


def fit_morphable_head(
    meshes: np.ndarray, expressions: np.ndarray, triangles: np.ndarray, landmarks68: np.ndarray
) -> tuple[MorphableHead, np.ndarray]:
    """A model of N × V × 3 neutral meshes and of expression offsets, and the meshes' coefficients."""
    mean = meshes.mean(axis=0)
    azimuth, height, _ = places_of(mean).T
    on_face = np.where((np.abs(azimuth) < 80) & (np.abs(height) < 9.5), 1.0, 0.1)
    identity, coefficients = principal_offsets(meshes - mean, IDENTITY_LENGTH, on_face)
    expression, _ = principal_offsets(expressions, EXPRESSION_LENGTH, on_face)
    return MorphableHead(mean, np.concatenate([identity, expression]), triangles, landmarks68), coefficients


def sample_facekit(path: Path, seed: int) -> tuple[MorphableHead, np.ndarray]:
    """The model of 250 people drawn from ICT-FaceKit's `head.npz`, and those people's coefficients."""
    rng = np.random.default_rng(seed)
    with np.load(path) as kit:
        # Drawn in opposite pairs, so that their mean is the kit's symmetric head.
        drawn = rng.standard_normal((TRAINING_HEADS // 2, len(kit["identity"])), np.float32)
        meshes = kit["mean"] + np.tensordot(np.vstack([drawn, -drawn]), kit["identity"].astype(np.float32), 1)
        amounts = _expression_amounts(list(kit["expression_names"]), rng)
        expressions = np.tensordot(amounts, kit["expression"].astype(np.float32), 1)
        return fit_morphable_head(meshes, expressions, kit["triangles"], kit["landmarks68"])


def _expression_amounts(names: list[str], rng: np.random.Generator, count: int = 600) -> np.ndarray:
    """Blend weights of everyday expressions: few at a time, and mostly alike on both sides."""
    amounts = np.zeros((count, len(names)), np.float32)
    for action in sorted({name.split("_")[0] for name in names}):
        if action.startswith(("Pupil", "eyeLook", "mouthClose")):
            continue
        chance = 0.45 if action in ("mouthSmile", "mouthUpperUp", "mouthLowerDown") else 0.15
        strength = (rng.random(count) < chance) * rng.random(count) * (0.6 if "jaw" in action else 1.0)
        for column in (index for index, name in enumerate(names) if name.split("_")[0] == action):
            amounts[:, column] = strength * rng.uniform(0.6, 1.0, count)
    return amounts
