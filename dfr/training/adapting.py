"""Fit a projection, and adapt it to poor photos, to profiles, and to faces that resemble many others."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from dfr.features.projection import PROFILE_TURNS, Projection, pose_shares, unit_rows
from dfr.geometry.shape_model import ShapeModel
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.finder import Found
from dfr.pipeline.loading import Pipeline
from dfr.pipeline.stages.projections import Adaptable
from dfr.training.degrading import close_up, degraded, in_profile
from dfr.training.examples import Examples, describe_all, describe_face, groups_of
from dfr.training.projections import principal_axes
from dfr.weights import Weights, expand, quantised

_NEAR_FRONTAL = 45  # degrees
_TURNED_FACES, _ENOUGH_TURNED = 3000, 2000
# A face that is turned in 3D lacks what only a real profile shows, so it counts for little in a pose's mean.
_TURNED_SHARE_OF_MEAN, _MEAN_PRIOR = 0.02, 10
_REAL_SHARE_OF_MAP, _REAL_PROFILES = 0.2, 300  # the share from this many on
_MAP_RIDGE = 0.5
_CROWD_AXES = 64
_DISTINCTIVE = 0.1  # the share of faces that keep their whole weight

Change = Callable[[Found, ShapeModel, np.random.Generator], Found]


class _Faces(NamedTuple):
    vectors: np.ndarray  # N × patches × length, before the projection
    turns: np.ndarray  # degrees, to either side
    rows: np.ndarray  # the example that each is, or was made from


def fit_adapted(
    pipeline: Pipeline, part: str, examples: Examples, seed: int, fit: Callable[..., Weights]
) -> Weights:
    """`fit` takes (stage, vectors, weights, people) to the projection's own arrays."""
    stage, rng = pipeline.spec.parts[part].projection, np.random.default_rng(seed)
    vectors, weights = describe_all(pipeline, part, examples.faces, examples.pool)
    if not isinstance(stage, Adaptable):
        return fit(stage, vectors, weights, examples.people)

    def copies(change: Change, among: np.ndarray, count: int) -> _Faces:
        rows = rng.permutation(among)[:count]
        described = examples.select(rows).each(pipeline, partial(_describe_copy, change, part, seed))
        return _Faces(
            np.array([each for each, _ in described]), np.abs([turn for _, turn in described]), rows
        )

    turns = np.abs([face.fit.camera.turn for face in examples.faces])
    learned = faces = _Faces(vectors, turns, np.arange(len(vectors)))
    people = examples.people if stage.needs_labels else faces.rows
    # Among nothing but turned faces, the less turned half stands in for the frontal ones.
    frontal = np.flatnonzero(turns <= max(_NEAR_FRONTAL, np.median(turns)))
    if count := round(stage.degraded * len(vectors)):
        learned = _Faces(*map(np.concatenate, zip(faces, copies(_degraded, faces.rows, count), strict=True)))
    if stage.profiles:
        turned = copies(in_profile, frontal, _TURNED_FACES)
        offsets = _pose_offsets(faces, turned)
        learned = learned._replace(
            vectors=learned.vectors - np.tensordot(pose_shares(learned.turns), offsets, 1)
        )
    arrays = fit(stage, learned.vectors, weights[learned.rows], examples.people[learned.rows])
    if stage.profiles:
        centred = faces._replace(vectors=learned.vectors[: len(vectors)] - arrays["mean"])
        arrays |= _profile_arrays(expand(arrays)["matrix"], offsets, centred, people, turned)
    if stage.distinctiveness:
        projected = np.array(list(map(Projection(arrays), vectors[frontal], turns[frontal], strict=True)))
        arrays |= fit_crowd(projected, people[frontal], stage.distinctiveness)
    return arrays


def _degraded(found: Found, model: ShapeModel, rng: np.random.Generator) -> Found:
    return degraded(close_up(found), rng)


def _describe_copy(
    change: Change, part: str, seed: int, extractor: Extractor, found: Found
) -> tuple[np.ndarray, float]:
    # Seeded by the face itself, so that it does not matter which worker has it.
    rng = np.random.default_rng([seed, zlib.crc32(found.region.pixels.tobytes())])
    copy = change(found, extractor.model, rng)
    return describe_face(part, extractor, copy).vectors, copy.fit.camera.turn


def _pose_offsets(faces: _Faces, turned: _Faces) -> np.ndarray:
    """How far each pose's mean lies from that of all faces."""
    mean = faces.vectors.mean(axis=0, dtype=np.float32)
    normal, pull = _MEAN_PRIOR * np.eye(4, dtype=np.float32), np.zeros((4, mean.size), np.float32)
    for count, (vectors, turns, _) in ((1, faces), (_TURNED_SHARE_OF_MEAN, turned)):
        shares = pose_shares(turns)
        normal += count * shares.T @ shares
        pull += count * shares.T @ (vectors - mean).reshape(len(vectors), -1)
    return np.linalg.solve(normal, pull).reshape(-1, *mean.shape)


def _profile_arrays(
    matrix: np.ndarray, offsets: np.ndarray, centred: _Faces, people: np.ndarray, turned: _Faces
) -> Weights:
    """A turned face should give its original, and a real profile the mean of its person's frontal faces."""

    def project(vectors: np.ndarray) -> np.ndarray:
        return (vectors.swapaxes(0, 1) @ matrix.mT).swapaxes(0, 1)

    faces, turns = unit_rows(project(centred.vectors)), centred.turns
    drawn = unit_rows(project(turned.vectors - turned.vectors.mean(axis=0, dtype=np.float32)))
    pairs = [
        (faces[row], faces[rows[turns[rows] < _NEAR_FRONTAL]].mean(axis=0))
        for rows in groups_of(people)
        if turns[rows].min() < _NEAR_FRONTAL
        for row in rows[turns[rows] > PROFILE_TURNS[1]]
    ]
    real = _REAL_SHARE_OF_MAP / max(len(pairs), _REAL_PROFILES)
    maps = fit_profile_maps(
        np.array([*drawn, *(profile for profile, _ in pairs)]),
        np.array([*faces[turned.rows], *(frontal for _, frontal in pairs)]),
        np.repeat([1 / max(len(drawn), _ENOUGH_TURNED), real], [len(drawn), len(pairs)]),
    )
    return quantised({"pose_offsets": project(offsets), "from_profile": maps}, "from_profile")


def fit_profile_maps(profiles: np.ndarray, frontal: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Per patch, the ridge regression from N × patches × length unit vectors to others, by rows of outputs.

    Whatever the `shares` lack of 1, as with few faces, goes to the map that leaves a vector as it is.
    """
    given, wanted = profiles.swapaxes(0, 1), frontal.swapaxes(0, 1)
    weighted, sphere = given.mT * shares.astype(np.float32), np.eye(given.shape[2]) / given.shape[2]
    lacking = max(0.0, 1 - shares.sum())
    normal, pull = weighted @ given + (_MAP_RIDGE + lacking) * sphere, weighted @ wanted + lacking * sphere
    return np.linalg.solve(normal, pull).mT.copy()


def fit_crowd(projected: np.ndarray, people: np.ndarray, power: float) -> Weights:
    """Only second moments are kept, over so many people that they identify no one. Each counts once."""
    signatures = unit_rows(unit_rows(projected).reshape(len(projected), -1))
    _, person, photos = np.unique(people, return_inverse=True, return_counts=True)
    rows = signatures / np.sqrt(len(photos) * photos[person, None], dtype=np.float32)
    variance, axes = principal_axes(rows, max(1, min(_CROWD_AXES, len(photos) // 10, rows.shape[1] // 4)))
    rest = min(float(variance[-1]), (1 - variance.sum()) / (rows.shape[1] - len(axes)))
    axes *= np.sqrt(variance - rest)[:, None]
    least = np.quantile(rest + np.square(signatures @ axes.T).sum(axis=1), _DISTINCTIVE)
    arrays = {
        "crowd_axes": np.ascontiguousarray(axes / np.sqrt(least)),
        "crowd_rest": np.array(rest / least),
        "crowd_power": np.array(power),
    }
    return quantised(arrays, "crowd_axes")
