"""A stored face, lifted and drawn again."""

from dataclasses import dataclass

import numpy as np

from dfr.faces.decode import Photo
from dfr.geometry.camera import Camera
from dfr.geometry.frontal import GRAZING, Fill, filled
from dfr.geometry.grid import grid_triangles
from dfr.geometry.lifting import lift
from dfr.geometry.profile_net import window_of
from dfr.geometry.rendering import render
from dfr.geometry.shape_model import ShapeModel
from dfr.pipeline.finder import surroundings
from dfr.pipeline.loading import Pipeline


@dataclass(frozen=True)
class FaceView:
    texture: np.ndarray  # size × size RGB
    visibility: np.ndarray  # the cosine between normal and view; 0 where hidden
    points: np.ndarray  # the photo's pixel under each texel
    vertices: np.ndarray  # the geometry image, in centimetres

    @property
    def triangles(self) -> np.ndarray:
        return grid_triangles(*self.vertices.shape[:2])

    @property
    def mask(self) -> np.ndarray:
        """True where the photo shows the texel."""
        return self.visibility > 0

    def filled(self, fill: Fill = "interpolate") -> np.ndarray:
        return filled(self.texture, self.visibility > GRAZING, fill)

    def frontal(self, size: int = 256, fill: Fill = "interpolate") -> np.ndarray:
        camera = Camera(np.eye(3), size / 19, np.array([0.5, 0.53]) * size)
        return render(camera.project(self.vertices), self.filled(fill), size, size)[0]


def view_face(
    pipeline: Pipeline, photo: Photo, camera: np.ndarray, shape: np.ndarray, size: int = 200
) -> FaceView:
    """Lift a photo with a store's `camera` and `shape` for it."""
    return view_through(pipeline.shape_model(), photo, camera, shape, size)


def view_through(
    model: ShapeModel, photo: Photo, camera: np.ndarray, shape: np.ndarray, size: int
) -> FaceView:
    view = Camera.from_vector(camera)
    vertices = model.grid.at(np.asarray(shape))
    window = window_of(view)
    lifted = lift(surroundings(photo, window), vertices, view, size)
    return FaceView(lifted.texture, lifted.visibility, lifted.points, vertices)


def patch_map(pipeline: Pipeline, part: str, size: int) -> np.ndarray:
    """The patch of each texel of a `size` × `size` texture, or −1."""
    return pipeline.spec.parts[part].descriptor.layout.index(size, size)
