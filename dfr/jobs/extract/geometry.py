"""Faces that another run of the same photos has found already, so that a further pipeline need not."""

import math
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from dfr.errors import DfrError
from dfr.faces.crops import Window
from dfr.faces.decode import Photo
from dfr.geometry.camera import Camera, Pose
from dfr.geometry.shape_model import Fit
from dfr.jobs.store_pipeline import pipeline_of
from dfr.pipeline.finder import Found, surroundings
from dfr.pipeline.loading import Pipeline
from dfr.status import Status
from dfr.store.reading import Store

_KEY = ("content_hash", "hint_stamp")


class StoredGeometry(NamedTuple):
    """The fields are variables of the store."""

    box: np.ndarray
    camera_parameters: np.ndarray
    shape_coefficients: np.ndarray
    landmarks: np.ndarray
    yaw: float
    pitch: float
    roll: float
    confidence: float
    face_count: int

    def found_in(self, photo: Photo) -> Found:
        # The detector's angle is not stored. This one takes in the pixels that any would.
        region = surroundings(photo, Window.around(self.box.astype(float))._replace(angle=math.pi / 4))
        fit = Fit(Camera.from_vector(self.camera_parameters), self.shape_coefficients)
        pose = Pose(self.yaw, self.pitch, self.roll)
        return Found(
            photo.size, region, self.box, fit, pose, self.landmarks, self.confidence, self.face_count
        )


def store_with_geometry(urls: Iterable[str], pipeline: Pipeline) -> Store | None:
    """The first of these stores whose faces were found as `pipeline` would find them."""
    for url in urls:
        with suppress(DfrError):
            store = Store(url)
            if (store.status == Status.OK).any():
                its_own = pipeline_of(store)
                # The papers' pipelines store a camera and shape of their own in place of the finder's.
                if its_own.spec.shape.method == "aligned" and finds_alike(its_own, pipeline):
                    return store
    return None


def finds_alike(first: Pipeline, second: Pipeline) -> bool:
    """Whether two pipelines find the same head in any photo. Each may then refine its landmarks."""

    def arrays(pipeline: Pipeline) -> dict[str, np.ndarray]:
        aligning = {name: array for name, array in pipeline.alignment_weights.items() if name != "marks"}
        return aligning | {f"shape {name}": array for name, array in pipeline.shape_weights.items()}

    ours, theirs = arrays(first), arrays(second)
    return (
        (first.spec.alignment.method, first.networks, ours.keys())
        == (second.spec.alignment.method, second.networks, theirs.keys())
    ) and all(np.array_equal(ours[name], theirs[name]) for name in ours)


def geometry_of(store: Store, rows: np.ndarray) -> dict[tuple[str, int], StoredGeometry]:
    """By content and annotation. Runs of one source have each photo in the same row, as a rule.

    Where they do not, or this worker cannot read the store, the face is simply found again.
    """
    rows = rows[rows < store.size]
    rows = rows[store.status[rows] == Status.OK]
    with suppress(OSError, DfrError):
        keys = zip(*(store.read(name, rows).tolist() for name in _KEY), strict=True)
        values = (store.read(name, rows) for name in StoredGeometry._fields)
        return dict(zip(keys, map(StoredGeometry, *values, strict=True), strict=True))
    return {}
