"""How workers write an output without being able to harm it.

A worker writes each file into a folder that belongs to its job, and the driver renames it into place. The
next writer of the output deletes that folder, and workers never create it. So one that outlives its job can
neither change a finished file nor leave a new one.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from dfr import locations

_SUFFIX = ".staging"
Staged = str | bytes  # the name of a file in the staging folder, or its content if it could not be put there


class Staging(NamedTuple):
    """`folder` is empty for a remote output, which has no rename."""

    folder: str

    def is_writable(self) -> bool:
        """For a worker to ask: it may be on a machine that does not have the output, or may only read it."""
        if isinstance(staged := self.put(b""), str):
            Path(self.folder, staged).unlink(missing_ok=True)
        return isinstance(staged, str)

    def put(self, data: bytes) -> Staged:
        name = uuid.uuid4().hex
        with suppress(OSError):
            if self.folder:
                Path(self.folder, name).write_bytes(data)
                return name
        return data

    def commit(self, staged: Staged, location: str) -> None:
        """For the driver, which holds the output's lock."""
        if isinstance(staged, bytes):
            return locations.write_bytes(location, staged, private=False)
        Path(location).parent.mkdir(parents=True, exist_ok=True)
        Path(self.folder, staged).replace(location)


@contextmanager
def staging_in(url: str) -> Iterator[Staging]:
    if locations.is_remote(url):
        yield Staging("")
        return
    discard_staging(url)
    (folder := Path(url, f".{uuid.uuid4().hex}{_SUFFIX}")).mkdir()
    try:
        yield Staging(str(folder))
    finally:
        discard_staging(url)


def discard_staging(url: str) -> None:
    """Delete what earlier jobs staged. Each folder is renamed first, so that no worker can add to it."""
    for folder in () if locations.is_remote(url) else list(Path(url).glob(f".*{_SUFFIX}")):
        locations.remove(str(folder.rename(folder.with_name(f".{uuid.uuid4().hex}{_SUFFIX}"))))
