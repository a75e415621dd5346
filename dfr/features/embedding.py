"""Neural embeddings: the crops that face networks expect, and what is done to a crop's pixels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from dfr.errors import DfrError

CROP_SIZE = 112
GPU_BATCH = 64
REMEDY = "Give --model a face network that takes square colour images and returns one vector for each."
# Where SFace and ArcFace expect the eyes, the nose's tip and the mouth's corners.
_TEMPLATE = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]
)
# From the landmarks' extent to MTCNN's box, in that extent's height: the medians on 61 photos of LFW.
_BOX_MARGINS = np.array([0.0, -0.35, -0.01, 0.0])

PerChannel = float | tuple[float, float, float]


def five_points(landmarks: np.ndarray) -> np.ndarray:
    """The eyes, the nose's tip and the mouth's corners, from the 68-point markup or from those five."""
    if len(landmarks) == len(_TEMPLATE):
        return landmarks
    return np.array([landmarks[36:42].mean(axis=0), landmarks[42:48].mean(axis=0), *landmarks[[30, 48, 54]]])


def five_point_map(landmarks: np.ndarray, size: int = CROP_SIZE) -> np.ndarray:
    """The 2 × 3 similarity from the pixels of a `size` × `size` crop to the photo's."""
    points = five_points(landmarks)
    five, template = points[:, 0] + 1j * points[:, 1], _TEMPLATE * (size / CROP_SIZE)
    seen, wanted = five - five.mean(), template - template.mean()
    factor = np.vdot(seen, seen) / np.vdot(seen, wanted)
    shift = five.mean() - factor * template.mean()
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag]])


def box_map(landmarks: np.ndarray, size: int) -> np.ndarray:
    """The same for an unrotated box around the 68-point markup, stretched to a square as FaceNet's is."""
    box = np.concatenate([landmarks[:, :2].min(axis=0), landmarks[:, :2].max(axis=0)])
    box = box + _BOX_MARGINS * (box[3] - box[1])
    step = (box[2:] - box[:2]) / size
    return np.column_stack([np.diag(step), box[:2] + step / 2])


class InputForm(NamedTuple):
    """What a network takes. `batch` and `size` are None where it leaves them open."""

    batch: int | None
    size: int | None
    channels_last: bool = False

    @classmethod
    def of(cls, shapes: Sequence[Sequence[int | None]]) -> "InputForm":
        """From the shapes of all its inputs. Raises DfrError unless they are one batch of square images."""
        if len(shapes) == 1 and len(shapes[0]) == 4:
            batch, *sides = shapes[0]
            last = sides[2] == 3
            channels, height, width = (sides[2], *sides[:2]) if last else sides
            if channels in (3, None) and (height == width or None in (height, width)):
                return cls(batch, height or width, last)
        described = (" × ".join(str(side or "any") for side in shape) or "any shape" for shape in shapes)
        raise DfrError(f"The model takes {' and '.join(described) or 'no input'}. {REMEDY}")

    def shape(self, batch: int, size: int) -> list[int]:
        return [batch, size, size, 3] if self.channels_last else [batch, 3, size, size]


class Runner(NamedTuple):
    """A network in its runtime. `run` takes float32 images in the network's form, and gives its outputs."""

    run: Callable[[np.ndarray], Sequence[np.ndarray]]
    form: InputForm
    most: int  # images at a time


class Pixels(NamedTuple):
    """A network gets values from 0 to 255, in the order `channels`, times `scale`, plus `offset`."""

    scale: PerChannel = 1.0
    offset: PerChannel = 0.0
    channels: str = "RGB"


class Embedder:
    """N × H × W × 3 RGB crops to N raw vectors. With `flip`, the mirrored crop's vector is added."""

    def __init__(self, runner: Runner, pixels: Pixels, flip: bool = False) -> None:
        self._runner, self._pixels, self._flip = runner, pixels, flip

    def __call__(self, crops: np.ndarray) -> np.ndarray:
        if not self._flip:
            return self._vectors(crops)
        return np.add(*np.split(self._vectors(np.concatenate([crops, crops[:, :, ::-1]])), 2))

    def reference_embedding(self, size: int) -> np.ndarray:
        """The unit vector for a fixed pattern, which is the same in any export of the network."""
        rows, columns = np.mgrid[:size, :size]
        pattern = [128 + 100 * np.sin(rows / period) * np.cos(columns / 9) for period in (5, 7, 11)]
        vector = self._vectors(np.dstack(pattern).astype(np.uint8)[None])[0]
        return vector / max(np.linalg.norm(vector), np.float32(1e-30))

    def _vectors(self, crops: np.ndarray) -> np.ndarray:
        run, form, most = self._runner
        vectors = []
        for start in range(0, len(crops), most):
            own = crops[start : start + most]
            # A network with a fixed batch gets the last crops again to fill it.
            images = self._images(own[np.arange(form.batch) % len(own)] if form.batch else own)
            vectors.append(_embedding_among(run(images), len(images))[: len(own)])
        return np.concatenate(vectors)

    def _images(self, crops: np.ndarray) -> np.ndarray:
        scale, offset, channels = self._pixels
        ordered = crops[..., ::-1] if channels == "BGR" else crops
        last = self._runner.form.channels_last
        images = (ordered if last else ordered.transpose(0, 3, 1, 2)).astype(np.float32, order="C")
        if (scale, offset) != (1, 0):
            along = (-1,) if last else (-1, 1, 1)
            images *= np.array(scale, np.float32).reshape(along)
            images += np.array(offset, np.float32).reshape(along)
        return images


def _embedding_among(outputs: Sequence[np.ndarray], count: int) -> np.ndarray:
    """The first output that has a vector for each image. AdaFace, for one, also returns their lengths."""
    for output in outputs:
        sides = [side for side in output.shape if side > 1]
        if sides and sides[:-1] == [count] * (count > 1):
            return output.reshape(count, -1).astype(np.float32)
    shapes = " and ".join(str(list(output.shape)) for output in outputs)
    raise DfrError(f"The model returns {shapes or 'no array'} for a batch of {count}. {REMEDY}")
