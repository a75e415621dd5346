"""Differences, ratios, error against discard, and tables and figures that need no rework."""

import io
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from evaluation_support import make_store, people_table
from scipy.stats import ttest_rel

import dfr
from dfr.errors import UsageError
from dfr.plot.paper import heatmaps


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("runs"), people_table(40)
    table["sex"] = np.where(table.subject < "p15", "f", "m")
    quality = (1 - table.label_yaw.abs() / 90 - table.index / 1e4).to_numpy(np.float32)
    return {
        name: make_store(folder / name, table, faceless=[0], faces={"quality": quality}, **options)
        for name, options in {"a": {}, "twin": {}, "worse": {"noise": 1.4, "seed": 1}}.items()
    }


@pytest.fixture(scope="module")
def compared(stores):
    return dfr.evaluate(stores, pose="estimated", yaw_edges=np.arange(-67.5, 53, 15))


def test_a_difference_agrees_with_a_paired_t_test_over_people(compared):
    twin, worse = compared.differences().itertuples()
    assert (twin.difference, twin.p_value) == (0, 1) and twin.low < 0 < twin.high
    per_person = (compared[name].rates("subject", metrics="rank1").value for name in ("worse", "a"))
    expected = ttest_rel(*per_person).confidence_interval()
    assert (worse.low, worse.high) == pytest.approx(expected, abs=0.01) and worse.p_value < 0.001


@pytest.mark.parametrize("metric", ["rank1", "frr", "tar", "fnir", "fmr", "auc", "eer"])
def test_differences_per_bin_are_corrected_for_their_number(compared, metric):
    table = compared.differences("yaw", metric=metric).query("method == 'worse'")
    ours, theirs = (compared[name].rates("yaw", metrics=metric).value.to_numpy() for name in ("worse", "a"))
    np.testing.assert_allclose(table.difference, ours - theirs)
    tested = table.dropna(subset="p_value")
    assert len(tested) >= 5 and (tested.people >= 5).all()
    np.testing.assert_allclose(tested.p_value, np.minimum(len(tested) * tested.p_uncorrected, 1))
    assert ((tested.p_value < 0.05) == (tested.low * tested.high > 0)).all()


def test_equal_methods_seldom_differ_and_intervals_hold_the_truth():
    simulation = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/intervals.py"))
    shares = simulation["shares"]((12, 3, 11), 30, ("frr",))
    assert shares.filter(like="false alarm").mean() <= 0.12 and shares.filter(like="coverage").mean() >= 0.9


def test_groups_are_set_against_the_largest(compared):
    result = compared["a"]
    women, men = result.ratios("sex", ["frr"]).itertuples()
    assert men.is_reference and women.ratio == pytest.approx(women.value / men.value)
    assert women.low / men.high < women.ratio_low < women.ratio < women.ratio_high < women.high / men.low
    assert result.ratios("sex", ["frr"], "f").ratio_low[1] == pytest.approx(1 / women.ratio_high)
    assert "FRR ratio" in str(result.with_options(by="sex"))


def test_discarding_the_poorest_pairs_leaves_the_errors_of_the_others(compared, stores):
    result = compared["a"]
    curve, quality = result.discard(), stores["a"].read("quality")
    pairs, wrong = result.judged("fnmr")
    poorer = np.minimum(quality[pairs.probe], quality[pairs.reference])
    for point in curve.itertuples():
        kept = poorer >= point.lowest_kept
        assert (point.fnmr, point.discarded) == pytest.approx((wrong[kept].mean(), 1 - kept.mean()))
    assert curve.fnmr.iloc[-1] < curve.fnmr[0] / 2 and (curve.ideal <= curve.fnmr).all()


def test_only_angles_lie_on_the_axis_and_empty_bins_keep_their_place(compared):
    figure = dfr.plot.by_pose(compared)
    assert figure.layout.xaxis.categoryarray[:3] == ("−60°", "−45°", "−30°")
    assert figure.layout.xaxis2.categoryarray == ("above", "no pose")
    assert all(trace.mode == "markers" for trace in figure.data if trace.xaxis == "x2")
    assert len({trace.offsetgroup for trace in figure.data}) == 3
    result = compared["a"]
    for drawn in (dfr.plot.heatmap(result), dfr.plot.by_pose(result), dfr.plot.scores(result)):
        dfr.plot.save(drawn, file := io.BytesIO(), format="svg")
        assert b"<image" not in file.getvalue() and b"<path" in file.getvalue()


def test_an_empty_bin_keeps_its_place_in_the_tables(stores):
    compared = dfr.evaluate(stores, pose="labelled")
    on_axis = list(dfr.plot.by_pose(compared).layout.xaxis.categoryarray)
    cells, differences = compared.as_text(), compared.difference_table().cells
    assert cells.columns.tolist() == [*on_axis, "all"] and set(cells["−45°"]) == {"–"}
    assert differences.loc["worse"].index.tolist() == cells.columns.tolist()
    assert differences.loc["worse", "−45°"].tolist() == ["–", "–", "–", "0"]
    assert pd.read_csv(io.StringIO(compared.to_csv()))["-45"].isna().all()
    assert "& -- &" in compared.to_latex()


def test_a_comparison_says_where_a_range_ends_for_lack_of_photos(stores):
    compared = dfr.evaluate(stores, where="abs(label_yaw) <= 30", max_frr=0.5)
    assert "not enough data beyond −30° and +30° of yaw" in compared.answers()[0]


def test_the_runs_heatmaps_share_their_colours(stores):
    maps = [figure.data[0] for figure in heatmaps(dfr.evaluate(stores, where="status == ok"))]
    worst = [np.nanmax(np.array(cells.z, float)) for cells in maps]
    assert min(worst) < max(worst) and {cells.zmax for cells in maps} == {max(worst)}


def test_ties_are_not_bold_and_no_star_marks_few_counts(compared, stores):
    latex = compared.to_latex()
    assert "textbf" not in latex and "*" not in latex + str(compared) and "In parentheses" in latex
    two = dfr.evaluate({name: stores[name] for name in ("worse", "a")}, metric="tar")
    assert two.to_latex().count("textbf") == 5  # both have 100% at 0°
    table = pd.read_csv(io.StringIO(two.to_csv()))
    assert table.metric[0].startswith("TAR at FMR 1%") and table["all"][1] == pytest.approx(
        1 - two["a"].metrics["frr"]
    )
    with pytest.raises(UsageError, match="has no accuracy"):
        dfr.evaluate(stores["a"], metric="accuracy")


def test_a_figure_in_a_notebook_offers_no_upload(compared, monkeypatch):
    figure, shown = dfr.plot.roc(compared), []
    monkeypatch.setattr("plotly.io.renderers.default", "plotly_mimetype")
    monkeypatch.setattr(
        "plotly.io._renderers.ipython_display.display", lambda bundle, **_: shown.append(bundle)
    )
    figure._ipython_display_()
    for bundle in (*shown, figure._repr_mimebundle_()):
        assert bundle["application/vnd.plotly.v1+json"]["config"]["showSendToCloud"] is False
    assert shown and '"showSendToCloud": false' in figure.to_html(include_plotlyjs=False)
