"""The shipped bounds, on real photos that one threshold got wrong."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter
from support import dataset

import dfr
from dfr.jobs.match.plan import read_signatures
from dfr.jobs.strangers import conditions_of
from dfr.matching.tiles import score_tile
from dfr.matching.verdicts import Conditions, kind_of_pair
from dfr.pipeline.bounds import saved_bounds
from dfr.store.reading import Store

CHANGES = {
    "none": lambda photo: photo,
    "blurred": lambda photo: photo.filter(ImageFilter.GaussianBlur(4)),
    "tiny": lambda photo: photo.resize((50, 50), Image.Resampling.LANCZOS),
    "dark": lambda photo: photo.point(lambda level: level // 12),
}


@pytest.mark.parametrize("change", CHANGES)
def test_strangers_of_one_group_and_studio_are_not_the_same_nor_mates_different(change, tmp_path):
    listed = pd.read_csv(dataset("london") / "manifest.csv", dtype=str)
    for path in listed.query("ethnicity == 'black' and view == 'front'").path:
        (file := tmp_path / "photos" / path).parent.mkdir(parents=True, exist_ok=True)
        CHANGES[change](Image.open(dataset("london") / path)).save(file, quality=95)
    dfr.extract(tmp_path / "photos", tmp_path / "store", workers=1)
    store = Store(tmp_path / "store")
    rows = np.arange(store.size)
    faces, (yaw, quality) = read_signatures(store, rows), conditions_of(store, rows)
    kinds = kind_of_pair(Conditions(yaw[:, None], quality[:, None]), Conditions(yaw, quality))
    matches = saved_bounds(store.scoring).matches(score_tile(store.scoring, faces, faces), kinds)
    mated = store["subject"][:, None] == store["subject"]
    assert True not in matches[~mated] and False not in matches[mated]
    assert change != "none" or matches[mated].all()
