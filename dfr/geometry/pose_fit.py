"""Camera and shape from 2D landmarks."""

import cv2
import numpy as np

from dfr.compiled import compiled
from dfr.geometry.camera import FLIP_Y, Camera, rotation_of
from dfr.geometry.shape_model import Fit, LinearPoints


def estimate_pose(points: np.ndarray, vertices: np.ndarray, start: Camera | None = None) -> Camera:
    """The camera that best projects L × 3 `vertices` onto L × 2 `points`, by Levenberg-Marquardt."""
    seen, vertices = points[:, :2] * FLIP_Y[:2], vertices.astype(float)
    centre, model_centre = seen.mean(axis=0), vertices.mean(axis=0)
    seen, vertices = seen - centre, vertices - model_centre
    if start is None:
        # The best affine camera, made rigid.
        u, spread, vt = np.linalg.svd(np.linalg.lstsq(vertices, seen)[0].T, full_matrices=False)
        start = Camera(np.vstack([u @ vt, np.cross(*(u @ vt))]), float(spread.mean()), np.zeros(2))
    rotation, scale = _levenberg_marquardt(seen, vertices, np.ascontiguousarray(start.rotation), start.scale)
    return Camera(rotation, scale, (centre - scale * (rotation @ model_centre)[:2]) * FLIP_Y[:2])


@compiled
def _levenberg_marquardt(seen: np.ndarray, vertices: np.ndarray, rotation: np.ndarray, scale: float) -> tuple:
    damping, error = 1e-3, np.inf
    normal, gradient = np.zeros((4, 4)), np.zeros(4)
    trial, trial_scale = rotation, scale
    for _ in range(40):
        turned = trial_scale * vertices @ trial.T
        x, y, z = turned[:, 0], turned[:, 1], turned[:, 2]
        residual = np.concatenate((seen[:, 0] - x, seen[:, 1] - y))
        trial_error = residual @ residual
        if trial_error <= error:
            converged = error - trial_error <= 1e-7 * trial_error
            rotation, scale, error, damping = trial, trial_scale, trial_error, damping / 10
            if converged:
                break
            # By rotation about the camera's three axes, and by log scale.
            jacobian = np.hstack((np.stack((0 * x, z, -y, x)), np.stack((-z, 0 * x, x, y))))
            normal, gradient = jacobian @ jacobian.T, jacobian @ residual
        else:
            damping *= 10
        a, b, c, growth = np.linalg.solve(normal + damping * np.diag(np.diag(normal) + 1e-12), gradient)
        half_spin = np.array(((0, -c, b), (c, 0, -a), (-b, a, 0))) / 2
        trial = np.linalg.solve(np.eye(3) - half_spin, np.eye(3) + half_spin) @ rotation  # Cayley's formula
        trial_scale = scale * np.exp(growth)
    return rotation, scale


def shape_under(camera: Camera, points: np.ndarray, model: LinearPoints, stiffness: float) -> np.ndarray:
    """The ridge solution for the coefficients under a fixed camera. `stiffness` is in cm²."""
    view = camera.rotation[:2].T * FLIP_Y[:2]
    basis = (model.basis.reshape(len(model.basis), -1, 3) @ view).reshape(len(model.basis), -1)
    offsets = (points[:, :2] - camera.project(model.mean)[:, :2]).ravel().astype(float) / camera.scale
    kernel = basis.T @ basis + stiffness * np.eye(len(offsets))
    return (basis @ cv2.solve(kernel, offsets[:, None], flags=cv2.DECOMP_CHOLESKY)[1][:, 0]).astype(
        np.float32
    )


def fit_landmarks(
    points: np.ndarray, model: LinearPoints, *, yaw: float | None = None, stiffness: float = 0.15
) -> Fit:
    """Alternate pose and shape. `yaw` is where the search starts, for points that cover one side only."""
    start = (
        None
        if yaw is None
        else Camera(rotation_of(yaw, 0, 0), float(points.std(axis=0).max()) / 4, np.zeros(2))
    )
    camera = estimate_pose(points, model.mean, start)
    for _ in range(4):
        shape = shape_under(camera, points, model, stiffness)
        camera = estimate_pose(points, model.at(shape), camera)
    return Fit(camera, shape_under(camera, points, model, stiffness))
