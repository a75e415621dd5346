"""dfr's own kernel for Google's two small networks gives what OpenVINO does."""

import cv2
import numpy as np
import pytest

from dfr.faces.blaze import BlazeNetwork
from dfr.faces.downloads import FACE_MESH, SHORT_RANGE, load_networks
from dfr.faces.runtime import Network, read_model


@pytest.mark.parametrize(("name", "pixels"), [(SHORT_RANGE, (1 / 127.5, -1.0)), (FACE_MESH, (1 / 255, 0.0))])
def test_it_gives_openvinos_outputs_whatever_it_ran_before(name, pixels, rendered):
    weights = load_networks()[name]
    ours, theirs = (kind(read_model(weights, ".tflite"), pixels) for kind in (BlazeNetwork, Network))
    face = cv2.resize(cv2.imread(str(next(rendered.parent.glob("*/*.jpg")))), (ours.size,) * 2)[..., ::-1]
    noise = np.random.default_rng(0).integers(0, 256, face.shape, np.uint8)
    first = ours(face)
    for image in (face, noise, np.zeros_like(face), np.full_like(face, 255)):
        for own, expected in zip(ours(image), theirs(image), strict=True):
            np.testing.assert_allclose(own, expected, atol=1e-5 * np.abs(expected).max(), strict=True)
    np.testing.assert_equal(ours(face), first)
