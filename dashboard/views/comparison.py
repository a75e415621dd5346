"""Several runs per pose, on the probes that they share."""

from functools import lru_cache

import streamlit as st
from dfr_dashboard import parts, runs, settings, url

import dfr
from dfr import plot
from dfr.evaluation.comparison import Comparison
from dfr.verbs.explore import Explorer


def show(run: Explorer) -> None:
    names = runs.names()
    if len(names) < 2:
        parts.notices(["There is one run. To compare several, start with: dfr dashboard RUN1 RUN2"])
        return
    wanted = [name for name in st.query_params.get_all("runs") if name in names] or names
    chosen = (
        url.bound(st.multiselect, "Runs. The first gives the poses and the gallery.", "runs", wanted, names)
        or names
    )
    explorers = [runs.current(name) for name in chosen]
    if any(each.large for each in explorers) and url.text("score") != "yes":
        st.button(
            "Score these runs on the same probes, which may take minutes",
            on_click=lambda: url.update(score="yes"),
        )
        return
    with st.sidebar:
        protocol = url.choice("Protocol", "protocol", explorers[0].protocols(ready=False))
    stores = tuple(
        (name, each.store.url, each.store.state) for name, each in zip(chosen, explorers, strict=True)
    )
    with st.spinner("Scoring"):
        compared = _compare(stores, protocol)
    if not compared.first.trials.is_histogram:
        with st.sidebar:
            compared = compared.with_options(**settings.pose_options(compared.first))
    with st.container(horizontal=True, vertical_alignment="bottom"):
        first = compared.first
        metric = url.choice(
            "Metric",
            "metric",
            first.available,
            first.main_metric,
            width=280,
            format_func=lambda name: plot.tables.metric_label(first, name),
        )
        figure = plot.by_pose(compared, metric)
        parts.download("CSV", "comparison.csv", lambda: compared.to_csv(metric))
        parts.download("LaTeX", "comparison.tex", lambda: compared.to_latex(metric))
        parts.download_figure("comparison", lambda: figure)
    parts.chart(figure, "comparison")
    st.html(compared.as_html(metric))
    parts.curves([("ROC", "roc", plot.roc(compared)), ("DET", "det", plot.det(compared))])


@lru_cache(2)
def _compare(stores: tuple[tuple[str, str, str], ...], protocol: str) -> Comparison:
    """The stores' states are in the key, so that a changed run is scored again."""
    return dfr.evaluate({name: location for name, location, _ in stores}, protocol)
