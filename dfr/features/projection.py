"""A learned linear map per patch, and the form in which patch vectors are stored."""

import numpy as np

from dfr.compiled import compiled
from dfr.weights import Weights

PROFILE_TURNS = (25, 55)  # degrees over which a face becomes a profile
_SUMMED = 512  # products of 16 and 8 bits that fit in 32


class Projection:
    """(vector − mean) · matrix per patch, and then whichever further steps have arrays."""

    def __init__(self, stored: Weights) -> None:
        self._mean, self._matrix = stored["mean"].astype(np.float32), _Matrices(stored, "matrix")
        self._offsets = stored.get("pose_offsets")
        self._from_profile = _Matrices(stored, "from_profile") if "from_profile" in stored else None
        self._shared = _SharedWhitening(stored) if "shared_axes" in stored else None
        self._crowd = _Crowd(stored) if "crowd_axes" in stored else None

    def __call__(self, vectors: np.ndarray, turn: float = 0.0) -> np.ndarray:
        """`turn` is the head's, in degrees."""
        projected = self._matrix(vectors.astype(np.float32, copy=False) - self._mean)
        if self._offsets is not None:
            projected -= np.tensordot(pose_shares(turn), self._offsets, 1)
        profile = float(np.interp(abs(turn), PROFILE_TURNS, (0, 1)))
        if self._from_profile and profile:
            projected = (1 - profile) * unit_rows(projected) + profile * unit_rows(
                self._from_profile(projected)
            )
        if self._shared is None:
            return projected
        # Fine detail decides between frontal faces, but little of it survives into a profile. One that has no
        # map of its own is therefore stretched instead, which undoes half of the frontal face's shrinking.
        return self._shared(unit_rows(projected), 1.0 if self._from_profile else 1 - 1.5 * profile)

    def distinctiveness(self, projected: np.ndarray) -> float:
        """The factor on a face's weights, up to 1."""
        return self._crowd.distinctiveness(projected) if self._crowd else 1.0


def pose_shares(turns: float | np.ndarray) -> np.ndarray:
    """How much each of the poses that have a mean of their own, 30° apart, makes up of each turn."""
    distances = np.subtract.outer(np.minimum(np.abs(turns), 90) / 30, np.arange(4))
    return np.maximum(1 - np.abs(distances), 0).astype(np.float32)


class _Matrices:
    """One matrix, or one per patch. They stay int8, as reading them is the whole cost."""

    def __init__(self, stored: Weights, name: str) -> None:
        self._whole = stored[name].reshape(-1, *stored[name].shape[-2:])
        self._scale = stored[f"{name}.scale"][..., 0]

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return _project(vectors.reshape(len(self._whole), -1), self._whole) * self._scale


class _SharedWhitening:
    """Shrinks the directions in which a person's patches vary together, and keeps each patch in its place."""

    def __init__(self, stored: Weights) -> None:
        self._axes, self._scale = _Matrices(stored, "shared_axes"), stored["shared_axes.scale"][:, 0]
        self._transposed = np.ascontiguousarray(stored["shared_axes"].T)[None]
        self._gain = stored["shared_gain"]

    def __call__(self, vectors: np.ndarray, power: float) -> np.ndarray:
        along = self._axes(vectors) * (self._scale * (self._gain**power - 1))
        return vectors + _project(along, self._transposed).reshape(vectors.shape)


class _Crowd:
    """The covariance of many people's signatures, which says how widely a face's scores with strangers vary.

    Its leading axes are scaled so that the variance is 1 for faces as distinctive as any.
    """

    def __init__(self, stored: Weights) -> None:
        self._axes = _Matrices(stored, "crowd_axes")
        self._rest, self._power = float(stored["crowd_rest"]), float(stored["crowd_power"])

    def distinctiveness(self, projected: np.ndarray) -> float:
        along = self._axes(unit_rows(projected))
        return max(1.0, self._rest + float(np.vdot(along, along)) / len(projected)) ** -self._power


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-20)


@compiled(fastmath=True)
def _project(vectors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Each vector is rounded to 16 bits, as processors multiply those four times as fast as floats."""
    patches, components, length = matrix.shape
    projected, whole = np.zeros((patches, components), np.float32), np.empty(length, np.int16)
    for patch in range(patches):
        largest = np.float32(0)
        for index in range(length):
            largest = max(largest, abs(vectors[patch, index]))
        unit = max(largest / np.float32(32767), np.float32(1e-30))
        for index in range(length):
            whole[index] = np.int32(np.rint(vectors[patch, index] / unit))
        for component in range(components):
            for start in range(0, length, _SUMMED):
                ours, theirs = (
                    whole[start : start + _SUMMED],
                    matrix[patch, component, start : start + _SUMMED],
                )
                total = np.int32(0)
                for index in range(len(ours)):
                    total = np.int32(total + np.int32(ours[index]) * np.int32(theirs[index]))
                projected[patch, component] += np.float32(total) * unit
    return projected


def to_int8(vectors: np.ndarray) -> np.ndarray:
    """Each vector scaled to fill ±127, which leaves its cosines as they are."""
    return np.rint(vectors * (127 / np.abs(vectors).max(axis=-1, keepdims=True).clip(1e-20))).astype(np.int8)
