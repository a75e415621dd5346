"""Verbs compute on the Dataset that they are given, and what they write is never taken for its store's."""

import json
import pickle
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from evaluation_support import SCORING, make_store, people_table
from hypothesis import given, settings
from hypothesis import strategies as st

import dfr
from dfr import DfrError, Status
from dfr.matching.scoring import Part, Patches, Scoring
from dfr.store.arrays import write_store
from dfr.store.identity import identities, same_photos
from dfr.store.reading import Store

TABLE = people_table(people=8, repeats=1)
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")  # from to_zarr
FACELESS = [3, 17]
PAIRS = pd.DataFrame(
    {"first": range(39), "second": range(1, 40), "same": np.arange(1, 40) % 5 > 0, "fold": 1}
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("views") / "signatures.zarr", TABLE, faceless=FACELESS).url


@pytest.fixture
def run(store, tmp_path):
    return shutil.copytree(store, tmp_path / "run" / "signatures.zarr").parent


def metrics(store, *protocol, **options):
    return dfr.evaluate(store, *protocol, **options).to_dict()["metrics"]


def shuffled(faces):
    return faces.assign(subject=("image", np.random.default_rng(0).permutation(faces.subject.values)))


def test_new_labels_give_the_figures_of_a_store_that_has_them(store, tmp_path):
    plain, faces = Store(store), shuffled(dfr.open(store))
    table = plain.table().assign(subject=faces.subject.values)
    relabelled = write_store(tmp_path / "other.zarr", table, plain.signatures(), scoring=SCORING)
    assert metrics(faces) == metrics(relabelled) != metrics(store)
    assert dfr.evaluate(faces).selection.text == "From a Dataset that has its own subject."


@pytest.mark.parametrize(
    "values", [["a", "b"], [True, False], [1.5, 2], pd.Categorical(["a", "b"]), ["a", None]]
)
def test_rates_by_an_assigned_column(store, values):
    faces = dfr.open(store).assign(g=("image", pd.Series(values).take([0, 1] * 20).values))
    assert dfr.evaluate(faces, by="g").rates("g")["g"].nunique() == 2


@pytest.mark.parametrize(
    "subset",
    [
        lambda faces: faces.sel(image=faces.label_yaw >= 0),
        lambda faces: faces.where(faces.label_yaw >= 0, drop=True),
        lambda faces: faces.where(faces.label_yaw >= 0),
        lambda faces: faces.sortby("yaw").query(image="label_yaw >= 0").chunk(),
        lambda faces: dfr.open(faces, where="label_yaw >= 0"),
    ],
)
def test_a_subset_gives_the_figures_of_a_condition_also_when_saved(store, subset, tmp_path):
    expected, faces = metrics(store, where="label_yaw >= 0"), subset(dfr.open(store))
    result = dfr.evaluate(faces)
    assert result.to_dict()["metrics"] == expected
    assert "holds 24 of the store's 40 images" in result.selection.text
    assert "its own" not in result.selection.text.replace("its own order", "")
    faces.to_zarr(tmp_path / "saved.zarr")
    assert metrics(tmp_path / "saved.zarr") == metrics(xr.open_zarr(tmp_path / "saved.zarr")) == expected


def test_where_may_round_the_etags_of_real_files(tmp_path):
    etags = np.random.default_rng(0).integers(2**60, 2**62, len(TABLE))
    store = make_store(
        tmp_path / "s.zarr", TABLE.assign(**dict.fromkeys(["file_stamp", "hint_stamp"], etags))
    )
    faces = store.dataset()
    assert (store.read("hint_stamp") == etags).all()
    subset = faces.where(faces.label_yaw >= 0, drop=True)
    assert metrics(subset) == metrics(faces, where="label_yaw >= 0")
    subset.to_zarr(tmp_path / "saved.zarr")
    found = same_photos(identities(Store.of(tmp_path / "saved.zarr")), identities(store))
    assert (found[subset.image] == subset.image).all()


def test_an_unchanged_dataset_is_its_store(store):
    for faces in (dfr.open(store), dfr.open(store).load(), dfr.open(store).chunk(), xr.open_zarr(store)):
        assert type(Store.of(faces)) is Store


def test_a_view_reads_no_signature_that_it_left_alone_and_travels_without_them(store, monkeypatch):
    faces, read, fetch = shuffled(dfr.open(store)).isel(image=[9, 2, 30]), [], Store._fetch
    monkeypatch.setattr(
        Store, "_fetch", lambda self, name, rows: read.append(name) or fetch(self, name, rows)
    )
    view = Store.of(faces)
    assert set(read) <= {"status", "subject"}
    copy = pickle.loads(pickle.dumps(view))
    assert copy.state == view.state != Store(store).state
    xr.testing.assert_equal(copy.dataset(), faces)


@settings(max_examples=15)
@given(st.lists(st.integers(0, 39), min_size=2, unique=True), st.sampled_from(["yaw", "signature_face"]))
def test_a_view_holds_what_its_dataset_does(store, rows, name):
    faces = dfr.open(store).isel(image=[row for row in rows if row not in FACELESS] or [0])
    faces[name] = faces[name].variable[::-1]  # still lazy, but of other rows
    view = Store.of(faces)
    xr.testing.assert_equal(view.dataset(), faces)


def test_a_change_in_place_counts(store):
    faces = dfr.open(store)
    faces["signature_face"][0] = 1
    faces["status"].values[1] = Status.NO_FACE
    view = Store.of(faces)
    assert view.difference == "From a Dataset that has its own signature_face, status."
    assert (view.read("signature_face", [0]) == 1).all()
    assert not view.read("signature_face", [1]).any()


def test_int8_vectors_may_become_floats(tmp_path):
    vectors = np.random.default_rng(0).integers(-127, 128, (40, 2, 3), np.int8)
    scoring = Scoring(parts=(Part(name="a", patches=2, length=3),))
    patches = {"a": Patches(vectors, np.ones((40, 2), np.float32))}
    faces = write_store(tmp_path / "s.zarr", TABLE, patches, scoring=scoring).dataset()
    plain = dfr.similarity(faces).values
    np.testing.assert_allclose(
        dfr.similarity(faces.assign(signature_a=faces.signature_a / -1000), faces), -plain, atol=1e-6
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda faces: faces.isel(image=[1, 1, 2]), "row 1 more than once"),
        (lambda faces: faces.isel(image=[5, 6]).assign_coords(image=[0, 1]), "`path` .* is not that of"),
        (lambda faces: faces.isel(image=[5, 6]).drop_vars("image"), "`path` .* is not that of"),
        (lambda faces: faces.assign_coords(image=faces.path.values), "row numbers"),
        (lambda faces: faces.isel(image=[]), "no images"),
        (lambda faces: faces[["subject", "yaw"]], "no `status`"),
        (lambda faces: faces.drop_vars("signature_face"), "no `signature_face`"),
        (lambda faces: faces.isel(value_face=slice(4)), "from_embeddings"),
        (lambda faces: faces.assign(signature_face=faces.signature_face * np.nan), "NaN"),
        (lambda faces: faces.assign(status=faces.status + 50), "dfr.Status"),
        (lambda faces: faces.assign(yaw=faces.subject), "must hold numbers"),
        (lambda faces: xr.Dataset(faces.data_vars), "which store"),
        (lambda faces: faces.yaw, "not a value of type DataArray"),
    ],
)
def test_what_cannot_be_honoured_is_refused(store, change, message):
    with pytest.raises(DfrError, match=message):
        dfr.evaluate(change(dfr.open(store)))


def test_order_decides_a_limit_and_the_lines_of_results(store, tmp_path):
    faces = dfr.open(store).isel(image=slice(None, None, -1))
    assert dfr.evaluate(faces, limit=15).selection.rows.tolist() == list(range(25, 40))
    found, plain = (dfr.match(each, out=tmp_path / name) for name, each in (("a", faces), ("b", store)))
    assert found.probe.values.tolist() == faces.image.values.tolist()
    xr.testing.assert_allclose(found.sortby("probe"), plain)
    audits = [dfr.audit(each, out=tmp_path / name) for name, each in (("c", faces), ("d", store))]
    pd.testing.assert_frame_equal(audits[0].people, audits[1].people)
    assert len(dfr.open_audit(tmp_path / "c").people) == 8
    imported = dfr.from_embeddings(faces.isel(image=slice(6)), out=tmp_path / "e")
    np.testing.assert_array_equal(imported.signature_face, faces.signature_face[:6])


def test_lists_of_pairs_keep_their_meaning(tmp_path):
    whole = make_store(tmp_path / "s.zarr", TABLE, pairs={"lfw": PAIRS}, layout="lfw")
    expected = metrics(whole, where="subject != p01")
    faces = dfr.open(whole.url, where="subject != p01")
    listed = pd.DataFrame({side: TABLE.path[PAIRS[side]].values for side in ("first", "second")})
    listed.to_csv(tmp_path / "pairs.csv", index=False)
    faces.to_zarr(tmp_path / "saved.zarr")
    assert (
        metrics(faces)
        == metrics(faces, tmp_path / "pairs.csv")
        == metrics(tmp_path / "saved.zarr")
        == expected
    )
    shutil.rmtree(whole.url)
    with pytest.raises(DfrError, match="did not save the pairs of lfw"):
        dfr.evaluate(tmp_path / "saved.zarr")
    assert metrics(tmp_path / "saved.zarr", "all-pairs")


def test_results_of_a_view_are_not_the_runs(run, tmp_path):
    faces = shuffled(dfr.open(run))
    for write in (lambda: dfr.evaluate(faces, out=run), lambda: dfr.match(faces, out=run / "matches.zarr")):
        with pytest.raises(DfrError, match="results of the run itself"):
            write()
    assert dfr.info(run).facts["matches"] is None
    found = dfr.match(faces, out=tmp_path / "m.zarr")
    assert found.probe_subject.values.tolist() == faces.subject.values.tolist()
    assert "probe_subject" not in dfr.open_matches(tmp_path / "m.zarr").coords
    dfr.export("scores", tmp_path / "m.zarr", tmp_path / "m.csv")
    assert not pd.read_csv(tmp_path / "m.csv").filter(like="subject").size
    with pytest.raises(DfrError, match="its own subject"):
        dfr.rescore(tmp_path / "m.zarr")
    assert dfr.match(run, out=tmp_path / "m.zarr").attrs["probe"]["state"] == Store(run).state


def test_forget_reaches_what_a_view_and_a_saved_dataset_made(run, tmp_path):
    faces = dfr.open(run).isel(image=slice(20, None)).assign(g=("image", ["x", "y"] * 10)).load()
    faces.to_zarr(saved := tmp_path / "elsewhere" / "saved.zarr")
    for name, each in (("view", faces), ("saved", saved)):
        dfr.evaluate(each, by="subject", out=tmp_path / name)
        dfr.match(each, out=tmp_path / f"{name}.zarr")
    dfr.forget(run, subject="p05")
    for file in tmp_path.rglob("*"):
        assert not file.is_file() or not re.search(rb'[">]p05', file.read_bytes()), file
    assert not (tmp_path / "view" / "report.json").exists()
    assert json.loads((tmp_path / "saved" / "report.json").read_text())["images"] == 15
    for name in ("view", "saved"):
        assert not np.isin(xr.open_zarr(tmp_path / f"{name}.zarr")["index"], range(25, 30)).any()
    assert set(xr.open_zarr(saved).subject.values) == {"p04", "", "p06", "p07"}
    assert not xr.open_zarr(saved).signature_face.sel(image=range(25, 30)).fillna(0).any()
    with pytest.raises(DfrError, match="Open it again"):
        dfr.evaluate(faces)


def test_a_saved_dataset_stands_alone(run, tmp_path):
    faces = shuffled(dfr.open(run)).isel(image=[30, 4, 17, *range(5, 15)]).load()
    expected = metrics(faces)
    faces.to_zarr(saved := tmp_path / "saved.zarr")
    shutil.rmtree(run)
    xr.testing.assert_equal(opened := dfr.open(saved), faces)
    assert metrics(saved) == metrics(opened) == expected
    assert dfr.info(saved).facts["statuses"] == {"ok": 12, "no_face": 1}
    assert dfr.match(saved, out=tmp_path / "m.zarr").sizes["probe"] == 13
    with pytest.raises(DfrError, match="xarray saved"):
        dfr.check(saved)
    assert dfr.from_embeddings(saved, out=tmp_path / "store.zarr").sizes["image"] == 13
    assert dfr.check(tmp_path / "store.zarr").ok
