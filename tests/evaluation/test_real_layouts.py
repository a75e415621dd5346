"""The protocols on the datasets' real names and lists. Random signatures stand in for extraction."""

import numpy as np
import pandas as pd
import pytest
from evaluation_support import make_store
from support import dataset

import dfr
from dfr.datasets.pair_lists import read_cfp_pairs, read_lfw_pairs
from dfr.datasets.sources import read_source


def store_of(folder, path):
    source = read_source(folder)
    return make_store(path, source.table, layout=source.layout), source.table


def test_pointing04_has_a_gallery_of_ten_and_fifty_probes_per_pan(tmp_path):
    store, _ = store_of(dataset("pointing04"), tmp_path / "s")
    result = dfr.evaluate(store)
    rates = result.rates("yaw", metrics="rank1")
    assert (result.protocol, result.trials.gallery_size) == ("pointing04", 10)
    assert rates.yaw.tolist() == list(range(-90, 91, 15)) and set(rates.trials) == {50}


def test_lfws_pairs_file_gives_ten_even_folds(tmp_path):
    store, _ = store_of(dataset("lfw"), tmp_path / "s")
    table = dfr.evaluate(store, dataset("lfw") / "pairs.txt").comparisons
    subjects = store.read("subject")
    assert (table.mated == (subjects[table.probe] == subjects[table.reference])).all()
    assert table.groupby(["fold", "mated"]).size().tolist() == [300] * 20
    assert len(read_lfw_pairs(dataset("lfw") / "pairsDevTrain.txt")) == 2200


@pytest.mark.parametrize(("kind", "view"), [("FF", "frontal"), ("FP", "profile")])
def test_cfps_lists_pair_the_right_people(kind, view):
    pairs = read_cfp_pairs(dataset("cfp") / "Protocol", kind)
    assert (pairs.mated == (pairs.reference.str[:3] == pairs.probe.str[:3])).all()
    assert pairs.probe.str.contains(view).all() and set(pairs.groupby(["fold", "mated"]).size()) == {350}


def test_multi_pie_enrols_the_neutral_frontal_images_of_session_one(tmp_path):
    names = ["session", "subject", "recording", "camera"]
    levels = [["01", "02"], ["001", "002", "003"], ["01", "02"], ["05_1", "11_0", "19_0", "08_1"]]
    for session, subject, recording, camera in pd.MultiIndex.from_product(levels, names=names):
        folder = tmp_path / f"pie/session{session}/multiview/{subject}/{recording}/{camera}"
        folder.mkdir(parents=True)
        for light in ("00", "07"):
            (folder / f"{subject}_{session}_{recording}_{camera.replace('_', '')}_{light}.png").touch()
    store, table = store_of(tmp_path / "pie", tmp_path / "s")
    result = dfr.evaluate(store)
    assert (result.protocol, result.trials.gallery_size, len(result.searches)) == ("multi-pie", 3, 3 * 3 * 2)
    assert table.path[result.searches.reference].str.match(r"session01/multiview/\d+/01/05_1/").all()
    assert sorted(np.abs(result.table().index)) == [0, 45, 90]
