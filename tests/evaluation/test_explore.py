import io

import numpy as np
import pytest
from evaluation_support import make_store, people_table, score_matrix
from PIL import Image

import dfr
from dfr.errors import UsageError
from dfr.evaluation import matrix
from dfr.faces.decode import Photo
from dfr.plot.faces import Crop


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("run") / "signatures.zarr")


def test_the_matrix_is_reduced_to_mean_scores(store, monkeypatch):
    monkeypatch.setattr(matrix, "MOST_CELLS", 12)
    scores = score_matrix(store)
    np.fill_diagonal(scores, np.nan)
    _, window = dfr.explore(store).matrix("subject")
    np.testing.assert_allclose(
        window.scores, np.nanmean(scores.reshape(12, 10, 12, 10), axis=(1, 3)), atol=1e-5
    )
    assert not window.sampled


def test_a_large_window_is_sampled_and_a_small_one_exact(store, monkeypatch):
    monkeypatch.setattr(matrix, "_MOST_FACES", 10)
    run = dfr.explore(store)
    assert (np.diff(store.read("label_yaw")[run.order("pose")]) >= 0).all()
    for size, sampled in ((60, True), (4, False)):
        _, window = run.matrix("pose", top=0, left=999, size=size)
        pairs = window.table()
        np.testing.assert_allclose(pairs.score, score_matrix(store)[pairs.probe, pairs.gallery], atol=1e-5)
        assert window.sampled == sampled and window.gallery.edges[[0, -1]].tolist() == [120 - size, 120]


def test_neighbours_are_found_with_or_without_matches(store):
    scores = score_matrix(store)[7]
    scores[7] = -np.inf
    assert dfr.explore(store).neighbours(7, search=False) is None
    assert dfr.explore(store).neighbours(7, 3).image.tolist() == np.argsort(-scores)[:3].tolist()
    dfr.match(store, out=store.url.replace("signatures.zarr", "matches.zarr"))
    assert dfr.explore(store).neighbours(7, 3, search=False).score.tolist() == pytest.approx(
        np.sort(scores)[:-4:-1], abs=0.01
    )
    with pytest.raises(UsageError, match="no image -1"):
        dfr.explore(store).neighbours(-1)


def test_saved_trials_give_the_reports_numbers(tmp_path, monkeypatch):
    make_store(tmp_path / "signatures.zarr", faceless=[1])
    fresh = dfr.evaluate(tmp_path, out=tmp_path, where="series == 1", fmr=0.2)
    monkeypatch.setattr("dfr.verbs.evaluate.evaluate_runs", None)
    assert dfr.explore(tmp_path).evaluation().to_dict() == fresh.to_dict()


def test_an_erased_person_vanishes_from_an_open_run(own_run):
    run = dfr.explore(own_run)
    assert len(run.find("synthetic-002")) == 5 and run.refreshed() is run
    dfr.forget(own_run, subject="synthetic-002")
    run = run.refreshed()
    assert not len(run.find("synthetic-002")) and run.report()["people"] == 5
    assert not run.face(5).pictures() and not run.evaluation().comparisons.probe.between(5, 9).any()


def test_a_patchs_tint_lands_on_its_part_of_the_photo(rendered_run):
    pair = dfr.explore(rendered_run).pair(2, 7)
    (part, index), probe = next(iter(pair.maps.items())), pair.probe
    texel = tuple(np.array(index.shape) * 2 // 5)
    chosen = (pair.patches.part == part) & (pair.patches.patch == index[texel])
    x, y = np.rint(probe.crop.place(probe.view.points[index == index[texel]])).astype(int).T
    for sign in (1, -1):
        pair.patches = pair.patches.assign(contribution=sign * chosen, weight=1.0)
        red, _, blue = np.median(pair.pictures(part)["Probe"][y, x], axis=0)
        assert sign * (blue - red) > 100


@pytest.mark.parametrize("pipeline", ["hg-2d", "hg-3d", "funneled-lbp"])
def test_a_flat_crops_patches_are_drawn_where_they_lie(rendered, tmp_path, pipeline):
    dfr.extract(rendered, tmp_path / "s.zarr", pipeline=pipeline, where="yaw == 0", limit=2)
    pair = dfr.explore(tmp_path / "s.zarr").pair(0, 1)
    (part, index), probe = next(iter(pair.maps.items())), pair.probe
    nose = probe.landmarks[30]
    texel = np.unravel_index(np.linalg.norm(probe.flat.points - nose, axis=-1).argmin(), index.shape)
    chosen = (pair.patches.part == part) & (pair.patches.patch == index[texel])
    pair.patches = pair.patches.assign(contribution=1.0 * chosen, weight=1.0)
    pictures = pair.pictures(part)
    red, _, blue = pictures["Probe"].astype(int).transpose(2, 0, 1)
    tinted = np.argwhere(blue - red > 100)[:, ::-1]
    assert np.linalg.norm(tinted - probe.crop.place(nose), axis=1).min() < 5
    assert len(tinted) < red.size / 10 and "Reference, cropped" in pictures and not pair.absent


def test_a_crop_keeps_places_in_a_large_photo():
    pixels = np.zeros((3000, 4000, 3), np.uint8)
    pixels[2480:2520, 3680:3720] = 255
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    crop = Crop.of(Photo(file.getvalue()), np.array([3000, 2000, 4000, 3000]), 192)
    bright = np.argwhere(crop.pixels.min(axis=-1) > 240).mean(axis=0)[::-1]
    assert bright + 0.5 == pytest.approx(crop.place(np.array([3700, 2500])), abs=1)


def test_find_takes_a_name_or_a_path_as_people_type_it(tmp_path):
    table = people_table(2, [0], 2).replace({"subject": {"p01": "Tony_Blair"}})
    run = dfr.explore(make_store(tmp_path / "s", table))
    for text in ("blair", "Tony Blair", " TONY-blair "):
        assert run.find(text).tolist() == [2, 3]
    for text in ("/data/photos/p00/1.jpg", "C:\\photos\\p00\\1.jpg", "P00/1"):
        assert run.find(text).tolist() == [1]
    assert not len(run.find("(blair"))


def test_a_block_of_the_matrix_is_not_passed_off_as_one_pair(tmp_path):
    store = make_store(tmp_path / "s", people_table(30))
    run = dfr.explore(store)
    assert "probe" not in run.matrix()[1].table() and "mean_score" in run.matrix()[1].table()
    figure, window = run.matrix(size=48)
    pairs = window.table().dropna()
    np.testing.assert_allclose(pairs.score, score_matrix(store)[pairs.probe, pairs.gallery], atol=1e-6)
    tooltip = figure.data[1].hovertext[24 * 5 + 9]
    assert tooltip.startswith("2 faces") and tooltip.endswith(
        f"mean score {window.scores[11:13, 19:21].mean():.3f}"
    )


def test_a_run_without_its_trials_is_scored_again(tmp_path):
    make_store(tmp_path / "signatures.zarr", people_table(3))
    metrics = dfr.evaluate(tmp_path, "all-pairs", out=tmp_path).metrics
    (tmp_path / "trials/comparisons.parquet").unlink()
    assert dfr.explore(tmp_path).evaluation().metrics == metrics


def test_ranges_are_named_briefly_and_stand_in_order(tmp_path):
    table = people_table().assign(age=np.linspace(2.035, 138.035, 120))
    result = dfr.evaluate(make_store(tmp_path / "s", table), by="age")
    labels = dfr.plot.tables.group_table(result, result.rates("age"), "age").index.tolist()
    assert labels == ["2.04 to 29.2", "29.2 to 56.4", "56.4 to 83.6", "83.6 to 111", "111 to 138"]
    assert len(result.table("age")) == len(result.rates("age", metrics="rank1")) == 5 and result.to_dict()
