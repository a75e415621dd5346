"""One writer at a time: a file lock on a disk, a renewed lease on S3. Both lie beside the output."""

import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import filelock
import psutil

from dfr import locations
from dfr.errors import DfrError

SUFFIX = ".dfr.lock"
LEASE_SECONDS = 60.0


class Lock:
    def check(self) -> None:
        """Raise unless the lock is still held. The system releases a file lock only with its process."""


@contextmanager
def writer_lock(url: str) -> Iterator[Lock]:
    """Hold the right to write `url`, or raise at once if another writer has it."""
    if url.startswith(("s3://", "s3a://")):
        lease = _Lease(url)
        try:
            yield lease
        finally:
            lease.release()
    elif locations.is_remote(url):
        raise DfrError(f"dfr cannot lock {url} against a second writer. Write to a disk or to S3.")
    else:
        Path(url).parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(lock_location(url), timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise _taken(url) from None
        try:
            yield Lock()
        finally:
            lock.release()


def lock_location(url: str) -> str:
    folder = locations.parent(url)
    if folder.endswith(":/"):
        raise DfrError(f"Name a folder inside the bucket, such as {url}/run.")
    return locations.join(folder, f".{Path(url).name}{SUFFIX}")


def _taken(url: str, more: str = "") -> DfrError:
    return DfrError(f"Another dfr job is writing {url}. Wait for it to finish.{more}")


def _this_host() -> str:
    # Containers can share a host name without seeing each other's processes.
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()} {namespace.readlink() if namespace.exists() else ''}".strip()


class _Lease(Lock):
    """An object that only conditional PUTs write. It lapses unless it is renewed."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._s3, self._path = locations.filesystem(lock_location(url))
        self._bucket, self._key, _ = self._s3.split_path(self._path)
        self._released = threading.Event()
        self._acquire()
        self._renewer = threading.Thread(target=self._renew, daemon=True)
        self._renewer.start()

    def check(self) -> None:
        if time.time() - self._renewed > LEASE_SECONDS * 0.75:
            raise DfrError(f"This job lost its lock on {self._url}. Run the same command again.")

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(OSError, DfrError):
            self.check()
            self._s3.rm_file(self._path)

    def _call(self, method: str, **arguments: Any) -> dict[str, Any]:
        return self._s3.call_s3(method, Bucket=self._bucket, Key=self._key, **arguments)

    def _put(self, **condition: str) -> None:
        started = time.time()
        # The nonce gives every renewal a new ETag.
        holder = {"host": _this_host(), "pid": os.getpid(), "nonce": uuid.uuid4().hex}
        self._etag = self._call("put_object", Body=json.dumps(holder).encode(), **condition)["ETag"]
        self._renewed = started

    def _acquire(self) -> None:
        try:
            head = self._call("head_object")
            holder = json.loads(self._s3.cat_file(self._path))
        except FileNotFoundError:
            condition = {"IfNoneMatch": "*"}
        else:
            # Both times are the server's, so the writers' clocks need not agree.
            now = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"])
            left = LEASE_SECONDS - (now - head["LastModified"]).total_seconds()
            died_here = holder["host"] == _this_host() and not psutil.pid_exists(holder["pid"])
            if left > 0 and not died_here:
                raise _taken(self._url, f" If it was killed, its lock lapses in {left:.0f} s.")
            condition = {"IfMatch": head["ETag"]}
        try:
            self._put(**condition)
        except (FileNotFoundError, PermissionError) as error:
            raise DfrError(f"Cannot write {self._url}: {error}") from error
        except OSError as error:
            raise _taken(self._url) from error

    def _renew(self) -> None:
        while not self._released.wait(LEASE_SECONDS / 6):
            # `check` stops the writer if renewals keep failing.
            with suppress(Exception):
                self._put(IfMatch=self._etag)
