"""Whatever the sidebar says, the page's figures are those of `dfr evaluate`."""

import json
import random
from html import escape

import pytest
from evaluation_support import make_store, people_table
from streamlit.testing.v1 import AppTest

import dfr
from dfr import plot

CHOICES = {
    "protocol": ["frontal-gallery", "all-pairs"],
    "pose": ["labelled", "estimated"],
    "fmr": [0.1, 0.01],
    "threshold": [None, None, 0.3],
    "one_threshold": [False, True],
    "absolute_yaw": [False, True],
    "yaw_edges": [None, (-90, -20, 20, 90)],
    "pitch_edges": [None, (-20, 0, 20)],
    "max_frr": [0.05, 0.2],
}


def accuracy_page(folder):
    from dfr_dashboard.views import accuracy

    import dfr

    accuracy.show(dfr.explore(folder))


@pytest.mark.parametrize("seed", range(6))
def test_drawn_options_give_the_figures_of_evaluate(tmp_path, seed):
    make_store(tmp_path / "signatures.zarr", people_table(8), faceless=[2])
    dfr.evaluate(tmp_path, out=tmp_path, where="subject != p07")
    draw = random.Random(seed)
    options = {name: value for name, values in CHOICES.items() if (value := draw.choice(values)) is not None}
    page = AppTest.from_function(accuracy_page, args=(str(tmp_path),), default_timeout=120)
    for name, value in options.items():
        page.query_params[name.replace("absolute_yaw", "absolute")] = str(value).strip("()")
    expected = dfr.evaluate(tmp_path, **options)
    page.query_params["metric"] = metric = draw.choice(expected.available)
    bars, *heatmaps = (json.loads(chart.proto.spec)["data"] for chart in page.run().get("plotly_chart"))
    assert bars == json.loads(plot.by_pose(expected, metric).to_json())["data"]
    for rows, drawn in zip(("pitch", "gallery_yaw"), heatmaps, strict=True):
        assert drawn == json.loads(plot.heatmap(expected, metric, rows=rows).to_json())["data"]
    assert any(escape(expected.usable_range.answer) in block.proto.body for block in page.get("html"))
