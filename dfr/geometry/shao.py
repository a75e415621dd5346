"""Shao et al.'s shape fit under a rotation that is estimated beforehand (Eqs. 1 to 4)."""

import numpy as np

from dfr.geometry.camera import Camera
from dfr.geometry.pose_fit import shape_under
from dfr.geometry.shape_model import Fit, LinearPoints

TRAINED_YAWS = range(-45, 46, 5)
INNER_LANDMARKS = np.r_[8, 17:68]  # the rest of the jaw line follows the outline, not the skin
_ROUNDS = 3


def fit_under_rotation(
    points: np.ndarray, model: LinearPoints, rotation: np.ndarray, stiffness: float
) -> Fit:
    """Alternate the scale and shift with Eq. 4's coefficients. `stiffness` is their ridge, in cm²."""
    points = points.astype(float)
    shape = np.zeros(len(model.basis), np.float32)
    for _ in range(_ROUNDS):
        turned = Camera(rotation, 1.0, np.zeros(2)).project(model.at(shape))[:, :2].astype(float)
        centred = turned - turned.mean(axis=0)
        scale = float(np.vdot(centred, points) / np.vdot(centred, centred))
        camera = Camera(rotation, scale, points.mean(axis=0) - scale * turned.mean(axis=0))
        shape = shape_under(camera, points, model, stiffness)
    return Fit(camera, shape)
