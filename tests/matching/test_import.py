import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dfr
from dfr.errors import DfrError
from dfr.status import Status
from dfr.store.reading import Store

VECTORS = np.array([[3, 4], [np.nan, np.nan], [4, 3], [0, 0], [-6, -8]])


@pytest.fixture
def inputs(tmp_path):
    np.save(tmp_path / "mine.npy", VECTORS)
    rows = "".join(f"{name}.jpg;{name[0]};{name[1]}5;ok\n" for name in ("a1", "a2", "b1", "b2", "c1"))
    (tmp_path / "list.csv").write_text(f"Path;Subject;yaw;status\n{rows}")
    return tmp_path / "mine.npy", "--manifest", tmp_path / "list.csv"


def test_vectors_become_a_store_that_matches_by_cosine(inputs, tmp_path, cli):
    assert "5 images, of which 2 have no vector" in cli("import", *inputs, "--out", tmp_path / "store").out
    store = dfr.open(tmp_path / "store")
    assert (store["status"] == Status.OK).values.tolist() == [True, False, True, False, True]
    assert store["label_yaw"].values.tolist() == [15, 25, 15, 25, 15] and store["yaw"].isnull().all()
    assert store["label_status"][0] == "ok"
    scores = dfr.match(store, out=tmp_path / "scores", dense=True)["score"]
    assert_allclose(scores[0], [np.nan, np.nan, 0.96, np.nan, -1], atol=1e-6)
    assert "is a store already" in cli("import", *inputs, "--out", tmp_path / "store", status=1).err
    assert "imported vectors" in cli("search", tmp_path / "store", "a1.jpg", status=1).err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (VECTORS[:4], "4 vectors for 5 images"),
        (VECTORS.T, "2 vectors for 5 images"),
        (VECTORS[:, 0], "one row of numbers per image"),
        (VECTORS.astype(str), "one row of numbers per image"),
        (VECTORS.astype(object), "not one array of numbers"),
        (b"3,4\n", "not one array of numbers"),
    ],
)
def test_wrong_vectors_are_refused_before_anything_is_written(inputs, tmp_path, cli, content, message):
    inputs[0].write_bytes(content) if isinstance(content, bytes) else np.save(inputs[0], content)
    assert message in cli("import", *inputs, "--out", tmp_path / "store", status=1).err
    assert not (tmp_path / "store").exists()


def test_only_imports_of_one_name_can_be_matched(tmp_path):
    manifest = pd.DataFrame({"path": list("abcde")})
    first, same, other = (
        dfr.from_embeddings(VECTORS, manifest, out=tmp_path / str(number), name=name, limit=3)
        for number, name in enumerate(["mine", "mine", "theirs"])
    )
    assert dfr.match(first, same, out=tmp_path / "result", top_k=1)["index"].values.tolist() == [
        [0],
        [-1],
        [2],
    ]
    with pytest.raises(DfrError, match="same --name"):
        dfr.match(first, other, out=tmp_path / "mixed")


def test_poses_and_labels_are_joined_by_path(rendered, rendered_run, tmp_path):
    known = Store(rendered_run)
    paths = [known["path"][7], "elsewhere.jpg", str(rendered.parent / known["path"][2])]
    manifest = pd.DataFrame({"path": paths})
    dfr.from_embeddings(np.eye(3), manifest, out=tmp_path / "store", poses=rendered_run)
    store = Store(tmp_path / "store")
    assert_array_equal(store["yaw"], [known["yaw"][7], np.nan, known["yaw"][2]])
    assert store["subject"].tolist() == [known["subject"][7], "", known["subject"][2]]
    assert store.photo(2) == known.photo(2)
    with pytest.raises(DfrError, match="No path of the manifest"):
        dfr.from_embeddings(np.eye(1), manifest[1:2], out=tmp_path / "none", poses=rendered_run)


def test_a_stores_own_vectors_give_the_same_report(rendered, rendered_run, tmp_path):
    known = Store(rendered_run)
    ((vectors, _),) = known.signatures().values()
    dfr.from_embeddings(vectors, rendered, out=tmp_path / "again", poses=rendered_run, same_pipeline=True)
    imported, own = (
        dfr.evaluate(store).to_dict() | {"state": ""} for store in (tmp_path / "again", rendered_run)
    )
    assert imported == own


@pytest.mark.parametrize("shape", [(6, 16, 1), (6, 1, 16), (6, 16, 1, 1)])
@pytest.mark.parametrize(("scale", "dtype"), [(1, "f4"), (1e-25, "f4"), (1e30, "f4"), (1e-200, "f8")])
def test_spare_axes_and_scale_leave_plain_cosines(tmp_path, shape, scale, dtype):
    vectors = np.random.default_rng(0).normal(size=(6, 16))
    manifest = pd.DataFrame({"path": list("abcdef")})
    dfr.from_embeddings((scale * vectors).astype(dtype).reshape(shape), manifest, out=tmp_path / "s")
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    scores = dfr.match(tmp_path / "s", out=tmp_path / "m", dense=True).score.values
    np.testing.assert_allclose(scores[0, 1:], (unit @ unit.T)[0, 1:], atol=1e-5)
