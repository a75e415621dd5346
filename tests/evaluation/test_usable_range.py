"""The answer that opens a report."""

import json

import numpy as np
import pandas as pd
import pytest
from evaluation_support import make_store, people_table

import dfr
from dfr.evaluation.resampling import wilson
from dfr.evaluation.usable import find_span


def bins(errors, trials=1000):
    """Errors by angle, in bins of 15°."""
    errors = pd.Series(errors).sort_index()
    trials = pd.Series(trials, errors.index).to_numpy()
    low, high = wilson(errors.to_numpy(), trials)
    columns = {"angle": errors.index, "value": errors.to_numpy() / trials, "low": low, "high": high}
    return pd.DataFrame(columns | {"trials": trials, "supported": trials >= 30}).set_axis(errors.index // 15)


def test_an_end_lies_where_the_rate_crosses_the_limit_or_the_photos_stop():
    left, right = find_span(bins({-30: 10, -15: 5, 0: 0, 15: 5, 30: 50, 45: 300, 60: 10}), 0.05).ends
    assert (left.angle, left.inner, left.reached) == (-30, -30, False) and np.isnan(left.outer)
    assert right.angle == pytest.approx(30) and right.reached and 15 < right.inner < 30 < right.outer < 45


def test_an_interval_spans_the_angles_without_photos():
    _, right = find_span(bins({0: 0, 45: 10, 90: 600}), 0.05).ends
    assert (right.inner, right.outer) == (45, 90) and 45 < right.angle < 70


def test_few_photos_end_a_range_only_if_they_surely_fail():
    assert find_span(bins({0: 0, 15: 1, 30: 0}, [100, 10, 100]), 0.05).ends[1].angle == 30
    assert find_span(bins({0: 0, 15: 10, 30: 0}, [100, 10, 100]), 0.05).ends[1].angle < 15
    assert find_span(bins({0: 0, 15: 0}, 10), 0.05) is None
    assert find_span(bins({0: 100, 15: 0}), 0.05).ends == ()


@pytest.mark.parametrize("seed", range(20))
def test_every_bin_in_a_range_keeps_the_limit_and_mirrored_bins_mirror_it(seed):
    rng, angles = np.random.default_rng(seed), np.arange(-90, 91, 15)
    errors = rng.binomial(200, rng.uniform(0, 0.02, 13) + (angles / rng.uniform(100, 250)) ** 4)
    table = bins(dict(zip(angles, errors, strict=True)), 200)
    left, right = find_span(table, 0.05).ends
    assert (table.value[table.angle.between(left.angle, right.angle)] <= 0.05).all()
    assert not (right.inner > right.angle or right.outer < right.angle or left.inner < left.angle)
    mirrored = find_span(bins(dict(zip(-angles, errors, strict=True)), 200), 0.05).ends
    assert [-end.angle for end in mirrored] == pytest.approx([right.angle, left.angle])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Looking up, people have someone else's face. Everyone's yaw does harm from about 30°."""
    level = people_table(40)
    up = level[level.series == 1].assign(label_pitch=30.0, path=lambda t: "up/" + t.path)
    down = up.assign(label_pitch=-15.0, path=lambda t: "down/" + t.path)
    table = pd.concat([level, down, up.assign(subject=lambda t: "x" + t.subject)], ignore_index=True)
    folder = tmp_path_factory.mktemp("run")
    drawn = make_store(folder / "drawn", table, noise=0.5)
    dfr.from_embeddings(
        drawn.url,
        table.assign(subject=table.subject.str.lstrip("x"))[["path", "subject"]],
        out=folder / "signatures.zarr",
    )
    return folder


def test_the_report_opens_with_the_range_and_frr_leads_rank_1(run, cli):
    printed = cli("evaluate", run, "--max-frr", "10%", "--one-threshold", "--out", run).out
    report = json.loads((run / "report.json").read_text("utf-8"))
    usable, page = report["usable_range"], (run / "report.html").read_text("utf-8")
    assert f"(threshold {report['threshold']:.3g}), at most 10% are rejected from" in usable["answer"]
    (_, yaw), (down, up) = (usable[name]["ends"] for name in ("yaw", "pitch"))
    assert (
        30 < yaw["angle"] < 60 and 0 < up["angle"] < 30 and (down["angle"], down["reached"]) == (-15, False)
    )
    for text in (printed, page[page.rindex("<body>") :]):
        assert text.index(usable["answer"]) < text.index("FRR at") < text.index("Rank-1")
    assert "\npitch " in printed

    result = dfr.evaluate(run)
    (frame,) = dfr.plot.heatmap(result, "frr").layout.shapes
    assert (frame.x1, frame.y0, frame.y1) == pytest.approx(
        (4 + yaw["angle"] / 15, -0.5, 1 + up["angle"] / 15)
    )
    left, right = result.with_options(absolute_yaw=True).usable_range.yaw.ends
    assert left.angle == -right.angle
    assert "no usable range" in result.with_options(threshold=0.999).usable_range.answer
    turned = dfr.evaluate(run, where="abs(yaw) >= 45", threshold=0.999).usable_range.answer
    assert turned.endswith("there is not enough data nearer to frontal.")


def test_a_small_set_says_that_it_is_too_small(tmp_path):
    result = dfr.evaluate(make_store(tmp_path / "s", people_table(10), faceless=[0]), pose="estimated")
    assert "not enough data" in result.usable_range.answer and result.usable_range.yaw is None
    assert "1 mated pair without a pose" in str(result)
