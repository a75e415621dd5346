"""Learn Shao et al.'s yaw estimator, on the most frontal faces drawn again at every 5°."""

import zlib
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from scipy.linalg import solve

from dfr.geometry.camera import Camera, pose_of, rotation_of
from dfr.geometry.frontal import upright_map
from dfr.geometry.lifting import Lifted
from dfr.geometry.rendering import render, shade
from dfr.geometry.shao import TRAINED_YAWS
from dfr.geometry.shape_model import Fit, LinearPoints
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.finder import Found
from dfr.pipeline.loading import Pipeline
from dfr.pipeline.stages.hg_yaw import YAW_FEATURES, YAW_SIZE, HgYaw
from dfr.training.examples import Examples
from dfr.training.hg import MOST_FACES, fit_hg
from dfr.training.turning import skin_from
from dfr.weights import SHIPPED, Weights, load_weights

_FACES = 150
_REAL_FACES = 500
_GAIN_PRIOR = 5 * 30.0**2  # as if five faces at 30° were exact, for data that is all frontal
_FRONTAL = 12.0  # degrees
_RIDGE = 0.3  # of the features' mean variance, per image


def learn_yaw(pipeline: Pipeline, prefix: str, examples: Examples, seed: int) -> Weights:
    rng = np.random.default_rng(seed)
    turns = np.abs([found.fit.camera.turn for found in examples.faces])
    frontal = examples.select(np.flatnonzero(turns <= max(_FRONTAL, np.quantile(turns, 0.1))))
    crops = [crop for views in frontal.sample(_FACES, rng).each(pipeline, turned_views) for crop in views]
    images = [Lifted(crop, np.empty(0), np.empty(0)) for crop in crops]
    learned = fit_hg(YAW_FEATURES, [images[i] for i in rng.permutation(len(images))[:MOST_FACES]], rng)
    describe = YAW_FEATURES.build((YAW_SIZE, YAW_SIZE), learned)
    features = np.vstack([describe(image) for image in images])
    slope, intercept = ridge_regression(features, np.resize(TRAINED_YAWS, len(images)), _RIDGE)
    learned |= {"slope": slope.astype(np.float32), "intercept": np.array(intercept, np.float32)}
    real = examples.select(np.flatnonzero(turns <= TRAINED_YAWS[-1])).sample(_REAL_FACES, rng).faces
    gain = _gain(HgYaw(learned), real)
    return learned | {name: learned[name] * gain for name in ("slope", "intercept")}


def _gain(estimate: HgYaw, faces: Sequence[Found]) -> np.float32:
    """Trained on renders, the regression understates real yaws. This undoes that against the alignment's."""
    yaws = np.array([pose_of(found.fit.camera.rotation).yaw for found in faces])
    return np.float32((yaws @ yaws + _GAIN_PRIOR) / (yaws @ list(map(estimate, faces)) + _GAIN_PRIOR))


def ridge_regression(features: np.ndarray, targets: np.ndarray, ridge: float) -> tuple[np.ndarray, float]:
    mean = features.mean(axis=0)
    gram = ((features - mean).T @ (features - mean)).astype(float)
    gram += ridge * np.trace(gram) / len(gram) * np.eye(len(gram))
    slope = solve(gram, (features - mean).T @ targets, assume_a="pos")
    return slope, float(targets.mean() - mean @ slope)


def turned_views(extractor: Extractor, found: Found) -> list[np.ndarray]:
    """The upright crop of a face at each trained yaw, under any pitch, light and backdrop."""
    rng = np.random.default_rng(zlib.crc32(found.landmarks.tobytes()))
    head = _whole_head()
    fit = Fit(found.fit.camera, found.fit.shape[: len(head.basis)])
    skin, vertices = skin_from(found.region, fit, head).texture, head.at(fit.shape)
    skin = shade(skin, vertices, np.array([rng.normal(0, 0.5), 0.5, 1.0]), rng.uniform(0.6, 1.0))
    markup, views = extractor.model.markup.at(found.fit.shape), []
    for yaw in TRAINED_YAWS:
        camera = Camera(rotation_of(yaw, rng.uniform(-25, 25), 0), 1.0, np.zeros(2))
        landmarks = camera.project(markup)[:, :2] + rng.normal(0, 0.3, (68, 2)) + rng.normal(0, 0.2, 2)
        camera = camera.moved(cv2.invertAffineTransform(upright_map(landmarks, YAW_SIZE)))
        image, covered = render(camera.project(vertices), skin, YAW_SIZE, YAW_SIZE)
        clutter = rng.normal(rng.uniform(20, 235), rng.exponential(15), (*rng.integers(2, 12, 2), 3))
        image = np.where(covered[..., None], image, cv2.resize(clutter, (YAW_SIZE, YAW_SIZE)))
        views.append((image + rng.normal(0, 1.5, image.shape)).clip(0, 255).astype(np.uint8))
    return views


@cache
def _whole_head() -> LinearPoints:
    return LinearPoints.named(load_weights(SHIPPED / "appearance.npz"), "head")
