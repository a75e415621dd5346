import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matching_support import CALIBRATION, RULES, random_signatures
from numpy.testing import assert_allclose, assert_array_equal

from dfr.matching import quantised
from dfr.matching.blocks import BlockPair
from dfr.matching.scoring import Part, Patches, Scoring
from dfr.matching.tiles import Signatures, score_tile


def dense(scoring, probes, gallery, side=None):
    rows = np.arange(len(probes)), np.arange(len(gallery))
    return BlockPair(scoring, probes, gallery, *rows, quantise=True).dense(side)


@pytest.mark.parametrize(("patches", "length"), [(12, 204), (8, 307), (1, 128), (1, 512), (2, 1500)])
def test_scores_stay_within_0_005_of_the_float_ones(patches, length):
    part = Part(name="face", patches=patches, length=length, prior=0.3 * (patches > 1))
    scoring = Scoring(parts=(part,), calibration=CALIBRATION)
    signatures = random_signatures(scoring, 300, people=np.arange(300) // 10)
    scores, exact = dense(scoring, signatures, signatures), score_tile(scoring, signatures, signatures)
    assert_array_equal(np.isnan(scores), np.isnan(exact))
    assert np.nanquantile(abs(scores - exact), 0.999) < 0.005


def test_a_score_depends_on_neither_the_tile_nor_the_direction():
    signatures = random_signatures(RULES["cosine"], 203)
    scores = dense(RULES["cosine"], signatures, signatures)
    if quantised.SUPPORTED:
        assert_array_equal(scores, scores.T)
        assert_array_equal(scores, dense(RULES["cosine"], signatures, signatures, side=96))
        assert_array_equal(scores[7:9, 50:], dense(RULES["cosine"], signatures[7:9], signatures[50:]))
    assert_allclose(scores, score_tile(RULES["cosine"], signatures, signatures), atol=0.01)


@pytest.mark.parametrize("length", [1, 2, 3, 8, 63, 512, 1025])
def test_extreme_vectors_do_not_overflow(length):
    scoring = Scoring(parts=(Part(name="face", patches=2, length=length),))
    place = np.arange(length)
    shapes = [
        place * 0 + 127,
        place * 0 - 128,
        place % 2 * 254 - 127,
        (place < 4) * 127,
        (place < 2) * -127,
        place * 0,
    ]
    vectors = np.repeat(np.array(shapes, np.int8)[:, None], 2, axis=1)
    signatures = Signatures({"face": Patches(vectors, np.ones((6, 2), np.float32))}, np.zeros(6))
    assert_allclose(
        dense(scoring, signatures, signatures), score_tile(scoring, signatures, signatures), atol=0.005
    )


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    st.integers(1, 6),
    st.integers(2, 70),
    st.integers(1, 40),
    st.integers(1, 70),
    st.sampled_from(["both", "probe"]),
)
def test_any_shape_agrees_with_the_float_scores(patches, length, probes, gallery, weighting):
    scoring = Scoring(parts=(Part(name="face", patches=patches, length=length, weighting=weighting),))
    sides = random_signatures(scoring, probes), random_signatures(scoring, gallery, seed=1)
    assert_allclose(dense(scoring, *sides), score_tile(scoring, *sides), atol=0.012)


def test_a_cpu_without_avx2_gets_the_float_scores(monkeypatch):
    monkeypatch.setattr(quantised, "SUPPORTED", False)
    scoring = RULES["cosine"]
    signatures = random_signatures(scoring, 20)
    assert_array_equal(dense(scoring, signatures, signatures), score_tile(scoring, signatures, signatures))
