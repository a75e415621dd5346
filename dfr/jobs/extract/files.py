"""Reading the files of a store's rows: loose, in a shard or in a clip, on a disk or remote."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from dfr import locations
from dfr.datasets import annotated, photos, sweeps
from dfr.faces.decode import MAX_FILE_BYTES, file_too_large
from dfr.status import ImageError, Status
from dfr.store.chunks import open_array

_DOWNLOADS = 4
_READ_TOGETHER = 8 << 20  # bytes of a shard


class Item(NamedTuple):
    """One image to read. If its content hash is `known_hash`, its row is right as it is."""

    root: str
    path: str
    box: str = ""
    landmarks: str = ""
    tar_offset: int = 0
    tar_size: int = 0
    known_hash: str = ""
    head: sweeps.Head | None = None  # for a turned view

    @property
    def file(self) -> str:
        return photos.locate(self.root, photos.shard_of(self.path) if self.tar_offset else self.path)


class Loaded(NamedTuple):
    item: Item
    file_etag: int
    data: bytes | np.ndarray | ImageError  # an image file, or a frame's pixels
    content_hash: str = ""


def items_of(url: str, documents: dict[str, Any], roots: Sequence[str], rows: np.ndarray) -> list[Item]:
    """From the store's labels, which do not change while it is extracted."""

    def read(name: str, wanted: np.ndarray) -> np.ndarray:
        return open_array(url, name, documents[name]).read(wanted)

    def column(name: str, blank: str | int) -> list:
        return read(name, rows).tolist() if name in documents else [blank] * len(rows)

    paths, geometry = column("path", ""), (column(annotated.BOX, ""), column(annotated.LANDMARKS, ""))
    places = column("tar_offset", 0), column("tar_size", 0)
    homes = [roots[index] for index in column("source_index", 0)]
    items = list(map(Item, homes, paths, *geometry, *places, strict=True))
    if list(map(photos.unturned, paths)) == paths:
        return items
    heads = sweeps.heads_of(np.array(column(sweeps.TURNED_FROM, -1)), read)
    return [item._replace(head=head) for item, head in zip(items, heads, strict=True)]


def etag_of(item: Item) -> int:
    with suppress(Exception):
        return photos.size_and_etag(item.file)[1]
    return 0


def load(items: Sequence[Item]) -> Iterator[Loaded]:
    for clip, run in groupby(items, lambda item: photos.is_clip(photos.file_of(item.path)) and item.file):
        # The turned views of one photo share its reading.
        shared = [list(same) for _, same in groupby(run, _photo_of)]
        read = (partial(_frames, clip) if clip else _images)([same[0] for same in shared])
        for same, loaded in zip(shared, read, strict=True):
            yield from (loaded._replace(item=item) for item in same)


def _photo_of(item: Item) -> tuple[str, str, int, str]:
    return item.root, photos.unturned(item.path), item.tar_offset, item.known_hash


def _frames(clip: str, items: list[Item]) -> Iterator[Loaded]:
    """A row for the clip itself has no frame. It is there to say what is wrong with the clip."""
    from dfr.faces.video import Video

    file_etag, content_hash, done = 0, "", 0
    try:
        file_etag, content_hash = photos.size_and_etag(clip)[1], photos.file_hash(clip)
        with photos.open_file(clip) as file:
            video = Video(file)
            for item in items:
                data: np.ndarray | ImageError
                try:
                    if item.known_hash == content_hash:
                        data = np.empty(0)
                    elif photos.is_clip(item.path):
                        data = video.fault() or ImageError(Status.NO_FACE)
                    else:
                        data = video.at(photos.frame_time(item.path))
                except ImageError as error:
                    data = error
                yield Loaded(item, file_etag, data, content_hash)
                done += 1
    except Exception as error:
        known = content_hash if isinstance(error, ImageError) else ""
        yield from (Loaded(item, file_etag, _problem(error), known) for item in items[done:])


def _images(items: Sequence[Item]) -> Iterator[Loaded]:
    """Remote files download while earlier ones are worked on."""
    if not locations.is_remote(items[0].file):
        for run in _runs(items):
            yield from _read(run)
        return
    with ThreadPoolExecutor(_DOWNLOADS) as downloads:
        ahead: deque = deque()
        for run in _runs(items):
            ahead.append(downloads.submit(_read, run))
            if len(ahead) > 2 * _DOWNLOADS:
                yield from ahead.popleft().result()
        for download in ahead:
            yield from download.result()


def _runs(items: Sequence[Item]) -> Iterator[list[Item]]:
    """A loose file alone, and neighbours in a shard together."""
    run: list[Item] = []
    for item in items:
        if run and not (
            0 < run[-1].tar_offset < item.tar_offset < run[0].tar_offset + _READ_TOGETHER - item.tar_size
            and item.file == run[0].file
        ):
            yield run
            run = []
        run.append(item)
    yield run


def _read(run: list[Item]) -> list[Loaded]:
    first, last, file_etag = run[0], run[-1], 0
    try:
        # With its etag taken first, a file that changes while it is read is read again next time.
        size, file_etag = photos.size_and_etag(first.file)
        if (first.tar_size if first.tar_offset else size) > MAX_FILE_BYTES:
            raise file_too_large()
        span = last.tar_offset + last.tar_size - first.tar_offset
        data = photos.read_span(first.root, first.path, first.tar_offset, span)
    except Exception as error:
        problem = _problem(error)
        return [Loaded(item, 0 if problem.status == Status.MISSING else file_etag, problem) for item in run]
    images = [data]
    if first.tar_offset:
        starts = (item.tar_offset - first.tar_offset for item in run)
        members = zip(run, starts, strict=True)
        images = [photos.unwrapped(item.path, data[at : at + item.tar_size]) for item, at in members]
    return [
        Loaded(item, file_etag, image, photos.content_hash(image))
        for item, image in zip(run, images, strict=True)
    ]


def _problem(error: Exception) -> ImageError:
    if isinstance(error, ImageError):
        return error
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        return ImageError(Status.MISSING, "no such file")
    # Remote file systems have errors of their own.
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return ImageError(Status.UNREADABLE, photos.escape(cause))
