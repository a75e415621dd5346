"""dfr's own network from a crop to camera and shape, at any yaw. `training.profile_training` fits it."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from dfr.faces.crops import Region, Window
from dfr.faces.runtime import Network, openvino, ops
from dfr.geometry.camera import Camera
from dfr.geometry.shape_model import IDENTITY_LENGTH, SHAPE_LENGTH, Fit
from dfr.weights import Weights

INPUT_SIZE = 64
WINDOW_CM = 23.0
PIVOT = np.array([0.0, 0.5, 8.0], np.float32)  # the point of the head at the window's centre
# Output channels and stride of each 3 × 3 convolution; those of stride 1 are residual.
LAYERS = ((16, 2), (32, 2), (32, 1), (64, 2), (64, 1), (64, 1), (128, 2), (128, 1))
COEFFICIENTS = np.r_[:30, IDENTITY_LENGTH : IDENTITY_LENGTH + 10]
# Head's y and z axes (3 + 3), log scale, pivot (2), log error, presence, and the coefficients.
OUTPUTS = 11 + len(COEFFICIENTS)
SHIFT_UNIT = 8.0  # pixels


class Estimate(NamedTuple):
    fit: Fit
    error: float  # the expected error of a landmark, in centimetres
    presence: float  # the chance that the crop shows a roughly upright face


def window_of(camera: Camera) -> Window:
    """The crop on which the network is most precise."""
    x, y, _ = camera.project(PIVOT).tolist()
    return Window(x, y, WINDOW_CM * camera.scale, camera.lean)


def network_input(region: Region, window: Window) -> np.ndarray:
    """The crop, with each channel centred and the contrast levelled."""
    crop = cv2.resize(region.crop(window, 2 * INPUT_SIZE), (INPUT_SIZE,) * 2, interpolation=cv2.INTER_AREA)
    mean, spread = cv2.meanStdDev(crop[12:-12, 12:-12])
    gain = 1 / (spread.mean() + 8)
    return cv2.transform(crop.astype(np.float32), np.column_stack([np.eye(3) * gain, -gain * mean]))


def regressor_network(weights: Weights, layers: tuple[tuple[int, int], ...]) -> Network:
    """Convolutions and two dense layers, as `training.profile_training.Regressor` exports them."""

    def constant(name: str) -> openvino.Node:
        return ops.constant(weights[name].astype(np.float32))

    image = ops.parameter([1, INPUT_SIZE, INPUT_SIZE, 3], np.float32)
    signal = ops.transpose(image, np.array([0, 3, 1, 2]))
    for index, (_, stride) in enumerate(layers):
        filtered = ops.convolution(signal, constant(f"conv{index}"), [stride] * 2, [1, 1], [1, 1], [1, 1])
        filtered = ops.add(filtered, constant(f"conv{index}_bias"))
        signal = ops.relu(ops.add(filtered, signal) if stride == 1 else filtered)
    signal = ops.reshape(signal, np.array([1, -1]), False)
    signal = ops.relu(ops.add(ops.matmul(signal, constant("hidden"), False, True), constant("hidden_bias")))
    signal = ops.add(ops.matmul(signal, constant("output"), False, True), constant("output_bias"))
    return Network(openvino.Model([signal], [image]))


class ProfileNet:
    def __init__(self, weights: Weights) -> None:
        self._network = regressor_network(weights, LAYERS)

    def __call__(self, region: Region, window: Window) -> Estimate:
        output = self._network(network_input(region, window))[0].astype(float)
        forward = output[3:6] / math.hypot(*output[3:6])
        up = output[:3] - (output[:3] @ forward) * forward
        up /= math.hypot(*up)
        right = up[[1, 2, 0]] * forward[[2, 0, 1]] - up[[2, 0, 1]] * forward[[1, 2, 0]]
        scale = math.exp(output[6]) * INPUT_SIZE / WINDOW_CM
        camera = Camera(np.column_stack([right, up, forward]), scale, np.zeros(2))
        shift = (INPUT_SIZE - 1) / 2 + SHIFT_UNIT * output[7:9] - camera.project(PIVOT)[:2]
        shape = np.zeros(SHAPE_LENGTH, np.float32)
        shape[COEFFICIENTS] = output[11:OUTPUTS]
        fit = Fit(camera._replace(shift=shift).moved(window.to_photo(INPUT_SIZE)), shape)
        presence = 0.5 + 0.5 * math.tanh(output[10] / 2)
        return Estimate(fit, math.exp(output[9]), presence)
