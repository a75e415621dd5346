"""A store's faces grouped by person, as a manifest."""

import itertools
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePath

import numpy as np
import pandas as pd
import psutil

from dfr import locations
from dfr.curation.audit import read_neighbours
from dfr.curation.manifest import curated_manifest
from dfr.datasets.manifests import read_manifest
from dfr.datasets.sources import typed_labels
from dfr.errors import DfrError
from dfr.execution.choice import Execution
from dfr.execution.pool import Threads, cores
from dfr.jobs.importing import join_by_path
from dfr.jobs.match.job import match_stores
from dfr.jobs.match.plan import Plan, block_faces, read_signatures
from dfr.jobs.strangers import conditions_of, sample_of
from dfr.matching.blocks import spans
from dfr.matching.chance import pose_pair
from dfr.matching.grouping import group_faces
from dfr.matching.tiles import Signatures, score_pairs
from dfr.matching.verdicts import QUALITY_EDGES
from dfr.store.derived import registered
from dfr.store.forgotten import FORMER_SUBJECT, Forgotten
from dfr.store.matches import RUN_MATCHES, Result
from dfr.store.reading import Store
from dfr.store.selection import Selection
from dfr.words import size_text

NEIGHBOURS = 10  # as many as `dfr run` finds


def neighbour_lists(store: Store, chosen: Selection, out: str, execution: Execution) -> Result:
    """A finished top-k result among exactly these faces, or else a new one beside the manifest `out`."""
    rows = store.in_order(chosen.rows) if chosen.is_partial else store.rows
    digest = Plan.of(store, store, rows, rows).digest
    noted = (output.url for output in registered(store) if output.kind == "matches")
    for url in (locations.join(locations.parent(store.url), RUN_MATCHES), *noted):
        with suppress(DfrError):
            found = Result(url)
            is_whole = "index" in found.documents and found.documents["index"]["shape"][1] >= NEIGHBOURS
            if is_whole and found.attrs["job"].startswith(digest):
                return found
    url = f"{out.removesuffix(PurePath(out).suffix)}.{RUN_MATCHES}"
    match_stores(store, chosen, url, NEIGHBOURS, execution)
    return Result(url)


def cluster_store(store: Store, matches: Result, threads: int | None = None) -> pd.Series:
    """A name for each of the result's rows, the largest group first. It is empty for a face left alone."""
    rows, score, index = read_neighbours(matches, NEIGHBOURS)
    place = np.full(store.size + 1, -1, np.int32)
    place[rows] = np.arange(len(rows))
    neighbour, faces, is_poor = place[index], _held(store, rows), _is_poor(store, rows)
    centres, spreads = sample_of(store, rows, use_labels=False).chance_by_pose()
    pool = Threads(threads or cores())

    def weighed(scores: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        poses = pose_pair(faces.yaw[first], faces.yaw[second])
        # Blur and darkness make strangers alike.
        return np.where(is_poor[first] & is_poor[second], np.nan, (scores - centres[poses]) / spreads[poses])

    def evidence(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        def scored(_: None, span: slice) -> np.ndarray:
            return score_pairs(store.scoring, faces[first[span]], faces[second[span]])

        batches = spans(len(first), max(block_faces(store.scoring) // 8, 1))
        scores = [each for _, each in pool.map(scored, batches, in_order=True)]
        return weighed(np.concatenate(scores), first, second)

    listed = weighed(score, np.arange(len(rows))[:, None], neighbour)
    groups = group_faces(neighbour, listed, faces.yaw, evidence, _followed(store, rows))
    return pd.Series(_names(groups, store), rows)


def cluster_manifest(store: Store, names: pd.Series, rows: np.ndarray, folder: str) -> pd.DataFrame:
    """The source's columns, with the groups as `subject`, and any labels that it had as `subject_before`."""
    table = curated_manifest(store, folder, rows=rows)[0]
    if (table["subject"] != "").any():
        table[FORMER_SUBJECT] = table["subject"]
    return table.assign(subject=names)


def cluster_files(store: Store) -> list[str]:
    """The manifests that `dfr cluster` has written from this store, and that still exist."""
    return sorted(output.url for output in registered(store) if output.kind == "clusters")


def read_clusters(store: Store, url: str) -> pd.Series:
    """Such a manifest's `subject`, as it is now, indexed by the store's row."""
    system, path = locations.filesystem(url)
    return _read_clusters(store, url, system.ukey(path))


@lru_cache(1)
def _read_clusters(store: Store, url: str, version: str) -> pd.Series:
    table = typed_labels(read_manifest(url))
    rows = join_by_path(table, locations.parent(url), store)
    return table["subject"].set_axis(pd.Index(rows, name="image"))[rows >= 0]


def _held(store: Store, rows: np.ndarray) -> Signatures:
    """Groups compare members from all over the store, which would read every chunk again and again."""
    size = len(rows) * sum(p.patches * p.length * np.dtype(p.dtype).itemsize for p in store.scoring.parts)
    if size > (memory := psutil.virtual_memory().total):
        raise DfrError(
            f"The signatures of {len(rows):,} faces take {size_text(size)} of memory, out of "
            f"{size_text(memory)}. Select fewer with --where, or use a pipeline with shorter signatures."
        )
    return read_signatures(store, rows)


def _followed(store: Store, rows: np.ndarray) -> np.ndarray:
    """The frames that follow one person through a clip start as a group, since they are never neighbours."""
    places = np.arange(len(rows))
    if "clip_stamp" not in store.documents:
        return places
    etags = store.read("clip_stamp", rows)
    return np.where(etags != 0, pd.Series(places).groupby(etags).transform("min"), places)


def _is_poor(store: Store, rows: np.ndarray) -> np.ndarray:
    """Beside the store's usual face, since the strangers' scores are measured on those."""
    quality = conditions_of(store, rows).relative_quality
    return quality < QUALITY_EDGES[0] * np.fmin(pd.Series(quality).dropna().median(), 1)


def _names(groups: np.ndarray, store: Store) -> np.ndarray:
    codes = pd.factorize(groups)[0]
    sizes = np.bincount(codes)
    named = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 1)]
    digits, forgotten = max(len(str(len(named))), 3), Forgotten(store)
    # Imports keep out an erased name, so it must not pass to someone else.
    numbered = (f"person-{number:0{digits}}" for number in itertools.count(1))
    free = (name for name in numbered if not forgotten.has("subject", [name])[0])
    names = np.full(len(sizes), "", object)
    names[named] = list(itertools.islice(free, len(named)))
    return names[codes]
