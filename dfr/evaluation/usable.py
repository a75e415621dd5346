"""The usable range: how far a head may turn before too many true matches are rejected."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dfr.datasets.sweeps import FACE_SIZE
from dfr.evaluation.rates import FEWEST_FALSE_MATCHES, FEWEST_PEOPLE, FEWEST_TRIALS
from dfr.evaluation.rating import RatedTrials
from dfr.matching.chance import TURNED
from dfr.words import count

_NEEDED = ["probe", "reference", "count"]


class End(NamedTuple):
    """One end of a range in degrees, and its 95% interval from `inner` to `outer`.

    `inner` is NaN where no angle is surely within the limit, and `outer` where none is surely past it.
    Without `reached`, the photos end here and the range may go on.
    """

    angle: float
    inner: float
    outer: float
    reached: bool


class Span(NamedTuple):
    """The ends along one angle. There are none if even the most frontal bin is past the limit."""

    ends: tuple[End, ...]
    frontal_angle: float
    frontal_frr: float


@dataclass(frozen=True)
class UsableRange:
    """`yaw` and `pitch` are None where there is not enough data. `str` gives the sentences."""

    yaw: Span | None
    pitch: Span | None
    max_frr: float
    operating_point: str
    has_threshold: bool
    without_pose: int
    mated_pairs: int
    smaller: tuple["UsableRange", ...] = ()  # for each further face size of a sweep

    @classmethod
    def of(cls, result: RatedTrials, size: float | None = None) -> "UsableRange":
        """Pitch is judged on faces of frontal yaw, and yaw on the faces within that range of pitch.

        `size` keeps only a sweep's views of that face size.
        """
        table, wrong = result.judged("frr")
        if size is not None:
            own = result.images.table[FACE_SIZE].to_numpy()[table["probe"].to_numpy()] == size
            table, wrong = table[own], wrong[own]
        yaw, pitch = (
            angles[table["probe"].to_numpy()] for angles in (result.images.yaw, result.images.pitch)
        )
        counts = table["count"].to_numpy() if "count" in table else np.ones(len(table))
        limit, folded = result.options.max_frr, result.options.absolute_yaw

        def span(name: str, angles: np.ndarray, kept: np.ndarray) -> Span | None:
            kept = kept & np.isfinite(angles)
            if not kept.any() or not result.threshold_is_supported:
                return None
            bins = result.share_wrong(
                "frr", table.loc[kept, table.columns.intersection(_NEEDED)], wrong[kept], [name]
            )
            number = result.images.groups(name)[0][table["probe"].to_numpy()[kept]]
            sums, trials = (np.bincount(number, each[kept]) for each in (angles * counts, counts))
            used = np.flatnonzero(trials)
            return find_span(bins.assign(angle=sums[used] / trials[used]).set_axis(used), limit)

        upright = span("pitch", pitch, np.abs(yaw) <= TURNED)
        tilted = np.zeros(len(table), bool)
        for side, end in zip((-1, 1), upright.ends if upright else (), strict=False):
            tilted |= end.reached & (side * pitch > side * end.angle)
        turned = span("yaw", np.abs(yaw) if folded else yaw, ~tilted)
        if folded and turned and turned.ends:
            end = turned.ends[1]
            turned = turned._replace(ends=(End(-end.angle, -end.inner, -end.outer, end.reached), end))
        unknown = int(counts[np.isnan(yaw)].sum())
        point = _operating_point(result)
        if result.images.selection.is_forecast:
            point = f"Forecast{'' if size is None else f' for faces of {size:g} pixels'}: a{point[1:]}"
        return cls(turned, upright, limit, point, result.threshold_is_supported, unknown, int(counts.sum()))

    @property
    def answer(self) -> str:
        """The range in one sentence."""
        spans = {"yaw": self.yaw, "pitch": self.pitch}
        limit = f"{100 * self.max_frr:g}%"
        ranges = {
            name: f"from {' to '.join(_degrees(end.angle) for end in span.ends)} of {name}"
            for name, span in spans.items()
            if span and span.ends and span.ends[0].angle < span.ends[1].angle
        }
        if self.yaw and not self.yaw.ends:
            at = f"{self.yaw.frontal_frr:.1%} are rejected at {_degrees(self.yaw.frontal_angle)} of yaw"
            if abs(self.yaw.frontal_angle) > TURNED:  # as in CFP-FP, where every pair has a profile
                rest = "there is not enough data nearer to frontal"
                return f"{self.operating_point}, {at}, above the limit of {limit}; {rest}."
            return f"{self.operating_point}, there is no usable range: {at}, above the limit of {limit}."
        if not ranges:
            return f"{self.operating_point}, there is not enough data for a usable range."
        lacking = [name for name, span in spans.items() if name not in ranges and (span is None or span.ends)]
        rest = "".join(f"; there is not enough data for {name}" for name in lacking)
        return f"{self.operating_point}, at most {limit} are rejected {' and '.join(ranges.values())}{rest}."

    @property
    def brief(self) -> str:
        """The answer where the details do not follow. An end at which the photos stop is not a limit."""
        short = [
            f"{' and '.join(angles)} of {name}"
            for name, span in (("yaw", self.yaw), ("pitch", self.pitch))
            if span and span.ends and span.ends[0].angle < span.ends[1].angle
            if (angles := [_degrees(end.angle) for end in span.ends if not end.reached])
        ]
        return self.answer + f" There is not enough data beyond {', or '.join(short)}." * bool(short)

    @property
    def details(self) -> list[str]:
        """The intervals, and what the answer lacks."""
        if not self.has_threshold:
            return [f"There are too few non-mated pairs to expect {FEWEST_FALSE_MATCHES} false matches."]
        lines = []
        narrowed = self.pitch and any(end.reached for end in self.pitch.ends)
        names = ("Yaw" + ", over that range of pitch" * bool(narrowed), "Pitch, at frontal yaw")
        for name, span in zip(names, (self.yaw, self.pitch), strict=True):
            if span is None:
                lines.append(f"{name}: no bin has {FEWEST_TRIALS} mated pairs of {FEWEST_PEOPLE} people.")
            elif span.ends:
                lines.append(f"{name}: {_interval_text(*span.ends)}")
            elif span is self.pitch:
                at = _degrees(span.frontal_angle)
                lines.append(f"{name}: {span.frontal_frr:.1%} are rejected even at {at}.")
        if self.without_pose:
            lines.append(
                f"The range leaves out {count(self.without_pose, 'mated pair')} without a pose "
                f"({self.without_pose / self.mated_pairs:.1%}), so it may be too wide."
            )
        return lines + [each.answer for each in self.smaller]

    def to_dict(self) -> dict[str, Any]:
        def plain(span: Span | None) -> dict[str, Any] | None:
            return span and span._asdict() | {"ends": [end._asdict() for end in span.ends]}

        return {
            "answer": self.answer,
            "details": self.details,
            "max_frr": self.max_frr,
            "yaw": plain(self.yaw),
            "pitch": plain(self.pitch),
            "without_pose": self.without_pose,
            **({"smaller_faces": [each.to_dict() for each in self.smaller]} if self.smaller else {}),
        }

    def __repr__(self) -> str:
        return "\n".join([self.answer, *(f"  {line}" for line in self.details)])


def usable_range(result: RatedTrials) -> UsableRange | None:
    """None without labels or without poses."""
    has_poses = result.protocol and np.isfinite(result.images.yaw[result.images.selected]).any()
    if not has_poses:
        return None
    sizes = (result.about.get("forecast") or {}).get("sizes") or [None]
    largest, *smaller = (UsableRange.of(result, size) for size in reversed(sizes))
    return replace(largest, smaller=tuple(smaller))


def find_span(bins: pd.DataFrame, limit: float) -> Span | None:
    """Walk outwards from the most frontal bin. `bins` has rates and their mean `angle`, by bin number.

    A bin with too few counts is stepped over, unless even its interval lies past the limit.
    """
    bins = bins[bins["supported"] | (bins["low"] > limit)]
    if not bins["supported"].any():
        return None
    start = int(bins["angle"].abs().to_numpy().argmin())
    frontal = bins.iloc[start]
    ends: tuple[End, ...] = (
        ()
        if frontal["value"] > limit
        else (_end(bins.iloc[start::-1], limit), _end(bins.iloc[start:], limit))
    )
    if any(np.isfinite(end.inner) for end in ends):  # a sure bin on either side vouches for the middle
        ends = tuple(
            end._replace(inner=float(frontal["angle"])) if np.isnan(end.inner) else end for end in ends
        )
    return Span(ends, float(frontal["angle"]), float(frontal["value"]))


def _end(bins: pd.DataFrame, limit: float) -> End:
    angles, value, low, high, trials = (
        bins[name].to_numpy(float) for name in ("angle", "value", "low", "high", "trials")
    )
    adjacent = np.abs(np.diff(bins.index)) == 1

    def first_past(rates: np.ndarray) -> int:
        return int(np.argmax(np.r_[rates > limit, True]))

    def crossing(rates: np.ndarray, past: int) -> float:
        # Scores fall smoothly with the angle, so rates lie near a line in normal deviates.
        both = slice(past - 1, past + 1)
        least = np.minimum(0.5 / trials[both], limit / 2)
        return float(np.interp(ndtri(limit), ndtri(rates[both].clip(least, 1 - least)), angles[both]))

    past = first_past(value)
    reached = past < len(bins)
    angle = crossing(value, past) if reached else angles[-1]
    # A bin that is surely within the limit vouches for the more frontal ones, however few their photos.
    sure = np.flatnonzero(high[:past] <= limit)
    inner = np.nan
    if len(sure):
        last = sure[-1]
        inner = crossing(high, last + 1) if last < len(adjacent) and adjacent[last] else angles[last]
    outer = np.nan
    if (beyond := first_past(low)) < len(bins):
        outer = crossing(low, beyond) if adjacent[beyond - 1] else angles[beyond]
    return End(float(angle), float(inner), float(outer), bool(reached))


def _operating_point(result: RatedTrials) -> str:
    if result.options.threshold is not None:
        return f"At the threshold {result.threshold:.4g}"
    used = result.pose_thresholds.query("non_mated_pairs > 0")["threshold"]
    cuts = f"threshold {result.threshold:.3g}"
    if result.is_judged_by_pose:
        low, high = f"{used.min():.3g}", f"{used.max():.3g}"
        cuts = f"threshold {low}" if low == high else f"thresholds {low} to {high} by pose"
    rate = f"At a false match rate of {100 * result.options.fmr:g}%"
    return f"{rate} ({cuts})" if np.isfinite(result.threshold) else rate


def _degrees(angle: float) -> str:
    return f"{round(angle):+d}°".replace("-", "−") if round(angle) else "0°"


def _interval_text(low: End, high: End) -> str:
    parts = []
    if low.inner < high.inner:
        parts.append(f"within the limit from {_degrees(low.inner)} to {_degrees(high.inner)}")
    if past := [_degrees(end.outer) for end in (low, high) if np.isfinite(end.outer)]:
        parts.append(f"past the limit beyond {' and '.join(past)}")
    parts = [f"with 95% confidence, {', and '.join(parts)}"] * bool(parts)
    if low.angle < high.angle and not low.inner < high.inner:
        parts.append("too few photos to be 95% sure that any of it is within the limit")
    if short := dict.fromkeys(_degrees(end.angle) for end in (low, high) if not end.reached):
        parts.append(f"not enough data beyond {' and '.join(short)}")
    return "; ".join(parts) + "."
