"""Fit the cascade that refines a profile's landmarks (supervised descent)."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve

from dfr.geometry.markup import profile_points
from dfr.geometry.profile_marks import SPACINGS, Chart
from dfr.pipeline.finder import Found

_STARTS = 8  # per face
_RIDGE = 0.003


def fit_profile_marks(faces: Sequence[Found], marks: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """One regressor per step. `faces` should be aligned by a network that never saw their 30 × 2 `marks`."""
    rng = np.random.default_rng(seed)
    charts = [Chart.of(face.region, face.fit.camera) for face in faces]
    truth = np.array([chart.locate(points) for chart, points in zip(charts, marks, strict=True)])
    found = [
        chart.locate(face.landmarks[profile_points(face.fit.camera.turn < 0)])
        for chart, face in zip(charts, faces, strict=True)
    ]
    # Each face also starts from the errors that other faces had.
    errors = np.array(found) - truth
    points = np.concatenate([found, *(truth + rng.permutation(errors) for _ in range(_STARTS - 1))])
    charts, truth = charts * _STARTS, np.tile(truth, (_STARTS, 1, 1))
    regressors = []
    for spacing in SPACINGS:
        features = np.array(
            [chart.features(each, spacing) for chart, each in zip(charts, points, strict=True)]
        )
        gram = features.T.astype(float) @ features.astype(float) + _RIDGE * len(features) * np.eye(
            features.shape[1]
        )
        regressors.append(solve(gram, features.T @ (truth - points).reshape(len(points), -1), assume_a="pos"))
        points = points + (features @ regressors[-1]).reshape(points.shape)
    return np.array(regressors, np.float32)
