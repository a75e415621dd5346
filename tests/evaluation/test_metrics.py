import doctest

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn import metrics as sk

from dfr.evaluation import curves, metrics, resampling
from dfr.evaluation.curves import Curve

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None)
# Few distinct values, so that most scores tie.
trials = st.lists(st.tuples(st.integers(-4, 4), st.booleans(), st.integers(1, 3)), max_size=40).map(
    lambda rows: tuple(np.array(column) for column in zip((0, True, 1), (1, False, 1), *rows, strict=True))
)


@pytest.mark.parametrize("module", [curves, metrics])
def test_docstring_examples(module):
    result = doctest.testmod(module)
    assert result.attempted and not result.failed


@seeded
@given(trials)
def test_curves_agree_with_scikit_learn(trial):
    scores, mated, counts = trial
    curve = Curve.of(scores, mated, counts)
    fpr, tpr, thresholds = sk.roc_curve(mated, scores, sample_weight=counts, drop_intermediate=False)
    np.testing.assert_allclose(curve.thresholds[::-1], thresholds)
    np.testing.assert_allclose(curve.accepted[::-1], fpr, atol=1e-12)
    np.testing.assert_allclose(1 - curve.rejected[::-1], tpr, atol=1e-12)
    assert curve.auc == pytest.approx(sk.roc_auc_score(mated, scores, sample_weight=counts))

    step = np.arange(len(fpr))
    crossing = brentq(lambda x: np.interp(x, step, fpr + tpr - 1), 0, step[-1])
    assert curve.eer == pytest.approx(np.interp(crossing, step, fpr), abs=1e-9)

    *rates, thresholds = sk.det_curve(mated, scores, sample_weight=counts)
    np.testing.assert_allclose([curve.at(t) for t in thresholds], np.transpose(rates), atol=1e-12)


@seeded
@given(trials, st.sampled_from([0.001, 0.1, 0.3, 0.5]))
def test_threshold_is_the_lowest_that_keeps_the_rate(trial, rate):
    scores, mated, _ = trial
    threshold = Curve.of(scores, mated).threshold_at(rate)
    assert np.mean(scores[~mated] >= threshold) <= rate
    assert all(np.mean(scores[~mated] >= lower) > rate for lower in scores[scores < threshold])


def test_a_missing_score_is_lowest_and_never_matches():
    scores, mated = np.array([np.nan, 0.8, np.nan, 0.1]), [True, True, False, False]
    curve = Curve.of(scores, mated)
    assert curve.auc == sk.roc_auc_score(mated, np.nan_to_num(scores, nan=-9))
    assert curve.at(-np.inf) == (0.5, 0.5)
    assert curve.threshold_at(1.0) == 0.1
    assert Curve.of([np.nan, np.nan], [True, False]).eer_threshold == np.inf


def test_one_kind_of_score_gives_no_rates():
    assert np.isnan([Curve.of([1, 2], [True, True]).auc, Curve.of([], []).eer]).all()


def test_thinning_keeps_the_area_and_the_tail():
    rng = np.random.default_rng(0)
    mated = np.arange(100_000) < 5000
    curve = Curve.of(rng.normal(size=len(mated)) + 3 * mated, mated)
    thin = curve.thinned(300)
    assert len(thin.thresholds) <= 302
    assert (thin.auc, thin.eer) == pytest.approx((curve.auc, curve.eer), abs=2e-4)
    assert thin.accepted[thin.accepted > 0].min() < 3e-5


def test_a_fold_is_decided_by_the_others():
    # The third fold is separable too, but only at a threshold that the others do not give.
    scores = [0.8, 0.2, 0.7, 0.3, 0.4, 0.1]
    result = metrics.fold_accuracy(scores, [True, False] * 3, [1, 1, 2, 2, 3, 3])
    assert result.thresholds == pytest.approx([0.35, 0.3, 0.5])
    assert result.accuracies.tolist()[::2] == [1, 0.5]
    assert result.standard_error == pytest.approx(np.std(result.accuracies, ddof=1) / 3**0.5)


def test_cmc_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    mates = np.arange(200) % 8
    scores = rng.normal(size=(200, 8)) + np.eye(8)[mates]
    expected = [sk.top_k_accuracy_score(mates, scores, k=k) for k in range(1, 8)]
    assert metrics.cumulative_match(metrics.mate_ranks(scores, mates), range(1, 8)) == pytest.approx(expected)


def test_resampled_intervals_cover_the_truth_when_people_differ():
    rng = np.random.default_rng(0)
    person = np.repeat(np.arange(40), 50)
    resampled = independent = 0
    for _ in range(100):
        errors = rng.random(len(person)) < rng.beta(1, 3, 40)[person]
        sums = resampling.resampled_sums(
            person, person, 1 * errors, np.ones(len(person)), resampling.pair_draws(40), 2
        )
        low, high = resampling.percentiles(sums[1] / sums.sum(axis=0), 40)
        resampled += low <= 0.25 <= high
        low, high = resampling.wilson(errors.sum(), np.array(len(person)))
        independent += low <= 0.25 <= high
    assert resampled >= 88 and independent < 65


def test_wilson_interval_is_scipys():
    from scipy.stats import binomtest

    low, high = resampling.wilson(np.array([0, 3, 20, 0]), np.array([20, 20, 20, 0]))
    for i, events in enumerate([0, 3, 20]):
        assert (low[i], high[i]) == pytest.approx(
            binomtest(events, 20).proportion_ci(method="wilson"), abs=1e-6
        )
    assert np.isnan([low[3], high[3]]).all()
