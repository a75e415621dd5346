"""A sample of a store's faces, scored against each other, from which its thresholds come."""

import math

import numpy as np
import pandas as pd

from dfr.datasets import sweeps
from dfr.jobs.match.plan import CHUNK_FACES, read_signatures
from dfr.matching.blocks import BlockPair, Pairing, value_count
from dfr.matching.chance import pose_of
from dfr.matching.collection import Collection
from dfr.matching.verdicts import Bounds, Conditions
from dfr.pipeline.bounds import pipeline_bounds, saved_bounds
from dfr.pipeline.loading import Pipeline
from dfr.status import Status
from dfr.store.reading import Store

_CHUNKS = 12  # read at most, however large the store
_FEWEST, _MOST = 100, 300  # faces that are frontal, as many turned, and as many in profile
_VALUES_COMPARED = 2e8  # which makes the sample smaller for long signatures


def store_bounds(store: Store, rows: np.ndarray | None = None, pipeline: Pipeline | None = None) -> Bounds:
    """Bounds from the strangers among `rows` or in the whole store, and the pipeline's where they are few."""
    return sample_of(store, rows, pipeline).bounds(store.scoring.false_match_rate)


def sample_of(
    store: Store, rows: np.ndarray | None = None, pipeline: Pipeline | None = None, *, use_labels: bool = True
) -> Collection:
    fallback = pipeline_bounds(pipeline) if pipeline else saved_bounds(store.scoring) or Bounds.unknown()
    rows = np.flatnonzero(~sweeps.turned_rows(store)) if rows is None else rows
    rows = _sample_rows(store, rows[store.status[rows] == Status.OK])
    faces = read_signatures(store, rows)
    clips = store.clips(rows)
    scores = BlockPair(store.scoring, faces, faces, rows, rows, Pairing.ONCE, clips=(clips, clips)).dense()
    people = people_of(store, rows)[0] if use_labels else np.full(len(rows), -1)
    return Collection(scores, conditions_of(store, rows), people, fallback)


def conditions_of(store: Store, rows: np.ndarray) -> Conditions:
    return Conditions(store.read("yaw", rows), store.read("quality", rows))


def people_of(store: Store, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's code, which is -1 without a subject, and the subject of each code."""
    subjects = store.read("subject", rows)
    subjects[subjects == ""] = None
    return pd.factorize(subjects)


def _sample_rows(store: Store, rows: np.ndarray) -> np.ndarray:
    rng, chunks = np.random.default_rng(0), np.unique(rows // CHUNK_FACES)
    spread = chunks[np.linspace(0, len(chunks) - 1, min(len(chunks), _CHUNKS)).astype(int)]
    rows = rows[np.isin(rows // CHUNK_FACES, spread)]
    turn = np.abs(pose_of(store.read("yaw", rows)) - 2)
    most = int(np.clip(math.sqrt(_VALUES_COMPARED / value_count(store.scoring)), _FEWEST, _MOST))
    return np.sort(np.concatenate([rng.permutation(rows[turn == each])[:most] for each in range(3)]))
