"""`dfr fit`, on rendered people."""

import tarfile

import numpy as np
import pytest
from dfr_pipelines.shape_errors import surface_error
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st

import dfr
from dfr.datasets.synthetic import render_people
from dfr.errors import DfrError, UsageError
from dfr.faces.crops import Region
from dfr.geometry.camera import rotation_of
from dfr.geometry.grid import grid_triangles
from dfr.geometry.shape_model import IDENTITY_LENGTH, ShapeModel
from dfr.pipeline.finder import Found
from dfr.pipeline.loading import load_pipeline
from dfr.training import sampling
from dfr.training.examples import TooLittleDataError
from dfr.training.meshes import shape_from_meshes
from dfr.training.needs import Needs
from dfr.weights import SHIPPED, expand, read_stored

RATE = 0.1  # which 300 pairs of different people can calibrate
SMALL = {"extends": "prfs-fplbp", "parts": {"face": {"projection": {"components": 6}}}}


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """96 photos of 16 people, none of whom is in `rendered`."""
    return render_people(tmp_path_factory.mktemp("people"), people=16, yaws=(-30, -30, 0, 0, 30, 30), seed=7)


@pytest.fixture(scope="module")
def fitted(people, tmp_path_factory):
    return dfr.fit(
        people, tmp_path_factory.mktemp("fitted"), pipeline=SMALL, false_match_rate=RATE, workers=1
    )


def test_a_fitted_folder_is_a_pipeline_whose_threshold_holds_on_new_people(fitted, rendered, tmp_path):
    assert (fitted.stages, fitted.faces + fitted.threshold_faces) == (["face.projection"], 96)
    result = dfr.run(rendered, tmp_path / "run", pipeline=fitted)
    assert result.metrics["rank1"] > 0.8
    assert not result.about["seen_in_training"]
    store = dfr.open(tmp_path / "run")
    assert store.attrs["scoring"]["threshold"] == fitted.threshold
    scores = dfr.match(store, out=tmp_path / "dense", dense=True)["score"].values
    different = store["subject"].values[:, None] != store["subject"].values
    assert RATE / 10 < np.mean(scores[different] >= fitted.threshold) < 4 * RATE


def test_results_on_the_fitted_data_are_marked_and_no_name_is_kept(fitted, people, tmp_path):
    assert dfr.run(people, tmp_path / "run", pipeline=fitted, limit=12).about["seen_in_training"]
    assert not any(b"synthetic-0" in file.read_bytes().replace(b"\0", b"") for file in fitted.path.iterdir())
    assert [entry["part"] for entry in load_pipeline(fitted).trained_on[-2:]] == ["fit", "threshold"]


def test_dask_gives_the_same_pipeline(fitted, people, tmp_path):
    with Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None):
        again = dfr.fit(people, tmp_path / "again", pipeline=SMALL, false_match_rate=RATE)
    assert again.threshold == pytest.approx(fitted.threshold, abs=0.01)
    ours, theirs = (load_pipeline(each).learned["face.projection.mean"] for each in (again, fitted))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("prfs-dfd-mean-shape", {"descriptor": {"blocks": [2, 2], "words": 16, "radius": 2}}),
        (
            "hg-dynamic",
            {
                "descriptor": {"gaussians": 8, "kept": 6, "dimensions": 8, "blocks": [1, 4]},
                "projection": {"components": 12},
                "occlusion": {"yaw_step": 30},
            },
        ),
    ],
)
def test_the_stages_that_learn_from_labels_recognise_other_people(name, part, people, rendered, tmp_path):
    pipeline = {"extends": name, "image": {"size": 48}, "parts": {"face": part}}
    own = dfr.fit(people, tmp_path / "own", pipeline=pipeline, false_match_rate=RATE)
    assert load_pipeline(own).trained_on[-2]["labels"]
    assert dfr.run(rendered, tmp_path / "run", pipeline=own).metrics["rank1"] > 0.5  # chance is 1 in 6


def test_default_is_fitted_with_its_adaptations_and_finds_other_peoples_profiles(people, rendered, tmp_path):
    pipeline = {"extends": "default", "parts": {"face": {"projection": {"components": 16}}}}
    own = dfr.fit(people, tmp_path / "own", pipeline=pipeline, false_match_rate=RATE, workers=1)
    assert {"pose_offsets", "from_profile", "crowd_axes"} < load_pipeline(own).stored(
        "face.projection"
    ).keys()
    assert dfr.run(rendered, tmp_path / "run", pipeline=own).metrics["rank1"] > 0.6  # chance is 1 in 6


def test_the_command_can_set_a_threshold_alone_from_tar_shards(people, cli, tmp_path):
    with tarfile.open(tmp_path / "all.tar", "w") as shard:
        for photo in sorted(people.parent.glob("*/*.jpg")):
            shard.add(photo, photo.relative_to(people.parent).as_posix())
    options = "--pipeline", "prfs-lbp", "--threshold-only", "--fmr", 0.2, "--sample", 30
    printed = cli("fit", tmp_path / "all.tar", "--out", tmp_path / "own", *options).out
    assert "false match rate of 20%, on 30 faces of 5 people" in printed
    own, shipped = load_pipeline(tmp_path / "own"), load_pipeline("prfs-lbp")
    assert own.scoring.threshold != shipped.scoring.threshold
    np.testing.assert_array_equal(*(each.learned["face.projection.matrix"] for each in (own, shipped)))


def test_a_users_descriptor_is_calibrated_and_its_digest_is_not_saved(people, tmp_path, monkeypatch):
    (tmp_path / "own_pixels.py").write_text("def f(images, masks):\n    return images[:, ::8, 8, 0] - 99.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    pipeline = {"parts": {"own": {"descriptor": {"method": "python", "function": "own_pixels:f"}}}}
    own = dfr.fit(people, tmp_path / "own", pipeline=pipeline, false_match_rate=0.2, limit=24)
    assert load_pipeline(own).scoring.threshold == own.threshold
    assert "own.descriptor.digest" not in read_stored(own.path / "arrays.npz")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"pipeline": "prfs-gabor"}, TooLittleDataError, r"96 images of 16 people. About 3\d\d faces are"),
        ({"pipeline": SMALL, "where": "yaw > 90"}, TooLittleDataError, "0 images"),
        ({"pipeline": SMALL, "false_match_rate": 1}, UsageError, "between 0 and 0.5"),
        (
            {"pipeline": {"extends": "prfs-fplbp", "parts": {"face": {"projection": {"components": 17}}}}},
            UsageError,
            "components = 17 .* 1 to 16",
        ),
    ],
)
def test_what_cannot_be_fitted_is_explained_and_writes_nothing(options, error, message, people, tmp_path):
    with pytest.raises(error, match=message):
        dfr.fit(people, tmp_path / "own", **options)
    assert not (tmp_path / "own").exists()


def test_labels_are_asked_for_and_an_earlier_fit_is_kept(fitted, people):
    with pytest.raises(TooLittleDataError, match="need subjects too: 20 of those faces"):
        Needs.of(load_pipeline("prfs-dfd"), ["face.descriptor"]).leave_out(np.arange(500), 0)
    with pytest.raises(DfrError, match="not empty"):
        dfr.fit(people, fitted, pipeline=SMALL, false_match_rate=RATE)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=60), st.integers(1, 300))
def test_the_sample_is_bounded_and_the_threshold_gets_other_people(sizes, size):
    people = np.repeat(np.arange(len(sizes)), sizes)
    rows = sampling.sample_rows(people, size, np.random.default_rng(0), repeats_first=True)
    assert len(set(rows)) == len(rows) == min(size, len(people))
    try:
        left_out = Needs(20, 5, 100).leave_out(people, 0)
    except TooLittleDataError:
        assert len(sizes) < 12 or np.median(sizes) < 10
        return
    assert set(people[left_out]).isdisjoint(people[~left_out])
    assert (~left_out).sum() >= 20
    assert (people[left_out, None] < people[left_out]).sum() >= 100


def test_a_kept_face_holds_only_its_part_of_a_large_photo():
    pixels = np.random.default_rng(0).integers(0, 256, (1500, 2000, 3), np.uint8)
    region, landmarks = Region(pixels, np.array([0.5, 0.5]), np.array([2.0, 2.0])), np.array([[3000.0, 300]])
    kept = sampling._trimmed(Found((4000, 3000), region, None, None, None, landmarks, 1, 1)).region
    assert kept.pixels.shape == (448, 448, 3)
    near_face = np.array([[2, 0, 2900.5], [0, 2, 200.5]])
    np.testing.assert_array_equal(kept.warp(near_face, (90, 90)), region.warp(near_face, (90, 90)))


@pytest.fixture
def scans(tmp_path):
    """30 heads that differ in 4 ways only, in millimetres and in any position, and the shipped model."""
    import trimesh

    shipped, rng = read_stored(SHIPPED / "shape.npz"), np.random.default_rng(0)
    model, folder = ShapeModel.from_weights(expand(shipped)), tmp_path / "scans"
    folder.mkdir()
    for index in range(30):
        shape = np.r_[0, 0, rng.normal(size=4)]
        vertices = np.vstack([model.markup.at(shape), model.grid.at(shape).reshape(-1, 3)])
        placed = 10 * vertices @ rotation_of(*rng.uniform(-90, 90, 3)) + rng.normal(0, 50, 3)
        trimesh.Trimesh(placed, 68 + grid_triangles(65, 65), process=False).export(folder / f"{index}.ply")
    (folder / "landmarks68.txt").write_text("\r\n".join(map(str, range(68))))
    return folder, shipped


def test_meshes_give_a_shape_model_that_keeps_the_coefficients_meaning(scans, people, tmp_path):
    folder, shipped = scans
    own = load_pipeline(
        dfr.fit(people, tmp_path / "own", pipeline=SMALL, meshes=folder, false_match_rate=RATE)
    )
    new, old = own.shape_model(), ShapeModel.from_weights(expand(shipped))
    assert own.scoring.threshold is not None
    assert np.linalg.matrix_rank(new.markup.basis[:IDENTITY_LENGTH], tol=0.1) <= 5
    np.testing.assert_array_equal(new.grid.basis[IDENTITY_LENGTH:], old.grid.basis[IDENTITY_LENGTH:])
    person = np.array([0, 0, 2, -2, 2, -2.0])
    truth = old.grid.at(person)
    assert surface_error(truth, new.grid.at(person)) < 0.5 * surface_error(truth, new.grid.mean)


def test_unsuitable_meshes_are_explained(scans):
    folder, shipped = scans

    def refusal():
        with pytest.raises(DfrError) as raised:
            shape_from_meshes(folder, shipped, 0)
        return str(raised.value)

    (folder / "9.ply").write_text("not a mesh")
    assert "9.ply cannot be read" in refusal()
    (folder / "8x.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    assert "8x.obj is not registered" in refusal()
    (folder / "landmarks68.txt").write_text(",".join(map(str, np.arange(68) * 5 % 68)))
    assert "do not form a face" in refusal()
    (folder / "landmarks68.txt").write_text("1 2 3")
    assert "holds 3 numbers" in refusal()
    for name in ("1.ply", "2.ply"):
        (folder / name).unlink()
    assert "at least 30 meshes" in refusal()
