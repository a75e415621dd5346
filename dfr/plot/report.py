"""`report.html`: one file that needs no network and holds no photo."""

from importlib.resources import files
from typing import NamedTuple

import jinja2
import pandas as pd
import plotly.graph_objects as go
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from dfr import __version__, plot
from dfr.evaluation import summary, tables
from dfr.evaluation.discard import can_discard
from dfr.evaluation.neighbours import closest_pairs, run_matches
from dfr.evaluation.result import Evaluation
from dfr.plot.groups import MOST_BARS
from dfr.plot.style import config
from dfr.store.reading import Store

_LISTED = 200


class _Panel(NamedTuple):
    title: str
    body: Markup
    wide: bool = False
    caption: str = ""


def render_report(result: Evaluation, store: Store) -> str:
    sections: dict[str, list[_Panel]] = {}
    if result.protocol:
        if (benchmarks := tables.benchmark_table(result)) is not None:
            caption = f"The rest of this report is of {result.protocol}."
            sections["Benchmarks"] = [_panel("Every list of pairs", benchmarks, True, caption)]
        sections |= {"Accuracy per pose": _accuracy(result), "Verification": _verification(result)}
        if result.trials.searches is not None:
            curves = {"Cumulative match": plot.cmc(result), "Open-set search": plot.open_set(result)}
            sections["Identification"] = [_panel(title, figure) for title, figure in curves.items()]
            sections["Identification"].append(_panel("Open-set rates", tables.open_set_table(result), True))
        if can_discard(result):
            caption = "A pair has the quality of its poorer image. The thresholds stay as they are."
            sections["Quality"] = [
                _panel("Error against discard", plot.discard(result), caption=caption),
                _panel("FNMR without the poorest pairs", tables.discard_table(result)),
            ]
    else:
        sections["Matches"] = _closest_pairs(result, store)
    sections["Images"] = _images(result)
    template = (files("dfr.plot") / "report.html").read_text("utf-8")
    return (
        jinja2.Environment(autoescape=True)
        .from_string(template)
        .render(
            title=summary.title(result),
            outcome=summary.outcome_text(result.images.summary()),
            notes=filter(None, [result.selection.text, *result.notes]),
            usable=result.usable_range,
            headlines=tables.key_figures(result),
            sections=sections,
            footnote=f"{tables.rule_note(result)} {tables.FOOTNOTE}" if result.protocol else "",
            plotly=Markup(get_plotlyjs()),
            version=__version__,
            fingerprint=result.about["fingerprint"],
        )
    )


def _accuracy(result: Evaluation) -> list[_Panel]:
    rates, lead = result.breakdowns, result.leading_metrics[0]
    label = tables.metric_label(result, lead)
    caption = "Whiskers are 95% intervals that resample people. Hatched bars rest on too few counts."
    panels = [_panel(f"{label} by yaw", plot.by_pose(result, lead, rates=rates["yaw"]), True, caption)]
    for rows, title, key in (
        ("pitch", "Yaw and pitch", "yaw,pitch"),
        ("gallery_yaw", "Probe and gallery yaw", "gallery_yaw,yaw"),
    ):
        panels.append(_panel(title, plot.heatmap(result, lead, rows=rows, rates=rates[key])))
    for metric in result.leading_metrics[1:]:
        title = f"{tables.metric_label(result, metric)} by yaw"
        panels.append(_panel(title, plot.by_pose(result, metric, rates=rates["yaw"]), True))
    for by in ("yaw", "pitch", *result.options.by):
        table = tables.group_table(result, rates[by], by)
        if by in result.options.by and len(table) <= MOST_BARS:
            panels.append(
                _panel(f"{label} by {by}", plot.by_pose(result, lead, by=by, rates=rates[by]), True)
            )
        panels.append(_panel(f"Rates by {by}", table, True))
        if by in result.options.by and (ratios := tables.ratio_table(result, by)) is not None:
            panels.append(_panel(f"Ratios by {by}", ratios, True, "Over the group with the most people."))
    return panels


def _verification(result: Evaluation) -> list[_Panel]:
    caption = "The dot marks the threshold for all poses together. A pair without a face scores lowest."
    panels = [
        _panel("ROC", plot.roc(result, threshold=result.threshold), caption=caption),
        _panel("DET", plot.det(result, threshold=result.threshold)),
        _panel("Scores", plot.scores(result)),
        _panel("All figures", tables.headline_table(result)),
        _panel(
            "True accept rates", tables.accept_table(result), True, "Over every pair, as on the ROC curve."
        ),
        _panel("Operating points", tables.operating_table(result), True, "One threshold for all poses."),
    ]
    if result.is_judged_by_pose:
        caption = "FMR, FNMR and FRR are judged at these, except among the operating points."
        panels.append(_panel("Thresholds by pose", tables.pose_threshold_table(result), True, caption))
    return panels


def _closest_pairs(result: Evaluation, store: Store) -> list[_Panel]:
    matches = run_matches(store)
    if matches is None:
        return [_Panel("Closest pairs", Markup("<p>None yet: <code>dfr run</code> finds them.</p>"), True)]
    return [_panel("Closest pairs", closest_pairs(result.images, matches, _LISTED).set_index("image"), True)]


def _images(result: Evaluation) -> list[_Panel]:
    panels = [_panel("Pose distribution", plot.poses(result))]
    failed = result.images.failures(_LISTED)
    if failed.empty:
        return [*panels, _Panel("Failures by cause", Markup("<p>None: every image has a signature.</p>"))]
    caption = f"The first {_LISTED}; `dfr export table` has them all." * (len(failed) == _LISTED)
    panels.append(_panel("Failures by cause", plot.failures(result)))
    return [*panels, _panel("Failed images", failed.set_index("path"), True, caption)]


def _panel(title: str, content: go.Figure | pd.DataFrame, wide: bool = False, caption: str = "") -> _Panel:
    if isinstance(content, go.Figure):
        html = content.to_html(
            config(title) | {"responsive": True},
            include_plotlyjs=False,
            full_html=False,
            div_id=f"figure-{title.encode().hex()}",
        )
    else:
        html = plot.cards.table(content)
    return _Panel(title, Markup(html), wide, caption)
