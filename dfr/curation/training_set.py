"""Aligned crops for training: after the curator's decisions, split by person, and balanced by pose."""

import hashlib
import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dfr import locations
from dfr.curation.decisions import read_decisions
from dfr.errors import DfrError, UsageError
from dfr.execution.choice import Execution
from dfr.jobs.export.faces import CROPS, FORMATS, has_face, write_faces
from dfr.matching.chance import pose_of
from dfr.store.reading import Store, StoreLike
from dfr.store.selection import Selection
from dfr.words import count

log = logging.getLogger("dfr")

_SPLITS = {2: ("train", "test"), 3: ("train", "val", "test")}
_POSES = ("frontal", "turned", "in profile")
_RARE = 0.05  # a pose with a smaller share of the faces does not drag the others down to its size


def export_crops(
    store: StoreLike,
    out: str,
    *,
    format: str = "folders",
    decisions: locations.Location | None = None,
    split: Sequence[float] | None = None,
    balance: str | None = None,
    size: int | None = None,
    where: str | None = None,
    limit: int | None = None,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
) -> list[str]:
    """`split` gives the shares of the people for train and test, or for train, val and test."""
    if format not in FORMATS:
        raise UsageError(f"The format of crops is one of: {', '.join(FORMATS)}.")
    if balance not in (None, "pose"):
        raise UsageError(f"Crops can be balanced by 'pose', not by {balance!r}.")
    if split is not None and not (len(split) in _SPLITS and all(0 < share < np.inf for share in split)):
        raise UsageError("Split into two or three positive shares, such as 90,10 or 80,10,10.")
    opened = Store.of(store)
    selection = Selection.of(opened, where, limit).announced()
    lines = opened.table(["subject"], selection.rows)
    if decisions is not None:
        decided = read_decisions(decisions, opened).reindex(lines.index)
        lines["subject"] = lines["subject"].mask(decided["decision"] == "relabel", decided["new_subject"])
        lines = lines[decided["decision"] != "drop"]
    if split or balance or format != "folders":
        lines = _labelled_faces(opened, lines)
    elif unlabelled := (lines["subject"] == "").sum():
        log.info("Faces without a subject lie in no person's folder: %s.", count(unlabelled, "image"))
    if split:
        lines["split"] = lines["subject"].map(split_people(lines["subject"].unique().tolist(), split))
    if balance:
        lines = _balanced(lines, opened.read("yaw", lines.index.to_numpy()))
    execution = Execution.of(workers, scheduler)
    return write_faces(CROPS.at(size), opened, out, selection, lines, execution, format=format)


def split_people(people: list[str], shares: Sequence[float]) -> dict[str, str]:
    """Each person's part. The order of their names' digests decides, so it is the same on every machine."""
    names = _SPLITS[len(shares)]
    if len(people) < len(names):
        raise DfrError(f"A split into {len(names)} parts needs as many people, but there are {len(people)}.")
    # Each part gets one person at least.
    sizes = np.maximum(np.rint(np.divide(shares, sum(shares)) * len(people)).astype(int), 1)
    sizes[sizes.argmax()] += len(people) - sizes.sum()
    ordered = sorted(people, key=lambda name: hashlib.sha256(name.encode()).digest())
    return dict(zip(ordered, np.repeat(names, sizes).tolist(), strict=True))


def _labelled_faces(store: Store, lines: pd.DataFrame) -> pd.DataFrame:
    usable = (lines["subject"] != "") & has_face(store, lines.index.to_numpy())
    if not usable.any():
        raise DfrError(f"No chosen face of {store.url} has a subject. `dfr cluster` groups faces by person.")
    if not usable.all():
        log.info("Left out %s without a face or a subject.", count((~usable).sum(), "image"))
    return lines[usable]


def _balanced(lines: pd.DataFrame, yaw: np.ndarray) -> pd.DataFrame:
    """As many faces of each pose in each part. Each person gives one in turn, so that most people stay."""
    faces = lines.assign(pose=np.abs(pose_of(yaw) - 2), split=lines.get("split", "")).sample(
        frac=1, random_state=0
    )
    faces["turn"] = faces.groupby(["subject", "pose"]).cumcount()
    faces = faces.sort_values("turn", kind="stable")
    by_pose = faces.groupby(["split", "pose"])
    sizes, totals = by_pose["pose"].transform("size"), faces.groupby("split")["pose"].transform("size")
    quota = sizes.where(sizes >= _RARE * totals).groupby(faces["split"]).transform("min")
    kept = faces[by_pose.cumcount() < quota]
    poses = ", ".join(f"{(kept['pose'] == place).sum():,} {name}" for place, name in enumerate(_POSES))
    people = f"{kept['subject'].nunique():,} of {faces['subject'].nunique():,} people"
    log.info(
        "Balanced by pose: kept %s of %s (%s), and %s.",
        f"{len(kept):,}",
        count(len(faces), "face"),
        poses,
        people,
    )
    return lines[lines.index.isin(kept.index)]
