"""A metric per pose. Selecting a bin lists its errors."""

import math
from collections.abc import Sequence
from html import unescape
from typing import Any

import pandas as pd
import streamlit as st
from dfr_dashboard import parts, settings, url

from dfr import plot
from dfr.evaluation.result import Evaluation
from dfr.plot.groups import MOST_BARS
from dfr.verbs.explore import Explorer

_UNGROUPED = ("path", "source_index", "yaw", "pitch", "label_yaw", "label_pitch")
_HEATMAPS = {"pitch": "Yaw and pitch", "gallery_yaw": "Probe and gallery yaw"}


def show(run: Explorer) -> None:
    result = settings.evaluation(run, with_range=True)
    if usable := result.usable_range:
        parts.answer(usable.answer, usable.details)
    columns = (
        result.options.by
        if result.trials.is_histogram
        else [name for name in sorted(result.images.table) if name not in _UNGROUPED]
    )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        metric = url.choice(
            "Metric",
            "metric",
            result.available,
            result.leading_metrics[0],
            resets=["page"],
            width=280,
            format_func=lambda name: plot.tables.metric_label(result, name),
        )
        by = url.choice(
            "Per",
            "by",
            ["yaw", "pitch", *_groupings(result, columns)],
            resets=[*settings.SELECTION, "groups"],
            width=200,
        )
        rates = result.rates(by, metrics=metric, curve_intervals=not run.large)
        parts.download_table("All rates, CSV", "rates", lambda: result.rates(by), result)
        parts.download_figure("rates", lambda: plot.by_pose({run.name: result}, metric, by=by))
    key = by if by in ("yaw", "pitch") else "group"
    groups = {key: (by, _values(rates, by))}
    if key == "group":
        rates = _some_groups(rates)
        parts.notices(filter(None, [result.strangers_note(by) if by not in result.options.by else ""]))
    selected = next(
        (label for label in plot.tables.group_labels(rates, by) if _in_url(label) == url.text(key)), None
    )
    figure = plot.by_pose(result, metric, by=by, rates=rates, selected=selected)
    parts.chart(figure, "bars", lambda bar: _select(**{key: bar["x"]}))
    st.caption(
        "Click a bar or a cell to see its errors. Whiskers are 95% intervals that resample people. "
        "Hatching and parentheses mark too few counts."
    )
    errors = st.container()
    if key == "group" and not run.large and (ratios := plot.tables.ratio_table(result, by)) is not None:
        with st.container(horizontal=True, vertical_alignment="center"):
            parts.heading("Error rates over those of the largest group")
            parts.download_table("CSV", "ratios", lambda: result.ratios(by), result)
        parts.table(ratios)
    heatmaps = _heatmaps(run)
    for column, (rows, title) in zip(st.columns(2, gap="medium"), heatmaps.items(), strict=False):
        cells = result.rates("yaw", rows, metrics=metric, curve_intervals=False)
        for name in ("yaw", rows):
            groups.setdefault(name, (name, _values(cells, name)))
        with column:
            figure = plot.heatmap(result, metric, rows=rows, rates=cells)
            with st.container(horizontal=True, vertical_alignment="center"):
                parts.heading(title)
                parts.download_table(
                    "CSV", f"yaw-by-{rows}", lambda rows=rows: result.rates("yaw", rows), result
                )
                parts.download_figure(f"yaw-by-{rows}", lambda figure=figure: figure)
            parts.chart(figure, rows, lambda cell, rows=rows: _select(**{"yaw": cell["x"], rows: cell["y"]}))
    chosen = {
        name: values[label] for key, (name, values) in groups.items() if (label := url.text(key)) in values
    }
    if chosen:
        with errors:
            _errors(run, result, metric, chosen)


def _groupings(result: Evaluation, columns: Sequence[str]) -> list[str]:
    """A column whose groups meet their own strangers is also offered against all."""
    either = not result.trials.is_histogram
    return [*columns, *(f"probe_{name}" for name in columns if either and result.strangers_note(name))]


def _some_groups(rates: pd.DataFrame) -> pd.DataFrame:
    """As many bars as stay legible, a page at a time, from the group with the most errors."""
    if len(rates) <= MOST_BARS:
        return rates
    order = "errors" if rates["errors"].notna().all() else "value"
    ranked = rates.sort_values(order, ascending=rates["metric"].iloc[0] == "auc", kind="stable")
    pages = math.ceil(len(rates) / MOST_BARS)
    page = min(max(url.whole("groups", 1), 1), pages)
    label = f"{len(rates):,} groups. Page, of {pages:,}; the worst are on page 1"
    url.bound(st.number_input, label, "groups", page, 1, pages, width=320)
    return ranked.iloc[(page - 1) * MOST_BARS : page * MOST_BARS]


def _heatmaps(run: Explorer) -> dict[str, str]:
    """Each is another pass over all trials, so a large run draws those that are asked for."""
    if not run.large:
        return _HEATMAPS
    with st.container(horizontal=True):
        wanted = {
            rows: url.toggle(f"Heatmap: {title.lower()}", f"{rows}_map") for rows, title in _HEATMAPS.items()
        }
    # A link to a cell needs its heatmap.
    return {rows: title for rows, title in _HEATMAPS.items() if wanted[rows] or url.text(rows)}


def _values(rates: pd.DataFrame, name: str) -> dict[Any, Any]:
    """Each group's value, by the label that it has on an axis and in the URL."""
    return dict(zip(map(_in_url, plot.tables.group_labels(rates, name)), rates[name], strict=True))


def _label(name: str, value: Any) -> str:
    return plot.tables.group_labels(pd.DataFrame({name: [value]}), name)[0]


def _in_url(label: str) -> str:
    return label.replace("−", "-").removesuffix("°")


def _select(**labels: Any) -> None:
    chosen = {key: _in_url(unescape(str(label))) for key, label in labels.items()}
    url.update(**dict.fromkeys(settings.SELECTION) | chosen)


def _errors(run: Explorer, result: Evaluation, metric: str, group: dict[str, Any]) -> None:
    if result.trials.is_histogram:
        parts.notices(["These scores were gathered in histograms, which keep no single pairs to list."])
        return
    errors = result.errors(metric, group, named=False)
    where = ", ".join(f"{name.replace('_', ' ')} {_label(name, value)}" for name, value in group.items())
    with st.container(horizontal=True, vertical_alignment="center"):
        parts.heading(f"{len(errors):,} error{'s' * (len(errors) != 1)} at {where}")
        parts.download_table("CSV", "errors", lambda: result.errors(metric, group), result)

    # The pair's page must decide as this list did.
    thresholds = {}
    if metric in ("auc", "eer"):
        thresholds[metric] = result.curve.eer_threshold
    elif metric in ("fpir", "fnir"):
        thresholds[metric] = result.open_set_threshold

    def links(line: dict[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
        others = {"Why this score": line["reference"], "Why the other": line.get("rival", -1)}
        threshold = thresholds.get(metric, line.get("threshold"))
        pair = {"probe": line["probe"], "reference": -1, "judged_at": threshold}
        if line.get("rank", 1) > 1 and line["rival"] >= 0:
            pair["rival"] = line["rival"]
        return [(label, "pair", pair | {"reference": row}) for label, row in others.items() if row >= 0]

    parts.gallery(run, errors, links, columns=3 if "rival" in errors else 4)
