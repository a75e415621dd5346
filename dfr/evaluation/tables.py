"""An evaluation's figures as tables of text, for the terminal, the report and the dashboard."""

from typing import Any

import numpy as np
import pandas as pd

from dfr.evaluation.differences import group_ratios
from dfr.evaluation.discard import error_against_discard
from dfr.evaluation.grouping import STRANGERS
from dfr.evaluation.images import Images
from dfr.evaluation.options import angle_label
from dfr.evaluation.rates import FEWEST_FALSE_MATCHES, FEWEST_PEOPLE, FEWEST_TRIALS, METRICS
from dfr.evaluation.rating import RatedTrials

ANGLES = ("yaw", "pitch", "gallery_yaw", "gallery_pitch")
FOOTNOTE = (
    f"In parentheses: too few counts (under {FEWEST_TRIALS} trials, {FEWEST_PEOPLE} people "
    f"or {FEWEST_FALSE_MATCHES} expected false matches)."
)
_RULES = {
    "eer": "Accuracy: each fold at the EER threshold of the others, ± the standard error.",
    "insightface": "Accuracy by InsightFace's rule: each fold at the others' best threshold, "
    "± the standard deviation.",
}
_MOST_RATIOS = 30


def figure_text(metric: str, value: float, supported: bool = True) -> str:
    """A metric's value as people quote it: AUC as a fraction, the rest in percent."""
    if np.isnan(value):
        return "–"
    if metric == "auc":
        text = f"{value:.4f}"
    elif metric in ("accuracy", "tar"):
        text = f"{value:.2%}"
    elif 1e-12 < value < 0.01:  # an interpolated zero may be off by a rounding error
        text = np.format_float_positional(100 * value, 2, unique=False, fractional=False) + "%"
    else:
        text = f"{abs(value):.1%}"
    return marked(text, supported)


def marked(text: str, supported: bool) -> str:
    """Parentheses mark too few counts. A star would read as "significant"."""
    return text if supported else f"({text})"


def footnotes(*tables: pd.DataFrame) -> list[str]:
    cells = (str(cell) for table in tables for cell in table.to_numpy().flat)
    return [FOOTNOTE] * any(cell.startswith("(") for cell in cells)


def accuracy_text(figures: dict[str, Any], rule: str) -> str:
    spread = figures["accuracy_standard_deviation" if rule == "insightface" else "accuracy_standard_error"]
    return f"{figure_text('accuracy', figures['accuracy'])} ± {100 * spread:.2f}"


def rule_note(result: RatedTrials) -> str:
    """Names the rule of the accuracy by folds, if there is one."""
    return _RULES[result.trials.accuracy_rule] if result.folds else ""


def places(images: Images, table: pd.DataFrame, name: str) -> pd.DataFrame:
    """The groups in order. Angles run without a gap, so an empty bin keeps its place."""
    if name not in ANGLES:
        return table[[name]].drop_duplicates().sort_values(name)
    angle, centres = name.removeprefix("gallery_"), table[name].to_numpy()
    used, every = centres[np.isfinite(centres)], images.groups(angle)[1][angle].to_numpy()
    between = (every >= used.min(initial=np.inf)) & (every <= used.max(initial=-np.inf))
    return pd.DataFrame({name: np.union1d(centres, every[between])})


def group_labels(rates: pd.DataFrame, name: str) -> list[str]:
    if name in ANGLES:
        return [angle_label(centre) for centre in rates[name]]
    return ["(none)" if pd.isna(value) or value == "" else _value_text(value) for value in rates[name]]


def _value_text(value: Any) -> str:
    """A measurement is a float32, whose digits past the seventh are noise."""
    if not isinstance(value, float):
        return str(value)
    single = np.float32(value)
    return np.format_float_positional(single if float(single) == value else value, trim="-")


def metric_label(result: RatedTrials, metric: str) -> str:
    """A metric's name, with the operating point that it depends on."""
    options, label = result.options, METRICS[metric].label
    if metric == "fnir":
        return f"{label} at FPIR {100 * options.fpir:g}%"
    if metric not in ("fnmr", "frr", "tar"):
        return label
    return (
        f"{label} at FMR {100 * options.fmr:g}%" + " per pose" * result.is_judged_by_pose
        if options.threshold is None
        else f"{label} at {options.threshold:.4g}"
    )


def headline_table(result: RatedTrials) -> pd.DataFrame:
    """Each overall figure as text, with its interval and counts."""
    rows = {}
    for metric in dict.fromkeys([*result.leading_metrics, *(m for m in result.available if m != "tar")]):
        row = result.overall.loc[metric]
        value = figure_text(metric, result.metrics[metric])
        if metric == "accuracy":
            value = accuracy_text(result.metrics, result.trials.accuracy_rule)
        rows[metric_label(result, metric)] = (
            marked(value, row["supported"]),
            interval_text(row),
            f"{row['trials']:,}",
            f"{row['people']:,}",
        )
    if "hter" in result.metrics:
        rows["HTER"] = (figure_text("hter", result.metrics["hter"]), "", "", "")
    return pd.DataFrame.from_dict(rows, orient="index", columns=["value", "95% interval", "trials", "people"])


def key_figures(result: RatedTrials) -> list[tuple[str, ...]]:
    """The few figures that head a page: label, value, and interval."""
    if not result.protocol:
        return []
    table = headline_table(result)
    labels = dict.fromkeys(
        metric_label(result, name) for name in (*result.leading_metrics, "auc", "eer", "frr", "fta")
    )
    return [(label, *table.loc[label].iloc[:2]) for label in [*labels, "HTER"] if label in table.index]


def operating_table(result: RatedTrials) -> pd.DataFrame:
    names = {
        "given": "Your threshold",
        "target": "Chosen for FMR {:g}%",
        "pipeline": "Calibrated for FMR {:g}%",
    }
    rows = {
        names[point.source].format(100 * point.target_fmr): (
            f"{point.threshold:.4g}",
            *(figure_text("fmr", rate, point.supported) for rate in (point.fmr, point.fnmr, point.frr)),
        )
        for point in result.operating_points().itertuples()
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["threshold", "FMR", "FNMR", "FRR"])


def pose_threshold_table(result: RatedTrials) -> pd.DataFrame:
    table = result.pose_thresholds.query("non_mated_pairs > 0")
    columns = {
        "threshold": table["threshold"].map("{:.4g}".format),
        "chosen on": np.where(table["own"], "these poses", "all poses"),
        "non-mated pairs": table["non_mated_pairs"].map("{:,}".format),
    }
    return pd.DataFrame(columns)


def interval_text(row: Any) -> str:
    metric = row.get("metric") or row.name
    return (
        ""
        if np.isnan(row["low"])
        else f"{figure_text(metric, row['low'])} to {figure_text(metric, row['high'])}"
    )


def group_table(result: RatedTrials, rates: pd.DataFrame, by: str) -> pd.DataFrame:
    """A row per group as text: the leading metric with its interval and counts, then other rates."""
    rates = rates.sort_values(by, kind="stable")
    texts = [figure_text(row.metric, row.value, row.supported) for row in rates.itertuples()]
    rates = rates.assign(text=texts).set_axis(group_labels(rates, by))

    def label(metric: str) -> str:
        within = STRANGERS in rates and metric in ("eer", "auc", "fmr")
        return metric_label(result, metric) + " within group" * within

    lead, *others = result.leading_metrics
    main = rates[rates["metric"] == lead]
    columns = {
        label(lead): main["text"],
        "95% interval": pd.Series([interval_text(row) for _, row in main.iterrows()], main.index),
        "trials": main["trials"].map("{:,}".format),
    }
    for metric in (*others, "eer", "fmr", "frr", "fta"):
        columns.setdefault(label(metric), rates["text"][rates["metric"] == metric])
    return pd.DataFrame(columns, rates.index.unique()).fillna("–").rename_axis(by)


def ratio_table(result: RatedTrials, by: str) -> pd.DataFrame | None:
    """Each group's error rates over those of the largest group. None unless there are a few groups."""
    if not 2 <= result.rates(by, metrics="frr")[by].size <= _MOST_RATIOS:
        return None
    rates = group_ratios(result, by).sort_values(by, kind="stable")
    rates = rates.set_axis(group_labels(rates, by))
    columns = {}
    for metric, rows in rates.groupby("metric"):
        name = METRICS[metric].label
        cells = [_ratio_cells(row) for row in rows.itertuples()]
        for place, heading in enumerate([name, f"{name} ratio", f"{name} ratio's 95% interval"]):
            columns[heading] = pd.Series([row[place] for row in cells], rows.index)
    return pd.DataFrame(columns, rates.index.unique()).fillna("–").rename_axis(by)


def _ratio_cells(row: Any) -> tuple[str, str, str]:
    rate = figure_text(row.metric, row.value, row.supported)
    if row.is_reference:
        return rate, "reference", ""
    ratio, low, high = (f"{v:.2f}".replace("inf", "∞") for v in (row.ratio, row.ratio_low, row.ratio_high))
    return rate, "–" if np.isnan(row.ratio) else marked(ratio, row.supported), f"{low} to {high}"


def rate_label(rate: float) -> str:
    """A false accept rate as papers head their columns: 1e-4."""
    return np.format_float_scientific(rate, 3, trim="-", exp_digits=1)


def accept_table(result: RatedTrials) -> pd.DataFrame:
    """TAR at several FARs, a column for each."""
    columns = {
        rate_label(point.target_far): [
            figure_text("tar", point.tar, point.supported),
            f"{point.threshold:.4g}",
        ]
        for point in result.accept_rates().itertuples()
    }
    name = "nearest ROC point to FAR" if result.reads_nearest_point else "at FAR"
    return pd.DataFrame(columns, pd.Index(["TAR", "threshold"], name=name))


def open_set_table(result: RatedTrials) -> pd.DataFrame:
    columns = {
        f"{100 * point.target_fpir:g}%": [
            figure_text("tar", point.tpir, point.supported),
            f"{point.threshold:.4g}",
        ]
        for point in result.open_set_points().itertuples()
    }
    return pd.DataFrame(columns, pd.Index(["TPIR", "threshold"], name="at FPIR"))


def discard_table(result: RatedTrials) -> pd.DataFrame:
    curve = error_against_discard(result, "quality")
    rows = curve.iloc[np.unique(np.searchsorted(curve["discarded"], [0, 0.05, 0.1, 0.2, 0.3], "right") - 1)]
    columns = {
        f"{row.discarded:.0%}": [
            figure_text("fnmr", row.fnmr, row.trials >= FEWEST_TRIALS),
            f"{row.lowest_kept:.2f}",
        ]
        for row in rows.itertuples()
    }
    return pd.DataFrame(columns, pd.Index(["FNMR", "lowest quality kept"], name="pairs discarded"))


def benchmark_table(result: RatedTrials) -> pd.DataFrame | None:
    """A row for each pack or list of pairs, where the store has several."""
    rows = {
        entry["protocol"]: (
            accuracy_text(entry, entry["accuracy_rule"]),
            figure_text("auc", entry["auc"]),
            figure_text("eer", entry["eer"]),
            f"{entry['pairs']:,}",
        )
        for entry in result.about.get("benchmarks", ())
    }
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["Accuracy", "AUC", "EER", "pairs"])
    return table.rename_axis("benchmark") if rows else None
