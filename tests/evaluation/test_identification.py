import doctest

import numpy as np
import pandas as pd
import pytest
from evaluation_support import SCORING, YAWS, make_store, people_table, score_matrix
from sklearn.metrics import roc_auc_score

import dfr
from dfr.errors import DfrError, UsageError
from dfr.evaluation import identification, options
from dfr.status import Status

FACELESS = [0, 14]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("run") / "signatures.zarr", faceless=FACELESS)


@pytest.fixture(scope="module")
def truth(store):
    """The frontal-gallery protocol, worked on the whole matrix."""
    table = store.table()
    gallery = table.index[(table.label_yaw == 0) & (table.series == 1)]
    probes = table.drop(gallery)
    scores = score_matrix(store)[np.ix_(probes.index, gallery)]
    mated = probes.subject.to_numpy()[:, None] == table.subject[gallery].to_numpy()
    hit = (scores[mated] > np.where(mated, -np.inf, scores).max(axis=1)) & np.isfinite(scores[mated])
    return probes.assign(hit=hit), scores, mated


def protocol(tmp_path, text):
    (tmp_path / "mine.toml").write_text(text)
    return tmp_path / "mine.toml"


def test_docstring_examples():
    assert doctest.testmod(options) == (0, 1)


def test_rank1_per_yaw_counts_faceless_probes_as_misses(store, truth):
    probes, _, _ = truth
    result = dfr.evaluate(store)
    rates = result.rates("yaw", metrics="rank1").set_index("yaw")
    assert result.protocol == "frontal-gallery" and not probes.hit[FACELESS].any()
    assert rates.value.to_dict() == pytest.approx(probes.groupby("label_yaw").hit.mean().to_dict())
    assert rates.trials.tolist() == [24, 24, 12, 24, 24] and set(rates.people) == {12}
    assert rates.value[0] > rates.value[60]
    assert ((rates.low <= rates.value) & (rates.value <= rates.high) & (rates.low < rates.high)).all()
    assert not rates.supported.any() and result.overall.supported["rank1"]
    assert result.metrics["rank1_acquired"] == pytest.approx(probes.hit.drop(FACELESS).mean())
    assert result.cmc().iloc[[0, -1]].tolist() == pytest.approx([probes.hit.mean(), 1 - 2 / len(probes)])


def test_every_group_can_be_judged_at_one_threshold(store, truth):
    probes, scores, mated = truth
    result = dfr.evaluate(store, fmr=0.05, one_threshold=True)
    found = np.isfinite(scores)
    assert 0.049 < np.mean(scores[~mated & found] >= result.threshold - 1e-6) <= 0.05
    table = result.table("yaw")
    for yaw in YAWS:
        s, m, ok = (values[probes.label_yaw == yaw] for values in (scores, mated, found))
        accepted, row = s >= result.threshold - 1e-6, table.loc[yaw]
        assert row.fmr == pytest.approx(accepted[~m & ok].mean())
        assert row.fnmr == pytest.approx(1 - accepted[m & ok].mean())
        assert row.fta == pytest.approx(1 - ok[m].mean())
        assert row.frr == pytest.approx(row.fta + row.fnmr * (1 - row.fta))
        assert row.auc == pytest.approx(roc_auc_score(m.ravel(), s.clip(-9).ravel()))


def test_open_set_leaves_each_probes_own_person_out(store, truth):
    probes, scores, mated = truth
    result = dfr.evaluate(store, fpir=0.2)
    rivals, cut = np.where(mated, -np.inf, scores).max(axis=1), result.open_set_threshold - 1e-6
    assert 0.18 < result.metrics["fpir"] == pytest.approx(np.mean(rivals[np.isfinite(rivals)] >= cut))
    assert result.metrics["fnir"] == pytest.approx(1 - np.mean(probes.hit & (scores[mated] >= cut)))


def test_strangers_are_the_non_mated_searches(store, tmp_path):
    file = protocol(tmp_path, "gallery = \"label_yaw == 0 and subject < 'p08'\"\nprobes = 'label_yaw != 0'")
    trials = dfr.evaluate(store, file).overall.trials
    assert (trials["rank1"], trials["fpir"]) == (8 * 8, 4 * 8)


def test_errors_of_a_bin_are_its_misses(store, truth):
    probes, _, _ = truth
    errors = dfr.evaluate(store).errors("rank1", {"yaw": -55})
    assert sorted(errors.probe_path) == sorted(probes.path[~probes.hit & (probes.label_yaw == -60)])
    assert (errors.probe_subject == errors.reference_subject).all() and errors.probe.iloc[-1] == 0
    assert (errors.rival_score - errors.score).iloc[:-1].is_monotonic_decreasing


def test_poses_bins_and_columns_are_the_users_choice(store, truth):
    probes, _, _ = truth
    estimated = dfr.evaluate(store, pose="estimated", yaw_edges=[-45, 0, 45]).rates("yaw", metrics="rank1")
    np.testing.assert_array_equal(estimated.yaw, [-np.inf, -22.5, 22.5, np.inf, np.nan])
    assert estimated.trials.iloc[-1] == len(FACELESS)
    assert dfr.evaluate(store, pose="estimated").table().rank1.iloc[-1] == 0  # the images without a pose
    folded = dfr.evaluate(store, absolute_yaw=True).table()
    assert folded.rank1.tolist() == pytest.approx(probes.groupby(probes.label_yaw.abs()).hit.mean().tolist())
    by_series = dfr.evaluate(store).table("series", "gallery_yaw").rank1
    assert by_series.tolist() == pytest.approx(probes.groupby("series").hit.mean().tolist())
    assert len(dfr.evaluate(store).table("roll")) == 2 and len(dfr.evaluate(store).table("probe_series")) == 2


def test_blocks_and_sampling_leave_the_ranks_alone(store, monkeypatch):
    whole = dfr.evaluate(store)
    monkeypatch.setattr(identification, "_BLOCK_SCORES", 1)
    monkeypatch.setattr(identification, "MOST_PAIRS", 500)
    sampled = dfr.evaluate(store)
    pd.testing.assert_frame_equal(sampled.searches, whole.searches, atol=1e-6)
    assert 250 < sampled.curve.non_mated <= 500 and "sample" in sampled.notes[0]
    assert not sampled.comparisons.duplicated(["probe", "reference"]).any()


def test_several_enrolled_images_rank_people(store, tmp_path):
    text = "gallery = 'series == 1'\nfuse = '{}'"
    best, mean = (dfr.evaluate(store, protocol(tmp_path, text.format(fuse))) for fuse in ("max", "mean"))
    scores = score_matrix(store).reshape(12, 2, 5, 12, 2, 5)[:, 1, :, :, 0].max(axis=-1)
    assert best.metrics["rank1"] == pytest.approx(np.mean(scores.argmax(axis=-1) == np.arange(12)[:, None]))
    assert best.trials.gallery_size == mean.trials.gallery_size == 12
    assert not np.allclose(best.searches.score, mean.searches.score)


def test_thresholds_come_from_dev_and_apply_to_eval(store, tmp_path):
    people = "train = \"subject < 'p02'\"\ndev = \"subject >= 'p02' and subject < 'p07'\""
    result = dfr.evaluate(store, protocol(tmp_path, f"enrol = 'most-frontal'\n[people]\n{people}"), fmr=0.1)
    dev = dfr.evaluate(store, where="subject >= 'p02' and subject < 'p07'", fmr=0.1)
    alone = dfr.evaluate(store, where="subject >= 'p07'", fmr=0.1)
    assert result.threshold == dev.threshold != alone.threshold
    accepted, mated = alone.comparisons.score >= dev.curve.eer_threshold, alone.comparisons.mated
    assert result.metrics["hter"] == pytest.approx((accepted[~mated].mean() + 1 - accepted[mated].mean()) / 2)
    assert result.metrics["rank1"] == alone.metrics["rank1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("galery = 'series == 1'", "galery = .*Choose a key from .*gallery"),
        ("fuse = 'median'", "fuse = 'median'.*'mean' or 'max'"),
        ("", "is empty"),
        pytest.param("gallery = " + "[" * 5000, "nested", id="deep arrays"),
        pytest.param("people." * 3000 + "dev = 1", "mine.toml", id="deep tables"),
        ("gallery = series", "not valid TOML"),
        ("gallery = 'sesion == 1'", "no column 'sesion'"),
        ("gallery = 'series == 9'", "two labelled people"),
        ("[people]\ndev = 'series == 1'\neval = 'series == 2'", "'p00' in dev and eval"),
    ],
)
def test_a_mistake_in_a_protocol_file_is_named(store, tmp_path, text, message):
    with pytest.raises(DfrError, match=message):
        dfr.evaluate(store, protocol(tmp_path, text))


@pytest.mark.parametrize(
    "wrong",
    [
        {"protocol": "lwf"},
        {"fmr": 1},
        {"yaw_edges": [30, 0]},
        {"by": "sex"},
        {"fusion": "vote"},
        {"frm": 0.1},
    ],
)
def test_wrong_options_are_usage_errors(store, wrong):
    with pytest.raises(UsageError):
        dfr.evaluate(store, **wrong)


def test_pointing04_on_all_fifteen_people_and_its_training_mark(tmp_path):
    tables = [people_table(15).assign(tilt=tilt, label_pitch=tilt) for tilt in (-60, 0, 30)]
    table = pd.concat(tables).assign(
        pan=lambda t: t.label_yaw,
        path=[f"set/person{row // 10 % 15:02}{row:03}+0+0.jpg" for row in range(450)],
    )
    seen = {"dataset": "pointing04", "part": "subjects", "labels": True, "folds": [1, 2]}
    pipeline = {"trained_on": [seen, {"dataset": "lfw", "part": "View 1", "labels": False, "folds": []}]}
    store = make_store(tmp_path / "s", table, layout="pointing04", pipeline=pipeline)
    result = dfr.evaluate(store)
    assert (result.protocol, result.trials.gallery_size, len(result.searches)) == (
        "pointing04",
        15,
        15 * 5 * 2,
    )
    assert result.about["seen_in_training"] == [seen] and "Seen in training" in str(result)
    assert dfr.evaluate(store, where="subject > 'p02'").notes == []


def test_erased_images_count_nowhere_and_pending_ones_are_refused(tmp_path):
    table = people_table()
    status = np.where(table.subject == "p03", Status.ERASED, Status.OK)
    report = dfr.evaluate(make_store(tmp_path / "a", table.assign(status=status))).to_dict()
    assert (report["images"], report["people"], report["gallery_size"], report["failures"]) == (
        110,
        11,
        11,
        {},
    )
    unfinished = make_store(
        tmp_path / "b", table.assign(status=np.where(table.index < 5, Status.PENDING, Status.OK))
    )
    with pytest.raises(DfrError, match="5 images are pending"):
        dfr.evaluate(unfinished)


def test_the_probe_weights_an_asymmetric_score(tmp_path):
    part = SCORING.parts[0].model_copy(update={"weighting": "probe"})
    store = make_store(tmp_path / "s", scoring=SCORING.model_copy(update={"parts": (part,)}))
    for name, pairs in (("frontal-gallery", 108 * 12), ("all-pairs", 120 * 119)):
        table = dfr.evaluate(store, name).comparisons
        np.testing.assert_allclose(table.score, score_matrix(store)[table.probe, table.reference], atol=1e-6)
        assert len(table) == pairs
