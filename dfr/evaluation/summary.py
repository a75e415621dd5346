"""An evaluation as JSON, as terminal text and as HTML."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd

from dfr import __version__
from dfr.evaluation import tables
from dfr.evaluation.differences import group_ratios
from dfr.evaluation.discard import can_discard, error_against_discard
from dfr.evaluation.rating import RatedTrials
from dfr.evaluation.usable import usable_range

LISTED_IMAGES = 1000


def title(result: RatedTrials) -> str:
    yaw, pitch = result.images.pose.values()
    pose = f"{yaw} pose" if yaw == pitch else f"{yaw} yaw and {pitch} pitch"
    protocol = f", protocol {result.protocol}" if result.protocol else ""
    model = f" with {result.about['model']}" if "model" in result.about else ""
    kind = "Forecast for pipeline" if result.selection.is_forecast else "Pipeline"
    return f"{kind} {result.about['pipeline']}{model}{protocol}, {pose}"


def outcome_text(counts: dict[str, Any]) -> str:
    people = f" of {counts['people']:,} people" if counts["people"] else ""
    failed = ", ".join(f"{n:,} {cause.replace('_', ' ')}" for cause, n in counts["failures"].items())
    return (
        f"{counts['images']:,} images{people}, {counts['acquired']:,} with a signature"
        + f"; {failed}" * bool(failed)
    )


def preface(result: RatedTrials) -> list[str]:
    """What stands above the figures: which images they are of, and the notes."""
    lines = [result.selection.text, outcome_text(result.images.summary()), *result.notes]
    return list(filter(None, lines))


def as_text(result: RatedTrials) -> str:
    lines = [title(result), *preface(result)]
    if usable := usable_range(result):
        lines += ["", str(usable)]
    shown = _tables(result)
    for table in shown:
        lines += ["", table_text(table)]
    below = _below(result, shown)
    return "\n".join([*lines, *[""] * bool(below), *below])


def as_html(result: RatedTrials) -> str:
    usable, shown = usable_range(result), _tables(result)
    lines = [*preface(result), *([usable.answer, *usable.details] if usable else [])]
    paragraphs = "".join(f"<p>{escape(line)}</p>" for line in lines)
    body, below = "".join(table.to_html() for table in shown), "<br>".join(map(escape, _below(result, shown)))
    return f"<h4>{escape(title(result))}</h4>{paragraphs}{body}<small>{below}</small>"


def table_text(table: pd.DataFrame) -> str:
    if table.index.nlevels == 1:
        table = table.rename_axis(index=None, columns=table.index.name)
    return str(table.to_string())


def as_json(result: RatedTrials) -> dict[str, Any]:
    usable = usable_range(result)
    report = {
        "dfr_version": __version__,
        **result.about,
        "protocol": result.protocol,
        "pose": result.images.pose,
        "options": vars(result.options),
        "selection": result.selection.to_dict(),
        "notes": result.notes,
        **result.images.summary(),
        "usable_range": usable and usable.to_dict(),
        "metrics": result.metrics,
        "key_figures": tables.key_figures(result),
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
            "accept_rates": result.accept_rates(),
            "ratios": {by: group_ratios(result, by) for by in result.options.by},
            "error_against_discard": error_against_discard(result, "quality")
            if can_discard(result)
            else None,
            "rates": {"overall": result.overall.reset_index(), **result.breakdowns},
        }
        if result.folds:
            report["fold_accuracies"] = result.folds.accuracies.tolist()
            report["accuracy_rule"] = result.trials.accuracy_rule
        if result.trials.searches is not None:
            report |= {
                "gallery_size": result.trials.gallery_size,
                "open_set_threshold": result.open_set_threshold,
                "open_set_points": result.open_set_points(),
                "cmc": result.cmc().reset_index(),
            }
    return dict(plain(report))


def _tables(result: RatedTrials) -> list[pd.DataFrame]:
    if not result.protocol:
        counts = result.images.pose_counts().groupby("yaw", dropna=False)["images"].sum().reset_index()
        return [counts[["images"]].set_axis(pd.Index(tables.group_labels(counts, "yaw"), name="yaw"))]
    angles = [name for name in ("yaw", "pitch") if result.breakdowns[name][name].notna().any()]
    shown = [tables.benchmark_table(result), tables.headline_table(result)]
    shown += [tables.group_table(result, result.breakdowns[by], by) for by in angles]
    for by in result.options.by:
        shown += [tables.group_table(result, result.breakdowns[by], by), tables.ratio_table(result, by)]
    shown.append(tables.accept_table(result))
    if result.trials.searches is not None:
        shown.append(tables.open_set_table(result))
    return [table for table in shown if table is not None]


def _below(result: RatedTrials, shown: list[pd.DataFrame]) -> list[str]:
    if not result.protocol:
        return []
    lines = [tables.rule_note(result), *tables.footnotes(*shown)]
    if result.breakdowns["yaw"]["yaw"].isna().all():  # or else the usable range names it
        lines.insert(0, f"FMR, FNMR and FRR are judged at the threshold {result.threshold:.4g}.")
    if result.about.get("benchmarks"):
        lines.insert(0, f"All but the first table are of {result.protocol}. --protocol chooses another.")
    return list(filter(None, lines))


def plain(value: Any) -> Any:
    """Strict JSON has no NaN, which becomes null, and no infinities, which become "inf" and "-inf"."""
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if pd.isna(value):
        return None
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) and value not in (np.inf, -np.inf) else str(value)
