"""Dou et al.'s reconstruction from 28 landmarks (Algorithm 2). `training.dou` is Algorithm 1."""

import numpy as np

from dfr.compiled import compiled
from dfr.geometry.pose_fit import estimate_pose
from dfr.geometry.shape_model import SHAPE_LENGTH, Fit
from dfr.weights import Weights

# Of the 68-point markup, off the jaw line: 6 on the brows, 6 on the nose, 8 on the eyes, 8 on the lips.
LANDMARKS_28 = np.concatenate(
    [
        (17, 19, 21, 22, 24, 26),
        (27, 28, 30, 31, 33, 35),
        (36, 37, 39, 41, 42, 44, 45, 46),
        (48, 50, 51, 52, 54, 56, 57, 58),
    ]
)
MILLIMETRES = 10.0  # per centimetre; the paper's penalties suit shapes in millimetres
_NEIGHBOUR_COUNTS = (10, 20, 40, 80)
_RIDGE = 0.01


class DouReconstruction:
    def __init__(self, weights: Weights, lasso: float, ridge: float) -> None:
        self._sparse_shapes = weights["sparse_shapes"].astype(float)  # X: N × 28 × 3
        self._embedding = weights["embedding"].astype(float)  # C: N × e
        self._sparse_atoms = weights["sparse_atoms"].astype(float)  # Λx: M × 84
        self._dense_atoms = weights["dense_atoms"]  # Λy, as coefficients of the shape model
        self._mean = self._sparse_shapes.mean(axis=0)
        self._gram = self._sparse_atoms @ self._sparse_atoms.T
        self._lasso, self._ridge = lasso, ridge

    def __call__(self, landmarks: np.ndarray) -> Fit:
        """The head behind 68 × 2 landmarks."""
        seen = landmarks[LANDMARKS_28, :2].astype(float)
        camera = estimate_pose(seen, self._mean)
        views = camera.project(self._sparse_shapes)[..., :2]
        views -= views.mean(axis=1, keepdims=True)
        near, weights = local_weights((seen - seen.mean(axis=0)).ravel(), views.reshape(len(views), -1))
        near, weights = local_weights(weights @ self._embedding[near], self._embedding)
        sparse = np.tensordot(weights, self._sparse_shapes[near], 1)
        correlations = self._sparse_atoms @ (MILLIMETRES * (sparse - self._mean).ravel())
        code = elastic_net(self._gram, correlations, self._lasso, self._ridge)
        shape = np.zeros(SHAPE_LENGTH, np.float32)
        shape[: self._dense_atoms.shape[1]] = code @ self._dense_atoms
        return Fit(estimate_pose(seen, sparse, camera), shape)


def local_weights(target: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Adaptive LLE: the K nearest samples, and the weights with sum 1 that rebuild `target` from them.

    The residual only falls as K grows, so K minimises generalised cross-validation: the residual over
    the square of the degrees of freedom that the ridge solution leaves.
    """
    offsets = samples - target
    order = np.argsort(np.einsum("nd,nd->n", offsets, offsets), kind="stable")[: _NEIGHBOUR_COUNTS[-1]]
    offsets = offsets[order]
    gram, dimensions = offsets @ offsets.T, len(target)
    candidates = []
    for count in sorted({min(count, len(order)) for count in _NEIGHBOUR_COUNTS}):
        local = gram[:count, :count]
        ridge = _RIDGE * np.trace(local) / min(count, dimensions) + 1e-12
        inverse = np.linalg.inv(local + ridge * np.eye(count))
        weights = inverse.sum(axis=1) / inverse.sum()
        freedom = dimensions - (count - ridge * np.trace(inverse))
        candidates.append((weights @ local @ weights / freedom**2, count, weights))
    _, count, weights = min(candidates)
    return order[:count], weights


@compiled(fastmath=True)
def elastic_net(gram: np.ndarray, correlations: np.ndarray, lasso: float, ridge: float) -> np.ndarray:
    """Minimise |x − Λψ|² + lasso·|ψ|₁ + ridge·|ψ|² (Eq. 2) by coordinate descent, given ΛᵀΛ and Λᵀx."""
    code, residual = np.zeros(len(gram)), correlations.copy()
    for _ in range(500):
        largest = 0.0
        for atom in range(len(code)):
            pull = residual[atom] + gram[atom, atom] * code[atom]
            change = np.sign(pull) * max(abs(pull) - lasso / 2, 0.0) / (gram[atom, atom] + ridge) - code[atom]
            if change != 0:
                code[atom] += change
                largest = max(largest, abs(change))
                for other in range(len(code)):
                    residual[other] -= change * gram[atom, other]
        if largest < 1e-4:
            break
    return code
