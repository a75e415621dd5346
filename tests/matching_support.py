"""Random signatures, and Eq. 4 as a plain loop to check the matcher against."""

import math

import numpy as np
import pandas as pd

from dfr.matching.scoring import Calibration, Part, Patches, Scoring
from dfr.matching.tiles import Signatures
from dfr.store.arrays import write_store

CALIBRATION = Calibration(
    yaw_edges=(-30, 30),
    offset=((0.03, 0.01, -0.02), (0.01, 0.0, 0.015), (-0.02, 0.015, 0.04)),
    gain=((0.8, 1.1, 1.2), (1.1, 1.0, 0.9), (1.2, 0.9, 0.7)),
)
COSINE = Scoring(
    parts=(Part(name="face", patches=5, length=37, prior=0.4),),
    calibration=CALIBRATION,
    threshold=0.3,
    false_match_rate=0.001,
)
RULES = {
    "cosine": COSINE,
    "embedding": Scoring(parts=(Part(name="face", patches=1, length=128, dtype="float16"),)),
    "probe-weighted": Scoring(parts=(Part(name="face", patches=4, length=30, weighting="probe"),)),
    "l2": Scoring(parts=(Part(name="face", patches=3, length=6, dtype="float32", metric="l2"),)),
    "fused": Scoring(
        parts=(
            Part(name="a", patches=2, length=7, dtype="float32", metric="hellinger", share=3),
            Part(name="b", patches=2, length=9),
        ),
        calibration=CALIBRATION,
    ),
}


def random_signatures(scoring, count, seed=0, people=None, noise=0.6):
    """Faces with hidden patches. Without `people`, each is someone else and every ninth has no face."""
    rng = np.random.default_rng(seed)
    faceless = (np.arange(count) % 9 == 4) & (people is None)
    people = np.arange(count) if people is None else np.asarray(people)
    parts = {}
    for part in scoring.parts:
        vectors = rng.standard_normal((people.max(initial=0) + 1, part.patches, part.length))[people]
        vectors += noise * rng.standard_normal(vectors.shape)
        if part.dtype == "int8":
            vectors = np.rint(127 * vectors / np.abs(vectors).max(axis=-1, keepdims=True))
        weights = rng.uniform(-0.5, 1.5, (count, part.patches)).clip(0, 1)
        weights[np.arange(count), rng.integers(part.patches, size=count)] = 1
        weights[faceless] = 0
        parts[part.name] = Patches(vectors.astype(part.dtype), weights.astype(np.float32))
    return Signatures(parts, np.where(faceless, np.nan, rng.uniform(-90, 90, count)).astype(np.float32))


def loop_scores(scoring, probes, gallery):
    return np.array(
        [[_score(scoring, probes, i, gallery, j) for j in range(len(gallery))] for i in range(len(probes))]
    )


def best_of(scores, k):
    """The top k of a dense matrix, by sorting."""
    scores = np.pad(scores, ((0, 0), (0, k)), constant_values=np.nan)
    index = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    best = np.take_along_axis(scores, index, axis=1)
    return best, np.where(np.isnan(best), -1, index)


def _score(scoring, probes, i, gallery, j):
    total = shares = 0.0
    for part in scoring.parts:
        (ours, our_weights), (theirs, their_weights) = probes.parts[part.name], gallery.parts[part.name]
        numerator = denominator = 0.0
        for patch in range(part.patches):
            other = their_weights[j, patch] if part.weighting == "both" else our_weights[i, patch]
            weight = float(our_weights[i, patch]) * float(other) * their_weights[j].any()
            numerator += weight * _similarity(
                part.metric, ours[i, patch].astype(float), theirs[j, patch].astype(float)
            )
            denominator += weight
        if denominator > 0:
            total += part.share * numerator / (denominator + part.prior)
            shares += part.share
    if not shares:
        return math.nan
    if not (calibration := scoring.calibration):
        return total / shares
    a, b = (sum(yaw >= edge for edge in calibration.yaw_edges) for yaw in (probes.yaw[i], gallery.yaw[j]))
    return (total / shares - calibration.offset[a][b]) * calibration.gain[a][b]


def _similarity(metric, a, b):
    if metric == "cosine":
        return a @ b / math.sqrt((a @ a) * (b @ b))
    if metric == "l2":
        return -math.dist(a, b)
    return -math.dist(*(np.sign(v) * np.sqrt(abs(v) / abs(v).sum()) for v in (a, b))) / math.sqrt(2)


def random_store(path, count, scoring=COSINE, seed=0, people=None, fingerprint="random", **columns):
    """Returns the store, and its signatures."""
    signatures = random_signatures(scoring, count, seed, people)
    subjects = np.arange(count) if people is None else people
    table = pd.DataFrame({"subject": [f"p{person}" for person in subjects], "yaw": signatures.yaw, **columns})
    return write_store(path, table, signatures.parts, scoring=scoring, fingerprint=fingerprint), signatures
