"""Each descriptor against scikit-image, scikit-learn, or a loop over its formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.feature import local_binary_pattern
from skimage.filters import gabor_kernel
from sklearn.metrics import pairwise_distances_argmin
from sklearn.mixture import GaussianMixture

from dfr.features import dfd, hg
from dfr.features.blocks import Blocks
from dfr.features.gabor import GaborBank
from dfr.features.lbp import uniform_bins, uniform_lbp
from dfr.features.patch_lbp import clipped, four_patch_lbp, three_patch_lbp
from dfr.geometry.lifting import Lifted
from dfr.pipeline.stages.descriptors import Lbp
from dfr.pipeline.stages.local_patterns import LbpPyramid
from dfr.pipeline.stages.weighting import OcclusionEncoding

pytestmark = pytest.mark.filterwarnings("ignore:Applying `local_binary_pattern`")
RING = [(-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1), (-1, -1)]
OUTER_RING = [(-2, 0), (-1, 1), (0, 2), (1, 1), (2, 0), (1, -1), (0, -2), (-1, -1)]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0, 255, shape).astype(np.float32)


def lifted(grey):
    return Lifted(np.dstack([grey] * 3), np.ones(grey.shape, np.float32), np.empty(0))


def reference_lbp(grey, neighbours, radius):
    codes = local_binary_pattern(np.pad(grey, 5, "edge"), neighbours, radius, "nri_uniform")
    return codes[5:-5, 5:-5].astype(int)


def shares(codes, bins):
    return np.bincount(codes.ravel(), minlength=bins) / codes.size


@pytest.mark.parametrize(
    ("neighbours", "radius", "bins"), [(8, 1, 59), (8, 4, 59), (16, 2, 243), (24, 3, 555)]
)
def test_lbp_has_scikit_images_codes(neighbours, radius, bins):
    grey = ndimage.gaussian_filter(noise(60, 50), 1.5)
    inner = np.s_[1:-1, 1:-1]  # on the repeated border, ties fall by rounding
    expected = reference_lbp(grey, neighbours, radius)[inner]
    assert np.mean(uniform_lbp(grey, neighbours, radius)[inner] == expected) > 0.999
    assert uniform_bins(neighbours) == bins
    assert len(np.unique(expected)) > bins / 2


def test_multi_scale_lbp_joins_one_histogram_per_radius():
    grey = noise(30, 40)
    vectors = Lbp(method="lbp", blocks=(3, 4), radii=(1, 2), root=False).build(grey.shape, {})(lifted(grey))
    expected = [shares(reference_lbp(grey, 8, radius)[10:20, 20:30], 59) for radius in (1, 2)]
    np.testing.assert_allclose(vectors[1 * 4 + 2], np.concatenate(expected), atol=1e-6)


def test_smoothing_is_scipys_gaussian_blur():
    grey = noise(30, 30)
    describe = Lbp(method="lbp", blocks=(3, 3), root=False, smoothing=1).build(grey.shape, {})
    codes = reference_lbp(ndimage.gaussian_filter(grey, 1), 8, 1)[10:20, 10:20]
    np.testing.assert_allclose(describe(lifted(grey))[4], shares(codes, 59), atol=1e-6)


def test_the_pyramid_has_21_histograms_per_block():
    grey = noise(48, 48)
    vectors = LbpPyramid(method="lbp-pyramid", blocks=(3, 3)).build(grey.shape, {})(lifted(grey))
    expected = []
    for side, neighbours, radius, bins in ((16, 24, 3, 555), (8, 16, 2, 243), (4, 8, 1, 59)):
        block = reference_lbp(grey, neighbours, radius)[16:32, 16:32]
        corners = range(0, 16, side)
        expected += [shares(block[y : y + side, x : x + side], bins) for y in corners for x in corners]
    assert len(expected) == 21
    np.testing.assert_allclose(vectors[4], np.concatenate(expected), atol=1e-6)


def test_three_patch_lbp_on_a_literal_example():
    # With 1 × 1 patches, d clockwise from the top is 4, 9, 1, 0, 25, 1, 1, 16.
    grey = np.array([[4, 2, 3], [1, 0, 1], [1, 5, 0]])
    assert three_patch_lbp(grey, 1, 8, 1, 2, 0.01)[1, 1] == 0b10010011


@given(st.integers(0, 1000), st.integers(1, 3))
def test_patch_lbps_follow_their_formulas(seed, skip):
    grey = np.rint(noise(5, 6, seed=seed) / 60)
    padded = np.pad(grey, 4, "edge")
    three, four = three_patch_lbp(grey, 1, 8, 3, skip, 0.01), four_patch_lbp(grey, (1, 2), 8, 3, skip, 0.01)

    def distance(y, x, *places):
        a, b = (padded[y + dy + 3 : y + dy + 6, x + dx + 3 : x + dx + 6] for dy, dx in places)
        return ((a - b) ** 2).sum()

    for y, x in ((0, 0), (2, 3), (4, 5)):
        away = [distance(y, x, place, (0, 0)) for place in RING]
        apart = [distance(y, x, RING[i], OUTER_RING[(i + skip) % 8]) for i in range(8)]
        assert three[y, x] == sum(2**i for i in range(8) if away[i] - away[(i + skip) % 8] >= 0.01)
        assert four[y, x] == sum(2**i for i in range(4) if apart[i] - apart[i + 4] >= 0.01)


def test_histograms_are_normalised_clipped_and_normalised():
    # Unit length gives 0.1, 0.1, 0.7, 0.7.
    np.testing.assert_allclose(clipped(np.array([[1.0, 1, 7, 7]])), np.array([[1, 1, 2, 2]]) / 10**0.5, 1e-6)


def test_gabor_magnitudes_are_those_of_scikit_images_kernels():
    grey, sigma, frequencies = noise(36, 30), 1.25 * np.pi, np.array([np.pi / 2, np.pi / 3])
    magnitudes = GaborBank(grey.shape, (12, 10), frequencies, 8, sigma)(grey)
    for scale, angle in np.ndindex(2, 8):
        width = sigma / frequencies[scale]
        kernel = gabor_kernel(frequencies[scale] / (2 * np.pi), np.pi * angle / 8, 1, width, width, n_stds=6)
        expected = np.abs(ndimage.convolve((grey - grey.mean()).astype(float), kernel, mode="reflect"))
        np.testing.assert_allclose(magnitudes[scale, angle], expected[1::3, 1::3], atol=0.01)


def test_dfd_is_the_histogram_of_the_words_nearest_to_wdv():
    grey, rng = noise(12, 15), np.random.default_rng(1)
    filters, weights, words = (rng.normal(size=(6, *s)).astype(np.float32) for s in ((2, 9), (3, 8), (5, 6)))
    padded, expected = np.pad(grey, 3, "edge"), []
    for y in range(6, 12):
        for x in range(10, 15):
            patch = [
                padded[y + 2 + 2 * a :, x + 2 + 2 * b :][:3, :3].ravel() for a, b in ((0, 0), *dfd.NEIGHBOURS)
            ]
            value = (filters[5] @ (np.array(patch[1:]) - patch[0]).T @ weights[5].T).ravel()
            expected.append(value / np.linalg.norm(value))
    values = dfd.responses(dfd.block_patches(grey, Blocks(2, 3), 3, 2), filters, weights, 2)
    np.testing.assert_allclose(values[5], expected, atol=1e-4)
    nearest = pairwise_distances_argmin(expected, words[5])
    np.testing.assert_allclose(dfd.word_shares(values, words)[5], shares(nearest, 5), atol=1e-6)


def test_gradient_patches_bin_a_ramp_by_its_direction():
    down, across = np.indices((40, 40), np.float32)
    # The bins start at −180°, so 22.5° lies halfway between bins 4 and 5.
    ramp = 50 * (np.cos(np.pi / 8) * across + np.sin(np.pi / 8) * down)
    patches = hg.gradient_patches(ramp.astype(np.float32), 2)
    expected = np.zeros((16, 8))
    expected[:, 4:6] = 1 / 32
    assert patches.shape == (20, 20, 128)
    np.testing.assert_allclose(patches[10, 10] ** 2, expected.ravel(), atol=1e-4)


def test_hg_adapts_the_means_of_scikit_learns_mixture():
    points = noise(8, 4, 3) / 100
    reference = GaussianMixture(4, covariance_type="diag", random_state=0).fit(points.reshape(-1, 3))
    mixture = hg.Mixture(reference.weights_, reference.means_, reference.covariances_)
    own = points[:, 2:].reshape(-1, 3)
    posteriors, expected = reference.predict_proba(own), []
    np.testing.assert_allclose(mixture.posteriors(own), posteriors, atol=1e-4)
    for k in (1, 3):
        adapted = (posteriors[:, k] @ own + 2 * mixture.means[k]) / (posteriors[:, k].sum() + 2)
        bands = np.sqrt(posteriors[:, k].reshape(4, -1).sum(axis=1))
        shift = (adapted - mixture.means[k]) / np.sqrt(mixture.variances[k])
        expected += [*np.sqrt(mixture.shares[k]) * np.r_[shift, bands]]
    vectors = hg.supervectors(points, mixture, Blocks(1, 2), np.array([[0, 1], [1, 3]]), 2)
    np.testing.assert_allclose(vectors[1], expected, atol=1e-3)


def test_a_patch_counts_while_less_than_the_threshold_is_hidden():
    visibility = np.ones((10, 30), np.float32)
    for block, hidden in enumerate((34, 35, 36)):
        visibility[:, 10 * block : 10 * block + 10].flat[:hidden] = 0
    image = Lifted(np.empty(0), visibility, np.empty(0))
    assert OcclusionEncoding(method="encoding").weigh(Blocks(1, 3), image, None, {}).tolist() == [1, 0, 0]
