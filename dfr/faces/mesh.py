"""Google's Face Mesh: 468 points with depth."""

import math

import numpy as np

from dfr.faces.blaze import BlazeNetwork
from dfr.faces.crops import Region, Window
from dfr.faces.downloads import FACE_MESH
from dfr.faces.runtime import read_model

MESH_SIZE = 192
MESH_MARGIN = 1.5  # the network's crop, against the face's extent


class FaceMesh:
    def __init__(self, networks: dict[str, bytes]) -> None:
        self._network = BlazeNetwork(read_model(networks[FACE_MESH], ".tflite"), pixels=(1 / 255, 0.0))

    def __call__(self, region: Region, window: Window) -> tuple[np.ndarray, float]:
        """468 × 3 points in photo pixels, z towards the camera, and the chance that this is a face."""
        raw, presence = self._network(region.crop(window, MESH_SIZE))
        raw = raw.reshape(-1, 3)
        to_photo = window.to_photo(MESH_SIZE)
        points = np.empty_like(raw)
        points[:, :2] = (raw[:, :2] - 0.5) @ to_photo[:, :2].T + to_photo[:, 2]
        points[:, 2] = raw[:, 2] * (-window.side / MESH_SIZE)
        return points, 0.5 + 0.5 * math.tanh(presence.item() / 2)


def window_for(points: np.ndarray, angle: float) -> Window:
    """The crop that Face Mesh expects for a face with these points, upright at `angle`."""
    cos, sin = math.cos(angle), math.sin(angle)
    upright = np.array([[cos, sin], [-sin, cos]]) @ points[:, :2].T
    low, high = upright.min(axis=1), upright.max(axis=1)
    x, y = (low + high) / 2
    return Window(cos * x - sin * y, sin * x + cos * y, MESH_MARGIN * float((high - low).max()), angle)
