"""Reading the files of a store's rows: loose or in a shard, on a disk or remote."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from dfr import locations
from dfr.datasets import hints, photos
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

    @property
    def file(self) -> str:
        return photos.locate(self.root, photos.shard_of(self.path) if self.tar_offset else self.path)


class Loaded(NamedTuple):
    item: Item
    file_stamp: int
    data: bytes | ImageError


def items_of(url: str, documents: dict[str, Any], roots: Sequence[str], rows: np.ndarray) -> list[Item]:
    """From the store's labels, which do not change while it is extracted."""

    def column(name: str, blank: str | int) -> list:
        return (
            open_array(url, name, documents[name]).read(rows).tolist()
            if name in documents
            else [blank] * len(rows)
        )

    geometry = column(hints.BOX, ""), column(hints.LANDMARKS, "")
    places = column("tar_offset", 0), column("tar_size", 0)
    return list(
        map(
            Item,
            [roots[index] for index in column("source_index", 0)],
            column("path", ""),
            *geometry,
            *places,
        )
    )


def load(items: Sequence[Item]) -> Iterator[Loaded]:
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
    first, last, file_stamp = run[0], run[-1], 0
    try:
        # Stamped first, a file that changes while it is read is read again next time.
        size, file_stamp = photos.size_and_stamp(first.file)
        if (first.tar_size if first.tar_offset else size) > MAX_FILE_BYTES:
            raise file_too_large()
        span = last.tar_offset + last.tar_size - first.tar_offset
        data = photos.read_span(first.root, first.path, first.tar_offset, span)
    except ImageError as error:
        problem = error
    except (FileNotFoundError, NotADirectoryError):
        file_stamp, problem = 0, ImageError(Status.MISSING, "no such file")
    except Exception as error:  # remote file systems have errors of their own
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        problem = ImageError(Status.UNREADABLE, photos.escape(cause))
    else:
        if not first.tar_offset:
            return [Loaded(first, file_stamp, data)]
        starts = (item.tar_offset - first.tar_offset for item in run)
        return [
            Loaded(item, file_stamp, photos.unwrapped(item.path, data[at : at + item.tar_size]))
            for item, at in zip(run, starts, strict=True)
        ]
    return [Loaded(item, file_stamp, problem) for item in run]
