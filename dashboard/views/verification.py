"""Curves, score distributions, and what a threshold does."""

import numpy as np
import streamlit as st
from dfr_dashboard import parts, settings, url

from dfr import plot
from dfr.plot.tables import figure_text
from dfr.verbs.explore import Explorer


def show(run: Explorer) -> None:
    result = settings.evaluation(run)
    curve = result.acquired_curve
    scores = curve.thresholds[np.isfinite(curve.thresholds)]
    if len(scores) < 2:
        parts.notices(["Too few pairs have a score to draw curves."])
        return
    low, high = float(scores[0]), float(scores[-1])
    step = 10.0 ** np.floor(np.log10((high - low) / 300))
    low, high = float(np.floor(low / step) * step), float(np.ceil(high / step + 1) * step)
    threshold = float(np.clip(np.nan_to_num(result.threshold, nan=high), low, high))
    url.bound(st.slider, "Threshold", "threshold", threshold, low, high, step=float(step), format="%.4g")
    # What comes and goes with the slider has a fixed place, or the browser would build the charts anew.
    caption = st.empty()
    if result.is_judged_by_pose:
        fmr, fnmr, frr = (result.rates(metrics=name)["value"].iloc[0] for name in ("fmr", "fnmr", "frr"))
        caption.caption("Each pair of poses has its own threshold. Moving the slider sets one for all.")
    else:
        (fmr, fnmr), frr = curve.at(result.threshold), result.curve.at(result.threshold)[1]
    parts.figures(
        [
            ("FMR", figure_text("fmr", fmr), f"of {curve.non_mated:,.0f} non-mated pairs"),
            ("FNMR", figure_text("fnmr", fnmr), f"of {curve.mated:,.0f} mated pairs"),
            ("FRR", figure_text("frr", frr), "with failures to acquire"),
            ("EER", figure_text("eer", result.curve.eer), "at any threshold"),
            ("AUC", figure_text("auc", result.curve.auc), "at any threshold"),
        ]
    )
    with st.container(horizontal=True):
        for label, metric in (("False rejects per pose", "frr"), ("False matches per pose", "fmr")):
            parts.link(label, "accuracy", metric=metric)
    left, right = st.columns(2, gap="medium")
    with left:
        parts.heading("Scores")
        parts.chart(plot.scores(result), "scores")
    with right:
        parts.heading("Operating points, with one threshold for all poses")
        parts.table(plot.tables.operating_table(result))
        parts.table(plot.tables.accept_table(result))
        st.caption(plot.tables.FOOTNOTE)
        parts.download_table("CSV", "operating-points", result.operating_points, result)
    if (benchmarks := plot.tables.benchmark_table(result)) is not None:
        parts.heading("Every list of pairs")
        parts.table(benchmarks)
        st.caption(plot.tables.rule_note(result))
    with st.container():
        if result.is_judged_by_pose:
            parts.heading("Thresholds by pose")
            parts.table(plot.tables.pose_threshold_table(result))
    curves = [
        ("ROC", "roc", plot.roc(result, threshold=threshold)),
        ("DET", "det", plot.det(result, threshold=threshold)),
    ]
    if "rank1" in result.available:
        curves += [
            ("Cumulative match", "cmc", plot.cmc(result)),
            ("Open-set search", "open-set", plot.open_set(result)),
        ]
    parts.curves(curves)
