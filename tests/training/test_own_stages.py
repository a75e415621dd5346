import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dfr.features.folded import FoldedBlocks, FoldedMaps
from dfr.features.projection import Projection, pose_shares, unit_rows
from dfr.geometry.camera import Camera, rotation_of
from dfr.geometry.shape_model import ShapeModel
from dfr.matching.scoring import Calibration
from dfr.matching.tiles import calibrate
from dfr.pipeline.calibration import YAW_EDGES, fit_decision
from dfr.pipeline.spec import Decision
from dfr.pipeline.stages.projections import Discriminant
from dfr.training.adapting import fit_crowd, fit_profile_maps
from dfr.training.discriminant import fit_discriminant
from dfr.training.profile_samples import SAMPLE_SIZE, Sample, jittered
from dfr.weights import SHIPPED, expand, load_weights, quantised

seeds = st.integers(0, 2**16)


def texture_of(rng):
    return cv2.resize(rng.integers(0, 256, (32, 32, 3), np.uint8), (96, 96))


@settings(max_examples=10)
@given(seeds)
def test_a_face_and_its_mirror_image_fold_alike(seed):
    rng, maps = np.random.default_rng(seed), FoldedMaps(96)
    texture, seen = texture_of(rng), cv2.resize(rng.random((6, 6), np.float32), (96, 96))
    mirrored = maps(cv2.flip(texture, 1), cv2.flip(seen, 1))
    np.testing.assert_allclose(maps(texture, seen), mirrored, atol=0.005)


def test_what_the_mask_hides_does_not_reach_the_features():
    rng, maps = np.random.default_rng(0), FoldedMaps(96)
    texture, seen = texture_of(rng), np.tile((np.arange(96) < 50).astype(np.float32), (96, 1))
    other = np.hstack([texture[:, :53], texture_of(rng)[:, 53:]])
    np.testing.assert_allclose(maps(texture, seen), maps(other, seen), atol=1e-4)
    np.testing.assert_allclose(FoldedBlocks(4, 2).means(seen), 1)


def test_darkness_does_not_reach_the_features():
    maps, seen, texture = FoldedMaps(96), np.ones((96, 96), np.float32), texture_of(np.random.default_rng(0))
    assert np.abs(maps(texture // 4, seen) - maps(texture // 4 * 4, seen)).max() < 0.01


def test_the_discriminant_finds_people_under_a_larger_nuisance():
    rng = np.random.default_rng(0)
    people, mixing = np.repeat(np.arange(300), 4), rng.standard_normal((2, 16, 30))
    causes = np.hstack([rng.standard_normal((300, 8))[people], 5 * rng.standard_normal((1200, 8))])
    vectors = np.einsum("nc,pcv->npv", causes, mixing) + 0.1 * rng.standard_normal((1200, 2, 30))
    stage = Discriminant(method="discriminant", components=10, ridge=0.01)
    project = Projection(fit_discriminant(stage, vectors[:1000], np.ones((1000, 2)), people[:1000]))

    def rank1(faces):
        flat = unit_rows(faces).reshape(200, -1)
        return np.mean((flat[1::4] @ flat[::4].T).argmax(axis=1) == np.arange(50))

    assert rank1(vectors[1000:]) < 0.2
    assert rank1(np.array([project(face) for face in vectors[1000:]])) > 0.9


def test_one_threshold_gives_one_false_match_rate_at_every_pose():
    rng = np.random.default_rng(0)

    def draw():
        yaws = rng.choice([0, 50, -50, 85, -85], (400_000, 2))
        turned = np.abs(yaws).sum(axis=1) / 170
        return rng.normal(0.1 * turned, 0.03 + 0.05 * turned), yaws

    scores, yaws = draw()
    arrays = fit_decision(Decision(by_pose=True), scores, np.digitize(yaws, YAW_EDGES))
    threshold = arrays.pop("threshold")
    np.testing.assert_allclose((1 - arrays["offset"]) * arrays["gain"], 1, atol=1e-5)
    scores, yaws = draw()
    accepted = (
        calibrate(Calibration(**{k: v.tolist() for k, v in arrays.items()}), scores, *yaws.T) >= threshold
    )
    for pair in ((0, 0), (0, 85), (-50, 85), (85, 85)):
        assert accepted[(yaws == pair).all(axis=1)].mean() == pytest.approx(0.01, abs=0.004)


@settings(max_examples=10)
@given(seeds)
def test_a_jittered_sample_keeps_its_points_and_label_on_its_camera(seed):
    markup = ShapeModel.from_weights(load_weights(SHIPPED / "shape.npz")).markup
    camera = Camera(rotation_of(60, 10, 5), 4.0, np.array([80.0, 70]))
    pixels = np.zeros((SAMPLE_SIZE, SAMPLE_SIZE, 3), np.uint8)
    sample = Sample(pixels, camera, camera.project(markup.mean)[:, :2], np.ones(68), camera.rotation)
    *_, moved = jittered(sample, np.random.default_rng(seed))
    np.testing.assert_allclose(moved.camera.project(markup.mean)[:, :2], moved.points, atol=0.05)
    np.testing.assert_allclose(moved.aim, moved.camera.rotation)


@given(seeds)
def test_quantising_loses_under_half_a_step(seed):
    matrix = np.random.default_rng(seed).standard_normal((3, 4, 20)) * [[1e-4], [1], [100], [0]]
    restored = expand(quantised({"matrix": matrix}, "matrix"))["matrix"]
    assert (np.abs(restored - matrix) <= np.abs(matrix).max(axis=-1, keepdims=True) / 253).all()


def test_the_profile_map_undoes_what_turning_does_and_stays_put_with_few_faces():
    rng = np.random.default_rng(0)
    frontal, turning = (
        unit_rows(rng.standard_normal((600, 2, 12))),
        np.linalg.qr(rng.normal(size=(12, 12)))[0],
    )
    profiles = unit_rows(frontal @ turning + 0.1 * rng.standard_normal(frontal.shape))

    def mapped(shares):
        maps = fit_profile_maps(profiles[:500], frontal[:500], shares)
        stored = {"mean": np.zeros((2, 12)), "matrix": np.array([np.eye(12)] * 2), "from_profile": maps}
        project = Projection(quantised(stored, "matrix", "from_profile"))
        np.testing.assert_allclose(project(frontal[0], 20), frontal[0], atol=1e-3)
        return np.array([project(face, -80) for face in profiles[500:]])

    assert np.vecdot(mapped(np.full(500, 1 / 500)), frontal[500:]).mean() > 0.9
    assert np.vecdot(mapped(np.full(500, 1e-5)), profiles[500:]).mean() > 0.99


def test_a_face_that_resembles_many_strangers_weighs_less():
    rng = np.random.default_rng(0)
    look, in_group = rng.standard_normal((2, 40)), np.arange(700) % 3 == 0
    faces = rng.standard_normal((700, 2, 40)) + 0.7 * in_group[:, None, None] * look
    stored = quantised({"mean": np.zeros((2, 40)), "matrix": np.array([np.eye(40)] * 2)}, "matrix")
    projection = Projection(stored | fit_crowd(faces[:600], np.arange(600), 1.0))
    weights = np.array(list(map(projection.distinctiveness, faces[600:])))
    assert weights[in_group[600:]].max() < np.median(weights[~in_group[600:]]) <= weights.max() <= 1


@given(st.floats(-180, 180))
def test_every_turn_is_shared_out_among_the_poses(turn):
    assert pose_shares(turn) @ [0, 30, 60, 90] == pytest.approx(min(abs(turn), 90), abs=1e-3)
    assert pose_shares(turn).sum() == pytest.approx(1)
