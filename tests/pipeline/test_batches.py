"""Photos that go through the stages together."""

import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import dfr
from dfr.faces.decode import Photo
from dfr.features.projection import Projection
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.loading import load_pipeline
from dfr.status import Status


def test_a_face_does_not_depend_on_its_batch(rendered):
    extractor = Extractor(load_pipeline())
    files = [file.read_bytes() for file in sorted(rendered.parent.glob("*/*.jpg"))[:6]]
    Image.new("RGB", (90, 90)).save(blank := io.BytesIO(), "PNG")
    together = extractor.extract_batch(
        [(Photo(file), Annotation()) for file in (files[0], blank.getvalue(), *files[1:])]
    )
    assert together.pop(1).status == Status.NO_FACE
    for face, file in zip(together, files, strict=True):
        single = extractor.extract(Photo(file))
        np.testing.assert_array_equal(face.landmarks, single.landmarks)
        np.testing.assert_array_equal(face.signature["face"].vectors, single.signature["face"].vectors)


def test_own_code_gets_batches_and_only_the_face_that_breaks_it_fails(rendered, tmp_path):
    def extract(function, name):
        pipeline = {"parts": {"own": {"descriptor": {"method": "python", "function": function}}}}
        return dfr.extract(rendered, tmp_path / name, pipeline=pipeline, workers=1)

    def rows(images, masks):
        return images.mean(axis=(2, 3))

    def counting(images, masks):
        return np.column_stack([np.ones(len(images)), np.full(len(images), len(images))])

    def frontal_only(images, masks):
        if (masks.mean(axis=(1, 2)) < 0.95).any():
            raise ValueError("turned")
        return rows(images, masks)

    assert (extract(counting, "counted").signature_own[:, 0, 0] < 127).any()
    whole, partly = extract(rows, "whole"), extract(frontal_only, "partly")
    fine = (partly.status == Status.OK).values
    assert set(partly.status.values[~fine]) == {Status.CRASHED}
    assert fine[abs(whole.yaw.values) < 10].all()
    np.testing.assert_array_equal(partly.signature_own[fine], whole.signature_own[fine])


@given(st.integers(1, 1500), st.floats(1e-6, 1e6), st.booleans(), st.integers(0, 99))
def test_the_integer_projection_equals_the_float_one(length, size, extreme, seed):
    rng = np.random.default_rng(seed)
    matrix, vectors = rng.integers(-127, 128, (2, 3, length), np.int8), size * rng.normal(size=(2, length))
    if extreme:
        matrix[:], vectors[:] = 127, size
    stored = {"mean": np.zeros((2, length)), "matrix": matrix, "matrix.scale": np.ones((2, 3, 1), np.float32)}
    expected = np.einsum("pcl,pl->pc", matrix, vectors)
    np.testing.assert_allclose(
        Projection(stored)(vectors), expected, atol=0.05 * size * length**0.5, rtol=1e-5
    )
