"""The `[image]` stage: the picture of the face that descriptors see."""

from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field

from dfr.faces.crops import Region
from dfr.features.embedding import CROP_SIZE, box_map, five_point_map
from dfr.geometry.camera import Camera
from dfr.geometry.filling import Fill
from dfr.geometry.frontal import frontal_view, upright_map
from dfr.geometry.lifting import Lifted, lift
from dfr.geometry.profile_marks import skin_moves
from dfr.geometry.shape_model import Fit, ShapeModel
from dfr.pipeline.finder import Found
from dfr.pipeline.stages.base import Settings, Side


class LiftedImage(Settings):
    """The texture in geometry-image space, with its occlusion mask.

    `follow` is the share of the way that a profile's skin moves from its fit towards its landmarks.
    """

    method: Literal["lifted"] = "lifted"
    size: Side = 80
    follow: Annotated[float, Field(ge=0, le=1)] = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def draw(self, found: Found, fit: Fit, model: ShapeModel) -> Lifted:
        moves = self.moves(model, fit, found.landmarks)
        lifted = lift(found.region, model.grid.at(fit.shape), fit.camera, self.size, moves)
        if found.given is None:
            return lifted
        return lifted._replace(visibility=lifted.visibility * found.given.shown_at(lifted.points))

    def moves(self, model: ShapeModel, fit: Fit, landmarks: np.ndarray) -> np.ndarray | None:
        whole = skin_moves(model, fit, landmarks) if self.follow else None
        return None if whole is None else self.follow * whole


class UprightImage(Settings):
    """A 2D crop with the eyes and the mouth at fixed heights: Shao's baseline."""

    method: Literal["upright"]
    size: Side = 80

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def draw(self, found: Found, fit: Fit, model: ShapeModel) -> Lifted:
        return flat_image(found.region, upright_map(found.landmarks, self.size), self.shape)


class FrontalImage(UprightImage):
    """The same crop of the textured head, turned to the front. `fill` completes what the photo hides."""

    method: Literal["frontal"]  # type: ignore[assignment]
    fill: Fill = "interpolate"

    def draw(self, found: Found, fit: Fit, model: ShapeModel) -> Lifted:
        vertices, front = model.grid.at(fit.shape), Camera(np.eye(3), 1.0, np.zeros(2))
        to_head = upright_map(front.project(model.markup.at(fit.shape)), self.size)
        lifted = lift(found.region, vertices, fit.camera, self.size * 3 // 2)
        return frontal_view(
            lifted, vertices, front.moved(cv2.invertAffineTransform(to_head)), self.size, self.fill
        )


class CentreImage(Settings):
    """The middle of a photo that is aligned already, in the pixels of a 250 × 250 one: Dou's baseline."""

    method: Literal["centre"]
    width: Side = 80
    height: Side = 150

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def draw(self, found: Found, fit: Fit, model: ShapeModel) -> Lifted:
        scale = min(found.photo_size) / 250
        corner = (np.subtract(found.photo_size, 1) - scale * np.subtract(self.shape[::-1], 1)) / 2
        return flat_image(found.region, np.column_stack([scale * np.eye(2), corner]), self.shape)


class NetworkImage(Settings):
    """The crop that a neural embedding expects. Unless it is stated, `size` is the network's."""

    size: Side = CROP_SIZE

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size

    def to_photo(self, landmarks: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def draw(self, found: Found, fit: Fit, model: ShapeModel) -> Lifted:
        given = found.given
        if given is None or (given.points is not None and not isinstance(self, FivePointImage)):
            return flat_image(found.region, self.to_photo(found.landmarks), self.shape)
        return _flat(given.pixels(self.size), given.to_photo(self.size))


class FivePointImage(NetworkImage):
    """Turned and scaled to put the eyes, the nose and the mouth where ArcFace has them."""

    method: Literal["five-point"]

    def to_photo(self, landmarks: np.ndarray) -> np.ndarray:
        return five_point_map(landmarks, self.size)


class BoxImage(NetworkImage):
    """The face's unrotated box, stretched to a square."""

    method: Literal["box"]

    def to_photo(self, landmarks: np.ndarray) -> np.ndarray:
        return box_map(landmarks, self.size)


def flat_image(region: Region, to_photo: np.ndarray, shape: tuple[int, int]) -> Lifted:
    """A 2D crop, all of which counts as visible."""
    return _flat(region.warp(to_photo, shape[::-1]), to_photo)


def _flat(pixels: np.ndarray, to_photo: np.ndarray) -> Lifted:
    shape = pixels.shape[:2]
    rows, columns = (np.arange(side, dtype=np.float32) for side in shape)
    points = np.dstack([a * columns + (b * rows + c)[:, None] for a, b, c in to_photo.tolist()])
    return Lifted(pixels, np.ones(shape, np.float32), points)


ImageStage = Annotated[
    LiftedImage | UprightImage | FrontalImage | CentreImage | FivePointImage | BoxImage,
    Field(discriminator="method"),
]
