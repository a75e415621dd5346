from itertools import islice

import numpy as np
import pytest
from dfr_pipelines.angle_tables import LEVEL, angle_errors, rendered_heads, turned_photos
from dfr_pipelines.rendered_tables import as_photo
from PIL import Image, ImageDraw
from support import dataset

from dfr.faces.decode import Photo
from dfr.geometry.camera import poses_of
from dfr.geometry.studio import Studio
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.loading import load_pipeline
from dfr.status import ImageError, Status


@pytest.fixture(scope="module")
def extractor():
    return Extractor(load_pipeline())


@pytest.fixture
def studio():
    return Studio(11)


def face_in(extractor, pixels, **annotation):
    return extractor.extract(as_photo(np.ascontiguousarray(pixels)), Annotation(**annotation))


def test_yaw_is_right_and_smooth_from_profile_to_profile(extractor, studio):
    yaws = np.arange(-90, 91, 5)
    people = [studio.person() for _ in range(3)]
    found = np.array(
        [[face_in(extractor, studio.photo(person, yaw)[0]).yaw for yaw in yaws] for person in people]
    )
    assert np.abs(found - yaws)[:, np.abs(yaws) <= 45].mean() < 3
    assert np.abs(found - yaws)[:, np.abs(yaws) > 45].mean() < 3.5
    steps = np.diff(found.mean(axis=0))
    assert steps.min() > -1
    assert steps.max() < 12


@pytest.mark.parametrize("source", ["rendered", "turned photos"])
def test_median_errors_are_small_at_every_step_of_yaw_and_of_pitch(extractor, source):
    heads = rendered_heads(1)
    if source == "turned photos":
        dataset("cfp"), dataset("pointing04"), dataset("ict-facekit")
        heads = turned_photos(dataset("lfw").parent, extractor.finder, 1)
    nods = [(0, pitch) for pitch in (-45, -30, -15, 15, 30, 45)] + [(45, 20)]
    errors = (
        angle_errors(extractor.finder, islice(heads, 10), LEVEL + nods).groupby(["pitch", "yaw"]).median()
    )
    # The medians of ten heads scatter by about a degree around those that the docs give.
    assert errors.yaw_error[0].max() < 4
    assert errors.pitch_error.max() < 5


@pytest.mark.parametrize("yaw", [25, 50, -70])
def test_the_reported_angles_are_those_of_the_stored_camera(extractor, studio, yaw):
    face = face_in(extractor, studio.photo(studio.person(), yaw, 10)[0])
    assert (face.yaw, face.pitch, face.roll) == pytest.approx(poses_of(face.camera[None])[0], abs=0.01)


@pytest.mark.parametrize(("yaw", "pitch", "roll"), [(20, 10, 15), (45, -10, 8), (80, 20, 0), (-90, -20, 0)])
def test_pitch_and_roll_hold_and_a_mirror_negates(extractor, studio, yaw, pitch, roll):
    pixels = studio.photo(studio.person(), yaw, pitch, roll)[0]
    face, mirrored = face_in(extractor, pixels), face_in(extractor, pixels[:, ::-1])
    assert (face.pitch, face.roll) == pytest.approx((pitch, roll), abs=7)
    assert (-mirrored.yaw, mirrored.pitch, -mirrored.roll) == pytest.approx(
        (face.yaw, face.pitch, face.roll), abs=6
    )


@pytest.mark.parametrize("yaw", [0, 35, -80])
def test_landmarks_lie_on_the_features(extractor, studio, yaw):
    pixels, truth = studio.photo(studio.person(), yaw)
    offsets = face_in(extractor, pixels).landmarks - extractor.model.markup.seen(truth)[:, :2]
    assert np.linalg.norm(offsets[17:], axis=1).mean() / truth.camera.scale < 0.45  # centimetres


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_turned_scan_changes_only_the_roll(extractor, studio, quarters):
    face = face_in(extractor, np.rot90(studio.photo(studio.person(), 25)[0], quarters))
    assert face.yaw == pytest.approx(25, abs=5)
    assert (face.roll + 90 * quarters + 180) % 360 == pytest.approx(180, abs=5)


def test_the_subject_is_the_large_central_face_and_all_are_counted(extractor, studio):
    left, middle, right = (studio.photo(studio.person(), yaw)[0][:, 40:-40] for yaw in (-25, 20, -25))
    group = np.hstack([left, middle, right])
    face = face_in(extractor, group)
    assert (face.face_count, face.yaw) == (3, pytest.approx(20, abs=5))
    assert sorted(face.box[0] // 176 for face in extractor.extract_all(as_photo(group))) == [0, 1, 2]
    assert face_in(extractor, group, box=np.array([30, 70, 150, 200])).yaw == pytest.approx(-25, abs=5)


@pytest.mark.parametrize("quarters", [0, 1, 2])
def test_every_face_of_a_group_is_listed_once_whichever_way_up(extractor, studio, quarters):
    heads = [[studio.photo(studio.person(), yaw)[0] for yaw in (-60, -20, 0, 30)] for _ in range(3)]
    faces = extractor.extract_all(as_photo(np.rot90(np.vstack(list(map(np.hstack, heads))), quarters).copy()))
    assert len(faces) == len({tuple(face.landmarks.mean(axis=0) // 256) for face in faces}) == 12
    assert {face.face_count for face in faces} == {12}


def test_faces_cut_by_the_frame_are_among_every_face(extractor, studio):
    row = np.hstack([studio.photo(studio.person(), 0)[0] for _ in range(3)])[:, 112:-112]
    faces = extractor.extract_all(as_photo(row.copy()))
    assert sorted(face.landmarks[30, 0] for face in faces) == pytest.approx([16, 272, 528], abs=20)


def numeral(text):
    card = Image.new("RGB", (300, 300), "grey")
    style = {"anchor": "mm", "font_size": 150, "stroke_width": 2, "stroke_fill": "black"}
    ImageDraw.Draw(card).text((150, 150), text, "white", **style)
    return as_photo(np.asarray(card))


@pytest.mark.parametrize("pictures", ["numerals", "scenery"])
def test_pictures_without_a_face_get_no_signature(extractor, pictures):
    if pictures == "numerals":
        photos = list(map(numeral, "03689"))
    else:
        photos = [Photo(file.read_bytes()) for file in dataset("formats").rglob("Portrait_*.jpg")]
    assert len(photos) >= 5
    for photo in photos:
        with pytest.raises(ImageError):
            extractor.extract(photo)
    with pytest.raises(ImageError):
        extractor.extract_all(photos[0])


def test_what_is_no_face_gets_a_status_and_no_pose(extractor):
    noise = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    cases = [
        (noise, {}, Status.NO_FACE),
        (noise[:1, :1], {}, Status.NO_FACE),
        (noise, {"box": np.array([50, 50, 150, 150])}, Status.ALIGNMENT_FAILED),
        (noise, {"box": np.array([500, 50, 600, 150])}, Status.INVALID_LANDMARKS),
        (noise, {"landmarks": np.random.default_rng(0).uniform(0, 200, (68, 2))}, Status.INVALID_LANDMARKS),
    ]
    for pixels, annotation, status in cases:
        with pytest.raises(ImageError) as raised:
            face_in(extractor, pixels, **annotation)
        assert raised.value.status == status


def test_own_landmarks_replace_the_detector(extractor, studio):
    pixels, truth = studio.photo(studio.person(), 40, 10)
    landmarks = extractor.model.markup.seen(truth)[:, :2]
    face = face_in(extractor, np.full_like(pixels, 128), landmarks=landmarks)
    assert (face.yaw, face.pitch) == pytest.approx((40, 10), abs=5)
    np.testing.assert_array_equal(face.landmarks, landmarks)
