"""Whatever the sidebar says, the page's figures are those of `dfr evaluate`."""

import random

import numpy as np
import pytest
from evaluation_support import make_store, people_table
from streamlit.testing.v1 import AppTest

import dfr

CHOICES = {
    "protocol": ["frontal-gallery", "all-pairs"],
    "pose": ["labelled", "estimated"],
    "fmr": [0.1, 0.01],
    "threshold": [None, None, 0.3],
    "one_threshold": [False, True],
    "absolute_yaw": [False, True],
    "yaw_edges": [None, (-90, -20, 20, 90)],
}


def sidebar_alone(folder):
    import streamlit as st
    from dfr_dashboard import settings

    import dfr

    st.session_state["result"] = settings.evaluation(dfr.explore(folder))


@pytest.mark.parametrize("seed", range(6))
def test_drawn_options_give_the_figures_of_evaluate(tmp_path, seed):
    make_store(tmp_path / "signatures.zarr", people_table(8), faceless=[2])
    dfr.evaluate(tmp_path, out=tmp_path, where="subject != p07")
    draw = random.Random(seed)
    options = {name: value for name, values in CHOICES.items() if (value := draw.choice(values)) is not None}
    page = AppTest.from_function(sidebar_alone, args=(str(tmp_path),), default_timeout=120)
    for name, value in options.items():
        page.query_params[name.replace("absolute_yaw", "absolute")] = str(value).strip("()")
    shown, expected = page.run().session_state["result"], dfr.evaluate(tmp_path, **options)
    assert shown.metrics == expected.metrics
    np.testing.assert_array_equal(shown.table("yaw"), expected.table("yaw"))
