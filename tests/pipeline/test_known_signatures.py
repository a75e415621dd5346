"""Code that changes a signature must change its fingerprint, or old and new stores would mix.

After raising a stage's `version` or retraining, run this file as a script to record the new signatures.
It never replaces those of an unchanged fingerprint.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from dfr.faces.decode import Photo
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.loading import load_pipeline
from dfr.pipeline.reading import pipeline_names

HERE = Path(__file__).parent
KNOWN = HERE / "known_signatures.json"
NAMES = [name for name in pipeline_names() if name not in ("sface", "arcface")]


def sketch(pipeline):
    """Random projections, whose cosines follow those of the signatures of two rendered faces."""
    extractor = Extractor(pipeline)
    faces = [extractor.extract(Photo(file.read_bytes())) for file in sorted(HERE.glob("rendered_*.png"))]
    vectors = np.concatenate([(f * w[:, None]).ravel() for face in faces for f, w in face.signature.values()])
    buckets = np.random.RandomState(0).randint(0, 96, len(vectors))
    sums = np.bincount(buckets // 2, np.where(buckets % 2, vectors, -vectors))
    return sums / np.linalg.norm(sums)


@pytest.mark.parametrize("name", NAMES)
def test_the_fingerprint_stands_for_the_same_signatures(name):
    pipeline, known = load_pipeline(name), json.loads(KNOWN.read_text())
    assert pipeline.fingerprint in known, __doc__
    # Processors round differently, which flips a few codes of a local pattern.
    assert sketch(pipeline) @ known[pipeline.fingerprint] > 0.98, "raise the changed stage's version"


if __name__ == "__main__":
    known = json.loads(KNOWN.read_text())
    current = {each.fingerprint: sketch(each).round(3).tolist() for each in map(load_pipeline, NAMES)}
    lines = (f'"{key}": {known.get(key, value)}' for key, value in current.items())
    KNOWN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
