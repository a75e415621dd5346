"""Floors on real photos, which catch a broken stage. The measured figures are in docs/results.md."""

import numpy as np
import pytest
from dfr_pipelines.rendered_tables import as_photo
from PIL import Image
from support import dataset

import dfr
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.loading import load_pipeline


def test_pointing04_is_recognised_and_posed_out_to_profile(tmp_path):
    chosen = "tilt == 0 and (series == 2 or pan == 0)"
    dfr.extract(dataset("pointing04"), tmp_path / "store.zarr", where=chosen)
    store = dfr.open(tmp_path / "store.zarr")
    # The labels overstate the head's turn, so they vouch only for its order.
    assert np.corrcoef(store.yaw, store.label_yaw)[0, 1] > 0.97
    assert dfr.evaluate(tmp_path / "store.zarr").metrics["rank1"] > 0.9


@pytest.mark.parametrize(("pipeline", "floor"), [("default", 0.85), ("label-free", 0.65)])
def test_cfp_profiles_find_their_frontal_photos(pipeline, floor, tmp_path):
    dfr.extract(dataset("cfp"), tmp_path / "store.zarr", pipeline=pipeline, limit=140)
    store = dfr.open(tmp_path / "store.zarr")
    assert (np.abs(store.yaw[store.view == "profile"]) > 60).mean() > 0.75
    assert dfr.evaluate(tmp_path / "store.zarr", "frontal-gallery").metrics["rank1"] > floor


def test_a_clear_bystander_does_not_replace_a_large_central_profile():
    images, extractor = dataset("cfp") / "Data" / "Images", Extractor(load_pipeline())
    for file in sorted(images.glob("*/profile/01.jpg"))[:20]:
        scene = Image.new("RGB", (1200, 800), "grey")
        scene.paste(Image.open(file).resize((400, 420)), (400, 190))
        scene.paste(Image.open(images / "002/frontal/01.jpg").resize((120, 140)), (40, 40))
        assert extractor.extract(as_photo(np.asarray(scene))).box[0] > 300, file
