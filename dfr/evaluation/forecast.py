"""What sets the evaluation of a sweep apart: bins that fit its grid, and the words that mark it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from dfr.datasets import sweeps
from dfr.errors import UsageError
from dfr.evaluation.images import Images
from dfr.evaluation.options import Options
from dfr.words import count

PROTOCOL = "sweep"
_WIDEST_BIN = 15.0


def fitted_to_grid(options: Options, table: pd.DataFrame) -> Options:
    """Where the user chose none: a bin centred on each rendered angle, and a table by face size."""
    if not (turned := sweeps.turned_rows(table)).any():
        return options
    changes: dict[str, Any] = {}
    for name in ("yaw", "pitch"):
        usual, angles = getattr(Options(), f"{name}_edges"), np.unique(table[f"label_{name}"][turned])
        angles = np.unique(np.abs(angles)) if name == "yaw" and options.absolute_yaw else angles
        if getattr(options, f"{name}_edges") == usual and (angles % _WIDEST_BIN).any():
            half = np.diff(angles).min(initial=_WIDEST_BIN) / 2
            changes[f"{name}_edges"] = np.unique(np.r_[angles - half, angles + half].round(2))
    if not options.by and sweeps.FACE_SIZE in table and table[sweeps.FACE_SIZE].nunique() > 1:
        changes["by"] = (sweeps.FACE_SIZE,)
    return replace(options, **changes)


def check_suits_views(protocol: str | None, is_own_file: bool, images: Images) -> None:
    """Any protocol but the sweep's, or the user's own for it, would take views of one photo for photos."""
    if images.selection.is_forecast and protocol not in (None, PROTOCOL) and not is_own_file:
        raise UsageError(
            f"The protocol {protocol} would take this sweep's turned views for photos. "
            "To evaluate its real photos, add --where 'not turned'."
        )


def describe_forecast(images: Images) -> dict[str, Any] | None:
    """What `report.json` holds of a forecast. None if no turned view takes part."""
    if not images.selection.is_forecast:
        return None
    table = images.table[images.selected]
    views, enrolled = table[sweeps.turned_rows(table)], int((table[sweeps.ENROLLED] == 1).sum())
    photos = views[sweeps.TURNED_FROM].nunique()
    return {
        "yaws": np.unique(views["label_yaw"]).tolist(),
        "pitches": np.unique(views["label_pitch"]).tolist(),
        "sizes": np.unique(views[sweeps.FACE_SIZE].dropna()).tolist() if sweeps.FACE_SIZE in views else [],
        "enrolled_people": enrolled,
        "turned_people": views["subject"].nunique(),
        "turned_photos": photos,
        "views": len(views),
        "unused_photos": max(len(table) - len(views) - enrolled - photos, 0),
        "mean_error_points": sweeps.MEAN_ERROR,
        "largest_error_points": sweeps.LARGEST_ERROR,
    }


def forecast_notes(facts: dict[str, Any]) -> list[str]:
    made = (
        f"{count(facts['turned_photos'], 'photo')} of {facts['turned_people']:,} of the "
        f"{facts['enrolled_people']:,} enrolled people gave {count(facts['views'], 'turned view')}."
    )
    if unused := facts["unused_photos"]:
        why = "with no frontal face or no label, or from the enrolled photo or its clip"
        made += f" Left out: {count(unused, 'photo')} {why}."
    return [f"{sweeps.FORECAST} The intervals do not include that error.", made]
