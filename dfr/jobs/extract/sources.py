"""Telling whether a source is one that a store has, one that has moved, or a new one."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from dfr import locations
from dfr.datasets import photos
from dfr.datasets.sources import Source
from dfr.errors import DfrError, UsageError
from dfr.jobs.extract.plan import in_shards
from dfr.store.identity import locate, photo_locations
from dfr.store.writing import Writer

log = logging.getLogger("dfr")
_SAMPLE = 32


def place_sources(writer: Writer, sources: Sequence[Source], add: bool) -> dict[int, Source]:
    """Record the sources in the store, and key them by their `source_index`."""
    _refuse_overlap(sources)
    records = list(writer.attrs["sources"])
    urls = [record["url"] for record in records]
    placed = {urls.index(source.url): source for source in sources if source.url in urls}
    unknown = [source for source in sources if source.url not in urls]
    _refuse_overlap_with_others(writer, sources, set(range(len(records))) - set(placed), unknown)
    for source in list(unknown):
        for index in sorted(set(range(len(records))) - set(placed)):
            if _takes_over(writer, index, source, add):
                log.info("The source %s is now %s.", urls[index], source.url)
                placed[index] = source
                unknown = [other for other in unknown if other is not source]
                break
    if unknown and len(placed) < len(records) and not add:
        raise DfrError(
            f"{writer.url} was made from {', '.join(urls)}, and {unknown[0].url} holds other photos, "
            "or names them differently. "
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
        every = pd.concat([_listed(source)["location"].drop_duplicates() for source in sources])
        if every.duplicated().any():
            raise UsageError(f"{every[every.duplicated()].iloc[0]} is in two of the sources. Name it once.")


def _refuse_overlap_with_others(
    writer: Writer, sources: Sequence[Source], others: set[int], unknown: Sequence[Source]
) -> None:
    """A new source may replace one of the store's `others`. Any further overlap would count twice."""
    if not others:
        return
    stored = writer.table(["source_index", "file_stamp"]).assign(location=photo_locations(writer))
    stored = stored[stored.source_index.isin(others) & (stored["file_stamp"] != photos.VANISHED)]
    files = _files(stored.location, in_shards(writer)[stored.index])
    taken: set[int] = set()
    for source in sources:
        shared = stored[files.isin(_listed(source)["location"])].drop_duplicates("source_index")
        may_replace = any(source is each for each in unknown) and taken.isdisjoint(shared.source_index)
        if len(shared) > may_replace:
            other = writer.attrs["sources"][shared.source_index.iloc[-1]]["url"]
            raise DfrError(
                f"{shared.location.iloc[-1]} is in both {source.url} and the store's source {other}, so it "
                "would count twice. List each photo once, or choose another output."
            )
        taken.update(shared.source_index)


def _files(paths: pd.Series, packed: np.ndarray) -> pd.Series:
    """The photo, clip or shard that each path is in."""
    files = paths.map(photos.file_of)
    return files.mask(packed, files[packed].map(photos.shard_of)) if packed.any() else files


def _listed(source: Source) -> pd.DataFrame:
    files = [*map(photos.file_of, source.table.path.tolist()), *source.shards]
    return pd.DataFrame({"file": files, "location": locate(source.root, files)}).drop_duplicates("location")


def _takes_over(writer: Writer, index: int, source: Source, add: bool) -> bool:
    """Whether `source` is the store's source `index` in another place or listing.

    Sharing a few photos is not enough: the others would count as vanished, and `--prune` would erase them.
    """
    record, paths = writer.attrs["sources"][index], writer.read("path")
    rows = np.flatnonzero((writer.read("source_index") == index) & (paths != ""))
    is_there = locations.exists(record["url"])
    if not len(rows):
        return not add
    files = _files(pd.Series(paths[rows]), in_shards(writer)[rows])
    listed, places = _listed(source), locate(record["root"], files)
    expected = writer.read("file_stamp", rows) != photos.VANISHED
    stored, same_place = places[expected].nunique(), places.isin(listed["location"])

    if same_place.any():
        shared = places[same_place].nunique()
        if not (same_place[expected].all() if add and is_there else 2 * shared > min(stored, len(listed))):
            raise DfrError(
                f"{places[same_place].iloc[0]} is in both {source.url} and the store's source "
                f"{record['url']}, which lists other photos too. List each photo once, "
                "or name a source that lists them all."
            )
        if record["root"] != source.root:  # it spells the same files differently
            spelt = places.map(listed.set_index("location")["file"]).fillna(places)
            renamed = [
                new + path[len(old) :] for new, old, path in zip(spelt, files, paths[rows], strict=True)
            ]
            with writer.rewriting():
                writer.put("path", rows, renamed)
        return True

    same_path = files.isin(listed["file"]).to_numpy()
    shared = files[same_path].nunique() * _share_unchanged(writer, rows[same_path], source.root)
    if is_there:
        return not add and 2 * shared > stored
    return 2 * shared > (stored if add else min(stored, len(listed)))


def _share_unchanged(writer: Writer, rows: np.ndarray, root: str) -> float:
    """Of a sample of the rows that were read before, how many have the same bytes under `root`."""
    hashes = writer.read("content_hash", rows)
    read_before = np.flatnonzero(hashes != "")
    sample = read_before[:: max(len(read_before) // _SAMPLE, 1)][:_SAMPLE]
    agreeing = 0
    for origin, known in zip(writer.origins(rows[sample], root), hashes[sample], strict=True):
        with suppress(OSError):
            agreeing += origin.content_hash() == known
    return agreeing / len(sample) if len(sample) else 1.0
