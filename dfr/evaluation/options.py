"""The user's choices for an evaluation, and the pose bins that follow from them."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pandas as pd

from dfr.datasets import sweeps
from dfr.errors import UsageError
from dfr.evaluation.rates import METRICS

Pose = Literal["auto", "labelled", "estimated"]
AccuracyRule = Literal["auto", "eer", "insightface"]

YAW_EDGES = tuple(np.arange(-97.5, 98, 15).tolist())
PITCH_EDGES = YAW_EDGES
MOST_BINS = 60


@dataclass(frozen=True)
class Options:
    """Each pair of poses gets a threshold for the false match rate `fmr`, unless `one_threshold`.

    `threshold`, when given, replaces them all. `metric` leads the tables and figures, and the usable
    range ends where more than `max_frr` are rejected.
    """

    pose: Pose = "auto"
    yaw_edges: tuple[float, ...] = YAW_EDGES
    pitch_edges: tuple[float, ...] = PITCH_EDGES
    absolute_yaw: bool = False
    fmr: float = 0.01
    fpir: float = 0.1
    threshold: float | None = None
    one_threshold: bool = False
    by: tuple[str, ...] = ()
    metric: str | None = None
    max_frr: float = 0.05
    accuracy_rule: AccuracyRule = "auto"

    def __post_init__(self) -> None:
        choices = {
            "pose": get_args(Pose),
            "accuracy_rule": get_args(AccuracyRule),
            "metric": (*METRICS, None),
        }
        for name, allowed in choices.items():
            if (value := getattr(self, name)) not in allowed:
                listed = ", ".join(filter(None, allowed))
                raise UsageError(f"The {name.replace('_', ' ')} is {value!r}; choose from {listed}.")
        for name in ("yaw_edges", "pitch_edges"):
            edges = np.asarray(getattr(self, name), float)
            if (
                not 2 <= edges.size <= MOST_BINS + 1
                or not np.isfinite(edges).all()
                or min(np.diff(edges)) <= 0
            ):
                raise UsageError(
                    f"The {name.replace('_', ' ')} must be 2 to {MOST_BINS + 1} rising angles, like -45,0,45."
                )
            object.__setattr__(self, name, tuple(edges.tolist()))
        for name in ("fmr", "fpir", "max_frr"):
            if not 0 < getattr(self, name) < 1:
                raise UsageError(
                    f"{name} is {getattr(self, name)}; give a share between 0 and 1, such as 0.01."
                )
        if self.threshold is not None and not np.isfinite(self.threshold):
            raise UsageError(f"The threshold is {self.threshold}; give a finite score.")
        object.__setattr__(self, "by", (self.by,) if isinstance(self.by, str) else tuple(self.by))


def pose_columns(images: pd.DataFrame, present: np.ndarray, pose: Pose) -> dict[str, str]:
    """The column that gives `yaw` and the one that gives `pitch`.

    "auto" takes labels where every image has one. Pitch is estimated where only yaw is labelled.
    In a sweep, the turned views decide.
    """
    if (views := present & sweeps.turned_rows(images)).any():
        present = views

    def labelled(angle: str) -> bool:
        if pose == "estimated" or f"label_{angle}" not in images:
            return False
        known = np.isfinite(images[f"label_{angle}"].to_numpy())[present]
        return bool(known.any() and (pose == "labelled" or known.all()))

    if pose == "labelled" and not labelled("yaw"):
        raise UsageError("These images have no pose labels; use the estimated pose, or a manifest with yaw.")
    return {angle: f"label_{angle}" if labelled(angle) else angle for angle in ("yaw", "pitch")}


def bin_angles(angles: np.ndarray, edges: tuple[float, ...]) -> tuple[np.ndarray, pd.DataFrame]:
    """Each angle's bin number, and the bins' `centre`, `from` and `to`.

    An angle on an inner edge goes to the bin nearer to frontal, so that left and right are treated alike.
    Two bins centred on ±inf take what lies outside, and a last one of NaN takes unknown angles.

    >>> bin_angles(np.array([-45, -15, 15, 16, 50, np.nan]), (-45, -15, 15, 45))[0]
    array([1, 2, 2, 3, 4, 5], dtype=int8)
    """
    number = np.ones(len(angles), np.int8)
    for edge in edges[1:-1]:
        number += angles > edge if edge > 0 else angles >= edge
    number[angles < edges[0]], number[angles > edges[-1]] = 0, len(edges)
    number[np.isnan(angles)] = len(edges) + 1
    low, high = np.r_[-np.inf, edges, np.nan], np.r_[edges, np.inf, np.nan]
    return number, pd.DataFrame({"centre": (low + high) / 2, "from": low, "to": high})


def angle_label(centre: float) -> str:
    """A bin's name in tables and on axes."""
    if np.isnan(centre):
        return "no pose"
    if np.isinf(centre):
        return "above" if centre > 0 else "below"
    return f"{centre + 0:g}°".replace("-", "−")
