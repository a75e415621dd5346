"""One writer at a time: a file lock on a disk, a renewed lease on S3. Both lie beside the output."""

import errno
import json
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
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
        lock = _lock_on_disk(url)
        try:
            yield Lock()
        finally:
            lock.release()


def lock_location(url: str) -> str:
    folder = locations.parent(url)
    if folder.endswith(":/"):
        raise DfrError(f"Name a folder inside the bucket, such as {url}/run.")
    return locations.join(folder, f".{Path(url).name}{SUFFIX}")


def _lock_on_disk(url: str) -> filelock.BaseFileLock:
    Path(url).parent.mkdir(parents=True, exist_ok=True)
    # filelock's own fallback would take the file that an earlier flock left for a live writer's marker.
    lock = filelock.FileLock(lock_location(url), timeout=0, fallback_to_soft=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise _taken(url) from None
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.EOPNOTSUPP):
            return _lock_by_marker(url)
        if error.errno != errno.ENOLCK:
            raise
        # Another machine may still hold a real lock, so a marker would not be safe.
        raise DfrError(
            f"Cannot lock {url}: its file system grants no locks, as when NFS's lock service is down. "
            "Write to another disk, or ask its administrator to turn locking on."
        ) from error
    return lock


def _lock_by_marker(url: str) -> filelock.BaseFileLock:
    """Without flock, as on some Lustre mounts, the writer is whoever creates a file."""
    marker = lock_location(f"{url}.marker")
    lock = filelock.SoftFileLock(marker, timeout=0)
    # The first attempt may only clear the marker of a process that died on this machine.
    for _ in range(2):
        with suppress(filelock.Timeout):
            lock.acquire()
            return lock
    raise _taken(url, f" If it was killed on another machine, delete {marker}.")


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
        self._owner = uuid.uuid4().hex
        self._released = threading.Event()
        self._failure = ""
        try:
            self._acquire()
        except OSError as error:
            raise self._refusal(error) from error
        self._renewer = threading.Thread(target=self._renew, daemon=True)
        self._renewer.start()

    def check(self) -> None:
        if time.time() - self._renewed > LEASE_SECONDS * 0.75:
            raise DfrError(
                f"This job lost its lock on {self._url}{self._failure}. Run the same command again."
            )

    def release(self) -> None:
        self._released.set()
        self._renewer.join()
        with suppress(OSError, DfrError):
            self.check()
            self._s3.rm_file(self._path)

    def _call(self, method: str, **arguments: Any) -> dict[str, Any]:
        return self._s3.call_s3(method, Bucket=self._bucket, Key=self._key, **arguments)

    def _read(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The object's head and its holder. The head is read first, so its ETag is never the newer."""
        head = self._call("head_object")
        try:
            return head, json.loads(self._s3.cat_file(self._path))
        except ValueError:
            return head, {}

    def _put(self, **condition: str) -> None:
        started = time.time()
        # The nonce gives every renewal a new ETag.
        holder = {"host": _this_host(), "pid": os.getpid(), "owner": self._owner, "nonce": uuid.uuid4().hex}
        self._etag = self._call("put_object", Body=json.dumps(holder).encode(), **condition)["ETag"]
        self._renewed = started

    def _claim(self, **condition: str) -> None:
        """A PUT whose reply was lost has changed the ETag, so that this job seems to be its own rival."""
        try:
            self._put(**condition)
        except Exception:
            with suppress(FileNotFoundError):
                head, holder = self._read()
                if holder.get("owner") == self._owner:
                    return self._put(IfMatch=head["ETag"])
            raise

    def _acquire(self) -> None:
        try:
            head, holder = self._read()
        except FileNotFoundError:
            return self._claim(IfNoneMatch="*")
        # Both times are the server's, so the writers' clocks need not agree.
        now = parsedate_to_datetime(head["ResponseMetadata"]["HTTPHeaders"]["date"])
        left = LEASE_SECONDS - (now - head["LastModified"]).total_seconds()
        died_here = holder.get("host") == _this_host() and not psutil.pid_exists(holder["pid"])
        if left > 0 and not died_here:
            raise _taken(self._url, f" If it was killed, its lock lapses in {left:.0f} s.")
        self._claim(IfMatch=head["ETag"])

    def _refusal(self, error: OSError) -> DfrError:
        # s3fs gives a lost race and a failing server the same errno; its cause has the HTTP status.
        reply = getattr(error.__cause__, "response", None) or {}
        status = reply.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        if status in (HTTPStatus.PRECONDITION_FAILED, HTTPStatus.CONFLICT):
            return _taken(self._url)
        if status == HTTPStatus.NOT_IMPLEMENTED:
            return DfrError(
                f"Cannot lock {self._url}: its server lacks conditional writes (HTTP 501). "
                "Write to a disk and copy the result, or use a server that has them."
            )
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            cause = f"HTTP {status}: {error.strerror or error}"
            return DfrError(f"Cannot lock {self._url}: its server failed ({cause}). Try again later.")
        return DfrError(f"Cannot write {self._url}: {error}")

    def _renew(self) -> None:
        while not self._released.wait(LEASE_SECONDS / 6):
            try:
                self._claim(IfMatch=self._etag)
                self._failure = ""
            except Exception as error:  # `check` stops the writer if renewals keep failing
                self._failure = f" ({error})"
