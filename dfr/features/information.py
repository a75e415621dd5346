"""How much of a face's own detail each part of a photo holds, and from that the face's quality.

Dou's occlusion encoding knows only what the head itself hides. A small network, which
`training.information` fits, adds what blur, noise, low resolution and things in front of the face hide.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from dfr.faces.crops import Region
from dfr.geometry.camera import FLIP_Y, Camera
from dfr.geometry.lifting import at_texels
from dfr.geometry.profile_net import INPUT_SIZE, regressor_network
from dfr.geometry.rendering import normals
from dfr.weights import Weights

MAP_SIZE = 8
LAYERS = ((16, 2), (24, 2), (32, 2), (48, 2))
_FACING = 0.3  # the cosine to the view from which skin is seen in full
_FAINT = 2.5  # a spread of grey levels at which networks, which do not level the exposure, begin to fail
_WORSE_SIDE = 0.2  # its share of the quality
# How much each cell of the map's left half tells of who it is: the eyes most, then the nose and the mouth.
_IMPORTANCE = np.outer([1, 3, 4, 3, 2, 2, 1, 0.5], [0.5, 2, 3, 3])


class Assessment(NamedTuple):
    information: np.ndarray  # MAP_SIZE × MAP_SIZE over the lifted texture, from 0 to 1
    quality: float


class Skin(NamedTuple):
    levels: np.ndarray  # INPUT_SIZE × INPUT_SIZE × 3, centred and of unit contrast; 0 where hidden
    seen: np.ndarray  # MAP_SIZE × MAP_SIZE, from 0 to 1
    contrast: float  # the spread of the photo's levels


class MeanFace:
    """Lifts through the mean shape, without a Z-buffer. That is quick, and the same for every pipeline."""

    def __init__(self, vertices: np.ndarray) -> None:
        self._vertices = cv2.merge([at_texels(axis, INPUT_SIZE) for axis in cv2.split(vertices)])
        self._normals = normals(self._vertices).reshape(-1, 3)

    def skin(self, region: Region, camera: Camera) -> Skin:
        linear = (camera.scale * FLIP_Y[:, None] * camera.rotation)[:2]
        to_region = np.column_stack([linear, camera.shift - region.origin]) / region.step[:, None]
        places = cv2.transform(self._vertices, to_region)
        texture = cv2.remap(region.pixels, places, None, cv2.INTER_LINEAR)
        height, width = region.pixels.shape[:2]
        facing = self._normals @ (camera.rotation[2] / _FACING).astype(np.float32)
        inside = cv2.inRange(places, (0, 0), (width - 1, height - 1))
        seen = cv2.copyTo(facing.clip(0, 1).reshape(inside.shape), inside)
        mean, spread = cv2.meanStdDev(texture, mask=(seen == 1).view(np.uint8))
        contrast = float(spread.mean())
        levelling = np.column_stack([np.eye(3), -mean]) / (contrast + 1)
        levels = cv2.transform(texture.astype(np.float32), levelling) * cv2.merge([seen] * 3)
        return Skin(levels, cv2.resize(seen, (MAP_SIZE,) * 2, interpolation=cv2.INTER_AREA), contrast)


class Assessor:
    def __init__(self, weights: Weights, mean_vertices: np.ndarray) -> None:
        self._face, self._network = MeanFace(mean_vertices), regressor_network(weights, LAYERS)

    def __call__(self, region: Region, camera: Camera) -> Assessment:
        skin = self._face.skin(region, camera)
        information = 0.5 + 0.5 * np.tanh(self._network(skin.levels)[0].reshape(MAP_SIZE, MAP_SIZE) / 2)
        return Assessment(information, quality_of(information * skin.seen, skin.contrast))


def quality_of(information: np.ndarray, contrast: float) -> float:
    """From 0 to 1. A face that is clear in part is worth more than one that is all half clear."""
    left, right = information[:, : MAP_SIZE // 2], information[:, : MAP_SIZE // 2 - 1 : -1]
    sides = (1 - _WORSE_SIDE) * np.maximum(left, right) + _WORSE_SIDE * np.minimum(left, right)
    clarity = float(np.average(sides**4, weights=_IMPORTANCE)) ** 0.25
    return clarity * contrast / math.hypot(contrast, _FAINT)
