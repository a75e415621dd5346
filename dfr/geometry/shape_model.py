"""The linear shape model, and its fit to points with depth."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from dfr.geometry.camera import FLIP_Y, Camera, rotation_of
from dfr.weights import Weights

IDENTITY_LENGTH = 100
EXPRESSION_LENGTH = 24
SHAPE_LENGTH = IDENTITY_LENGTH + EXPRESSION_LENGTH


class Fit(NamedTuple):
    """A head in a photo. `shape` has identity then expression coefficients, each of unit variance."""

    camera: Camera
    shape: np.ndarray


class LinearPoints(NamedTuple):
    """Points that move with the shape: `mean` is (..., 3), and `basis` one flat row per coefficient."""

    mean: np.ndarray
    basis: np.ndarray

    def at(self, shape: np.ndarray) -> np.ndarray:
        offsets = shape.astype(np.float32, copy=False) @ self.basis[: len(shape)]
        return self.mean + offsets.reshape(self.mean.shape)

    def seen(self, fit: Fit) -> np.ndarray:
        return fit.camera.project(self.at(fit.shape))

    def select(self, indices: np.ndarray) -> "LinearPoints":
        basis = self.basis.reshape(len(self.basis), -1, 3)[:, indices]
        return LinearPoints(self.mean.reshape(-1, 3)[indices], basis.reshape(len(basis), -1))

    @classmethod
    def named(cls, weights: Weights, name: str) -> "LinearPoints":
        return cls(weights[f"{name}_mean"], weights[f"{name}_basis"])


class ShapeModel(NamedTuple):
    grid: LinearPoints  # the geometry image
    markup: LinearPoints  # the usual 68 landmarks
    mesh: LinearPoints  # the places of Face Mesh's 468 points

    @classmethod
    def from_weights(cls, weights: Weights) -> "ShapeModel":
        return cls(*(LinearPoints.named(weights, name) for name in cls._fields))


class PointFitter:
    """Fits camera and shape to all of a model's points, as seen with an uncertain depth.

    `stiffness` is the ridge on the coefficients, in cm² of point error. `depth_weight` is how much an
    error along the view counts against one across it.
    """

    def __init__(
        self, points: LinearPoints, weights: np.ndarray, stiffness: float, depth_weight: float
    ) -> None:
        self._points, self._weights = points, (weights / weights.sum()).astype(np.float32)
        self._depth_weight = depth_weight
        # Shifts and small changes of the camera are solved with the shape, free of the ridge.
        centred = points.mean - self._weights @ points.mean
        rigid = [np.broadcast_to(axis, centred.shape) for axis in np.eye(3)]
        rigid += [np.cross(axis, points.mean) for axis in np.eye(3)] + [points.mean]
        basis = np.concatenate([points.basis.reshape(-1, *centred.shape), rigid]).astype(np.float32)
        self._weighted = (basis * weights[:, None].astype(np.float32)).reshape(len(basis), -1)
        per_axis = basis.transpose(2, 0, 1)
        # Per pair of axes, so that the normal equations of any view are a sum of nine matrices.
        grams = [(a * weights) @ b.T for a in per_axis for b in per_axis]
        self._grams = np.reshape(grams, (9, -1)).astype(np.float32)
        self._ridge = np.diag([stiffness] * len(points.basis) + [0.0] * len(rigid)).astype(np.float32)

    def rigid(self, seen: np.ndarray, nod_of: np.ndarray | None = None) -> tuple[Camera, np.ndarray]:
        """The camera that lays the mean shape on the points, and the points in the head's frame.

        With `nod_of`, the head is raised or lowered as far as it is in that rotation.
        """
        mean, seen = self._points.mean, seen * FLIP_Y.astype(np.float32)
        model_centre, centre = self._weights @ mean, self._weights @ seen
        source, target = mean - model_centre, seen - centre
        weighted = source * self._weights[:, None]
        u, spread, vt = np.linalg.svd((target.T @ weighted).astype(float))
        u[:, 2] *= np.sign(np.linalg.det(u @ vt))
        rotation, scale = u @ vt, spread.sum() / np.vdot(weighted, source)
        if nod_of is not None:
            gap = rotation.T @ nod_of
            rotation = rotation @ rotation_of(0, math.degrees(math.atan2(gap[1, 2], gap[2, 2])), 0)
        shift = (centre - scale * rotation @ model_centre) * FLIP_Y
        in_head_frame = target @ (rotation / scale).astype(np.float32) + model_centre
        return Camera(rotation, float(scale), shift[:2]), in_head_frame

    def __call__(self, seen: np.ndarray, nod_of: np.ndarray | None = None, firmness: float = 0.0) -> Fit:
        """`firmness` holds the nod to that of the rotation `nod_of`, in cm² of point error per radian²."""
        camera, target = self.rigid(seen, nod_of)
        view = camera.rotation[2]
        metric = (np.eye(3) - (1 - self._depth_weight) * np.outer(view, view)).astype(np.float32)
        normal = (metric.ravel() @ self._grams).reshape(self._ridge.shape) + self._ridge
        normal[-4, -4] += firmness
        pull = self._weighted @ ((target - self._points.mean) @ metric).ravel()
        solved = cv2.solve(normal, pull[:, None], flags=cv2.DECOMP_CHOLESKY)[1][:, 0]
        shift, spin, growth = solved[-7:-4], solved[-4:-1].astype(float), 1 + float(solved[-1])
        moved = camera.shift + (camera.scale * FLIP_Y * (camera.rotation @ shift))[:2]
        rotation = camera.rotation @ cv2.Rodrigues(spin / growth)[0]
        return Fit(Camera(rotation, camera.scale * growth, moved), solved[:-7] / np.float32(growth))
