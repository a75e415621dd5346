"""The shipped pipelines of both papers, and what is built on their 3D shapes."""

import shutil

import numpy as np
import pandas as pd
import pytest
import trimesh
from dfr_pipelines.paper_support import signatures_together
from dfr_pipelines.shape_errors import shape_errors
from PIL import Image

import dfr
from dfr.errors import DfrError, UsageError
from dfr.faces.decode import Photo
from dfr.geometry.studio import Studio
from dfr.matching.tiles import Signatures, score_tile
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.loading import load_pipeline
from dfr.pipeline.reading import pipeline_names
from dfr.pipeline.stages.hg_yaw import HgYaw

NAMES = [name for name in pipeline_names() if name.startswith(("prfs-", "hg-", "funneled-"))]


@pytest.fixture(scope="module")
def faces(rendered):
    """The rendered people at −30°, 0° and 30°, with `found`."""
    table, finder = pd.read_csv(rendered).query("yaw % 30 == 0"), Extractor(load_pipeline("prfs-lbp")).finder
    photos = (Photo((rendered.parent / path).read_bytes()) for path in table.path)
    return table.assign(
        found=pd.Series([finder.subject(photo, Annotation()) for photo in photos], table.index)
    )


@pytest.fixture(scope="module")
def run(rendered, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prfs") / "run"
    dfr.run(rendered, folder, pipeline="prfs-lbp", top_k=4)
    return folder


@pytest.mark.parametrize("name", NAMES)
def test_each_pipeline_is_calibrated_and_tells_rendered_people_apart(name, faces):
    pipeline = load_pipeline(name)
    assert pipeline.scoring.false_match_rate == 0.01
    assert pipeline.scoring.symmetric == (name != "hg-dynamic")
    signatures = Signatures.of_faces(list(map(Extractor(pipeline).face, faces.found)))
    frontal = (faces.yaw == 0).to_numpy()
    best = score_tile(pipeline.scoring, signatures[~frontal], signatures[frontal]).argmax(axis=1)
    assert best.shape == (12,)
    if not name.startswith("funneled"):  # these photos are not funneled
        assert np.mean(faces.subject[frontal].to_numpy()[best] == faces.subject[~frontal]) >= 0.5


def test_the_tables_score_the_very_signatures_that_extraction_stores(faces):
    pipelines = {
        name: load_pipeline(name) for name in ("hg-2d", "hg-3d", "hg-dynamic", "prfs-lbp", "prfs-fplbp")
    }
    found = faces.found.iloc[0]
    for name, together in signatures_together(pipelines, [found]).items():
        alone = Extractor(pipelines[name]).face(found).signature["face"]
        np.testing.assert_array_equal(together.parts["face"].vectors[0], alone.vectors)
        np.testing.assert_array_equal(together.parts["face"].weights[0], alone.weights)


def test_hg_estimates_yaw_and_the_far_side_counts_less(faces):
    pipeline = load_pipeline("hg-dynamic")
    assert np.abs(faces.found.map(HgYaw(pipeline.arrays("shape"))) - faces.yaw).mean() < 9
    weights = Extractor(pipeline).face(faces.found[faces.yaw == 30].iloc[0]).signature["face"].weights
    assert weights[0] < weights[-1] == 1


def test_dous_shape_is_nearer_the_truth_than_the_mean_shape():
    errors = {
        method: np.mean([float(cell.split()[0]) for cell in cells.values()])
        for method, cells in shape_errors(people=4).items()
    }
    assert errors["Exact landmarks"] < errors["Mean shape"]


def test_the_baselines_crop_is_the_middle_of_the_photo(faces):
    pixels, found = np.random.default_rng(0).integers(0, 256, (250, 250, 3), np.uint8), faces.found.iloc[0]
    found = found._replace(photo_size=(250, 250), region=type(found.region)(pixels, np.zeros(2), np.ones(2)))
    crop = Extractor(load_pipeline("funneled-lbp")).image(found, found.fit).texture
    np.testing.assert_array_equal(crop, pixels[50:200, 85:165])


@pytest.mark.parametrize("name", ["prfs-lbp", "hg-3d"])
def test_a_users_landmarks_replace_the_detector(name, tmp_path):
    extractor, studio = Extractor(load_pipeline(name)), Studio(3)
    pixels, truth = studio.photo(studio.person(), 35)
    Image.fromarray(pixels).save(tmp_path / "face.png")
    landmarks = extractor.model.markup.seen(truth)[:, :2]
    face = extractor.extract(Photo((tmp_path / "face.png").read_bytes()), Annotation(landmarks=landmarks))
    np.testing.assert_allclose(face.landmarks, landmarks, atol=1e-3)
    assert face.yaw == pytest.approx(35, abs=4)


@pytest.mark.parametrize(
    ("name", "descriptor", "message"),
    [
        ("prfs-tplbp", {"width": 4}, "descriptor.width = 4.* odd"),
        ("prfs-pyramid", {"blocks": [60, 5]}, r"blocks = \[60, 5\] .* 1 to 50"),
        ("hg-2d", {"blocks": [1, 7]}, r"blocks = \[1, 7\] .* must divide"),
        ("prfs-dfd", {"words": 99}, "fitted for other settings"),
        ("prfs-dfd", {"method": "dfdd"}, "'dfdd' is unknown.*'dfd'"),
    ],
)
def test_a_mistaken_setting_is_named(name, descriptor, message):
    files = {"arrays": f"{name}.npz"}
    with pytest.raises(DfrError, match=message):
        load_pipeline({"extends": name, "files": files, "parts": {"face": {"descriptor": descriptor}}})


def test_rescoring_lifts_each_probe_with_its_candidates_shape(run, cli, tmp_path):
    table = dfr.rescore(run, top_k=3)
    first = dfr.open_matches(run)["index"].values
    assert len(table) == 90
    np.testing.assert_array_equal(table.gallery, first[table.probe, table.first_rank])
    assert (table.groupby("probe").score.diff().dropna() <= 0).all()
    assert 1e-3 < np.abs(table.score - table.first_score).mean() < 0.1
    best = table[table["rank"] == 0]
    assert np.mean(best.probe_subject == best.gallery_subject) > 0.8
    assert "8 candidates of 2 probes" in cli("rescore", run, "--out", tmp_path / "new.csv", "--limit", 2).out
    assert "exists" in cli("rescore", run, "--out", tmp_path / "new.csv", status=1).err


def test_a_photos_copy_scores_high_and_a_lost_photo_not_at_all(rendered, tmp_path):
    for name in ("a.jpg", "b.jpg"):
        shutil.copy(next(rendered.parent.glob("*/00*")), tmp_path / name)
    store = dfr.extract(tmp_path, tmp_path / "store", pipeline="prfs-lbp")
    dfr.match(store, out=tmp_path / "top")
    assert (dfr.rescore(tmp_path / "top").score > 0.6).all()
    (tmp_path / "a.jpg").unlink()
    assert dfr.rescore(tmp_path / "top").score.isna().tolist() == [True, False]
    dfr.match(store, out=tmp_path / "dense", dense=True)
    with pytest.raises(UsageError, match="dense"):
        dfr.rescore(tmp_path / "dense")


def test_the_exported_mesh_wears_the_texture_the_right_way_up(run, tmp_path):
    options = {"limit": 1, "size": 128}
    mesh = trimesh.load_mesh(
        dfr.export("mesh", run, tmp_path / "mesh", fill="none", **options)[1], process=False
    )
    texture = np.asarray(Image.open(dfr.export("textures", run, tmp_path / "textures", **options)[1]))
    np.testing.assert_array_equal(mesh.visual.material.baseColorTexture, texture)
    assert 0.12 < mesh.extents[0] < 0.2  # metres
    assert mesh.face_normals[:, 2].mean() > 0.5
    for axis in (0, 1):
        assert np.corrcoef(mesh.vertices[:, axis], mesh.visual.uv[:, axis])[0, 1] > 0.95


def test_frontal_views_of_one_person_agree_across_yaw(run, cli, tmp_path):
    cli("export", "frontal", run, "--out", tmp_path / "views", "--fill", "mirror", "--size", 64, "--limit", 5)
    names = pd.read_csv(tmp_path / "views" / "manifest.csv").frontal
    views = [
        np.asarray(Image.open(tmp_path / "views" / name).convert("L"))[14:52, 18:46].ravel() for name in names
    ]
    assert np.corrcoef(views)[2].min() > 0.5
    cli("export", "frontal", run, "--out", tmp_path / "views", "--size", 64, "--limit", 5, status=1)
    assert (
        "fill" in cli("export", "crops", run, "--out", tmp_path / "crops", "--fill", "mirror", status=2).err
    )


def test_a_mean_face_lies_among_its_subjects_textures(run, tmp_path):
    dfr.export("mean-faces", run, tmp_path / "means", size=48)
    means = pd.read_csv(tmp_path / "means" / "manifest.csv", index_col="subject")
    assert means.images.tolist() == [5] * 6
    files = dfr.export("textures", run, tmp_path / "own", size=48, where="subject == 'synthetic-002'")
    textures = np.array([Image.open(file) for file in files[1::2]])[:, 10:38, 14:34]
    mean = np.asarray(Image.open(tmp_path / "means" / means.mean_face["synthetic-002"]))[10:38, 14:34]
    assert ((textures.min(axis=0) <= mean) & (mean <= textures.max(axis=0))).all()
    assert all((mean != texture).any() for texture in textures)
