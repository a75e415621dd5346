"""Each solver and metric against SciPy, scikit-learn or a literal example."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import subspace_angles
from scipy.optimize import least_squares
from scipy.spatial import distance
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import ElasticNet, Ridge, orthogonal_mp
from sklearn.manifold import locally_linear_embedding
from sklearn.mixture import GaussianMixture

from dfr.features.projection import Projection
from dfr.geometry import dou
from dfr.geometry.camera import Camera, rotation_of
from dfr.geometry.filling import filled
from dfr.geometry.frontal import upright_map
from dfr.geometry.pose_fit import estimate_pose, shape_under
from dfr.geometry.shao import fit_under_rotation
from dfr.geometry.shape_model import Fit, LinearPoints
from dfr.matching.scoring import Part, Patches, Scoring
from dfr.matching.tiles import Signatures, score_pairs
from dfr.pipeline.stages.projections import EnergyWpca, Wccn, Wpca
from dfr.pipeline.stages.weighting import DynamicWeights, weights_at
from dfr.training.dfd import alternate_lda
from dfr.training.dou import adaptive_lle, k_svd, matching_pursuit
from dfr.training.dynamic import search_weights, strip_weights
from dfr.training.examples import TooLittleDataError
from dfr.training.hg import fit_mixture
from dfr.training.hg_yaw import ridge_regression
from dfr.training.projections import fit_wpca
from dfr.training.wccn import fit_energy_wpca, fit_wccn, within_covariance


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def projected(stored, vectors):
    return np.array(list(map(Projection(stored), vectors)))


@pytest.mark.parametrize("angles", [(0, 0, 0), (40, -20, 10), (-85, 15, 170)])
def test_the_pose_is_scipys_least_squares_one(angles, rng):
    vertices, truth = (
        rng.normal(size=(28, 3)) * (4, 4, 1),
        Camera(rotation_of(*angles), 7.0, np.array([90.0, 60])),
    )
    points = truth.project(vertices)[:, :2] + rng.normal(0, 2, (28, 2))

    def misfit(vector):
        return (Camera.from_vector(vector).project(vertices)[:, :2] - points).ravel()

    expected = Camera.from_vector(least_squares(misfit, truth.to_vector().astype(float), method="lm").x)
    np.testing.assert_allclose(
        estimate_pose(points, vertices).project(vertices), expected.project(vertices), atol=0.02
    )


def test_shaos_coefficients_are_the_ridge_solution_of_equation_4(rng):
    model = LinearPoints(rng.normal(0, 4, (30, 3)), rng.normal(0, 0.2, (6, 90)))
    truth = Fit(Camera(rotation_of(35, 5, 0), 8.0, np.array([50.0, 70])), rng.normal(size=6))
    points, mean = model.seen(truth)[:, :2], truth.camera.project(model.mean)[:, :2]
    columns = [(model.seen(truth._replace(shape=axis))[:, :2] - mean).ravel() / 8 for axis in np.eye(6)]
    expected = Ridge(0.5, fit_intercept=False).fit(np.transpose(columns), (points - mean).ravel() / 8).coef_
    np.testing.assert_allclose(shape_under(truth.camera, points, model, 0.5), expected, atol=1e-4)
    fit = fit_under_rotation(points, model, truth.camera.rotation, 1e-4)
    np.testing.assert_allclose(fit.shape, truth.shape, atol=0.02)
    np.testing.assert_allclose(fit.camera.to_vector(), truth.camera.to_vector(), atol=0.02)


@pytest.mark.parametrize(("lasso", "ridge"), [(0.3, 0.7), (3, 0.1)])
def test_the_elastic_net_is_scikit_learns(lasso, ridge, rng):
    atoms, target = unit(rng.normal(size=(60, 20))), rng.normal(0, 2, 20)
    strength = lasso / 2 + ridge  # scikit-learn divides the squared error by twice the rows
    reference = ElasticNet(strength / 20, l1_ratio=lasso / 2 / strength, fit_intercept=False, tol=1e-9)
    code = dou.elastic_net(atoms @ atoms.T, atoms @ target, lasso, ridge)
    np.testing.assert_allclose(code, reference.fit(atoms.T, target).coef_, atol=2e-3)
    assert 0 < np.count_nonzero(code) < 60


@given(st.integers(0, 1000), st.integers(1, 8))
def test_matching_pursuit_is_scikit_learns(seed, non_zeros):
    rng = np.random.default_rng(seed)
    atoms, sample = unit(rng.normal(size=(40, 15))), rng.normal(size=15)
    expected = orthogonal_mp(atoms.T, sample, n_nonzero_coefs=non_zeros)
    np.testing.assert_allclose(matching_pursuit(atoms, sample, non_zeros), expected, atol=1e-8)


def test_k_svd_recovers_the_dictionary_behind_sparse_samples(rng):
    truth = unit(rng.normal(size=(12, 20)))
    samples = np.array([rng.normal(size=2) @ rng.choice(truth, 2, replace=False) for _ in range(200)])
    likeness = np.abs(k_svd(samples, 12, 2, rng, rounds=15) @ truth.T).max(axis=0)
    assert np.mean(likeness > 0.99) >= 0.75


def test_with_one_neighbour_count_the_embedding_is_scikit_learns(rng, monkeypatch):
    monkeypatch.setattr(dou, "_NEIGHBOUR_COUNTS", (10,))
    samples = np.sin(rng.uniform(-1, 1, (120, 2)) @ rng.normal(size=(2, 12)))
    expected = locally_linear_embedding(
        samples, n_neighbors=10, n_components=2, reg=0.001, eigen_solver="dense"
    )[0]
    assert subspace_angles(adaptive_lle(samples, 2), expected).max() < 1e-4


def test_more_neighbours_are_taken_only_where_they_explain_more(rng):
    def neighbours(rank):
        points = rng.normal(size=(251, rank)) @ rng.normal(size=(rank, 56)) + rng.normal(0, 0.5, (251, 56))
        near, weights = dou.local_weights(points[0], points[1:])
        assert weights.sum() == pytest.approx(1)
        return len(near)

    assert np.median([neighbours(2) for _ in range(9)]) == 10
    assert np.median([neighbours(30) for _ in range(9)]) >= 40


@pytest.mark.parametrize("count", [20, 200])
def test_wpca_is_scikit_learns_whitened_pca(count, rng):
    vectors = rng.normal(size=(count, 2, 30)) * 0.8 ** np.arange(30) + 3
    stored = fit_wpca(Wpca(method="wpca", components=5), vectors, np.ones((count, 2)), None)
    expected = PCA(5, whiten=True).fit_transform(vectors[:, 1]) * np.sqrt(count / (count - 1))
    np.testing.assert_allclose(np.abs(projected(stored, vectors)[:, 1]), np.abs(expected), atol=0.05)


def test_hidden_patches_teach_wpca_nothing(rng):
    vectors, weights = rng.normal(size=(100, 1, 6)), np.repeat([[1.0], [0.0]], 50, axis=0)
    vectors[50:] += 5
    stored = fit_wpca(Wpca(method="wpca", components=2), vectors, weights, None)
    np.testing.assert_allclose(stored["mean"], vectors[:50].mean(axis=0), atol=0.01)


def test_each_patch_keeps_the_components_that_hold_its_energy(rng):
    vectors = rng.normal(size=(80, 2, 30)) * np.array([[0.7], [0.9]]) ** np.arange(30)
    stored = fit_energy_wpca(EnergyWpca(method="wpca-energy"), vectors, np.ones((80, 2)), None)
    kept = [PCA(0.95).fit(vectors[:, patch]).n_components_ for patch in range(2)]
    assert kept[0] < kept[1]
    np.testing.assert_allclose(
        projected(stored, vectors).std(axis=0), np.arange(kept[1]) < np.c_[kept], atol=0.02
    )


def test_wccn_whitens_scikit_learns_covariance_within_people(rng):
    people = np.repeat(np.arange(40), 5)
    vectors = rng.normal(size=(40, 6))[people] + rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6))

    def within(rows):
        return LinearDiscriminantAnalysis(store_covariance=True).fit(rows, people).covariance_ * 200 / 160

    np.testing.assert_allclose(within_covariance(vectors, people), within(vectors))
    stored = fit_wccn(
        Wccn(method="wccn", components=4, shrinkage=1e-6), vectors[:, None], np.ones((200, 1)), people
    )
    np.testing.assert_allclose(within(projected(stored, vectors[:, None])[:, 0]), np.eye(4), atol=0.05)


def test_dfd_finds_the_direction_of_scikit_learns_lda(rng):
    # People differ along one wvᵀ, under noise that is correlated along both axes.
    people, signal = np.repeat(np.arange(200), 20), np.outer(rng.normal(size=3), rng.normal(size=8))
    left, right = (np.eye(side) + rng.normal(0, 0.2, (side, side)) for side in (3, 8))
    matrices = rng.normal(size=(200, 1, 1))[people] * signal + left @ rng.normal(size=(4000, 3, 8)) @ right
    rows = matrices.reshape(4000, -1)
    within = within_covariance(rows, people)
    filters, weights = alternate_lda(within, np.cov(rows.T) - within, 1, 1, 1e-6)
    expected = LinearDiscriminantAnalysis(n_components=1).fit(rows, people).scalings_[:, 0]
    assert abs(unit(np.outer(filters, weights).ravel()) @ unit(expected)) > 0.995


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_mixture_is_scikit_learns(rng):
    points = rng.normal(0, 2, (3, 4))[rng.integers(3, size=600)] + rng.normal(size=(600, 4))
    start = {
        "weights_init": [1 / 3] * 3,
        "means_init": points[:3],
        "precisions_init": [1 / points.var(axis=0)] * 3,
    }
    reference = GaussianMixture(3, covariance_type="diag", max_iter=5, tol=0, **start).fit(points)
    expected = reference.weights_, reference.means_, reference.covariances_
    for ours, theirs in zip(fit_mixture(points, points[:3], 5), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_the_yaw_regression_is_scikit_learns_ridge(rng):
    features, targets = rng.normal(2, 1, (50, 7)), rng.normal(5, 1, 50)
    reference = Ridge(0.3 * 50 * features.var(axis=0).mean()).fit(features, targets)
    slope, intercept = ridge_regression(features, targets, 0.3)
    np.testing.assert_allclose([*slope, intercept], [*reference.coef_, reference.intercept_])


def test_the_strips_follow_equations_5_and_6():
    assert strip_weights(4, (0.5,), -30).tolist() == [[1, 1, 1, 0.5], [1, 1, 0.5, 0.5], [1, 0.5, 0.5, 0.5]]
    assert strip_weights(4, (0,), 30).tolist() == [[0, 1, 1, 1], [0, 0, 1, 1]]


def test_the_search_drops_the_strips_that_each_pose_spoils(rng):
    people, yaws = np.tile(np.arange(30), 3), np.repeat([2.0, 44, -31], 30)
    vectors = rng.normal(size=(30, 10, 12))[people] + rng.normal(0, 0.5, (90, 10, 12))
    vectors[30:60, :3], vectors[60:, 8:] = vectors[::-1][60:, :3], vectors[::-1][60:, 8:]
    learned = search_weights(DynamicWeights(method="dynamic"), vectors, yaws, people)
    assert weights_at(np.array([80, 5, -30]), learned).tolist() == [
        [0] * 3 + [1] * 7,
        [1] * 10,
        [1] * 8 + [0] * 2,
    ]
    with pytest.raises(TooLittleDataError, match="10 turned faces"):
        search_weights(DynamicWeights(method="dynamic"), vectors[:35], yaws[:35], people[:35])


def test_interpolation_restores_a_plane():
    rows, columns = np.indices((12, 14))
    plane, known = np.dstack([5 * rows + 3 * columns] * 3).astype(np.uint8), np.ones((12, 14), bool)
    known[3:8, 2:9] = False
    np.testing.assert_array_equal(filled(plane * known[..., None], known, "interpolate"), plane)


def test_mirror_filling_takes_the_other_sides_detail_and_this_sides_light(rng):
    half = rng.integers(0, 150, (12, 10, 3), np.uint8)
    face, known = np.hstack([half + 60, half[:, ::-1]]), np.ones((12, 20), bool)
    known[2:9, :6] = False
    np.testing.assert_array_equal(filled(face * known[..., None], known, "mirror"), face)


@given(st.integers(16, 70), st.integers(0, 999), st.sampled_from(["interpolate", "mirror"]))
@settings(max_examples=20)
def test_the_quick_fill_keeps_what_is_known_and_stays_near_the_exact_one(size, seed, fill):
    rng = np.random.default_rng(seed)
    texture = cv2.resize(rng.integers(60, 200, (4, 4, 3), np.uint8), (size, size))
    known = cv2.resize(rng.permutation(np.linspace(0, 1, 16)).reshape(4, 4), (size, size)) > 0.4
    quick = filled(texture * known[..., None], known, fill, exact=False)
    np.testing.assert_array_equal(quick[known], texture[known])
    assert np.abs(quick - filled(texture, known, fill).astype(int))[~known].mean() < 4


def test_the_upright_crop_fixes_the_eyes_and_the_mouth(rng):
    landmarks = rng.normal(100, 30, (68, 2))
    placed = upright_map(landmarks, 80) @ np.array([[39.5, 23.5, 1], [39.5, 63.5, 1]]).T
    np.testing.assert_allclose(placed.T, [landmarks[36:48].mean(axis=0), landmarks[48:60].mean(axis=0)])


@pytest.mark.parametrize("weighting", ["both", "probe"])
@pytest.mark.parametrize(
    ("metric", "similarity"),
    [
        ("cosine", lambda a, b: 1 - distance.cosine(a, b)),
        ("l2", lambda a, b: -distance.euclidean(a, b)),
        ("hellinger", lambda a, b: -np.sqrt(1 - np.sqrt(a / a.sum() * b / b.sum()).sum())),
    ],
)
def test_scores_are_the_weighted_mean_of_scipys_metrics(metric, similarity, weighting, rng):
    vectors, weights = rng.random((2, 4, 9)), np.array([[1, 0.5, 1, 0], [1, 1, 0, 1]], np.float32)
    part = Part(name="face", patches=4, length=9, dtype="float32", metric=metric, weighting=weighting)
    faces = Signatures({"face": Patches(vectors, weights)}, np.zeros(2))
    counted = weights[0] * weights[1] if weighting == "both" else weights[0] ** 2
    expected = np.average(list(map(similarity, *vectors, strict=True)), weights=counted)
    assert score_pairs(Scoring(parts=(part,)), faces[:1], faces[1:])[0] == pytest.approx(expected, abs=1e-5)
