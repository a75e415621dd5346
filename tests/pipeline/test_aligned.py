"""Crops that are aligned already, loose or in packs and RecordIO, and IJB's photos with five points."""

import pickle

import cv2
import numpy as np
import pytest
from benchmark_support import aligned_crop, ijb_folder, png, write_recordio
from onnx_support import network, pooled_vectors
from skimage.transform import estimate_transform

import dfr
from dfr.datasets import recordio
from dfr.errors import DfrError, UsageError
from dfr.faces.decode import Photo
from dfr.features.embedding import five_points
from dfr.pipeline.given_crops import GivenCrop
from dfr.store.reading import Store

pytestmark = pytest.mark.usefixtures("no_estimate")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return network(tmp_path_factory.mktemp("model") / "net.onnx")


@pytest.fixture(scope="module")
def faces(rendered, rendered_run):
    """The files and landmarks of two people's three most frontal photos, and their yaws."""
    store = dfr.open(rendered_run)
    table = store[["path", "subject", "yaw"]].to_dataframe().reset_index(drop=True)
    rows = table.iloc[table.yaw.abs().argsort()].groupby("subject").head(3).sort_values("path")[:6]
    return (
        [rendered.parent / path for path in rows.path],
        store.landmarks.values[rows.index],
        rows.yaw.to_numpy(),
    )


@pytest.fixture(scope="module")
def crops(faces):
    """The last shows no face."""
    noise = np.random.default_rng(0).integers(0, 256, (112, 112, 3), np.uint8)
    return np.array([*map(aligned_crop, *faces[:2], strict=True), noise])


def assert_embedded(store, crops, flip=False):
    pixels = crops / 127.5 - 1
    expected = pooled_vectors(pixels) + flip * pooled_vectors(pixels[:, :, ::-1])
    np.testing.assert_allclose(store.signature_embedding[:, 0], expected, atol=1e-3)


def test_a_folder_of_crops_is_pointed_out_and_then_taken_as_it_is(crops, faces, model, tmp_path, cli, caplog):
    for place, crop in enumerate(crops):
        (tmp_path / f"{place}.png").write_bytes(png(crop))
    command = "extract", tmp_path, "--out", tmp_path / "store.zarr"
    cli(*command, "--model", model, "--flip")
    assert "look like aligned crops" in caplog.text
    caplog.clear()
    for options in (["--aligned"], []):
        cli(*command, *options)
        assert_embedded(store := dfr.open(tmp_path / "store.zarr"), crops, flip=True)
    assert "look like" not in caplog.text
    np.testing.assert_allclose(store.yaw, [*faces[2], np.nan], atol=8)
    assert (store.status == 1).all()
    cli(*command, "--no-aligned")
    assert dfr.open(tmp_path / "store.zarr").status[-1] != 1
    with pytest.raises(DfrError, match="arcface with --flip"):  # the model is named again, without --flip
        dfr.extract([], tmp_path / "store.zarr", model=model)


def test_crops_stay_as_they_are_in_exports_views_and_queries(crops, model, tmp_path):
    pack = tmp_path / "a.bin"
    pack.write_bytes(pickle.dumps((list(map(png, crops[:6])), [True, False, True])))
    store = dfr.extract(pack, tmp_path / "s.zarr", model=model)
    files = dfr.export("crops", store, tmp_path / "crops")[1:]
    np.testing.assert_equal([cv2.imread(file)[..., ::-1] for file in files], list(crops[:6]))
    np.testing.assert_equal(dfr.explore(store).face(1).flat.texture, cv2.resize(crops[1], (240, 240)))
    assert dfr.search(store, crops[2], aligned=True).matches.score[0] == pytest.approx(1, abs=1e-5)
    compared = dfr.compare(crops[0], crops[3], model=model, threshold=0.5, aligned=True)
    assert compared.score == pytest.approx(float(dfr.similarity(store)[0, 3]), abs=1e-5)
    with pytest.raises(DfrError, match=r"no.face"):
        dfr.search(store, crops[6], aligned=True)


def test_whole_photos_are_not_taken_for_crops(rendered, tmp_path, caplog):
    dfr.extract(rendered, tmp_path / "store.zarr", limit=6)
    assert "look like" not in caplog.text


def test_packs_share_a_store_and_each_image_is_embedded_once(crops, model, tmp_path, extracted):
    images = list(map(png, crops))
    packs = {"a.bin": [0, 1, 0, 2, 3, 3], "b c.bin": [4, 5, 6, 4]}
    for protocol, (name, listed) in enumerate(packs.items(), 2):
        pack = [images[each] for each in listed], [True, False, True][: len(listed) // 2]
        (tmp_path / name).write_bytes(pickle.dumps(pack, protocol))
    assert_embedded(dfr.extract([tmp_path / name for name in packs], tmp_path / "s.zarr", model=model), crops)
    dfr.extract([], tmp_path / "s.zarr")
    assert len(extracted) == len(crops)
    store = Store(tmp_path / "s.zarr")
    assert store.pairs("a.bin").to_numpy(int).tolist() == [[0, 1, 1, 1], [0, 2, 0, 2], [3, 3, 1, 3]]
    assert store.pairs("b_c.bin").to_numpy(int).tolist() == [[4, 5, 1, 1], [6, 4, 0, 2]]
    assert [store.photo(row) for row in (0, 6)] == [images[0], images[6]]
    (tmp_path / "other").mkdir()
    (tmp_path / "b c.bin").rename(tmp_path / "other/a.bin")
    with pytest.raises(UsageError, match="must differ"):
        dfr.extract([tmp_path / "a.bin", tmp_path / "other/a.bin"], tmp_path / "t.zarr")


def test_recordio_gives_a_row_per_image_part_by_part(crops, model, tmp_path, monkeypatch, extracted):
    monkeypatch.setattr(recordio, "KEYS_PER_PART", 2)
    file = write_recordio(tmp_path / "train.rec", list(map(png, crops)), [0, 0, 0, 1, 1, 1, 2])
    assert dfr.extract(file, tmp_path / "s.zarr", model=model, limit=2).sizes["image"] == 2
    for _ in range(2):
        assert_embedded(store := dfr.extract(file, tmp_path / "s.zarr"), crops)
    assert store.subject.values.tolist() == list("0001112")
    assert len(extracted) == len(crops)


def test_ijbs_photos_are_cropped_by_their_five_points_as_insightface_does(faces, model, tmp_path):
    files, landmarks, yaws = faces
    points = np.array([five_points(each) for each in landmarks], float) + np.array([3, -2])
    folder = ijb_folder(tmp_path, [file.read_bytes() for file in files], points.reshape(6, 10))
    store = dfr.extract(folder, tmp_path / "s.zarr", model=model)
    template = [
        (38.2946, 51.6963),
        (73.5318, 51.5014),
        (56.0252, 71.7366),
        (41.5493, 92.3655),
        (70.7299, 92.2041),
    ]
    maps = [estimate_transform("similarity", five, np.array(template)).params[:2] for five in points]
    crops = [
        cv2.warpAffine(cv2.imread(str(file)), to, (112, 112)) for file, to in zip(files, maps, strict=True)
    ]
    assert_embedded(store, np.array(crops)[..., ::-1])
    np.testing.assert_allclose(store.yaw, yaws, atol=5)
    assert Store(tmp_path / "s.zarr").pairs("ijb")["second"].tolist() == [2, 2, 5, 5]


def test_the_black_padding_of_a_crop_is_no_part_of_the_face():
    pixels = np.full((112, 112, 3), 150, np.uint8)
    pixels[:, 80:], pixels[:30, 20:50] = 4, 0  # padding, and hair
    points = np.float32([[[100, 50], [30, 10], [60, 60], [0, 111]]])
    for gain in (1, 0.1):
        given = GivenCrop(Photo(png((pixels * gain).astype(np.uint8))))
        assert given.shown_at(points).tolist() == [[0, 1, 1, 1]]
