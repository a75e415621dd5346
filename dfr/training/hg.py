"""Learn hierarchical Gaussianization: the PCA of local patches, and their Gaussian mixture."""

import numpy as np

from dfr.features.hg import Mixture, with_positions
from dfr.geometry.lifting import Lifted
from dfr.pipeline.loading import Pipeline
from dfr.pipeline.stages.learned_descriptors import Hg
from dfr.training.dfd import k_means
from dfr.training.examples import Examples, image_of
from dfr.training.projections import principal_axes
from dfr.weights import Weights

MOST_FACES = 300
_POINTS_PER_GAUSSIAN = 400
_ROUNDS = 15
_VARIANCE_FLOOR = 0.01  # of the variance of all points


def learn_hg(pipeline: Pipeline, prefix: str, examples: Examples, seed: int) -> Weights:
    stage, rng = dict(pipeline.spec.stages())[prefix], np.random.default_rng(seed)
    assert isinstance(stage, Hg)
    return fit_hg(stage, examples.sample(MOST_FACES, rng).each(pipeline, image_of), rng)


def fit_hg(stage: Hg, images: list[Lifted], rng: np.random.Generator) -> Weights:
    patches = np.array([stage.patches(image) for image in images])
    flat = patches.reshape(-1, patches.shape[-1])
    drawn = rng.permutation(len(flat))[: _POINTS_PER_GAUSSIAN * stage.gaussians]
    mean = flat[drawn].mean(axis=0)
    axes = np.ascontiguousarray(principal_axes(flat[drawn] - mean, stage.dimensions)[1])
    points = np.concatenate([with_positions(grid, mean, axes) for grid in patches])
    points = points.reshape(len(flat), -1)[drawn]
    mixture = fit_mixture(points, k_means(points, stage.gaussians, rng), _ROUNDS)
    block = stage.layout.index(*patches.shape[1:3]).ravel()[drawn % patches[0, ..., 0].size]
    use = np.eye(stage.layout.patches, dtype=np.float32)[block].T @ mixture.posteriors(points)
    kept = np.sort(np.argsort(-use, axis=1)[:, : stage.kept], axis=1).astype(np.int32)
    return {"patch_mean": mean, "patch_axes": axes, "kept": kept, **mixture._asdict()}


def fit_mixture(points: np.ndarray, means: np.ndarray, rounds: int) -> Mixture:
    """Expectation-maximisation, from these means with equal shares and the variance of all points."""
    spread = points.var(axis=0) + np.float32(1e-9)
    mixture = Mixture(
        np.full(len(means), 1 / len(means), np.float32), means, np.tile(spread, (len(means), 1))
    )
    for _ in range(rounds):
        posteriors = mixture.posteriors(points)
        counts = posteriors.sum(axis=0)[:, None]
        means = posteriors.T @ points / counts
        variances = np.maximum(posteriors.T @ points**2 / counts - means**2, _VARIANCE_FLOOR * spread)
        mixture = Mixture(counts[:, 0] / len(points), means, variances)
    return mixture
