"""The weak-perspective camera, and the angles that dfr reports.

Heads are in centimetres: x to the image's right, y up, z out of the face. Projected points are in
photo pixels: x to the right, y down, z towards the camera.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

FLIP_Y = np.array([1.0, -1.0, 1.0])


class Pose(NamedTuple):
    """Degrees. Positive yaw points the nose to the image's left, pitch looks up, roll is clockwise."""

    yaw: float
    pitch: float
    roll: float


class Camera(NamedTuple):
    rotation: np.ndarray
    scale: float  # pixels per centimetre
    shift: np.ndarray  # the pixel under the head's origin

    def project(self, vertices: np.ndarray) -> np.ndarray:
        linear = (self.rotation.T * (self.scale * FLIP_Y)).astype(vertices.dtype)
        points = vertices.reshape(-1, 3) @ linear
        points[:, 0] += float(self.shift[0])
        points[:, 1] += float(self.shift[1])
        return points.reshape(vertices.shape)

    @property
    def lean(self) -> float:
        """The clockwise angle of the head's vertical axis in the image, in radians."""
        return math.atan2(self.rotation[0, 1], self.rotation[1, 1])

    @property
    def eye_line(self) -> float:
        """The clockwise angle of the line between the eyes in the image, in radians."""
        return math.atan2(-self.rotation[1, 0], self.rotation[0, 0])

    @property
    def turn(self) -> float:
        """Degrees by which the head is turned about its own vertical axis, away from the camera."""
        return math.degrees(math.atan2(self.rotation[2, 0], self.rotation[2, 2]))

    def moved(self, similarity: np.ndarray) -> "Camera":
        """The same view after the image's pixels move by a 2 × 3 rotation, scaling and shift."""
        cos, sin = similarity[:, 0]
        rotation = rotation_of(0, 0, math.degrees(math.atan2(sin, cos))) @ self.rotation
        return Camera(rotation, self.scale * math.hypot(cos, sin), similarity @ (*self.shift, 1.0))

    def to_vector(self) -> np.ndarray:
        """The stored form: rotation vector (3, radians), scale, shift (2)."""
        return np.array([*cv2.Rodrigues(self.rotation)[0][:, 0], self.scale, *self.shift], np.float32)

    @classmethod
    def from_vector(cls, vector: np.ndarray) -> "Camera":
        vector = np.asarray(vector, float)
        return cls(cv2.Rodrigues(vector[:3])[0], float(vector[3]), vector[4:])


def rotation_of(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """Nod by `pitch`, then turn by `yaw`, then rotate the image by `roll`."""
    (cy, sy), (cp, sp), (cr, sr) = ((math.cos(a), math.sin(a)) for a in map(math.radians, (yaw, pitch, roll)))
    turn = np.array([[cy, 0, -sy], [0, 1, 0], [sy, 0, cy]])
    nod = np.array([[1, 0, 0], [0, cp, sp], [0, -sp, cp]])
    return np.array([[cr, sr, 0], [-sr, cr, 0], [0, 0, 1]]) @ turn @ nod


def pose_of(rotation: np.ndarray) -> Pose:
    """The inverse of `rotation_of`, made stable in profile.

    There a nod and a rotation of the image look the same. From 50° to 75° of yaw the image's rotation
    gives way to the nearest quarter turn, so that a profile that looks up has pitch and no roll.
    """
    return Pose(*map(float, _angles(rotation)))


def poses_of(cameras: np.ndarray) -> np.ndarray:
    """N × 3 yaw, pitch and roll of N stored cameras, as `pose_of` gives them. A row of NaN stays NaN."""
    return np.column_stack(_angles(_rotations(cameras)))


def poses_as_300w_lp(cameras: np.ndarray) -> np.ndarray:
    """N × 3 yaw, pitch and roll of N stored cameras, in the order of rotations of 300W-LP and AFLW2000.

    That is a roll, then a turn, then a pitch about the camera's horizontal axis; the signs are dfr's. Yaw
    stays within ±90°, and near there only the sum or the difference of pitch and roll is well defined.
    """
    top, middle, bottom = _rotations(cameras)
    yaw = np.arctan2(-top[2], np.hypot(top[0], top[1]))
    return np.degrees(np.column_stack([yaw, np.arctan2(middle[2], bottom[2]), np.arctan2(top[1], top[0])]))


def _rotations(cameras: np.ndarray) -> np.ndarray:
    """The 3 × 3 × N rotations of N stored cameras, by Rodrigues' formula."""
    vectors = np.asarray(cameras, float)[:, :3].T
    angles = np.linalg.norm(vectors, axis=0)
    x, y, z = vectors * np.sinc(angles / np.pi)
    halves = vectors * np.sinc(angles / (2 * np.pi))
    cos = np.cos(angles)
    return np.array([[cos, -z, y], [z, cos, -x], [-y, x, cos]]) + halves[:, None] * halves / 2


def _angles(rotation: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Yaw, pitch and roll of a 3 × 3 rotation, or of 3 × 3 × N."""
    (ear_x, up_x, nose_x), (ear_y, up_y, nose_y), (ear_z, _, nose_z) = rotation
    upright = np.where(up_y < -0.5, 180, 90 * np.rint(np.degrees(np.arctan2(up_x, up_y)) / 120))
    turn = np.degrees(np.arctan2(abs(ear_z), np.hypot(ear_x, ear_y)))
    trust = np.interp(turn, (50, 75), (1, 0))
    image_roll = upright + trust * _wrap(np.degrees(np.arctan2(-ear_y, ear_x)) - upright)
    cos, sin = np.cos(np.radians(image_roll)), np.sin(np.radians(image_roll))
    across, up = cos * nose_x - sin * nose_y, sin * nose_x + cos * nose_y
    head_roll = np.arctan2(-(sin * ear_x + cos * ear_y), sin * up_x + cos * up_y)
    yaw, pitch = np.arctan2(-across, nose_z), np.arctan2(up, np.hypot(across, nose_z))
    return np.degrees(yaw), np.degrees(pitch), _wrap(image_roll + np.degrees(head_roll))


def _wrap(degrees: np.ndarray) -> np.ndarray:
    return (degrees + 180) % 360 - 180
