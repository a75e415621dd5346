"""Learn the discriminant face descriptor: per block, filters, neighbour weights and a codebook."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.linalg import eigh

from dfr.features.dfd import NEIGHBOURS, neighbour_differences, responses
from dfr.geometry.lifting import Lifted
from dfr.pipeline.loading import Pipeline
from dfr.pipeline.stages.learned_descriptors import Dfd
from dfr.training.examples import Examples, groups_of, image_of
from dfr.training.wccn import shrunk
from dfr.weights import Weights, quantised

MOST_FACES = 900  # about as many as Dou et al. used
_FACES_PER_PERSON = 10
_PIXELS_PER_BLOCK = 49
_SAMPLES_PER_WORD = 30
_FACES_IN_MEAN = 200
_ROUNDS = 2


def learn_dfd(pipeline: Pipeline, prefix: str, examples: Examples, seed: int) -> Weights:
    stage, rng = dict(pipeline.spec.stages())[prefix], np.random.default_rng(seed)
    assert isinstance(stage, Dfd)
    groups = [rng.permutation(rows)[:_FACES_PER_PERSON] for rows in groups_of(examples.people)]
    groups.sort(key=len, reverse=True)
    chosen = examples.select(np.concatenate(groups)[:MOST_FACES])
    return fit_dfd(stage, chosen.each(pipeline, image_of), chosen.people, rng)


def fit_dfd(stage: Dfd, images: list[Lifted], people: np.ndarray, rng: np.random.Generator) -> Weights:
    step = max(1, round(np.sqrt(images[0].visibility.size / stage.layout.patches / _PIXELS_PER_BLOCK)))
    solved = [
        alternate_lda(within, between, stage.filters, stage.neighbour_weights, stage.shrinkage)
        for within, between in zip(*_scatters(stage, images, people, step), strict=True)
    ]
    filters, neighbour_weights = (np.array(arrays, np.float32) for arrays in zip(*solved, strict=True))
    samples: list[np.ndarray] = []
    for index in rng.permutation(len(images)):
        samples.append(
            responses(stage.patches(images[index]), filters, neighbour_weights, stage.radius, step)
        )
        if len(samples) * samples[0].shape[1] >= _SAMPLES_PER_WORD * stage.words:
            break
    words = np.array([k_means(points, stage.words, rng) for points in np.concatenate(samples, axis=1)])
    learned = {"filters": filters, "neighbour_weights": neighbour_weights, "words": words}
    describe = stage.build(images[0].visibility.shape, learned | {"mean": np.zeros(1, np.float32)})
    mean = np.mean(
        [describe(images[index]) for index in rng.permutation(len(images))[:_FACES_IN_MEAN]], axis=0
    )
    return quantised(learned | {"mean": mean}, "words")


def k_means(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    start = points[rng.choice(len(points), count, replace=len(points) < count)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # an empty cluster keeps its centre, which does no harm
        return kmeans2(points, start, minit="matrix", check_finite=False)[0]


def alternate_lda(
    within: np.ndarray, between: np.ndarray, filter_count: int, weight_count: int, shrinkage: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows w and v that make wᵀDv discriminant, given the scatters of D flattened by rows."""
    area = len(within) // len(NEIGHBOURS)
    scatters = np.reshape([within, between], (2, area, len(NEIGHBOURS), area, len(NEIGHBOURS))).astype(float)

    def discriminants(pair: np.ndarray, count: int) -> np.ndarray:
        """Scaled to unit variance within people."""
        return eigh(pair[1], shrunk(pair[0], shrinkage))[1][:, ::-1][:, :count].T

    weights = np.eye(len(NEIGHBOURS))
    for _ in range(_ROUNDS):
        filters = discriminants(np.einsum("sajbk,jk->sab", scatters, weights.T @ weights), filter_count)
        weights = discriminants(np.einsum("sajbk,ab->sjk", scatters, filters.T @ filters), weight_count)
    return filters, weights


def _scatters(
    stage: Dfd, images: list[Lifted], people: np.ndarray, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """Per block, D's covariance within and between people. Each pixel of each person is a class."""

    def differences(row: int) -> np.ndarray:
        matrices = neighbour_differences(stage.patches(images[row]), stage.radius, step)
        return matrices.reshape(len(matrices), -1, matrices.shape[-1])

    def square(values: np.ndarray) -> np.ndarray:
        return values @ values.swapaxes(1, 2)

    blocks, length, pixels = differences(0).shape
    every, of_means = np.zeros((2, blocks, length, length))
    total, count = np.zeros((blocks, length, pixels)), 0
    for rows in groups_of(people):
        own = list(map(differences, rows))
        summed = np.sum(own, axis=0)
        every += square(np.concatenate(own, axis=2))
        of_means += square(summed) / len(rows)
        total, count = total + summed, count + len(rows)
    return (every - of_means) / (count * pixels), (of_means - square(total) / count) / (count * pixels)
