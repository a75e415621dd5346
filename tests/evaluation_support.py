"""Stores of random signatures that get noisier as the head turns."""

import numpy as np
import pandas as pd

from dfr.matching.scoring import Part, Patches, Scoring
from dfr.matching.tiles import Signatures, score_tile
from dfr.store.arrays import write_store

SCORING = Scoring(
    parts=(Part(name="face", patches=2, length=12, dtype="float32"),), threshold=0.4, false_match_rate=0.01
)
YAWS = (-60, -30, 0, 30, 60)


def people_table(people=12, yaws=YAWS, repeats=2):
    index = pd.MultiIndex.from_product(
        [range(people), range(1, repeats + 1), yaws], names=["person", "series", "label_yaw"]
    )
    table = index.to_frame(index=False).astype({"label_yaw": float})
    subjects = [f"p{person:02d}" for person in table.pop("person")]
    paths = [f"{subject}/{row}.jpg" for row, subject in enumerate(subjects)]
    return table.assign(path=paths, subject=subjects, label_pitch=0.0)


def make_store(path, table=None, *, seed=0, noise=1.0, faceless=(), scoring=SCORING, **options):
    table = people_table() if table is None else table.reset_index(drop=True)
    rng, part = np.random.default_rng(seed), scoring.parts[0]
    person = pd.factorize(table["subject"])[0]
    yaw = table["label_yaw"].to_numpy() if "label_yaw" in table else rng.uniform(-60, 60, len(table))
    vectors = rng.standard_normal((person.max() + 1, part.patches, part.length))[person]
    vectors += noise * (0.3 + np.abs(yaw) / 30)[:, None, None] * rng.standard_normal(vectors.shape)
    weights = rng.uniform(0.5, 1, (len(table), part.patches)).astype(np.float32)
    weights[list(faceless)] = 0
    table = table.assign(yaw=yaw + rng.normal(0, 3, len(table)), pitch=rng.normal(0, 3, len(table)), roll=0.0)
    return write_store(
        path, table, {"face": Patches(vectors.astype(np.float32), weights)}, scoring=scoring, **options
    )


def score_matrix(store):
    """[probe, gallery], with −inf where there is no score."""
    signatures = Signatures(store.signatures(), store.read("yaw"))
    return np.nan_to_num(score_tile(store.scoring, signatures, signatures).astype(float), nan=-np.inf)
