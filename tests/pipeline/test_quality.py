"""A face's quality, and the weights of patches that carry no information."""

import cv2
import numpy as np
import pytest
from dfr_pipelines import quality_tables
from dfr_pipelines.rendered_tables import as_photo
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from support import dataset

import dfr
from dfr.features.information import MAP_SIZE, quality_of
from dfr.geometry.studio import Studio
from dfr.matching.tiles import Signatures, score_tile
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.loading import load_pipeline
from dfr.status import ImageError

maps = arrays(float, (MAP_SIZE, MAP_SIZE), elements=st.floats(0, 1))


@given(maps, maps, st.floats(0, 128))
def test_quality_lies_from_0_to_1_rises_with_information_and_has_no_side(first, second, contrast):
    quality = quality_of(first, contrast)
    assert 0 <= quality <= quality_of(np.maximum(first, second), contrast + 1) <= 1
    assert quality_of(first[:, ::-1], contrast) == pytest.approx(quality)


def test_every_pipeline_and_an_import_store_the_same_quality(rendered, rendered_run, tmp_path):
    quality = dfr.open(rendered_run).quality.values
    assert quality.min() > 0.5
    other = dfr.extract(rendered, tmp_path / "lbp.zarr", pipeline="prfs-lbp", limit=6)
    np.testing.assert_allclose(other.quality, quality[:6], atol=1e-5)
    imported = dfr.from_embeddings(np.ones((len(quality), 4)), out=tmp_path / "own.zarr", poses=rendered_run)
    np.testing.assert_array_equal(imported.quality, quality)


def test_a_covered_patch_loses_its_weight_unless_its_mirror_image_shows():
    extractor, studio = Extractor(load_pipeline()), Studio(3)
    pixels = studio.photo(studio.person(), 0)[0]
    found = extractor.finder.everyone(as_photo(pixels))[0]
    (middle, nose), width = found.landmarks[30].astype(int), pixels.shape[1]

    def weights(right):
        covered = cv2.rectangle(pixels.copy(), (0, nose), (right, width), (40, 90, 200), -1)
        face = found._replace(region=found.region._replace(pixels=covered))
        return extractor.describe("face", extractor.image(face, face.fit), face.fit).weights.reshape(4, 2)

    both, one = weights(width), weights(middle - 10)
    assert both[3].max() < 0.1
    assert both[0].min() > 0.3
    assert one[3].min() > 0.3


@pytest.fixture(scope="module")
def strangers():
    people = sorted((dataset("lfw") / "lfw-deepfunneled").iterdir())
    return [Image.open(min(person.iterdir())) for person in people[5::89][:30]]


def described(name, photos):
    extractor = Extractor(load_pipeline(name))
    outcomes = extractor.extract_batch([(as_photo(np.asarray(photo)), Annotation()) for photo in photos])
    return [face for face in outcomes if not isinstance(face, ImageError)]


@pytest.mark.parametrize("name", ["default", "label-free"])
@pytest.mark.parametrize("flaw", quality_tables.SEVERE)
def test_a_flaw_that_strangers_share_is_not_taken_for_identity(name, flaw, strangers):
    rng, scoring = np.random.default_rng(0), load_pipeline(name).scoring
    faces = described(name, [quality_tables.SEVERE[flaw](photo, rng) for photo in strangers])
    signatures = Signatures.of_faces(faces)
    scores = score_tile(scoring, signatures, signatures)[np.triu_indices(len(faces), 1)]
    assert np.mean(scores >= scoring.threshold) < 0.03
    assert np.median([face.quality for face in faces]) < 0.6


def test_quality_falls_with_jpeg_damage_and_pixelation_which_raise_sharpness(strangers):
    rng, photos = np.random.default_rng(0), strangers[:10]
    compressed = [quality_tables.FAMILIAR["compressed"](photo, rng) for photo in photos]
    pixelated = [photo.reduce(5).resize(photo.size, Image.Resampling.NEAREST) for photo in photos]
    clear, *poor = (
        np.median([face.quality for face in described("default", each)])
        for each in (photos, compressed, pixelated)
    )
    assert clear > 0.9
    assert max(poor) < 0.75
