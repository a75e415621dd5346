"""`dfr.rescore`."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from dfr import locations
from dfr.errors import DfrError, UsageError
from dfr.execution.choice import Execution
from dfr.execution.pool import task_size
from dfr.jobs.match.plan import block_faces, read_signatures
from dfr.jobs.store_pipeline import pipeline_of
from dfr.jobs.stored_faces import StoredFace, report_unread, stored_faces
from dfr.keywords import PipelineLike
from dfr.matching.blocks import spans
from dfr.matching.scoring import Patches
from dfr.matching.tiles import Signatures, score_pairs
from dfr.pipeline.extractor import Extractor
from dfr.pipeline.stages.shapes import with_identity
from dfr.progress import progress
from dfr.status import ImageError, Status
from dfr.store.matches import SIDES, Result
from dfr.store.matches_dataset import open_matches
from dfr.store.reading import Store
from dfr.store.selection import COLUMN
from dfr.store.staleness import own_variables, store_of

_SECONDS_PER_PAIR = 0.01
_TASK_PAIRS = 400


class _Probe(NamedTuple):
    face: StoredFace
    yaw: float
    shapes: np.ndarray  # of its candidates
    candidates: Signatures


def rescore(
    matches: locations.Location,
    *,
    top_k: int | None = None,
    limit: int | None = None,
    pipeline: PipelineLike | None = None,
    model: str | None = None,
    workers: int | Execution | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Score each probe of a top-k result again, lifted with each candidate's own 3D shape (Dou et al., 4.1).

    Returns a row per candidate: `probe` and `gallery` (store rows, with their paths and subjects), the new
    `rank` (from 0) and `score`, and `first_rank` and `first_score`. A probe whose photo is gone scores NaN.
    One without a signature has no row, but counts in `attrs["labelled_probes"]`, the base of a rate.

    >>> table = dfr.rescore(run, top_k=2, limit=1)
    >>> table["gallery_subject"].tolist()
    ['synthetic-001', 'synthetic-001']
    """
    if any(number is not None and number < 1 for number in (top_k, limit)):
        raise UsageError("top_k and limit must be at least 1.")
    found = open_matches(matches)
    if "index" not in found:
        raise UsageError(
            f"{matches} is a dense result. Make a list of candidates with `dfr match --top-k K`."
        )
    result = Result(found.encoding["source"])
    probes, gallery = (store_of(result, side) for side in SIDES)
    if probes is None or gallery is None:
        raise DfrError(f"Re-scoring needs the stores that {matches} was made from.")
    if changed := [name for side in SIDES for name in own_variables(result, side)]:
        raise DfrError(
            f"{matches} is of a Dataset with its own {changed[0]}, which is not kept. "
            "Save the Dataset with to_zarr, and match that."
        )
    loaded = pipeline_of(probes, pipeline, model)
    if loaded.spec.image.method not in ("lifted", "frontal"):
        raise UsageError(f"{loaded.name} describes a flat crop, which no 3D shape changes.")
    places = np.flatnonzero(probes.status[found["probe"].values] != Status.ERASED)[:limit]
    listed = found[["score", "index"]].reset_coords(drop=True).isel(probe=places, rank=slice(top_k))
    table = listed.to_dataframe().reset_index().query("index >= 0")
    table = table.rename(columns={"index": "gallery", "rank": "first_rank", "score": "first_score"})
    table = table.sort_values(["probe", "first_rank"], ignore_index=True)
    lines, scores, unread = table.groupby("probe").indices, np.full(len(table), np.nan, np.float32), 0
    needs = [source["root"] for source in probes.attrs["sources"]]
    with (
        Execution.of(workers, scheduler).pool(seconds=len(table) * _SECONDS_PER_PAIR, needs=needs) as pool,
        progress(len(lines), "re-scoring", "probe") as bar,
    ):
        together = task_size(len(lines), pool, _TASK_PAIRS // listed.sizes["rank"])
        tasks = _tasks(probes, gallery, lines, table.gallery.to_numpy(), together)
        for task, results in pool.map(_rescore_all, tasks, setup=partial(Extractor, loaded)):
            for probe, own in zip(task, results, strict=True):
                scores[lines[probe.face.row]] = np.nan if own is None else own
                unread += own is None
            bar.update(len(task))
    report_unread(unread, len(lines))
    table = table.assign(score=scores).sort_values(
        ["probe", "score"], ascending=[True, False], ignore_index=True
    )
    table = table.assign(rank=table.groupby("probe").cumcount())
    table = table[["probe", "rank", "gallery", "score", "first_rank", "first_score"]]
    for side, store in (("probe", probes), ("gallery", gallery)):
        table = table.join(
            store.table(["path", "subject"], np.unique(table[side])).add_prefix(f"{side}_"), on=side
        )
    said = [found.attrs.get("selection"), f"Re-scored the first {len(places):,} probes." * bool(limit)]
    table = table.assign(**{COLUMN: " ".join(filter(None, said))}) if any(said) else table
    table.attrs["labelled_probes"] = int(
        np.count_nonzero(probes.read("subject", listed["probe"].values) != "")
    )
    return table


def _tasks(
    probes: Store, gallery: Store, lines: dict, candidates: np.ndarray, together: int
) -> Iterator[list]:
    """Candidates lie all over the gallery, so those of many probes are read in one pass."""
    at_once = max(block_faces(gallery.scoring) // max(map(len, lines.values()), default=1), 1)
    for faces in stored_faces(probes, np.array(list(lines), int), at_once):
        rows = np.unique(np.concatenate([candidates[lines[face.row]] for face in faces]))
        shapes, signatures = gallery.read("shape_coefficients", rows), read_signatures(gallery, rows)
        listed = []
        for face, yaw in zip(faces, probes.read("yaw", [face.row for face in faces]), strict=True):
            own = np.searchsorted(rows, candidates[lines[face.row]])
            listed.append(_Probe(face, yaw, shapes[own], signatures[own]))
        yield from (listed[span] for span in spans(len(listed), together))


def _rescore_all(extractor: Extractor, probes: list[_Probe]) -> list[np.ndarray | None]:
    return [_rescore(extractor, probe) for probe in probes]


def _rescore(extractor: Extractor, probe: _Probe) -> np.ndarray | None:
    face, yaw, shapes, candidates = probe
    try:
        found = face.found()
    except OSError, ImageError:
        return None
    fits = [with_identity(found.fit, face.landmarks, shape, extractor.model) for shape in shapes]
    lifted = extractor.signatures([extractor.image(found, each) for each in fits], fits)
    parts = {
        name: Patches(*map(np.stack, zip(*(own[name] for own in lifted), strict=True))) for name in lifted[0]
    }
    return score_pairs(extractor.pipeline.scoring, Signatures(parts, np.full(len(shapes), yaw)), candidates)
