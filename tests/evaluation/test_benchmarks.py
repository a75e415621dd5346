"""Packs, published lists and templates give the figures of the field's own scripts."""

import numpy as np
import pandas as pd
import pytest
from evaluation_support import make_store, people_table, score_matrix
from sklearn.metrics import roc_auc_score, roc_curve

import dfr
from dfr.errors import DfrError
from dfr.evaluation import pair_lists, verification
from dfr.evaluation.curves import Curve
from dfr.matching.scoring import Part, Patches, Scoring
from dfr.store.arrays import write_store

EMBEDDING = Scoring(parts=(Part(name="face", patches=1, length=16, dtype="float32"),))


def pack(seed):
    rng, same = np.random.default_rng(seed), np.arange(400) % 2 == 0
    first = rng.integers(120, size=400)
    second = np.where(same, first // 10 * 10 + rng.integers(10, size=400), (first + 10) % 120)
    return pd.DataFrame({"first": first, "second": second, "same": same, "fold": np.arange(400) // 40 + 1})


def insightface_accuracy(cosines, same):
    right = np.array([(2 - 2 * cosines < cut) == same for cut in np.arange(0, 4, 0.01)])
    folds = np.array_split(np.arange(len(same)), 10)
    found = [right[np.delete(right, fold, axis=1).sum(axis=1).argmax(), fold].mean() for fold in folds]
    return np.mean(found), np.std(found)


def test_packs_follow_insightfaces_rule_and_share_one_table(tmp_path):
    packs = {"agedb_30.bin": pack(0), "lfw.bin": pack(1)}
    stores = [make_store(tmp_path / name, pairs=packs, seed=seed) for seed, name in enumerate("ab")]
    assert (packs["lfw.bin"]["first"] == packs["lfw.bin"].second).any()
    scores, compared = score_matrix(stores[0]), dfr.evaluate(stores, "lfw.bin")
    for row in compared["a"].to_dict()["benchmarks"]:
        pairs = packs[row["protocol"]]
        expected = insightface_accuracy(scores[pairs["first"], pairs.second], pairs.same.to_numpy())
        assert (row["accuracy"], row["accuracy_standard_deviation"]) == pytest.approx(expected)
    assert compared["a"].metrics["accuracy"] == pytest.approx(expected[0]) and not compared["a"].notes
    table = compared.benchmark_table()
    assert table.cells.columns.tolist() == ["AgeDB-30", "LFW"]
    assert table.cells["LFW"]["a"] == f"{expected[0]:.2%} ± {100 * expected[1]:.2f}"
    assert rf"{100 * expected[0]:.2f} $\pm$" in table.to_latex() and "InsightFace" in table.to_latex()
    assert "InsightFace's rule" in str(compared["a"]) and "agedb_30.bin" in str(compared["a"])
    other = dfr.evaluate(stores[0], "lfw.bin", accuracy_rule="eer")
    assert (other.folds.thresholds != compared["a"].folds.thresholds).all() and "InsightFace" not in str(
        other
    )


@pytest.mark.parametrize("other", [pack(1), pack(0)[:200]])
def test_runs_on_different_packs_of_one_name_are_refused(tmp_path, other):
    stores = [
        make_store(tmp_path / name, pairs={"lfw.bin": each}) for name, each in (("a", pack(0)), ("b", other))
    ]
    with pytest.raises(DfrError, match=r"different packs named lfw\.bin"):
        dfr.evaluate(stores)


def test_every_incomplete_pack_of_the_table_is_named(tmp_path):
    lacking = pack(0)
    lacking.loc[:2, "first"] = -1
    store = make_store(tmp_path / "a", pairs={"agedb_30.bin": lacking, "lfw.bin": pack(1)})
    for result in (dfr.evaluate(store, "lfw.bin"), dfr.evaluate([store], "lfw.bin")):
        assert "agedb_30.bin: Incomplete: 3 of the protocol's 400 pairs" in str(result)


@pytest.mark.parametrize("seed", range(5))
def test_the_nearest_roc_point_is_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    mated = rng.random(2000) < 0.1
    scores = (rng.standard_normal(2000) + 2 * mated).round(seed + 1)
    far, tar, _ = (values[::-1] for values in roc_curve(mated, scores))
    curve = Curve.of(scores, mated)
    for rate in (0.001, 0.01, 0.1):
        assert 1 - curve.at(curve.threshold_nearest(rate))[1] == pytest.approx(
            tar[np.abs(far - rate).argmin()]
        )


@pytest.fixture(scope="module")
def ijb(tmp_path_factory):
    """Each of 30 people has a gallery template and two probe templates. Row 0 has no face."""
    rng = np.random.default_rng(0)
    template = np.sort(np.r_[np.arange(90), np.arange(90), rng.integers(90, size=300)])
    person, rows = template // 3, len(template)
    table = pd.DataFrame({"path": [f"{row}.jpg" for row in range(rows)], "subject": person.astype(str)})
    table = table.assign(
        template=template + 7,
        media=rng.integers(3, size=rows),
        detector_score=rng.uniform(0.2, 1, rows),
        template_set=np.where(template % 3, "probe", np.where(person < 15, "G1", "G2")),
        yaw=rng.uniform(-60, 60, rows),
    )
    vectors = rng.standard_normal((30, 16))[person] + 2 * rng.standard_normal((rows, 16))
    vectors = (vectors * rng.uniform(0.5, 3, (rows, 1))).astype(np.float32)
    weighted = pd.DataFrame(vectors * table[["detector_score"]].to_numpy())[1:]
    pooled = weighted.groupby([template[1:], table.media[1:]]).mean().groupby(level=0).sum().to_numpy()
    pooled = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
    first, second = (
        side.ravel() for side in np.meshgrid(np.arange(0, 90, 3), np.flatnonzero(np.arange(90) % 3))
    )
    same, start = first // 3 == second // 3, np.searchsorted(template, np.arange(90))
    pairs = pd.DataFrame({"first": start[first], "second": start[second], "same": same, "fold": 0})
    signatures = {"face": Patches(vectors[:, None], (np.arange(rows) > 0).astype(np.float32)[:, None])}
    url = tmp_path_factory.mktemp("ijb") / "signatures.zarr"
    store = write_store(url, table, signatures, scoring=EMBEDDING, layout="ijb", pairs={"ijb": pairs})
    return store, pooled @ pooled.T, first, second, same


def test_templates_are_pooled_by_media_and_weight_with_their_norms(ijb, tmp_path, monkeypatch):
    store, cosines, first, second, same = ijb
    lines = pd.DataFrame({"template1": first + 7, "template2": second + 7, "label": 1 * same})
    lines.to_csv(tmp_path / "ijbc_template_pair_label.txt", sep=" ", header=False, index=False)
    lines.to_csv(tmp_path / "own.csv", index=False)
    monkeypatch.setattr(pair_lists, "_BLOCK_SCORES", 900)
    for protocol, many in (
        (None, 10**6),
        (tmp_path / "ijbc_template_pair_label.txt", 0),
        (tmp_path / "own.csv", 0),
    ):
        monkeypatch.setattr(pair_lists, "_MANY_PAIRS", many)
        result = dfr.evaluate(store, protocol)
        table, number = result.comparisons, store.read("template") - 7
        np.testing.assert_allclose(
            table.score, cosines[number[table.probe], number[table.reference]], atol=1e-5
        )
        assert len(table) == len(same) and result.metrics["fta"] == 0
    assert len(dfr.evaluate(store, where="detector_score > 0.21 and path != '0.jpg'").comparisons) == len(
        same
    )
    (tmp_path / "bad.txt").write_text("7 8 1\n7 999 0\n")
    with pytest.raises(DfrError, match="line 2: no image has the template '999'"):
        dfr.evaluate(store, tmp_path / "bad.txt")


@pytest.mark.parametrize("line", ["{} {} {}\n", "{}\t{}\t{}\r\n", "{},{},{} \n \n"])
def test_a_file_of_template_pairs_may_be_untidy(line, ijb, tmp_path):
    store, _, first, second, same = ijb
    (tmp_path / "pairs.txt").write_text(
        "".join(map(line.format, first + 7, second + 7, same * 1, strict=True))
    )
    assert dfr.evaluate(store, tmp_path / "pairs.txt").curve.auc == dfr.evaluate(store).curve.auc


def test_a_long_list_keeps_its_rates_when_thinned_and_is_exported_whole(ijb, tmp_path, monkeypatch):
    store, cosines, first, second, same = ijb
    monkeypatch.setattr(verification, "_KEPT_STRANGERS", 200)
    result = dfr.evaluate(store, out=tmp_path / "report")
    assert len(result.comparisons) < 600 and result.curve.non_mated == (~same).sum()
    far, tar, _ = (values[::-1] for values in roc_curve(same, cosines[first, second]))
    expected = [tar[np.abs(far - rate).argmin()] for rate in (0.001, 0.01, 0.1)]
    assert result.accept_rates().tar.tolist() == pytest.approx(expected)
    assert result.metrics["auc"] == pytest.approx(roc_auc_score(same, cosines[first, second]), abs=1e-3)
    dfr.export("scores", store, tmp_path / "scores.csv")
    assert len(pd.read_csv(tmp_path / "scores.csv")) == len(same)


def test_ijb_searches_one_gallery_or_both(ijb):
    store, cosines, *_ = ijb
    probes = np.flatnonzero(np.arange(90) % 3)
    scores = cosines[probes][:, ::3]
    ranks = (scores >= scores[np.arange(60), probes // 3, None]).sum(axis=1)
    both, half = dfr.evaluate(store, "ijb-1n"), dfr.evaluate(store, "ijb-1n-g1")
    for rank in (1, 5, 10):
        assert both.metrics[f"rank{rank}"] == pytest.approx(np.mean(ranks <= rank))
    cut = np.sort(scores[30:, :15].max(axis=1))[-3]
    named = (scores[:30, :15].argmax(axis=1) == probes[:30] // 3) & (
        scores[:30, :15].max(axis=1) >= cut - 1e-6
    )
    assert half.open_set_points().tpir.iloc[-1] >= named.mean() > 0
    assert half.open_set_points().fpir.iloc[-1] == 0.1


def test_a_template_of_a_protocol_file_never_spans_gallery_and_probes(tmp_path):
    store = make_store(tmp_path / "s", people_table().assign(clip="one"), scoring=EMBEDDING)
    (tmp_path / "clips.toml").write_text("gallery = 'series == 1'\n[templates]\nby = 'clip'")
    searches = dfr.evaluate(store, tmp_path / "clips.toml").searches.sort_values("probe")
    means = store.read("signature_face")[:, 0] * store.read("signature_face_weight")
    means = means.reshape(12, 2, 5, -1).sum(axis=2)
    means /= np.linalg.norm(means, axis=-1, keepdims=True)
    np.testing.assert_allclose(searches.score, np.vecdot(means[:, 0], means[:, 1]), atol=1e-5)
    assert (store.read("label_yaw")[searches.probe] == 0).all()
    (tmp_path / "clips.toml").write_text("gallery = 'series == 1'\n[templates]\nby = 'video'")
    with pytest.raises(DfrError, match="need the column 'video'"):
        dfr.evaluate(store, tmp_path / "clips.toml")
