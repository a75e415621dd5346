"""From a detection to the head's camera and shape."""

from typing import NamedTuple, Protocol

import cv2
import numpy as np

from dfr.faces.crops import Region, Window
from dfr.faces.mesh import MESH_MARGIN, FaceMesh, window_for
from dfr.geometry.camera import Camera, Pose, pose_of
from dfr.geometry.grid import places_of
from dfr.geometry.profile_net import Estimate, ProfileNet, window_of
from dfr.geometry.shape_model import Fit, PointFitter, ShapeModel
from dfr.lockstep import Steps
from dfr.weights import Weights

HAND_OVER = (36.0, 55.0)  # degrees of yaw over which Face Mesh gives way to the profile network
_STEEP = (24.0, 42.0)  # likewise for pitch, up or down
# Face Mesh sees too little of any nod, so its fit is held to the network's: see `PointFitter`.
_NOD_FIRMNESS = 2000.0
# A tight crop can pass for a profile. Below these turns of its own and of the network, Face Mesh overrules.
_UNSATURATED_TURN = (32.0, 37.0)
_DOUBTED_TURN = (58.0, 64.0)
_STIFFNESS = 0.3
_DEPTH_WEIGHT = 0.1


class Alignment(NamedTuple):
    fit: Fit
    confidence: float
    pose: Pose


class Aligner(Protocol):
    def __call__(self, region: Region, detected: Window) -> Steps[Alignment]: ...


class MeshAligner:
    """Face Mesh alone, twice: the first pass gives the second its crop. It saturates near 55° of yaw."""

    def __init__(self, networks: dict[str, bytes], model: ShapeModel) -> None:
        self._face_mesh = FaceMesh(networks)
        # The outline slides over the skin as the head turns.
        on_outline = np.abs(places_of(model.mesh.mean)[:, 0]) > 55
        self._fitter = PointFitter(model.mesh, np.where(on_outline, 0.3, 1.0), _STIFFNESS, _DEPTH_WEIGHT)

    def __call__(self, region: Region, detected: Window) -> Steps[Alignment]:
        points, _ = self._face_mesh(region, detected._replace(side=MESH_MARGIN * detected.side))
        fit, presence = yield from self.refine(region, points, self._fitter.rigid(points)[0])
        return Alignment(fit, presence, pose_of(fit.camera.rotation))

    def refine(
        self, region: Region, points: np.ndarray, camera: Camera, firmness: float = 0.0
    ) -> Steps[tuple[Fit, float]]:
        """The fit on the crop that `points` give, and the chance that it shows a face.

        With `firmness`, the fit keeps to the nod of `camera`.
        """
        # Face Mesh learned from crops with level eyes. With the head's axis upright instead, it would read
        # the nod of a turned head as a roll.
        window = window_for(points, camera.eye_line)
        yield
        points, presence = self._face_mesh(region, window)
        yield
        return self._fitter(points, camera.rotation if firmness else None, firmness), presence


class ProfileAligner:
    """The profile network finds the pose; Face Mesh refines near-frontal faces and the network the rest."""

    def __init__(self, networks: dict[str, bytes], model: ShapeModel, weights: Weights) -> None:
        self._mesh, self._mesh_points = MeshAligner(networks, model), model.mesh
        self._network = ProfileNet(weights)

    def __call__(self, region: Region, detected: Window) -> Steps[Alignment]:
        estimate = self._estimate(region, detected)
        yield
        fit = estimate.fit
        # The network is nearly certain of real faces, and often half sure of things that it never saw.
        belief = estimate.presence**3
        confidence = belief / (1 + (estimate.error / 0.9) ** 3)
        level = _fading(pose_of(fit.camera.rotation).pitch, _STEEP)
        doubt = _fading(fit.camera.turn, _DOUBTED_TURN)
        if doubt * level > 0 and belief > 0.05:
            points, firmness = self._mesh_points.seen(fit), _NOD_FIRMNESS * confidence
            refined, presence = yield from self._mesh.refine(region, points, fit.camera, firmness)
            overruled = doubt * _fading(refined.camera.turn, _UNSATURATED_TURN)
            share = max(_fading(fit.camera.turn, HAND_OVER), overruled) * level * presence
            fit = _blend(fit, refined, share)
            confidence += 0.5 * share * (1 - confidence) * belief
        return Alignment(fit, confidence, pose_of(fit.camera.rotation))

    def _estimate(self, region: Region, detected: Window) -> Estimate:
        """The network's reading, repeated on the crop that it gives unless Face Mesh will do the rest."""
        estimate = self._network(region, detected._replace(side=MESH_MARGIN * detected.side))
        yaw, pitch, _ = pose_of(estimate.fit.camera.rotation)
        is_easy = abs(yaw) <= HAND_OVER[0] - 6 and abs(pitch) <= _STEEP[0] - 6
        if is_easy and estimate.error <= 0.5 and estimate.presence >= 0.9:
            return estimate
        return self._network(region, window_of(estimate.fit.camera))


def _fading(angle: float, limits: tuple[float, float]) -> float:
    """1 for an angle within the first limit either way, falling to 0 at the second."""
    return min(1.0, max(0.0, (limits[1] - abs(angle)) / (limits[1] - limits[0])))


def _blend(first: Fit, second: Fit, share: float) -> Fit:
    a, b = first.camera, second.camera
    rotation = cv2.Rodrigues(share * cv2.Rodrigues(b.rotation @ a.rotation.T)[0])[0] @ a.rotation
    camera = Camera(rotation, a.scale + share * (b.scale - a.scale), a.shift + share * (b.shift - a.shift))
    return Fit(camera, first.shape + np.float32(share) * (second.shape - first.shape))
