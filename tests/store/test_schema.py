import dataclasses
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from store_support import plain
from support import REPOSITORY

import dfr
from dfr.errors import DfrError
from dfr.geometry.shape_model import SHAPE_LENGTH
from dfr.matching.scoring import Part, Patches, Scoring
from dfr.pipeline.face import Face
from dfr.store import schema
from dfr.store.arrays import write_store
from dfr.store.reading import Store

RELEASED = Path(__file__).parent / "released"
SCORING = Scoring(parts=(Part(name="a", patches=2, length=3),))


@pytest.mark.parametrize("version", range(1, schema.FORMAT_VERSION + 1))
def test_a_store_of_every_released_format_opens_matches_and_evaluates(version, tmp_path):
    shutil.unpack_archive(RELEASED / f"format-{version}.zip", tmp_path)
    store = tmp_path / "signatures.zarr"
    expected = json.loads((tmp_path / "expected.json").read_text())
    opened = dfr.open(store)
    assert opened.attrs["format_version"] == version
    assert dfr.check(store).ok
    for name in ("path", "subject", "status"):
        assert opened[name].values.tolist() == plain(store)[name].values.tolist() == expected[name]
    scores = dfr.match(store, out=tmp_path / "m.zarr", dense=True).score
    np.testing.assert_allclose(scores, np.array(expected["score"], float), atol=0.02)
    assert dfr.evaluate(store).metrics["rank1"] == expected["rank1"]


def test_a_newer_format_is_refused(own_run):
    root = own_run / "signatures.zarr/zarr.json"
    root.write_text(root.read_text().replace('"format_version": 1', '"format_version": 99'))
    with pytest.raises(DfrError, match="newer dfr"):
        dfr.open(own_run)


def test_the_schema_holds_a_whole_face_and_is_documented():
    stored = {
        schema.FACE_FIELDS.get(name, name)
        for name, each in schema.FIXED.items()
        if each.role is schema.Role.FACE
    }
    assert stored == {field.name for field in dataclasses.fields(Face)} - {"signature"}
    assert schema.FIXED["shape_coefficients"].blank(1).shape == (1, SHAPE_LENGTH)
    assert set(schema.FIXED) <= set(
        re.findall(r"`(\w+)`", (REPOSITORY / "docs/stores.md").read_text("utf-8"))
    )


@given(
    st.lists(
        st.sampled_from(
            [
                "status",
                "Status",
                "label_status",
                "a/b",
                "a_b",
                "..",
                "zarr.json",
                "signature",
                "é",
                "",
                " ",
                "/",
            ]
        ),
        unique=True,
    )
)
def test_columns_get_distinct_harmless_names(columns):
    names = [name.lower() for name in schema.label_names(columns).values()]
    assert len(set(names)) == len(columns)
    assert all(
        re.fullmatch(r"\w+", name) and name not in schema.FIXED and name[:9] != "signature" for name in names
    )


@pytest.fixture(scope="module")
def from_arrays(tmp_path_factory):
    rng = np.random.default_rng(0)
    vectors, weights = rng.integers(-127, 128, (2500, 2, 3), np.int8), rng.random((2500, 2), np.float32)
    weights[1000:2100] = 0
    table = pd.DataFrame(
        {"subject": [7, None] * 1250, "yaw": rng.random(2500), "take": range(2500)}, dtype=object
    )
    table = table.astype({"yaw": float, "take": int})
    out = tmp_path_factory.mktemp("arrays") / "s.zarr"
    store = write_store(out, table, {"a": Patches(vectors, weights)}, scoring=SCORING)
    return store, np.where(weights.any(axis=1)[:, None, None], vectors, 0)


def test_a_store_from_arrays(from_arrays):
    store, _ = from_arrays
    assert store.counts() == {"ok": 1400, "no_face": 1100}
    assert store.table(["subject", "take"], [2, 1]).values.tolist() == [["7", 2], ["", 1]]
    assert np.isnan(store.read("yaw")).sum() == 1100
    assert Store.of(store.dataset()).state == store.state
    with pytest.raises(DfrError, match="a store already"):
        write_store(store.url, store.table(), store.signatures(), scoring=SCORING)


@settings(max_examples=60)
@given(
    st.one_of(st.slices(2500), st.integers(-2500, 2499), st.lists(st.integers(0, 2499), max_size=5)),
    st.sampled_from([0, slice(None), [1, 0]]),
)
def test_any_indexing_agrees_with_numpy(from_arrays, rows, patches):
    store, vectors = from_arrays
    if isinstance(rows, slice) and not len(vectors[rows]):
        rows = slice(0)  # xarray fails on an empty reversed slice
    np.testing.assert_array_equal(store.dataset().signature_a[rows, patches], vectors[:, patches][rows])
