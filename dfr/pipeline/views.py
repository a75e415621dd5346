"""A stored face, lifted and drawn again."""

from dataclasses import dataclass

import cv2
import numpy as np

from dfr.geometry.camera import Camera, rotation_of
from dfr.geometry.filling import Fill, filled
from dfr.geometry.frontal import GRAZING
from dfr.geometry.grid import grid_triangles
from dfr.geometry.lifting import Lifted
from dfr.geometry.rendering import render, shade
from dfr.geometry.shape_model import ShapeModel
from dfr.pipeline.found import Found
from dfr.pipeline.loading import Pipeline
from dfr.pipeline.stages.images import LiftedImage

_RIM_SIZE, _OUTLINE_CELLS = 128, 48  # enough texels to leave no cell under the face empty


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
        return filled(self.texture, (self.visibility > GRAZING) & ~self._rim(), fill, exact=False)

    def _rim(self) -> np.ndarray:
        """The texels on a turned face's outline. They often show the backdrop, which would colour the gap."""
        points, visibility = (cv2.resize(layer, (_RIM_SIZE,) * 2) for layer in (self.points, self.visibility))
        x, y = (axis - axis.min() for axis in cv2.split(points))
        cell = max(x.max(), y.max()) / _OUTLINE_CELLS
        x, y = x / cell + 2, y / cell + 2
        covered = np.zeros((_OUTLINE_CELLS + 5,) * 2, np.uint8)
        covered[y.round().astype(int), x.round().astype(int)] = 255
        on_outline = cv2.remap(cv2.blur(covered, (5, 5)), x, y, cv2.INTER_LINEAR) < 240
        turning_away = cv2.blur(visibility, (_RIM_SIZE // 8 + 1,) * 2) < 0.6
        return cv2.resize((on_outline & turning_away).view(np.uint8), self.visibility.shape) > 0

    def frontal(self, size: int = 256, fill: Fill = "interpolate") -> np.ndarray:
        camera = Camera(np.eye(3), size / 19, np.array([0.5, 0.53]) * size)
        return render(camera.project(self.vertices), self.filled(fill), size, size)[0]

    def turned(self, texture: np.ndarray, yaw: float, pitch: float, size: int) -> np.ndarray:
        """The head in `texture` from another side, on white and lit from the front."""
        camera = Camera(rotation_of(yaw, pitch, 0), size / 21, np.full(2, size / 2))
        lit = shade(texture, self.vertices, camera.rotation[2], 0.7).clip(0, 255).astype(np.uint8)
        centred = self.vertices - self.vertices.mean(axis=(0, 1))
        # Drawn at twice the size, for a smooth outline.
        image, covered = render(2 * camera.project(centred), lit, 2 * size, 2 * size)
        image[~covered] = 255
        return cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)


def view_face(pipeline: Pipeline, model: ShapeModel, found: Found, size: int) -> FaceView:
    """Lift a photo as the pipeline does, with its shape model."""
    image = pipeline.spec.image if isinstance(pipeline.spec.image, LiftedImage) else LiftedImage()
    lifted = image.model_copy(update={"size": size}).draw(found, found.fit, model)
    return FaceView(lifted.texture, lifted.visibility, lifted.points, model.grid.at(found.fit.shape))


def view_crop(pipeline: Pipeline, found: Found, size: int) -> Lifted:
    """The flat picture that a pipeline's descriptors see, enlarged to `size` on its longer side."""
    drawn = pipeline.spec.image.draw(found, found.fit, pipeline.shape_model())
    height, width = _enlarged(pipeline, size)
    # Blending with the blank around a frontal view would invent places in the photo.
    seen = cv2.erode(drawn.mask.astype(np.uint8), np.ones((3, 3), np.uint8))
    texture, points = (cv2.resize(layer, (width, height)) for layer in (drawn.texture, drawn.points))
    return Lifted(texture, cv2.resize(seen, (width, height), interpolation=cv2.INTER_NEAREST), points)


def patch_map(pipeline: Pipeline, part: str, size: int) -> np.ndarray:
    """The patch of each pixel of the texture or flat picture, at `size` on its longer side, or −1."""
    return pipeline.spec.parts[part].descriptor.layout.index(*_enlarged(pipeline, size))


def _enlarged(pipeline: Pipeline, size: int) -> tuple[int, int]:
    height, width = pipeline.spec.image.shape
    return height * size // max(height, width), width * size // max(height, width)
