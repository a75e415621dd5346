"""A stored face, lifted and drawn again."""

from dataclasses import dataclass

import numpy as np

from dfr.faces.decode import Photo
from dfr.geometry.camera import Camera
from dfr.geometry.grid import grid_triangles
from dfr.geometry.lifting import lift
from dfr.geometry.profile_net import window_of
from dfr.geometry.rendering import render
from dfr.pipeline.finder import surroundings
from dfr.pipeline.loading import Pipeline


@dataclass(frozen=True)
class FaceView:
    texture: np.ndarray  # size × size RGB
    mask: np.ndarray  # True where the photo shows the texel
    points: np.ndarray  # the photo's pixel under each texel
    vertices: np.ndarray  # the geometry image, in centimetres

    @property
    def triangles(self) -> np.ndarray:
        return grid_triangles(*self.vertices.shape[:2])

    def frontal(self, size: int = 256) -> np.ndarray:
        camera = Camera(np.eye(3), size / 19, np.array([0.5, 0.53]) * size)
        return render(camera.project(self.vertices), self.texture, size, size)[0]


def view_face(
    pipeline: Pipeline, photo: Photo, camera: np.ndarray, shape: np.ndarray, size: int = 200
) -> FaceView:
    """Lift a photo with a store's `camera` and `shape` for it."""
    view = Camera.from_vector(camera)
    vertices = pipeline.shape_model().grid.at(np.asarray(shape))
    window = window_of(view)
    lifted = lift(surroundings(photo, window), vertices, view, size)
    return FaceView(lifted.texture, lifted.mask, lifted.points, vertices)


def patch_map(pipeline: Pipeline, part: str, size: int) -> np.ndarray:
    """The patch of each texel of a `size` × `size` texture, or −1."""
    return pipeline.spec.parts[part].descriptor.layout.index(size, size)
