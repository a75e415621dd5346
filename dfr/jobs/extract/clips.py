"""Listing each clip as its frames. Workers choose the frames, which are then extracted like any photo.

A frame's `clip_stamp` says from what content it was chosen, and among how many. So a clip is watched once,
even if it moves, the job is interrupted, or a further pipeline follows.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from dfr.datasets import annotated, photos
from dfr.datasets.sources import Source
from dfr.errors import DfrError
from dfr.execution.choice import Execution
from dfr.jobs.extract.plan import Choices, Listed, Plan, enter_rows, etags_of, in_erased_places
from dfr.pipeline.loading import Pipeline, load_pipeline
from dfr.progress import progress
from dfr.status import ImageError, Status
from dfr.store.forgotten import Forgotten, path_keys
from dfr.store.labels import with_frame_times
from dfr.store.output import fellow_stores
from dfr.store.reading import Store
from dfr.store.writing import Writer

CHECKPOINT_SECONDS = 5.0
_SECONDS_PER_CLIP = 3.0
_COUNTS = 1 << 12  # more than a clip can have rows


class _Clip(NamedTuple):
    source_index: int
    place: int  # in its source's table
    root: str
    path: str
    box: str  # of the subject, if the user gives one


class _Frames(NamedTuple):
    """Each row's fragment and box. A row without them is for the clip itself, and says what is wrong."""

    etag: int
    rows: list[tuple[str, str]]


_UNWATCHED = _Frames(0, [("", "")])


def list_frames(writer: Writer, listed: Listed, choices: Choices, execution: Execution) -> Listed:
    """The same sources, with rows for frames in place of those for clips."""
    # A manifest may name single frames, as those that dfr writes do.
    sources = {at: replace(each, table=with_frame_times(each.table)) for at, each in listed.sources.items()}
    starts = dict(zip(sources, np.cumsum([0, *(len(each.table) for each in sources.values())]), strict=False))
    clips = [clip for index, source in sources.items() for clip in _clips_in(index, source)]
    if not clips:
        return listed._replace(sources=sources)
    stored = _stored_rows(writer)
    wanted = [clip for clip in clips if listed.selected[starts[clip.source_index] + clip.place]]
    found = _as_stored(clips, stored) | _current(writer, sources, wanted, stored, choices, execution)
    selected, etags = [], []
    for index, source in sources.items():
        own = {clip: frames for clip, frames in found.items() if clip.source_index == index}
        table = _expanded(source.table, own)
        selected.append(listed.selected[starts[index] + table.index])
        etags.append(_etags(table, own))
        sources[index] = replace(source, table=table.reset_index(drop=True))
    return Listed(sources, np.concatenate(selected), np.concatenate(etags))


def drop_outdated(writer: Writer, listed: Listed, plan: Plan) -> Plan:
    """The old frames of a changed clip have not vanished. They are replaced, as a changed photo's face is."""
    if listed.clip_etags is None or not len(plan.unlisted):
        return plan
    stored = _stored_rows(writer)
    has_others = pd.Series(~stored.index.isin(plan.unlisted) & (stored["clip_stamp"] != 0), stored.index)
    is_outdated = has_others.groupby([stored["source_index"], stored["file"]]).transform("any")
    outdated = np.intersect1d(plan.unlisted, stored.index[is_outdated])
    writer.erase(outdated)
    return plan._replace(unlisted=np.setdiff1d(plan.unlisted, outdated))


def _clips_in(index: int, source: Source) -> Iterator[_Clip]:
    table = source.table
    for place in np.flatnonzero(table.path.str.lower().str.endswith(photos.CLIP_SUFFIXES)).tolist():
        box = table[annotated.BOX].iloc[place] if annotated.BOX in table else ""
        yield _Clip(index, place, source.root, table.path.iloc[place], box)


def _expanded(table: pd.DataFrame, found: dict[_Clip, _Frames]) -> pd.DataFrame:
    """A table with each clip's line repeated for its rows, under the same index."""
    if not found:
        return table
    counts = np.ones(len(table), int)
    counts[[clip.place for clip in found]] = [len(frames.rows) for frames in found.values()]
    table, starts = table.iloc[np.repeat(np.arange(len(table)), counts)], np.cumsum(counts) - counts
    paths = table.path.to_numpy(object, copy=True)
    boxes = (
        table[annotated.BOX].to_numpy(object, copy=True)
        if annotated.BOX in table
        else np.full(len(table), "", object)
    )
    for clip, frames in found.items():
        for at, (fragment, box) in enumerate(frames.rows, starts[clip.place]):
            paths[at], boxes[at] = clip.path + fragment, box or clip.box
    columns = {"path": paths, annotated.BOX: boxes}
    return with_frame_times(table.assign(**{name: pd.array(cells, str) for name, cells in columns.items()}))


def _etags(expanded: pd.DataFrame, found: dict[_Clip, _Frames]) -> np.ndarray:
    etags = {clip.place: frames.etag for clip, frames in found.items()}
    return np.array([etags.get(place, 0) for place in expanded.index], np.int64)


def _stored_rows(store: Store) -> pd.DataFrame:
    """The rows of clips and of their frames, in the order of time."""
    names = ["source_index", "path", "status", "content_hash", "file_stamp", "clip_stamp", annotated.BOX]
    table = store.table([name for name in names if name in store.documents])
    table = table.assign(
        **{name: blank for name, blank in [("clip_stamp", 0), (annotated.BOX, "")] if name not in table}
    )
    table = table[(table["clip_stamp"] != 0) | table["path"].map(photos.is_clip).astype(bool)]
    files, times = table["path"].map(photos.file_of), table["path"].map(photos.frame_time)
    fragments = [path[len(file) :] for path, file in zip(table["path"], files, strict=True)]
    table = table.assign(file=files, fragment=fragments, time=times.mask(files == table["path"], np.inf))
    return table.sort_values("time", kind="stable")


def _groups(stored: pd.DataFrame) -> Iterator[tuple[tuple[int, str], _Frames]]:
    for (index, file, etag), rows in stored.groupby(["source_index", "file", "clip_stamp"]):
        boxes = rows[annotated.BOX].where(rows["fragment"] != "", "")
        yield (index, file), _Frames(etag, list(zip(rows["fragment"], boxes, strict=True)))


def _as_stored(clips: list[_Clip], stored: pd.DataFrame) -> dict[_Clip, _Frames]:
    """For clips that are not looked at, or cannot be. One listed for several people has several etags."""
    groups: dict[tuple[int, str], list[_Frames]] = {}
    for key, frames in _groups(stored):
        groups.setdefault(key, []).append(frames)
    return {clip: (groups.get((clip.source_index, clip.path)) or [_UNWATCHED]).pop(0) for clip in clips}


def _watched_before(writer: Writer, stored: pd.DataFrame, choices: Choices) -> dict[int, _Frames]:
    """By `_digest`, from this store and the other runs of the same photos, where no row has been lost."""
    tables = [stored]
    for url in set(fellow_stores(writer.url)) - {writer.url}:
        with suppress(DfrError):
            tables.insert(0, _stored_rows(Store(url)))
    return {
        frames.etag // _COUNTS: frames
        for table in tables
        for _, frames in _groups(table)
        if frames.etag % _COUNTS == len(frames.rows)
        and all(box or not (fragment or choices.retry_failed) for fragment, box in frames.rows)
    }


def _digest(content_hash: str, box: str) -> int:
    return photos.digest(f"{content_hash} {box}") // _COUNTS


def _current(
    writer: Writer,
    sources: dict[int, Source],
    clips: list[_Clip],
    stored: pd.DataFrame,
    choices: Choices,
    execution: Execution,
) -> dict[_Clip, _Frames]:
    """The frames of the clips as they are now. New ones get their rows as they come, which saves the work."""
    known, found, unknown = _watched_before(writer, stored, choices), {}, []
    has_rows = set(zip(stored["source_index"], stored["file"], strict=True))
    clips = _not_forgotten(writer, sources, clips, has_rows)
    read = stored.set_index(["source_index", "file", "file_stamp"])
    hashes = dict(zip(read.index, read["content_hash"], strict=True))
    crashed = set() if choices.retry_failed else set(read.index[read["status"] == Status.CRASHED])
    etags = etags_of(sources, np.array([clip.source_index for clip in clips]), [clip.path for clip in clips])
    for clip, etag in zip(clips, etags.tolist(), strict=True):
        key = clip.source_index, clip.path, etag
        if frames := known.get(_digest(hashes.get(key, ""), clip.box)):
            found[clip] = frames
        elif etag not in (0, 1) and (hashes.get(key) or key not in crashed):
            unknown.append(clip)
    own, waiting, due = set(stored["clip_stamp"]), {}, time.monotonic() + CHECKPOINT_SECONDS
    try:
        for clip, frames in _watch(unknown, known, Forgotten(writer), execution) if unknown else ():
            found[clip] = frames
            # One that has moved or changed takes over its old rows, later.
            if frames.etag not in (0, *own) and (clip.source_index, clip.path) not in has_rows:
                waiting[clip] = frames
            if time.monotonic() > due:
                _enter(writer, sources, waiting)
                due = time.monotonic() + CHECKPOINT_SECONDS
    finally:
        _enter(writer, sources, waiting)
    return found


def _not_forgotten(
    writer: Writer, sources: dict[int, Source], clips: list[_Clip], has_rows: set[tuple[int, str]]
) -> list[_Clip]:
    if not (forgotten := Forgotten(writer)) or not clips:
        return clips
    origins = np.array([clip.source_index for clip in clips])
    subjects = [sources[clip.source_index].table.subject.iloc[clip.place] for clip in clips]
    table = pd.DataFrame({"path": [clip.path for clip in clips], "subject": subjects})
    barred = forgotten.has("subject", subjects) | forgotten.has("path", path_keys(origins, table.path))
    new = np.flatnonzero([(clip.source_index, clip.path) not in has_rows for clip in clips])
    barred[in_erased_places(writer, sources, table, origins, new)] = True
    return [clip for clip, is_barred in zip(clips, barred, strict=True) if not is_barred]


def _enter(writer: Writer, sources: dict[int, Source], waiting: dict[_Clip, _Frames]) -> None:
    """Empties `waiting`."""
    for index in dict.fromkeys(clip.source_index for clip in waiting):
        own = {clip: waiting.pop(clip) for clip in list(waiting) if clip.source_index == index}
        table = _expanded(sources[index].table, own).loc[[clip.place for clip in own]]
        labels = {"source_index": np.full(len(table), index), "clip_stamp": _etags(table, own)}
        enter_rows(writer, np.full(len(table), -1), table, np.ones(len(table), bool), **labels)


def _watch(
    clips: list[_Clip], known: dict[int, _Frames], forgotten: Forgotten, execution: Execution
) -> Iterator[tuple[_Clip, _Frames]]:
    """Every pipeline gets the frames that the default one chooses, so that their runs can be compared.

    Nothing comes of a clip that cannot be read or kills its worker. Its extraction then says so.
    """
    setup, crashed = partial(_Watcher, load_pipeline(), known, forgotten), list[_Clip]()
    needs = [photos.locate(clip.root, clip.path) for clip in clips[:: len(clips) // 8 + 1]]
    with (
        execution.pool(seconds=len(clips) * _SECONDS_PER_CLIP, needs=needs, isolate=True) as pool,
        progress(len(clips), "choosing frames", "clip") as bar,
    ):
        first = pool.map(_Watcher.watch, clips, setup=setup, on_crash=crashed.append, in_order=True)
        # Others may have been waiting on the worker that died.
        again = pool.map(_Watcher.watch, crashed, setup=setup, on_crash=lambda _: None, in_flight=1)
        for clip, frames in chain(first, again):
            bar.update()
            if frames:
                yield clip, frames


class _Watcher:
    def __init__(self, pipeline: Pipeline, known: dict[int, _Frames], forgotten: Forgotten) -> None:
        from dfr.pipeline.extractor import Extractor  # which only workers need

        self._extractor, self._known, self._forgotten = Extractor(pipeline), known, forgotten

    def watch(self, clip: _Clip) -> _Frames | None:
        location = photos.locate(clip.root, clip.path)
        try:
            content_hash = photos.file_hash(location)
            if self._forgotten.has("content", [content_hash])[0]:
                return _UNWATCHED
            digest = _digest(content_hash, clip.box)
            return self._known.get(digest) or self._choose(location, clip.box, digest)
        except OSError:
            return None

    def _choose(self, location: str, box: str, digest: int) -> _Frames:
        from dfr.faces.video import Video
        from dfr.pipeline.tracking import Tracker

        tracker, is_whole = Tracker(self._extractor), False
        with suppress(ImageError), photos.open_file(location) as file:
            tracker.watch(Video(file), annotated.parse_annotation(box, "").box)
            is_whole = True
        rows = [(photos.frame_path("", time), " ".join(map(str, box))) for time, box in tracker.frames()]
        rows += [("", "")] * (not is_whole or not rows)
        return _Frames(digest * _COUNTS + len(rows), rows)
