"""The writer's lock on file systems and S3 servers that misbehave. Both are stand-ins."""

import errno
import hashlib
import os
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from server_support import serving
from support import wait_until

from dfr.errors import DfrError
from dfr.store import lock

URL = "s3://faces/run.zarr"


def fail_flock(monkeypatch, code):
    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)


def test_nfs_without_locks_is_not_taken_for_another_job(tmp_path, monkeypatch):
    fail_flock(monkeypatch, errno.ENOLCK)
    with pytest.raises(DfrError, match="grants no locks"), lock.writer_lock(f"{tmp_path}/s.zarr"):
        pass


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.EOPNOTSUPP])
def test_without_flock_there_is_still_one_writer(tmp_path, monkeypatch, code):
    url = f"{tmp_path}/s.zarr"
    with lock.writer_lock(url):
        pass  # leaves its file, as in a run that was copied from another disk
    fail_flock(monkeypatch, code)
    marker = Path(lock.lock_location(f"{url}.marker"))
    with lock.writer_lock(url):
        held = marker.read_text()
        with pytest.raises(DfrError, match=r"Another dfr job.*delete .*marker"), lock.writer_lock(url):
            pass
    assert not marker.exists()
    marker.write_text(held.replace(str(os.getpid()), str(2**22 + 1), 1))
    with lock.writer_lock(url):
        assert marker.read_text().startswith(str(os.getpid()))  # the killed writer was on this machine


@pytest.fixture
def server(monkeypatch):
    """Holds one object. Each PUT takes the next of `faults`: an HTTP status, or "lost" for no reply."""
    s3fs = pytest.importorskip("s3fs")

    class Server(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        body, faults, writes = None, [], []

        def etag(self):
            return f'"{hashlib.sha256(self.body or b"").hexdigest()}"'

        def reply(self, status, body=b""):
            self.send_response(status)
            headers = {"ETag": self.etag(), "Last-Modified": formatdate(usegmt=True), "Connection": "close"}
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        def do_GET(self):
            self.reply(200, self.body) if self.body else self.reply(404)

        do_HEAD = do_GET

        def do_DELETE(self):
            Server.body = None
            self.reply(204)

        def do_PUT(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            fault = self.faults.pop(0) if self.faults else None
            if isinstance(fault, int):
                return self.reply(fault)
            if self.headers["If-Match"] != (self.etag() if self.body else None):
                return self.reply(412)
            Server.body = body
            self.writes.append(fault)
            self.close_connection = True
            if not fault:
                self.reply(200)

    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
        monkeypatch.delenv(name)
    with serving(Server) as url:
        settings = {"ENDPOINT_URL": url, "ACCESS_KEY_ID": "a", "SECRET_ACCESS_KEY": "a", "MAX_ATTEMPTS": "1"}
        settings |= {"EC2_METADATA_DISABLED": "true", "CONFIG_FILE": os.devnull}
        for name, value in settings.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        s3fs.S3FileSystem.clear_instance_cache()
        yield Server
        s3fs.S3FileSystem.clear_instance_cache()


def test_only_a_lost_race_is_blamed_on_another_job(server):
    causes = {412: "Another dfr job", 409: "Another dfr job", 501: "lacks conditional writes"}
    causes |= {status: f"server failed .HTTP {status}" for status in (500, 502, 503)} | {403: "Cannot write"}
    for status, cause in causes.items():
        server.faults[:] = [status] * 20
        with pytest.raises(DfrError, match=cause), lock.writer_lock(URL):
            pass


@pytest.mark.parametrize("faults", [["lost"], [None, "lost"], [None, 500]], ids=str)
def test_one_lost_reply_does_not_cost_the_lease(server, monkeypatch, faults):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.3)
    server.faults += faults
    with lock.writer_lock(URL) as lease:
        wait_until(lambda: len(server.writes) > 6, 30)
        monkeypatch.setattr(lock, "LEASE_SECONDS", 60)
        lease.check()
    assert server.body is None


def test_a_lease_that_another_job_took_is_not_taken_back(server, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.3)
    with lock.writer_lock(URL) as lease:
        server.body = theirs = b'{"owner": "another"}'
        time.sleep(0.5)
        with pytest.raises(DfrError, match="lost its lock"):
            lease.check()
    assert server.body == theirs
