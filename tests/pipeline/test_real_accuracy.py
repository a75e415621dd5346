"""Floors on real photos, which catch a broken stage. The measured figures are in docs/results.md."""

import numpy as np
import pytest
from support import dataset

import dfr


def test_pointing04_is_recognised_and_posed_out_to_profile(tmp_path):
    chosen = "tilt == 0 and (series == 2 or pan == 0)"
    dfr.extract(dataset("pointing04"), tmp_path / "store.zarr", where=chosen)
    store = dfr.open(tmp_path / "store.zarr")
    assert float(np.abs(store.yaw - store.label_yaw).mean(skipna=False)) < 9
    assert dfr.evaluate(tmp_path / "store.zarr").metrics["rank1"] > 0.9


@pytest.mark.parametrize(("pipeline", "floor"), [("default", 0.85), ("label-free", 0.65)])
def test_cfp_profiles_find_their_frontal_photos(pipeline, floor, tmp_path):
    dfr.extract(dataset("cfp"), tmp_path / "store.zarr", pipeline=pipeline, limit=140)
    store = dfr.open(tmp_path / "store.zarr")
    assert (np.abs(store.yaw[store.view == "profile"]) > 60).mean() > 0.75
    assert dfr.evaluate(tmp_path / "store.zarr", "frontal-gallery").metrics["rank1"] > floor
