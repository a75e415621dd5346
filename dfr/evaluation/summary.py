"""An evaluation as JSON, as terminal text, and as tables for people to read."""

from html import escape
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dfr import __version__
from dfr.evaluation.grouping import STRANGERS
from dfr.evaluation.options import angle_label
from dfr.evaluation.rates import FEWEST_FALSE_MATCHES, FEWEST_PEOPLE, FEWEST_TRIALS, METRICS
from dfr.evaluation.trials import Trials
from dfr.words import count, printable

if TYPE_CHECKING:
    from dfr.evaluation.result import Evaluation

ANGLES = ("yaw", "pitch", "gallery_yaw", "gallery_pitch")
LISTED_IMAGES = 1000
_NAMED_IN_A_NOTE = 10
NO_LABELS = "they need two labelled people, one of them with two images"
FOOTNOTE = (
    f"* Too few counts: under {FEWEST_TRIALS} trials or {FEWEST_PEOPLE} people, "
    f"or too few to expect {FEWEST_FALSE_MATCHES} false matches."
)


def notes(about: dict[str, Any], trials: Trials | None) -> list[str]:
    found = []
    if about.get("synthetic"):
        found.append(
            "Synthetic: these are rendered people. The figures do not predict accuracy on real photos."
        )
    for seen in about.get("seen_in_training", ()):
        part = f" ({seen['part']})" if seen.get("part") else ""
        labels = "with" if seen.get("labels") else "without"
        found.append(
            f"Seen in training: the pipeline was fitted on {seen['dataset']}{part}, {labels} labels."
        )
    if vanished := about.get("vanished"):
        names = [
            *map(printable, about["vanished_images"][:_NAMED_IN_A_NOTE]),
            *["..."] * (vanished > _NAMED_IN_A_NOTE),
        ]
        found.append(
            f"Vanished, but still counted: {count(vanished, 'file')} ({', '.join(names)}). "
            "`dfr run --prune` drops them."
        )
    if other := about.get("other_content"):
        found.append(f"In {about['name']}, the bytes of {count(other, 'image')} differ from the first run's.")
    return found + (trials.notes if trials else [f"No accuracy figures: {NO_LABELS}."])


def figure_text(metric: str, value: float) -> str:
    """A metric's value as people quote it: AUC as a fraction, the rest in percent."""
    if np.isnan(value):
        return "–"
    if metric == "auc":
        return f"{value:.4f}"
    return f"{100 * value:.2g}%" if 0 < value < 0.01 else f"{value:.1%}"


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


def metric_label(result: "Evaluation", metric: str) -> str:
    """A metric's name, with the operating point that it depends on."""
    options, label = result.options, METRICS[metric].label
    if metric == "fnir":
        return f"{label} at FPIR {100 * options.fpir:g}%"
    if metric not in ("fnmr", "frr"):
        return label
    return (
        f"{label} at FMR {100 * options.fmr:g}%" + " per pose" * result.is_judged_by_pose
        if options.threshold is None
        else f"{label} at {options.threshold:.4g}"
    )


def headline_table(result: "Evaluation") -> pd.DataFrame:
    """Each overall figure as text, with its interval and counts."""
    rows = {}
    for metric, row in result.overall.iterrows():
        value = figure_text(metric, result.metrics[metric])
        if metric == "accuracy":
            value += f" ± {100 * result.metrics['accuracy_standard_error']:.1f}"
        rows[metric_label(result, metric)] = (
            value + "*" * (not row["supported"]),
            interval_text(row),
            f"{row['trials']:,}",
            f"{row['people']:,}",
        )
    if "hter" in result.metrics:
        rows["HTER"] = (figure_text("hter", result.metrics["hter"]), "", "", "")
    return pd.DataFrame.from_dict(rows, orient="index", columns=["value", "95% interval", "trials", "people"])


def key_figures(result: "Evaluation") -> list[tuple[str, ...]]:
    """The few figures that head a page: label, value, and interval."""
    if not result.protocol:
        return []
    table = headline_table(result)
    labels = dict.fromkeys(
        metric_label(result, name) for name in (result.main_metric, "auc", "eer", "frr", "fta")
    )
    return [(label, *table.loc[label].iloc[:2]) for label in [*labels, "HTER"] if label in table.index]


def operating_table(result: "Evaluation") -> pd.DataFrame:
    names = {
        "given": "Your threshold",
        "target": "Chosen for FMR {:g}%",
        "pipeline": "Calibrated for FMR {:g}%",
    }
    rows = {
        names[point.source].format(100 * point.target_fmr): (
            f"{point.threshold:.4g}",
            *(
                figure_text("fmr", rate) + "*" * (not point.supported)
                for rate in (point.fmr, point.fnmr, point.frr)
            ),
        )
        for point in result.operating_points().itertuples()
    }
    return pd.DataFrame.from_dict(rows, orient="index", columns=["threshold", "FMR", "FNMR", "FRR"])


def pose_threshold_table(result: "Evaluation") -> pd.DataFrame:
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


def group_table(result: "Evaluation", rates: pd.DataFrame, by: str) -> pd.DataFrame:
    """A row per group as text: the main metric with its interval and counts, then the verification rates."""
    rates = rates.sort_values(by, kind="stable")
    marked = [figure_text(row.metric, row.value) + "*" * (not row.supported) for row in rates.itertuples()]
    rates = rates.assign(text=marked).set_axis(group_labels(rates, by))
    main = rates[rates["metric"] == result.main_metric]
    columns = {
        metric_label(result, result.main_metric): main["text"],
        "95% interval": pd.Series([interval_text(row) for _, row in main.iterrows()], main.index),
        "trials": main["trials"].map("{:,}".format),
    }
    for metric in ("eer", "fmr", "frr", "fta"):
        label = metric_label(result, metric) + " within group" * (
            STRANGERS in rates and metric in ("eer", "fmr")
        )
        columns.setdefault(label, rates["text"][rates["metric"] == metric])
    return pd.DataFrame(columns, rates.index.unique()).fillna("–").rename_axis(by)


def title(result: "Evaluation") -> str:
    yaw, pitch = result.images.pose.values()
    pose = f"{yaw} pose" if yaw == pitch else f"{yaw} yaw and {pitch} pitch"
    protocol = f", protocol {result.protocol}" if result.protocol else ""
    return f"Pipeline {result.about['pipeline']}{protocol}, {pose}"


def outcome_text(counts: dict[str, Any]) -> str:
    people = f" of {counts['people']:,} people" if counts["people"] else ""
    failed = ", ".join(f"{n:,} {cause.replace('_', ' ')}" for cause, n in counts["failures"].items())
    return (
        f"{counts['images']:,} images{people}, {counts['acquired']:,} with a signature"
        + f"; {failed}" * bool(failed)
    )


def preface(result: "Evaluation") -> list[str]:
    """What stands above the figures: which images they are of, and the notes."""
    lines = [result.selection.text, outcome_text(result.images.summary()), *result.notes]
    return list(filter(None, lines))


def as_text(result: "Evaluation") -> str:
    lines = [title(result), *preface(result)]
    for table in _tables(result):
        lines += ["", table.rename_axis(index=None, columns=table.index.name).to_string()]
    return "\n".join([*lines, "", FOOTNOTE] if any("*" in line for line in lines) else lines)


def as_html(result: "Evaluation") -> str:
    paragraphs = "".join(f"<p>{escape(line)}</p>" for line in preface(result))
    tables = "".join(table.to_html() for table in _tables(result))
    return f"<h4>{escape(title(result))}</h4>{paragraphs}{tables}" + f"<small>{FOOTNOTE}</small>" * (
        "*" in tables
    )


def as_json(result: "Evaluation") -> dict[str, Any]:
    report = {
        "dfr_version": __version__,
        **result.about,
        "protocol": result.protocol,
        "pose": result.images.pose,
        "options": vars(result.options),
        "selection": result.selection.to_dict(),
        "notes": result.notes,
        **result.images.summary(),
        "metrics": result.metrics,
        "key_figures": key_figures(result),
        "pose_distribution": result.images.pose_counts(),
        "failed_images": result.images.failures(LISTED_IMAGES),
    }
    if result.protocol:
        report |= {
            "threshold": result.threshold,
            "thresholds_by_pose": result.pose_thresholds.reset_index(),
            "mated_pairs": int(result.curve.mated),
            "non_mated_pairs": int(result.curve.non_mated),
            "operating_points": result.operating_points(),
            "rates": {"overall": result.overall.reset_index(), **result.breakdowns},
        }
        if result.folds:
            report["fold_accuracies"] = result.folds.accuracies.tolist()
        if result.trials.searches is not None:
            report |= {
                "gallery_size": result.trials.gallery_size,
                "open_set_threshold": result.open_set_threshold,
                "cmc": result.cmc().reset_index(),
            }
    return dict(_plain(report))


def _tables(result: "Evaluation") -> list[pd.DataFrame]:
    if not result.protocol:
        counts = result.images.pose_counts().groupby("yaw", dropna=False)["images"].sum().reset_index()
        return [counts[["images"]].set_axis(pd.Index(group_labels(counts, "yaw"), name="yaw"))]
    groups = (group_table(result, result.breakdowns[by], by) for by in ("yaw", *result.options.by))
    return [headline_table(result), *groups]


def _plain(value: Any) -> Any:
    """Strict JSON has no NaN, which becomes null, and no infinities, which become "inf" and "-inf"."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if pd.isna(value):
        return None
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) and value not in (np.inf, -np.inf) else str(value)
