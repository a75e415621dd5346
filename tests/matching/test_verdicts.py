"""Verdicts from bounds, and bounds from a collection's own strangers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfr.errors import UsageError
from dfr.jobs.search import Gallery, score_store
from dfr.jobs.strangers import store_bounds
from dfr.matching.chance import POSE_PAIRS, pose_pair, threshold_for, thresholds_by_pose
from dfr.matching.scoring import Part, Patches, Scoring
from dfr.matching.tiles import Signatures, score_tile
from dfr.matching.verdicts import GOOD_FRONTAL, KINDS, Basis, Bounds, Conditions, kind_of_pair
from dfr.pipeline.bounds import pipeline_bounds, saved_bounds
from dfr.pipeline.loading import load_pipeline
from dfr.store.arrays import write_store

EMBEDDING = Scoring(parts=(Part(name="face", patches=1, length=256, dtype="float32"),))
FRONTAL = Conditions(0, 1)
yaws = st.floats(-120, 120) | st.just(np.nan)
conditions = st.builds(Conditions, yaws, st.floats(0, 1) | st.just(np.nan))


def studio(people, photos, seed=0, poor=0.0):
    """Faces at two poses in turn. Those of one pose share a look, and so do those of low quality."""
    looks = np.random.default_rng(99).standard_normal((3, 256))
    rng, person = np.random.default_rng(seed), np.repeat(np.arange(people), photos)
    profile, is_poor = np.arange(len(person)) % 2, rng.random(len(person)) < poor
    vectors = rng.standard_normal((people, 256))[person] + 0.5 * rng.standard_normal((len(person), 256))
    vectors += looks[profile] + 2 * is_poor[:, None] * looks[2]
    faces = Signatures(
        {"face": Patches(vectors[:, None].astype("f4"), np.ones((len(person), 1), "f4"))}, 80.0 * profile
    )
    subjects = [f"{seed}-{each}" for each in person]
    return faces, pd.DataFrame(
        {"subject": subjects, "yaw": faces.yaw, "quality": np.where(is_poor, 0.1, 0.95)}
    )


def stored(path, faces, table, labelled=True):
    return write_store(path, table if labelled else table.assign(subject=""), faces.parts, scoring=EMBEDDING)


def verdicts_on(bounds, faces, table):
    """Each pair's kind, whether it is mated, and whether it is called the same."""
    first, second = np.triu_indices(len(faces), 1)
    kinds = kind_of_pair(
        *(Conditions(faces.yaw[end], table.quality.to_numpy()[end]) for end in (first, second))
    )
    same = bounds.matches(score_tile(EMBEDDING, faces, faces)[first, second], kinds).astype(bool)
    subjects = table.subject.to_numpy()
    return pd.DataFrame({"kind": kinds, "mated": subjects[first] == subjects[second], "same": same})


@given(conditions, conditions)
def test_swapping_or_mirroring_the_faces_keeps_the_kind_of_pair(first, second):
    mirrored = (Conditions(-face.yaw, face.quality) for face in (first, second))
    assert kind_of_pair(first, second) == kind_of_pair(second, first) == kind_of_pair(*mirrored)


@given(st.integers(0, 99), st.integers(1, 4))
def test_a_threshold_is_the_lowest_that_holds_its_rate_also_in_a_histogram(seed, decimals):
    scores = np.random.default_rng(seed).normal(size=1000).round(decimals).astype("f4")
    threshold = threshold_for(scores, 0.01)
    assert np.mean(scores >= threshold) <= 0.01 < np.mean(scores >= scores[scores < threshold].max())
    values, counts = np.unique(scores, return_counts=True)
    assert threshold_for(values, 0.01, counts) == threshold


def test_poses_with_too_few_strangers_get_no_threshold():
    poses = pose_pair(0, np.r_[np.zeros(300), np.full(299, 80)])
    found = thresholds_by_pose(np.arange(599.0), poses, 0.01)
    assert [name for name, each in zip(POSE_PAIRS, found, strict=True) if each > 0] == ["both frontal"]


@given(st.floats(-1, 1) | st.just(np.nan), conditions, conditions)
def test_only_an_undecided_pair_has_a_remedy(score, first, second):
    verdict = Bounds.of(0.5, 0.2, Basis.SHIPPED, 0.01).judge(score, first, second)
    assert verdict.match is (True if score >= 0.5 else False if score < 0.2 else None)
    assert verdict.reason and (verdict.remedy is not None) == (verdict.match is None)


def test_the_reason_names_what_stands_in_the_way():
    bounds = Bounds.of(0.5, 0.2, Basis.SHIPPED, 0.01)
    assert (
        "second face shows too little detail (quality 0.10)"
        in bounds.judge(0.3, FRONTAL, Conditions(0, 0.1)).reason
    )
    assert "frontal and profile" in bounds.judge(0.3, FRONTAL, Conditions(80, 1)).reason
    assert "visible in both" in Bounds.chosen(0.1).judge(np.nan, FRONTAL, FRONTAL).reason
    nothing = Bounds.unknown().judge(1, FRONTAL, FRONTAL)
    assert (nothing.match, nothing.threshold, nothing.false_match_rate) == (None, None, None)
    assert "dfr fit" in nothing.remedy
    with pytest.raises(UsageError, match="must be a number"):
        Bounds.chosen(np.nan)


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(("people", "photos"), [(12, 30), (150, 2)])
def test_a_stores_thresholds_hold_for_other_people_at_each_pose(tmp_path, people, photos, labelled):
    bounds = store_bounds(stored(tmp_path / "store", *studio(people, photos), labelled))
    pairs = verdicts_on(bounds, *studio(80, 4, seed=1))
    assert pairs[~pairs.mated].groupby("kind").same.mean().max() <= 0.015
    assert pairs[pairs.mated].groupby("kind").same.mean().min() >= 0.98
    # One threshold for all would refuse most of these.
    assert bounds.same[kind_of_pair(FRONTAL, Conditions(80, 1))] < bounds.same[GOOD_FRONTAL] - 0.2


@pytest.mark.parametrize("labelled", [True, False])
def test_poor_photos_do_not_pass_at_the_threshold_of_good_ones(tmp_path, labelled):
    bounds = store_bounds(stored(tmp_path / "store", *studio(100, 4, poor=0.3), labelled))
    pairs = verdicts_on(bounds, *studio(100, 4, seed=1, poor=0.3))
    assert pairs[~pairs.mated].groupby("kind").same.mean().max() <= 0.02
    assert pairs[pairs.mated].same.mean() >= 0.95


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(("people", "photos"), [(1, 1), (1, 80), (3, 40), (10, 2)])
def test_a_store_too_small_to_tell_calls_no_strangers_the_same(tmp_path, people, photos, labelled):
    bounds = store_bounds(stored(tmp_path / "store", *studio(people, photos), labelled))
    pairs = verdicts_on(bounds, *studio(40, 4, seed=1))
    assert not pairs[~pairs.mated].same.any()


def test_a_small_stores_own_strangers_raise_the_pipelines_bound(tmp_path, monkeypatch):
    lax = Bounds.of(0.1, 0, Basis.SHIPPED, 0.01)
    monkeypatch.setattr("dfr.jobs.strangers.saved_bounds", lambda _: lax)
    faces, table = studio(4, 4)
    pairs = verdicts_on(store_bounds(stored(tmp_path / "store", faces, table)), faces, table)
    assert (pairs.same == pairs.mated).all()


@pytest.mark.parametrize("labelled", [True, False])
def test_no_image_matches_someone_who_is_not_in_the_store(tmp_path, labelled):
    faces, table = studio(120, 4)
    rows = np.arange(100 * 4)
    store = stored(tmp_path / "store", faces[rows], table.iloc[rows], labelled)
    gallery, scores = Gallery(store, rows, store_bounds(store)), score_store(store, rows, faces)
    for face in (0, 5, *range(400, 480, 3)):
        seen = Conditions(faces.yaw[face], 0.95)
        answer = gallery.name(faces[[face]], seen, scores[face], "max")
        matched = table.subject[rows[gallery.matches(seen, scores[face], rows, answer).astype(bool)]]
        assert set(matched) == ({table.subject[face]} if face < 400 else set())
        assert answer is None or answer.name == next(iter(matched), None)


def test_bounds_belong_to_one_calibration():
    pipeline = load_pipeline("default")
    assert saved_bounds(pipeline.scoring) is not None
    recalibrated = pipeline.with_stage(
        "decision", pipeline.stored("decision") | {"threshold": np.array(0.25)}
    )
    assert saved_bounds(recalibrated.scoring) is None
    lone = pipeline_bounds(recalibrated)  # as in a folder that an earlier dfr fitted
    assert [lone.judge(score, FRONTAL, FRONTAL).match for score in (0.3, -0.5)] == [True, None]
    assert lone.judge(0.9, FRONTAL, Conditions(0, 0.1)).match is None
    uncalibrated = replace(pipeline, learned=pipeline.with_stage("decision", {}).learned)
    assert np.isinf(pipeline_bounds(uncalibrated).same.reshape(KINDS)).all()
