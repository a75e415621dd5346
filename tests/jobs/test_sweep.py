"""A sweep is an ordinary run: resumed, erased, drawn and exported like any, but marked as a forecast."""

import json
import shutil
import tarfile
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from video_support import frames_of, write_clip

import dfr
from dfr.datasets import photos as photo_files
from dfr.datasets import sweeps
from dfr.execution.choice import Execution
from dfr.jobs.extract.job import Target, extract_stores
from dfr.jobs.extract.plan import Choices
from dfr.store.reading import Store

GRID = {"yaws": [-40, 40], "pitches": 0}


def pixels(crops, masks):
    small = crops[:, 4::8, 4::8].reshape(len(crops), -1).astype(np.float32)
    return small - small.mean(axis=1, keepdims=True)


def flat():
    descriptor = {"method": "python", "function": pixels}
    return {"image": {"method": "five-point"}, "parts": {"pixels": {"descriptor": descriptor}}}


def table_of(run):
    table = Store(run).table()
    return table[table.status != dfr.Status.ERASED]


def extract_views(source, *stores, prune=False, **grid):
    """A sweep without its report, which takes most of the time."""
    choices = Choices(prune=prune, sweep=sweeps.checked_axes(grid))
    extract_stores(source, [Target(store, flat()) for store in stores], choices, Execution.of(1, None))


@pytest.fixture
def ids(rendered, tmp_path):
    """Three people, each with a frontal photo, one at 15° and one at 30°."""
    for person in ("001", "002", "003"):
        (folder := tmp_path / "ids" / f"p{person}").mkdir(parents=True)
        for name, file in {"a": "02_yaw+00", "b": "03_yaw+15", "side": "04_yaw+30"}.items():
            shutil.copy(rendered.parent / f"synthetic-{person}/{file}.jpg", folder / f"{name}.jpg")
    return tmp_path / "ids"


@pytest.fixture(scope="module")
def swept(rendered, tmp_path_factory):
    folder = tmp_path_factory.mktemp("swept") / "run"
    return folder, dfr.sweep(rendered, folder, pipeline=flat(), **GRID, sizes=[48, 96])


def test_the_most_frontal_photo_is_enrolled_and_the_other_frontal_ones_are_turned(swept):
    faces = dfr.open(swept[0])
    assert faces.enrolled.dtype == faces.turned.dtype == bool
    table = table_of(swept[0])
    assert table[table.enrolled].label_yaw.tolist() == [0] * 6
    views = table[table.turned]
    assert len(views) == 6 * 2 * 2 * 2 and (views.status == dfr.Status.OK).all()
    assert set(table.label_yaw[views.turned_from]) == {-15, 15}
    assert (views.subject.to_numpy() == table.subject[views.turned_from].to_numpy()).all()
    assert (views.yaw - views.label_yaw).abs().mean() < 6
    assert (views.face_size / views.label_face_size).between(0.85, 1.15).all()
    assert swept[1].rates("yaw", metrics=["frr"])[["yaw", "trials"]].to_numpy().tolist() == [
        [-40, 24],
        [40, 24],
    ]
    assert {-40, 40} <= set(dfr.explore(swept[0]).poses().pose_counts()["yaw"])


def test_every_result_is_marked_as_a_forecast(swept, tmp_path):
    folder, result = swept
    report = json.loads((folder / "report.json").read_text("utf-8"))
    assert report["forecast"]["views"] == 48 and report["forecast"]["sizes"] == [48, 96]
    assert report["usable_range"]["answer"].startswith("Forecast for faces of 96 pixels")
    assert report["usable_range"]["smaller_faces"][0]["answer"].startswith("Forecast for faces of 48 pixels")
    for kind, out in (("scores", "scores.csv"), ("table", "table.csv")):
        dfr.export(kind, folder, tmp_path / out)
        assert (pd.read_csv(tmp_path / out)["dfr_forecast"] == sweeps.FORECAST).all()
    dfr.export("scores", folder, tmp_path / "bob.txt", format="bob")
    comparison = dfr.evaluate([folder])
    texts = [result, dfr.info(folder), comparison, comparison.to_csv(), comparison.to_latex()]
    texts += [
        file.read_text("utf-8") for file in (folder / "report.html", tmp_path / "bob.txt.selection.txt")
    ]
    texts += [dfr.plot.by_pose(result).layout.title.text, dfr.explore(folder).evaluation()]
    assert all("Forecast from frontal photos turned in 3D" in str(text) for text in texts)


def test_other_work_takes_only_the_real_photos(swept, rendered, tmp_path):
    found = dfr.search(swept[0], rendered.parent / "synthetic-001/02_yaw+00.jpg", pipeline=flat(), top_k=99)
    dfr.export("manifest", swept[0], tmp_path / "real.csv")
    for paths in (found.matches["path"], pd.read_csv(tmp_path / "real.csv")["path"]):
        assert len(paths) == 30 and not paths.str.contains("#").any()
    with pytest.raises(dfr.UsageError, match="not turned"):
        dfr.evaluate(swept[0], "all-pairs")
    real = dfr.evaluate(swept[0], "frontal-gallery", where="not turned")
    assert real.curve.mated == 24 and "Forecast" not in str(real)


def test_a_views_picture_is_the_one_that_the_network_saw(swept, tmp_path):
    dfr.export("crops", swept[0], tmp_path / "crops", where="turned", limit=3)
    listed, store = pd.read_csv(tmp_path / "crops/manifest.csv").dropna(subset="crop"), Store(swept[0])
    crops = np.array([Image.open(tmp_path / "crops" / file) for file in listed["crop"]])
    rows = np.flatnonzero(store.read("turned"))[:3]
    for ours, stored in zip(pixels(crops, None), store.read("signature_pixels", rows)[:, 0], strict=True):
        assert np.corrcoef(ours, stored)[0, 1] > 0.99
    assert "data:image" in dfr.explore(swept[0]).face(int(rows[0]))._repr_html_()


def test_a_sweep_resumes_and_follows_its_photos_and_its_grid(ids, tmp_path, extracted):
    def again(**options):
        extracted.clear()
        extract_views(ids, out, **options)
        return len(extracted)

    out = tmp_path / "out"
    assert again(**GRID) == 9 + 6
    attrs = Store(out).attrs
    assert again() == 0
    dfr.extract(ids, out, pipeline=flat())
    assert Store(out).attrs == attrs and not extracted

    assert again(yaws=[40, 60]) == 3
    (ids / "p001/b.jpg").rename(ids / "p001/c.jpg")
    Image.open(ids / "p002/b.jpg").save(ids / "p002/b.jpg", quality=70)
    (ids / "p003/b.jpg").unlink()
    assert again(prune=True) == 1 + 2
    expected = [f"{file}#yaw={yaw}&pitch=0" for file in ("p001/c.jpg", "p002/b.jpg") for yaw in (40, 60)]
    assert sorted(table_of(out).query("turned").path) == expected
    assert not dfr.check(out).problems


def test_forgetting_a_photo_takes_its_views_for_good(ids, tmp_path):
    extract_views(ids, out := tmp_path / "out", **GRID)
    dfr.export("crops", out, crops := tmp_path / "crops")
    assert len(dfr.forget(out, path="p001/b.jpg").rows) == 3
    assert len(dfr.forget(out, subject="p002").rows) == 5
    assert len(list(crops.glob("*/*.png"))) == len(pd.read_csv(crops / "manifest.csv")) == 2 + 5
    extract_views(ids, out)
    assert set(table_of(out).query("turned").subject) == {"p003"} and len(table_of(out)) == 2 + 5


def test_forgetting_a_photo_takes_the_views_that_are_not_drawn_yet(ids, tmp_path, monkeypatch):
    monkeypatch.setattr(sweeps, "portrait_of", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        extract_views(ids, out := tmp_path / "out", **GRID)
    assert table_of(out).query("turned").status.tolist() == [dfr.Status.PENDING] * 6
    assert len(dfr.forget(out, where="path == 'p001/b.jpg'").rows) == 3


def test_the_frames_of_a_clip_are_turned_and_erased_with_it(rendered, ids, tmp_path, extracted):
    (ids / "p001/b.jpg").unlink()
    write_clip(ids / "p001/turn.mp4", frames_of(rendered.parent, 1)[3:])
    extract_views(ids, out := tmp_path / "out", **GRID)
    views = table_of(out).query("turned and subject == 'p001'")
    assert views.path.str.fullmatch(r"p001/turn\.mp4#t=[\d.]+&yaw=-?40&pitch=0").all() and len(views) == 2
    assert (views.yaw - views.label_yaw).abs().max() < 10
    extracted.clear()
    extract_views(ids, out)
    assert not extracted
    dfr.forget(out, path="p001/turn.mp4")
    assert not table_of(out).path.str.contains("mp4").any()


def test_several_pipelines_sweep_the_members_of_a_shard(ids, tmp_path):
    with tarfile.open(tmp_path / "ids.tar", "w") as shard:
        for file in sorted(ids.glob("*/*.jpg")):
            (label := file.with_suffix(".cls")).write_text(file.parent.name)
            for each in (file, label):
                shard.add(each, f"{file.parent.name}_{each.name}")
    stores = tmp_path / "first", tmp_path / "second"
    for _ in range(2):
        extract_views(tmp_path / "ids.tar", *stores, **GRID)
        assert [Store(store).counts() for store in stores] == [{"ok": 15}] * 2
    both = dfr.evaluate(list(stores))
    assert both.first.protocol == "sweep" and both.first.curve.mated == 6


def test_a_photo_is_never_compared_with_itself(ids, tmp_path):
    shutil.copy(ids / "p001/a.jpg", ids / "p001/b.jpg")
    photo = Image.open(ids / "p002/a.jpg")
    photo.resize((photo.width * 4 // 5, photo.height * 4 // 5)).save(ids / "p002/b.jpg", quality=80)
    Image.open(ids / "p003/a.jpg").save(ids / "p003/b.jpg", quality=60)
    with pytest.raises(dfr.DfrError, match="second frontal photo"):
        dfr.sweep(ids, tmp_path / "out", pipeline=flat(), **GRID)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([], "undoes the rendering"),
        (["--yaws=-120,0"], "yaws from -90 to 90"),
        (["--sizes", "nan"], "sizes from 8 to 128"),
        (["--where", "quality > 0.5"], "dfr evaluate --where"),
    ],
)
def test_a_refusal_gives_its_reason_and_leaves_nothing(cli, rendered, tmp_path, arguments, reason):
    assert reason in cli("sweep", rendered, "--out", tmp_path / "out", *arguments, status=2).err
    assert not (tmp_path / "out").exists()


def test_a_run_of_real_photos_does_not_become_a_sweep(rendered, own_run):
    with pytest.raises(dfr.DfrError, match="holds a run of real photos"):
        dfr.sweep(rendered, own_run)


@given(
    st.sampled_from(["a/1.jpg", "a#1/b&c.png", "walk.mp4#t=1.240"]),
    st.floats(-90, 90),
    st.floats(-60, 60),
    st.lists(st.floats(8, 128), max_size=1),
)
def test_a_views_path_names_its_photo_and_its_angles(path, yaw, pitch, sizes):
    (view,) = sweeps.Grid(**sweeps.checked_axes({"yaws": yaw, "pitches": pitch, "sizes": sizes})).views()
    named = photo_files.view_path(path, *view)
    assert photo_files.unturned(named) == path and photo_files.file_of(named) == photo_files.file_of(path)
    fields = photo_files.fragment_of(named)
    np.testing.assert_array_equal([fields["yaw"], fields["pitch"], fields.get("size", np.nan)], view)
