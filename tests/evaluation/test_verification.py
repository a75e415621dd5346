import numpy as np
import pandas as pd
import pytest
from evaluation_support import make_store, people_table, score_matrix
from sklearn.metrics import roc_auc_score

import dfr
from dfr.errors import DfrError, UsageError
from dfr.evaluation import verification
from dfr.evaluation.metrics import fold_accuracy

RNG = np.random.default_rng(0)
FIRST = RNG.integers(120, size=600)
SAME = np.arange(600) % 2 == 0
SECOND = np.where(
    SAME,
    FIRST // 10 * 10 + (FIRST + RNG.integers(1, 10, 600)) % 10,
    (FIRST + RNG.integers(10, 110, 600)) % 120,
)
PAIRS = pd.DataFrame({"first": FIRST, "second": SECOND, "same": SAME, "fold": np.arange(600) // 60 + 1})


def lfw_store(path, **options):
    return make_store(path, layout="lfw", pairs={"lfw": PAIRS}, faceless=[3], **options)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return lfw_store(tmp_path_factory.mktemp("run") / "signatures.zarr")


def test_lfw_scores_a_faceless_pair_lowest(store):
    scores, result = score_matrix(store)[SECOND, FIRST], dfr.evaluate(store)
    expected = fold_accuracy(scores, SAME, PAIRS.fold)
    assert result.protocol == "lfw" and np.isinf(scores).any() and not result.notes
    assert (result.metrics["accuracy"], result.metrics["accuracy_standard_error"]) == pytest.approx(
        expected[:2]
    )
    assert result.metrics["auc"] == pytest.approx(roc_auc_score(SAME, scores.clip(-9)))
    assert result.overall.low["auc"] < result.metrics["auc"] < result.overall.high["auc"]


def test_a_pair_is_binned_by_its_more_turned_face(store):
    yaw = np.abs(store.read("label_yaw"))
    rates = dfr.evaluate(store, absolute_yaw=True).rates("yaw", metrics="accuracy")
    assert (
        rates.trials.tolist()
        == np.unique(np.maximum(yaw[FIRST], yaw[SECOND]), return_counts=True)[1].tolist()
    )


def test_absent_images_make_the_protocol_incomplete(store):
    result = dfr.evaluate(store, limit=60)
    left_out = np.sum((FIRST >= 60) | (SECOND >= 60))
    assert f"{left_out} of the protocol's 600 pairs" in result.notes[0]
    assert len(result.comparisons) == 600 - left_out


def test_only_folds_that_were_fitted_on_are_marked(tmp_path):
    pipeline = {"trained_on": [{"dataset": "cfp", "part": "", "labels": True, "folds": [1, 2]}]}
    pairs = {"cfp-fp": PAIRS, "cfp-ff": PAIRS[PAIRS.fold > 2]}
    store = make_store(tmp_path / "s", layout="cfp", pairs=pairs, pipeline=pipeline)
    assert dfr.evaluate(store).notes == ["Seen in training: the pipeline was fitted on cfp, with labels."]
    assert dfr.evaluate(store, "cfp-ff").notes == []


def test_all_pairs_takes_each_pair_once(store):
    first, second = np.triu_indices(120, 1)
    mated, result = first // 10 == second // 10, dfr.evaluate(store, "all-pairs")
    assert (result.curve.mated, result.curve.non_mated) == (mated.sum(), (~mated).sum())
    assert result.metrics["auc"] == pytest.approx(
        roc_auc_score(mated, score_matrix(store)[first, second].clip(-9))
    )


def test_histograms_give_the_rates_of_the_single_pairs(store, monkeypatch):
    options = {"by": "series", "pose": "estimated", "one_threshold": True}
    with monkeypatch.context() as patch:
        patch.setattr(verification, "MOST_PAIRS", 0)
        binned = dfr.evaluate(store, "all-pairs", **options)
    exact = dfr.evaluate(store, "all-pairs", threshold=binned.threshold, **options)
    assert binned.trials.is_histogram and not exact.trials.is_histogram
    for by in (["yaw"], ["gallery_yaw", "yaw"], ["yaw", "pitch"], ["series"]):
        ours, theirs = (
            result.rates(*by, metrics=["fmr", "fnmr", "fta", "frr"]) for result in (binned, exact)
        )
        assert ours.trials.tolist() == theirs.trials.tolist()
        assert (ours.errors - theirs.errors).abs().max() <= 3  # the matcher may use 8-bit products
    assert binned.metrics == pytest.approx(exact.metrics, abs=2e-3)
    assert binned.to_dict()["rates"]["overall"][0]["people"] == 12
    for impossible in (
        binned.errors,
        lambda: binned.rates("roll"),
        lambda: binned.with_options(yaw_edges=[0, 9]),
    ):
        with pytest.raises(UsageError, match="histograms"):
            impossible()


def test_majority_vote_follows_each_runs_own_decisions(store, tmp_path):
    stores = [store, lfw_store(tmp_path / "b", seed=1), lfw_store(tmp_path / "c", seed=2, noise=1.3)]
    votes = 0
    for each in stores:
        scores = score_matrix(each)[SECOND, FIRST]
        votes = votes + (scores >= fold_accuracy(scores, SAME, PAIRS.fold).thresholds[PAIRS.fold - 1])
    voted = dfr.evaluate(stores, fusion="vote")
    assert voted["majority vote"].metrics["accuracy"] == pytest.approx(np.mean((votes >= 2) == SAME))
    *alone, fused = dfr.evaluate(stores, fusion="score").table()["all"]
    assert fused > max(alone)


CLEAN = "reference,probe,mated\np00/0.jpg,p00/1.jpg,1\np00/0.jpg,p01/10.jpg,0\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "reference;probe;mated;fold\np00/0.jpg;p00/1.jpg;1,00;\np00/0.jpg;p01/10.jpg;0E+00;",
        "\ufeffMy pairs;;\r\n\r\nImage 1;Image 2;Same\r\np00\\0.jpg;p00\\1.jpg;TRUE\r\n0.jpg;10.jpg;no",
        "first\tsecond\n/data/p00/0.jpg\t./p00/1.jpg\np00/0\tp01/10.png\n",
        "p00/0.jpg p00/1.jpg 1\n\np00/0.jpg p01/10.jpg -1\n",
        '"p00/0.jpg","p00/1.jpg"\n"p00/0.jpg","p01/10.jpg"\n',
    ],
)
def test_pairs_files_as_people_write_them(store, tmp_path, text):
    (tmp_path / "pairs.csv").write_bytes(text.encode())
    table = dfr.evaluate(store, tmp_path / "pairs.csv").trials.comparisons.sort_values("probe")
    assert table[["reference", "probe", "mated"]].to_numpy().tolist() == [[0, 1, True], [0, 10, False]]


def test_pairs_in_lfws_format_and_on_unlabelled_images(tmp_path):
    table = people_table(2, [0, 30], 1)
    table["path"] = ["A/A_0001.jpg", "A/A_0002.jpg", "B/B_0001.jpg", "B/B_0002.jpg"]
    (tmp_path / "pairs.txt").write_text("2\t1\nA\t1\t2\nA\t1\tB\t1\nB\t1\t2\nA\t2\tB\t2\n")
    result = dfr.evaluate(make_store(tmp_path / "s", table.assign(subject="")), tmp_path / "pairs.txt")
    assert len(result.folds.accuracies) == 2 and result.overall.people["frr"] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("p01/10", "p01/999"), "line 3: the store has no image 'p01/999.jpg'"),
        (CLEAN.replace(",0\n", ",maybe\n"), "line 3: 'maybe' should be 1"),
        (CLEAN.replace(",0\n", ",1\n"), "both mated and non-mated"),
        ("a,b\n1,2\n", "needs a header that names reference, probe"),
        ("", "needs a header"),
    ],
)
def test_a_mistake_in_a_pairs_file_is_named(store, tmp_path, text, message):
    (tmp_path / "pairs.csv").write_text(text)
    with pytest.raises(DfrError, match=message):
        dfr.evaluate(store, tmp_path / "pairs.csv")
