import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfr.faces.crops import Window
from dfr.geometry.camera import Camera, pose_of, poses_as_300w_lp, poses_of, rotation_of
from dfr.geometry.shape_model import SHAPE_LENGTH, Fit, PointFitter, ShapeModel
from dfr.weights import SHIPPED, load_weights

NOSE, CROWN = np.array([0.0, 0, 1]), np.array([0.0, 1, 0])


def angles(limit):
    return st.floats(-limit, limit)


def camera_at(*pose):
    return Camera(rotation_of(*pose), 1.0, np.zeros(2))


def test_the_signs_are_the_documented_ones():
    assert camera_at(30, 0, 0).project(NOSE)[0] == pytest.approx(-0.5)  # to the image's left
    assert camera_at(0, 30, 0).project(NOSE)[1] == pytest.approx(-0.5)  # up
    assert camera_at(0, 0, 30).project(CROWN)[0] == pytest.approx(0.5)  # clockwise


@given(angles(50), angles(50), angles(179))
def test_a_pose_survives_its_rotation(yaw, pitch, roll):
    assert pose_of(rotation_of(yaw, pitch, roll)) == pytest.approx((yaw, pitch, roll), abs=1e-5)


@given(angles(100), angles(40), st.sampled_from([0, 90, -90]))
def test_a_profile_keeps_its_pitch_upright_and_on_its_side(yaw, pitch, roll):
    assert pose_of(rotation_of(yaw, pitch, roll)) == pytest.approx((yaw, pitch, roll), abs=1e-5)


@given(angles(100), angles(30), angles(25))
def test_a_mirror_negates_yaw_and_roll(yaw, pitch, roll):
    mirror, rotation = np.diag([-1.0, 1, 1]), rotation_of(yaw, pitch, roll)
    pose = pose_of(rotation)
    assert pose_of(mirror @ rotation @ mirror) == pytest.approx((-pose.yaw, pose.pitch, -pose.roll), abs=1e-5)


@given(angles(100), angles(40), angles(25))
def test_stored_cameras_give_their_poses_and_a_failed_row_none(yaw, pitch, roll):
    camera = camera_at(yaw, pitch, roll)
    poses = poses_of(np.array([camera.to_vector(), np.full(6, np.nan), camera_at(0, 0, 0).to_vector()]))
    assert poses[0] == pytest.approx(pose_of(camera.rotation), abs=1e-3)
    assert np.isnan(poses[1]).all()
    assert poses[2] == pytest.approx((0, 0, 0))


@given(angles(85), angles(80), angles(170))
def test_300w_lp_rolls_first_and_pitches_last(yaw, pitch, roll):
    rotation = rotation_of(0, pitch, 0) @ rotation_of(yaw, 0, 0) @ rotation_of(0, 0, roll)
    stored = Camera(rotation, 1.0, np.zeros(2)).to_vector()
    assert poses_as_300w_lp(stored[None])[0] == pytest.approx((yaw, pitch, roll), abs=0.02)


@given(angles(100), angles(60), angles(3))
def test_a_stored_and_moved_camera_projects_to_the_moved_pixels(yaw, pitch, turn):
    camera, point = Camera(rotation_of(yaw, pitch, 5), 7.0, np.array([30.0, 40])), np.array([1.0, 2, 3])
    move = Window(10, 20, 50, turn).to_photo(16)
    moved = Camera.from_vector(camera.moved(move).to_vector())
    assert moved.project(point)[:2] == pytest.approx(move @ (*camera.project(point)[:2], 1), abs=0.01)


@pytest.mark.parametrize("pose", [(0, 0, 0), (40, -15, 20), (-80, 10, -170)])
def test_the_dense_fit_recovers_camera_and_shape(pose):
    points = ShapeModel.from_weights(load_weights(SHIPPED / "shape.npz")).mesh
    shape = 0.7 * np.random.default_rng(0).standard_normal(SHAPE_LENGTH)
    seen = points.seen(Fit(Camera(rotation_of(*pose), 8.0, np.array([100.0, 120])), shape))
    fit = PointFitter(points, np.ones(468), 0.01, 0.1)(seen)
    assert np.abs(points.seen(fit) - seen)[:, :2].mean() < 0.1
    assert np.abs(fit.camera.rotation - rotation_of(*pose)).max() < 0.04
