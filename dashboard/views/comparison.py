"""Several runs per pose, on the probes that they share."""

from functools import lru_cache
from typing import Any

import streamlit as st
from dfr_dashboard import parts, runs, settings, url

import dfr
from dfr import plot
from dfr.evaluation.comparison import Comparison, PaperTable
from dfr.verbs.explore import Explorer


def show(run: Explorer) -> None:
    names = runs.names()
    if len(names) < 2:
        parts.notices(["There is one run. To compare several, start with: dfr dashboard RUN1 RUN2"])
        return
    wanted = st.query_params.get_all("runs") or names
    if absent := [name for name in wanted if name not in names]:
        parts.notices(
            [f"This link also names the run {name!r}, which this dashboard does not show." for name in absent]
        )
        wanted = [name for name in wanted if name in names]
    chosen = (
        url.bound(
            st.multiselect,
            "Runs. The first gives the protocol, the poses and the gallery.",
            "runs",
            wanted,
            names,
        )
        or names
    )
    explorers = [runs.current(name) for name in chosen]
    if any(each.large for each in explorers) and url.text("score") != "yes":
        st.button(
            "Score these runs on the same probes, which may take minutes",
            on_click=lambda: url.update(score="yes"),
        )
        return
    stores = tuple(
        (name, each.store.url, repr(each.version()[:2])) for name, each in zip(chosen, explorers, strict=True)
    )
    with st.sidebar, st.spinner("Scoring"):
        protocols = explorers[0].protocols(ready=False)
        protocol = url.choice("Protocol", "protocol", protocols)
        other = None if protocol == protocols[0] else protocol
        compared = _compare(stores, other, None)
        options = {} if compared.first.trials.is_histogram else settings.pose_options(compared.first)
        if "pose" in options:  # which chooses the gallery
            compared = _compare(stores, other, options["pose"])
        options |= settings.threshold_options(compared.first, None) | settings.range_options(compared.first)
        compared = compared.with_options(**options)
    title, *notes = compared.preface()
    parts.words(title)
    parts.notices(notes)
    if answers := compared.answers():
        parts.answer("Usable ranges", answers)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        first = compared.first
        metric = url.choice(
            "Metric",
            "metric",
            first.available,
            first.leading_metrics[0],
            width=280,
            format_func=lambda name: plot.tables.metric_label(first, name),
        )
        figure = plot.by_pose(compared, metric)
        parts.download("CSV", "comparison.csv", lambda: compared.to_csv(metric))
        parts.download("LaTeX", "comparison.tex", lambda: compared.to_latex(metric))
        parts.download_figure("comparison", lambda: figure)
    parts.chart(figure, "comparison")
    st.html(compared.as_html(metric))
    if len(compared) > 1 and url.toggle("Test the differences from the first run", "differences"):
        parts.curves(
            [("Paired differences, with 95% intervals", "differences", plot.differences(compared, metric))]
        )
        _table("differences", compared.difference_table(metric))
    for name, table in (("benchmarks", compared.benchmark_table()), ("tar", compared.accept_table())):
        if table:
            _table(name, table)
    parts.curves([("ROC", "roc", plot.roc(compared)), ("DET", "det", plot.det(compared))])


def _table(name: str, table: PaperTable) -> None:
    st.html(table)
    with st.container(horizontal=True):
        parts.download("CSV", f"{name}.csv", table.to_csv)
        parts.download("LaTeX", f"{name}.tex", table.to_latex)


@lru_cache(3)
def _compare(stores: tuple[tuple[str, str, str], ...], protocol: str | None, pose: str | None) -> Comparison:
    """The runs' versions are in the key, so that a changed run is scored again."""
    options: dict[str, Any] = {"pose": pose} if pose else {}
    return dfr.evaluate({name: location for name, location, _ in stores}, protocol, **options)
