import shutil

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import dfr
from dfr.datasets.synthetic import render_people
from dfr.errors import DfrError
from dfr.faces.decode import Photo
from dfr.features.embedding import five_point_map
from dfr.jobs.export.faces import file_stems
from dfr.jobs.stored_faces import stored_faces
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.face import Annotation
from dfr.pipeline.loading import load_pipeline
from dfr.pipeline.views import view_face
from dfr.store.reading import Store


def pixels(path):
    return np.asarray(Image.open(path)).astype(int)


def test_textures_and_masks_are_those_of_the_stored_face(rendered_run, tmp_path, cli):
    said = cli("export", "textures", rendered_run, "--out", tmp_path / "out", "--limit", 3, "--size", 64).out
    assert "7 files" in said
    store, listed = Store(rendered_run), pd.read_csv(tmp_path / "out" / "manifest.csv").iloc[0]
    pipeline, ((face,),) = load_pipeline(), stored_faces(store, np.array([0]), 1)
    view = view_face(pipeline, pipeline.shape_model(), face.found(), 64)
    assert np.array_equal(pixels(tmp_path / "out" / listed["texture"]), view.texture)
    assert np.array_equal(pixels(tmp_path / "out" / listed["mask"]), view.mask * 255)


def test_exported_and_shown_textures_are_those_that_the_pipeline_describes(tmp_path, cli):
    manifest = render_people(tmp_path / "photos", people=1, yaws=(0, -75, 90))
    dfr.extract(manifest, tmp_path / "store")
    said = cli("export", "textures", tmp_path / "store", "--out", tmp_path / "out", "--size", 96).out
    assert "7 files" in said
    store, extractor = Store(tmp_path / "store"), Extractor(load_pipeline())
    for row, listed in pd.read_csv(tmp_path / "out" / "manifest.csv").iterrows():
        found = extractor.finder.subject(Photo(store.photo(row)), Annotation())
        described = extractor.image(found, found.fit)
        assert np.abs(pixels(tmp_path / "out" / listed["texture"]) - described.texture).mean() < 0.2
        assert (pixels(tmp_path / "out" / listed["mask"]) == described.mask * 255).mean() > 0.999
        shown = dfr.explore(tmp_path / "store").face(row).view
        assert np.median(np.abs(cv2.resize(shown.points, (96, 96)) - described.points)) < 0.2


def test_the_hidden_half_of_a_profile_takes_the_colour_of_skin_and_not_of_the_backdrop(tmp_path):
    dfr.extract(render_people(tmp_path / "photos", people=1, yaws=(-75, 75)), tmp_path / "store")
    for row in range(2):
        view = dfr.explore(tmp_path / "store").face(row).view
        skin, gap = view.texture[view.visibility > 0.8].mean(axis=0), view.filled()[~view.mask].mean(axis=0)
        np.testing.assert_allclose(gap / gap.sum(), skin / skin.sum(), atol=0.04)


def test_crops_are_aligned_at_any_size(rendered, rendered_run, tmp_path):
    store = Store(rendered_run)
    centres = five_point_map(store["landmarks"][0]) @ [[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]] + [0, 0, 0.5]
    photo = Image.open(rendered.parent / store["path"][0])
    expected = photo.transform(
        (112, 112), Image.Transform.AFFINE, centres.ravel().tolist(), Image.Resampling.BILINEAR
    )
    for size in (112, 224):
        _, crop = dfr.export("crops", store, tmp_path / str(size), limit=1, size=size)
        assert np.abs(np.asarray(Image.open(crop).resize((112, 112))).astype(int) - expected).mean() < 3


def test_an_export_resumes_lists_failures_and_overwrites_nothing(photos, tmp_path, caplog):
    (photos / "synthetic-001" / "broken.jpg").write_text("no image")
    store = dfr.extract(photos / "synthetic-001", tmp_path / "store")
    (photos / "synthetic-001" / store["path"].values[1]).write_text("changed")
    written = dfr.export("crops", store, tmp_path / "out")
    assert pd.read_csv(written[0])["crop"].isna().tolist() == [False, True, False, False, False, True]
    assert "has changed" in caplog.text

    first, second = sorted((tmp_path / "out").rglob("*.png"))[:2]
    first.unlink()
    second.write_text("left as it is")
    assert dfr.export("crops", store, tmp_path / "out") == written
    assert pixels(first).shape == (112, 112, 3) and second.read_text() == "left as it is"
    for out in (tmp_path / "out", photos):
        with pytest.raises(DfrError, match="holds something else"):
            dfr.export("crops", store, out, size=64)


def test_an_export_that_cannot_fit_is_refused_before_it_writes(rendered_run, tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(free=2_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(DfrError, match=r"30 faces need about \d\.\d MB.* 2\.0 MB free.*--size"):
        dfr.export("mesh", rendered_run, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(DfrError, match=r"6 faces need about [\d.]+ [kM]B"):
        dfr.export("mean-faces", rendered_run, tmp_path / "out", size=1024)
    assert not (tmp_path / "out").exists()
    assert len(dfr.export("crops", rendered_run, tmp_path / "out")) == 31


def test_each_folder_of_crops_is_one_person(rendered_run, tmp_path):
    listed = pd.read_csv(dfr.export("crops", rendered_run, tmp_path / "out")[0])
    assert listed["crop"].str.split("/").str[0].tolist() == listed["subject"].tolist()
    folders = [each.name for each in (tmp_path / "out").iterdir() if each.is_dir()]
    assert sorted(folders) == sorted(set(listed["subject"]))


def test_any_subjects_get_safe_folders_of_their_own():
    stems = file_stems(pd.Series(["Ann", "ann", "../a", "__/a", "CON", "Zoë", "", "Ann"]))
    folders = [stem.rpartition("/")[0] for stem in stems]
    assert folders == ["Ann", "ann~2", "___a", "___a~2", "CON~2", "Zoë", "", "Ann"]
