"""A MobileNet in 8-bit integers."""

import numpy as np
import pytest
from onnx_support import mobilenet

from dfr.faces.decode import Photo
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.loading import load_pipeline


@pytest.mark.parametrize(("understated", "rounded"), [(1, True), (10_000, False)])
def test_integers_are_used_only_where_they_keep_the_vector(understated, rounded, rendered, tmp_path):
    model, photo = mobilenet(tmp_path / "net.onnx", understated), min(rendered.parent.glob("*/*.jpg"))
    vectors = []
    for eight_bit in (True, False):
        settings = {"extends": "sface", "parts": {"embedding": {"descriptor": {"eight_bit": eight_bit}}}}
        extractor = Extractor(load_pipeline(settings, model=model, allow_unfitted=True))
        (found,) = extractor.finder.everyone(Photo(photo.read_bytes()))
        vector = extractor.describe("embedding", extractor.image(found, found.fit), found.fit).vectors[0]
        vectors.append(vector / np.linalg.norm(vector))
    assert vectors[0] @ vectors[1] > 0.995
    assert np.array_equal(*vectors) != rounded
