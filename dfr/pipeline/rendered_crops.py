"""A network's crops of people who do not exist, and a place to keep what is learned from them."""

from collections.abc import Callable
from contextlib import suppress
from zipfile import BadZipFile

import cv2
import numpy as np

from dfr.faces.downloads import models_folder
from dfr.geometry.camera import Camera, rotation_of
from dfr.geometry.shape_model import ShapeModel
from dfr.geometry.studio import Person, Studio
from dfr.pipeline.stages.images import NetworkImage
from dfr.weights import SHIPPED, Weights, load_weights, read_stored, save_weights

_MOTTLE = 0.03


class CropStudio:
    def __init__(self, image: NetworkImage, seed: int = 0) -> None:
        self._model, self._image = ShapeModel.from_weights(load_weights(SHIPPED / "shape.npz")), image
        self._studio, self._rng = Studio(seed), np.random.default_rng([seed, 1])

    def person(self) -> Person:
        """Mottled, as real faces differ in more ways than the appearance model has components."""
        person, half = self._studio.person(), self._rng.normal(1, _MOTTLE, (32, 16)).astype(np.float32)
        whole = np.hstack([half, half[:, ::-1]])
        gain = cv2.resize(whole, person.skin.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        return person._replace(skin=person.skin * gain[..., None])

    def crop(self, person: Person, yaw: float, plain: bool = False) -> np.ndarray:
        """RGB pixels, under a new light, before a new backdrop or a `plain` grey one."""
        rng, size = self._rng, self._image.size
        camera = Camera(rotation_of(yaw, rng.normal(0, 6), 0), 1.0, np.zeros(2))
        to_photo = self._image.to_photo(camera.project(self._model.markup.at(person.shape)))
        # A camera cannot stretch, so a box is rendered as the square around it, and then cut out.
        step = np.hypot(*to_photo[:, :2]).max()
        square = np.column_stack([to_photo[:, :2] * step / np.hypot(*to_photo[:, :2]), to_photo[:, 2]])
        image, covered = self._studio.head(person, camera.moved(cv2.invertAffineTransform(square)), size)
        backdrop = cv2.resize(rng.uniform(0, 255, (3, 3, 1)) + rng.normal(0, 15, (3, 3, 3)), (size, size))
        pixels = np.where(covered[..., None], image, 128 if plain else backdrop).clip(0, 255).astype(np.uint8)
        width, height = np.rint(size * np.hypot(*to_photo[:, :2]) / step).astype(int)
        return cv2.resize(pixels[:height, :width], (size, size))


def computed_once(name: str, compute: Callable[[], Weights]) -> Weights:
    """Kept with the models, if their folder can be written."""
    kept = models_folder() / "thresholds" / f"{name}.npz"
    with suppress(OSError, ValueError, EOFError, BadZipFile):
        return read_stored(kept)
    arrays = compute()
    with suppress(OSError):
        save_weights(kept, arrays)
    return arrays
