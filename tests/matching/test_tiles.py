import numpy as np
import pytest
from matching_support import COSINE, RULES, loop_scores, random_signatures
from numpy.testing import assert_allclose

from dfr.matching import single_pass
from dfr.matching.blocks import BlockPair
from dfr.matching.people import enrol, score_people
from dfr.matching.scoring import Part, Patches, Scoring
from dfr.matching.tiles import Signatures, explain_pair, score_pairs, score_tile

TWO_PATCHES = Scoring(parts=(Part(name="face", patches=2, length=2),))


def faces(vectors, weights, yaw=None):
    patches = Patches(np.array(vectors, np.int8), np.array(weights, np.float32))
    return Signatures({"face": patches}, np.array(yaw or [0] * len(weights), np.float32))


def test_a_worked_example_of_equation_4():
    probe = faces([[[3, 4], [1, 0]]], [[1, 0.5]])
    gallery = faces([[[4, 3], [0, 9]], [[4, 3], [5, 0]], [[3, 4], [1, 0]]], [[1, 1], [0, 1], [0, 0]])
    assert_allclose(score_tile(TWO_PATCHES, probe, gallery), [[0.96 / 1.5, 1, np.nan]], rtol=1e-6)


def test_faces_that_share_no_patch_never_match_even_with_a_prior():
    scoring = Scoring(parts=(Part(name="face", patches=2, length=2, prior=1),))
    both = faces([[[1, 1], [1, 1]]] * 2, [[1, 0], [0, 1]])
    assert_allclose(score_tile(scoring, both, both), [[0.5, np.nan], [np.nan, 0.5]], rtol=1e-6)


@pytest.mark.parametrize("rule", RULES)
def test_tiles_of_any_size_agree_with_a_plain_loop(rule):
    scoring = RULES[rule]
    probes, gallery = random_signatures(scoring, 11, seed=1), random_signatures(scoring, 17, seed=2)
    expected = loop_scores(scoring, probes, gallery)
    pair = BlockPair(scoring, probes, gallery, np.arange(11), np.arange(17))
    for side in (1, 4, 11, 100):
        assert_allclose(pair.dense(side), expected, atol=1e-5)
    if single_pass.applies(scoring, len(probes)):
        assert_allclose(single_pass.score_few(scoring, probes, gallery), expected, atol=1e-5)
    assert_allclose(score_pairs(scoring, probes, gallery[:11]), np.diag(expected), atol=1e-5)


@pytest.mark.parametrize("rule", RULES)
def test_contributions_add_up_to_the_uncalibrated_score(rule):
    scoring = RULES[rule].model_copy(update={"calibration": None})
    signatures = random_signatures(scoring, 4)
    for other in (1, 2, 3):
        pair = signatures[[0]], signatures[[other]]
        total = sum(part.contribution.sum() for part in explain_pair(scoring, *pair).values())
        assert total == pytest.approx(np.nan_to_num(loop_scores(scoring, *pair)[0, 0]), abs=1e-5)


def test_enrolling_averages_each_patch_by_visibility():
    images = faces(
        [[[100, 0], [1, 0]], [[0, 5], [0, 1]], [[7, 7], [7, 7]], [[9, 9], [9, 9]]],
        [[0.75, 0], [0.25, 0.5], [1, 1], [0, 0]],
        yaw=[-60, 20, 0, np.nan],
    )
    people = enrol(TWO_PATCHES, images, [0, 0, -1, 1])
    assert_allclose(people.parts["face"].vectors[0], [[0.75, 0.25], [0, 1]])
    assert_allclose(people.parts["face"].weights, [[0.75, 0.5], [0, 0]])
    assert_allclose(people.yaw, [20, np.nan])


def test_people_score_as_their_best_image_or_their_mean():
    people = np.array([2, 0, 2, -1, 0, 0, 3])
    gallery, probes = random_signatures(COSINE, 7), random_signatures(COSINE, 3, seed=1)
    scores = score_tile(COSINE, probes, gallery)
    best = score_people(COSINE, probes, gallery, people, "max")
    assert_allclose(best[:, 0], np.nanmax(scores[:, people == 0], axis=1), atol=1e-6)
    assert np.isnan(best[:, 1]).all()
    assert_allclose(score_people(COSINE, probes, gallery, people, "mean")[:, 3], scores[:, 6], atol=1e-6)
