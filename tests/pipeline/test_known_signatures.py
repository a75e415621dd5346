"""Code that changes a signature must change its fingerprint, or old and new stores would mix.

After raising a stage's `version` or retraining, record the new signatures with
`PYTHONPATH=tests python tests/pipeline/test_known_signatures.py`. That never replaces those of an unchanged
fingerprint.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest.mock import patch

import cv2
import numpy as np
import pytest
from onnx_support import mobilenet

from dfr.faces.decode import Photo
from dfr.features import eight_bit, onnx_networks
from dfr.geometry.lifting import Lifted
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.loading import load_pipeline
from dfr.pipeline.reading import merged, pipeline_names
from dfr.pipeline.spec import AlignmentSpec, PartSpec, PipelineSpec

HERE = Path(__file__).parent
KNOWN = HERE / "known_signatures.json"
PHOTOS = sorted(HERE.glob("rendered_*.png"))
OWN_CODE = b"""def describe(images, masks):
    return (images[..., 1] * masks)[:, ::8, ::8].reshape(len(images), 2, -1)
"""
PLAIN_LBP = {"descriptor": {"method": "lbp", "blocks": [4, 4]}, "occlusion": {"method": "soft"}}
CASES = {name: {"extends": name} for name in pipeline_names()} | {
    "sface": {"extends": "sface", "parts": {"embedding": {"descriptor": {"eight_bit": True}}}},
    "flip": {"extends": "arcface", "parts": {"embedding": {"descriptor": {"flip": True}}}},
    "python": {
        "parts": {
            "own": {"descriptor": {"method": "python", "function": "known_code:describe", "blocks": [2, 1]}}
        }
    },
    "mesh": {"alignment": {"method": "mesh"}, "parts": {"face": PLAIN_LBP | {"metric": "l2"}}},
    **{
        f"fill-{fill}": {
            "image": {"method": "frontal", "fill": fill},
            "parts": {
                "face": {"descriptor": PLAIN_LBP["descriptor"] | {"root": False}, "metric": "hellinger"}
            },
        }
        for fill in ("mirror", "none")
    },
}
NETWORKS = ("sface", "arcface", "adaface", "magface", "facenet", "flip")
ROUNDING = 0.007  # processors differ by 0.003, and the least change of rounding gives 0.013


def load_cases(folder):
    (folder / "known_code.py").write_bytes(OWN_CODE)
    sides = {name: 160 if name == "facenet" else 112 for name in NETWORKS}
    models = {name: mobilenet(folder / f"{side}.onnx", side=side) for name, side in sides.items()}
    as_stated = {"parts": {"embedding": {"descriptor": {"judge_scaling": False}}}}
    cases = CASES | {name: merged(CASES[name], as_stated) for name in NETWORKS}
    with patch.object(sys, "path", [str(folder), *sys.path]):
        return {
            name: load_pipeline(settings, model=models.get(name), allow_unfitted=True)
            for name, settings in cases.items()
        }


@pytest.fixture(scope="module")
def pipelines(tmp_path_factory):
    return load_cases(tmp_path_factory.mktemp("known"))


def sketch(values):
    """Random projections, whose cosines follow those of the values."""
    buckets = np.random.RandomState(0).randint(0, 96, len(values))
    sums = np.bincount(buckets // 2, np.where(buckets % 2, values, -values), 48)
    return sums / np.linalg.norm(sums)


def of_signatures(pipeline):
    extractor = Extractor(pipeline)
    faces = [extractor.extract(Photo(file.read_bytes())) for file in PHOTOS]
    parts = [(f * w[:, None]).ravel() for face in faces for f, w in face.signature.values()]
    return sketch(np.concatenate(parts))


def of_network_alone(pipeline):
    """On fixed pixels and without bfloat16, processors agree closely enough to show a change of rounding."""
    stage, shape = pipeline.spec.parts["embedding"].descriptor, pipeline.spec.image.shape
    crops = (cv2.resize(Photo(file.read_bytes()).pixels()[20:132, 20:132], shape) for file in PHOTOS)
    with patch.object(onnx_networks, "_REDUCED", {"INFERENCE_PRECISION_HINT": "f32"}):
        describe = stage.build_for_batches(shape, pipeline.arrays("embedding.descriptor"))
    return sketch(np.ravel(describe([Lifted(crop, None, None) for crop in crops])))


def distance(ours, key):
    known = json.loads(KNOWN.read_text())
    assert key in known, __doc__
    return np.linalg.norm(ours - known[key])


@pytest.mark.parametrize("name", CASES)
def test_the_fingerprint_stands_for_the_same_signatures(name, pipelines):
    # Processors round differently, which flips a few codes of a local pattern.
    ours = of_signatures(pipelines[name])
    assert distance(ours, pipelines[name].fingerprint) < 0.2, "raise the changed stage's version"


@pytest.mark.parametrize("name", NETWORKS)
def test_the_fingerprint_stands_for_the_same_rounding_in_a_network(name, pipelines):
    ours = of_network_alone(pipelines[name])
    assert distance(ours, f"{pipelines[name].fingerprint}-network") < ROUNDING, (
        "raise the onnx stage's version"
    )


@pytest.mark.parametrize(("name", "value"), [("_REACH", 10.0), ("_LARGEST_WEIGHT", 62)])
def test_another_rounding_would_be_noticed(name, value, pipelines, monkeypatch):
    monkeypatch.setattr(eight_bit, name, value)
    assert (
        distance(of_network_alone(pipelines["sface"]), f"{pipelines['sface'].fingerprint}-network") > ROUNDING
    )


def choices(kind):
    """Each value of a setting that picks other code: a method, a named choice, or a switch turned on."""
    for name, field in kind.model_fields.items():
        if get_origin(field.annotation) is Literal:
            yield from ((kind, name, value) for value in get_args(field.annotation))
        elif field.annotation is bool and name != "judge_scaling":  # that only sets `scale` and `offset`
            owner = next(base for base in reversed(kind.__mro__) if name in getattr(base, "model_fields", ()))
            yield from ((owner, name, value) for value in {True, field.default})


def test_every_kind_of_stage_has_a_known_signature(pipelines):
    fields = (*PipelineSpec.model_fields.values(), *PartSpec.model_fields.values())
    kinds = {kind for field in fields for kind in get_args(field.annotation) if hasattr(kind, "version")}
    specs = [pipeline.spec for pipeline in pipelines.values()]
    stages = [stage for spec in specs for stage in (*dict(spec.stages()).values(), *spec.parts.values())]
    missing = [
        (kind.__name__, name, value)
        for each in {*kinds, AlignmentSpec, PartSpec}
        for kind, name, value in choices(each)
        if not any(isinstance(stage, kind) and getattr(stage, name) == value for stage in stages)
    ]
    assert missing == [], "add a pipeline to CASES"
    assert {type(stage) for stage in stages} == {*kinds, AlignmentSpec, PartSpec}
    assert not any(pipeline.unfitted for pipeline in pipelines.values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cases = load_cases(Path(folder))
    current = {each.fingerprint: of_signatures(each).round(3) for each in cases.values()}
    current |= {
        f"{cases[name].fingerprint}-network": of_network_alone(cases[name]).round(5) for name in NETWORKS
    }
    known = json.loads(KNOWN.read_text())
    lines = (f'"{key}": {known.get(key, value.tolist())}' for key, value in current.items())
    KNOWN.write_text("{\n" + ",\n".join(lines) + "\n}\n")
