"""`dfr.similarity` is the matrix of `match --dense`, computed a block at a time when it is asked for."""

import pickle

import numpy as np
import pytest
import xarray as xr
from evaluation_support import SCORING, make_store, people_table

import dfr
from dfr.jobs.match.plan import Plan


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("dfr.verbs.similarity.DENSE_BLOCK", 16)


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("faces") / "s.zarr", people_table(4), faceless=[7]).dataset()


@pytest.mark.parametrize("weighting", ["both", "probe"])
@pytest.mark.parametrize("gallery", ["none", "part", "other"])
def test_it_equals_the_dense_matches(tmp_path, weighting, gallery):
    scoring = SCORING.model_copy(
        update={"parts": (SCORING.parts[0].model_copy(update={"weighting": weighting}),)}
    )
    probes = make_store(tmp_path / "a.zarr", people_table(4), faceless=[7], scoring=scoring).dataset()
    other = make_store(tmp_path / "b.zarr", people_table(2), seed=1, scoring=scoring).url
    gallery = {"none": None, "part": probes.isel(image=slice(30, 4, -1)), "other": other}[gallery]
    expected = dfr.match(probes, gallery, out=tmp_path / "m.zarr", dense=True)["score"]
    xr.testing.assert_allclose(dfr.similarity(probes, gallery), expected, atol=1e-6)


def test_a_slice_computes_only_its_blocks(faces, monkeypatch):
    loaded, load = [], Plan.load
    monkeypatch.setattr(Plan, "load", lambda plan, task: loaded.append(task) or load(plan, task))
    scores = dfr.similarity(faces)
    assert scores.chunks == ((16, 16, 8), (16, 16, 8))
    assert not loaded
    assert np.isfinite(scores[2:5, 20:36].values).all()
    assert sorted(loaded) == [(0, 1), (0, 2)]


def test_the_graph_holds_no_signature_and_can_be_sent(faces):
    scores = dfr.similarity(faces.assign(subject=faces.subject + "!"))
    sent = pickle.dumps(scores.data)
    assert faces.signature_face.values[0].tobytes() not in sent
    np.testing.assert_array_equal(pickle.loads(sent), scores)
    assert scores.probe_subject[0] == "p00!"
