"""Dou et al.'s Algorithm 1: coupled K-SVD dictionaries and an adaptive locally linear embedding."""

import numpy as np

from dfr.geometry.dou import LANDMARKS_28, MILLIMETRES, local_weights
from dfr.geometry.shape_model import ShapeModel
from dfr.weights import Weights

EMBEDDING_LENGTH = 20  # e
DENSE_SHARE = 0.15  # β₀
NON_ZEROS = 20  # β₁
ATOMS = 249  # M


def fit_dou(model: ShapeModel, people: np.ndarray, seed: int) -> Weights:
    """Train on heads given as rows of identity coefficients."""
    count = people.shape[1]
    sparse = model.markup.select(LANDMARKS_28)
    stacked = MILLIMETRES * np.hstack([DENSE_SHARE * model.grid.basis[:count], sparse.basis[:count]]).astype(
        float
    )
    # The stacked shapes span only `count` dimensions, so K-SVD runs there without loss.
    energy, axes = np.linalg.eigh(stacked @ stacked.T)
    axes, spread = axes[:, energy > 1e-10 * energy[-1]], np.sqrt(energy[energy > 1e-10 * energy[-1]])
    atoms = k_svd(people @ axes * spread, min(ATOMS, len(people) - 1), NON_ZEROS, np.random.default_rng(seed))
    dense_atoms = atoms / spread @ axes.T
    shapes = np.array([sparse.at(person) for person in people])
    return {
        "sparse_shapes": shapes,
        "embedding": adaptive_lle(shapes.reshape(len(shapes), -1).astype(float), EMBEDDING_LENGTH),
        "sparse_atoms": MILLIMETRES * dense_atoms @ sparse.basis[:count],
        "dense_atoms": dense_atoms,
    }


def k_svd(
    samples: np.ndarray, count: int, non_zeros: int, rng: np.random.Generator, rounds: int = 10
) -> np.ndarray:
    """`count` unit atoms, as rows, of which few rebuild each sample (Aharon et al. 2006)."""
    atoms = samples[rng.choice(len(samples), count, replace=False)]
    atoms = atoms + 0.1 * rng.standard_normal(atoms.shape) * samples.std(axis=0)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    for _ in range(rounds):
        codes = np.array([matching_pursuit(atoms, sample, non_zeros) for sample in samples])
        residual = samples - codes @ atoms
        for atom in range(count):
            if len(users := np.flatnonzero(codes[:, atom])):
                without = residual[users] + np.outer(codes[users, atom], atoms[atom])
                atoms[atom] = np.linalg.svd(without, full_matrices=False)[2][0]
                codes[users, atom] = without @ atoms[atom]
                residual[users] = without - np.outer(codes[users, atom], atoms[atom])
    return atoms


def matching_pursuit(atoms: np.ndarray, sample: np.ndarray, non_zeros: int) -> np.ndarray:
    """Orthogonal matching pursuit."""
    code, residual = np.zeros(len(atoms)), sample
    chosen: list[int] = []
    while len(chosen) < min(non_zeros, *atoms.shape) and residual @ residual > 1e-16 * (sample @ sample):
        chosen.append(int(np.abs(atoms @ residual).argmax()))
        code[chosen] = np.linalg.lstsq(atoms[chosen].T, sample)[0]
        residual = sample - code[chosen] @ atoms[chosen]
    return code


def adaptive_lle(samples: np.ndarray, length: int) -> np.ndarray:
    """Locally linear embedding (Roweis and Saul 2000), with each sample's own number of neighbours."""
    misfit = np.eye(len(samples))
    for index, sample in enumerate(samples):
        others = np.delete(np.arange(len(samples)), index)
        near, weights = local_weights(sample, samples[others])
        misfit[index, others[near]] = -weights
    return np.linalg.eigh(misfit.T @ misfit)[1][:, 1 : length + 1] * np.sqrt(len(samples))
