"""Telling whether a source is one that a store has, one that has moved, or a new one."""

import logging
import os
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets import photos
from dfr.datasets.sources import Source
from dfr.errors import DfrError, UsageError
from dfr.jobs.planning import in_shards
from dfr.store.writing import Writer

log = logging.getLogger("dfr")
_SAMPLE = 9


def place_sources(writer: Writer, sources: Sequence[Source], add: bool) -> dict[int, Source]:
    """Record the sources in the store, and key them by their `source_index`."""
    _refuse_overlap(sources)
    records = list(writer.attrs["sources"])
    urls = [record["url"] for record in records]
    placed = {urls.index(source.url): source for source in sources if source.url in urls}
    unknown = [source for source in sources if source.url not in urls]
    for source in list(unknown):
        for index in sorted(set(range(len(records))) - set(placed)):
            if _takes_over(writer, index, source):
                log.info("The source %s is now %s.", urls[index], source.url)
                placed[index] = source
                unknown = [other for other in unknown if other is not source]
                break
    if unknown and len(placed) < len(records) and not add:
        raise DfrError(
            f"{writer.url} was made from {', '.join(urls)}, and {unknown[0].url} holds other photos. "
            "Choose another output, or pass --add-source to keep both in one store."
        )
    placed |= enumerate(unknown, len(records))
    records += [{}] * len(unknown)
    for index, source in placed.items():
        records[index] = records[index] | source.record()
    writer.set_sources(records)
    return dict(sorted(placed.items()))


def _refuse_overlap(sources: Sequence[Source]) -> None:
    if len(sources) > 1:
        files = [set(_places(source.root, [*source.table.path, *source.shards])) for source in sources]
        every = pd.Index([file for listed in files for file in listed])
        if every.has_duplicates:
            raise UsageError(f"{every[every.duplicated()][0]} is in two of the sources. Name it once.")


def _places(root: str, paths: Sequence[str] | np.ndarray) -> list[str]:
    places = (locations.join(root, path) for path in paths)
    return [place if locations.is_remote(place) else os.path.normpath(place) for place in places]


def _takes_over(writer: Writer, index: int, source: Source) -> bool:
    """Whether `source` holds the photos of the store's source `index`."""
    paths = writer.read("path")
    rows = np.flatnonzero((writer.read("source_index") == index) & (paths != ""))
    if not len(rows):
        return True
    packed = in_shards(writer)[rows]
    files = [
        photos.shard_of(path) if inside else path for path, inside in zip(paths[rows], packed, strict=True)
    ]
    listed = [*source.table.path, *source.shards]
    common = rows[pd.Index(files).isin(listed)]
    old_root = writer.attrs["sources"][index]["root"]
    if len(common) and (old_root == source.root or _same_content(writer, common, source.root)):
        return True

    # A manifest in another folder spells the same files differently.
    spelling = dict(zip(_places(source.root, listed), listed, strict=True))
    places = _places(old_root, files)
    if not any(place in spelling for place in places):
        return False
    renamed = [
        spelling.get(place, place) + path[len(file) :]
        for place, file, path in zip(places, files, paths[rows], strict=True)
    ]
    with writer.rewriting():
        writer.put("path", rows, renamed)
    return True


def _same_content(writer: Writer, rows: np.ndarray, root: str) -> bool:
    hashes = writer.read("content_hash", rows)
    read_before = np.flatnonzero(hashes != "")
    sample = read_before[:: max(len(read_before) // _SAMPLE, 1)][:_SAMPLE]
    agreeing = 0
    for place in sample:
        try:
            agreeing += photos.content_hash(writer.read_file(root, rows[place])) == hashes[place]
        except OSError:
            continue
    return 2 * agreeing >= len(sample)
