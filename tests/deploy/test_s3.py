"""Sources and stores on a real S3 server, on loopback."""

import json
import os
import socket
import tarfile
import time
import uuid
from contextlib import suppress
from subprocess import DEVNULL

import pytest
import xarray as xr
from dashboard_support import chromium, main
from playwright.sync_api import expect
from store_support import assert_same_rows, statuses
from support import background, free_ports, program, run_dfr, wait_until

import dfr
from dfr import locations
from dfr.errors import DfrError
from dfr.store import lock
from dfr.store.reading import Store


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    s3fs = pytest.importorskip("s3fs")
    folder = tmp_path_factory.mktemp("s3")
    user = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    names = [f"{part}.port{grpc}" for part in ("s3", "master", "volume", "filer") for grpc in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        *(program("weed"), "server", "-s3", f"-dir={folder}", f"-s3.config={folder}/users.json"),
        *("-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false", "-s3.port.iceberg=0"),
        *(
            "-master.volumeSizeLimitMB=64",
            "-volume.max=100",
            "-volume.minFreeSpace=0",
            "-master.raftHashicorp",
        ),
        *(f"-{part}.localSocket={folder}/{part}.sock" for part in ("filer", "s3")),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }

    def is_up():
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
            if not system.exists("faces"):
                system.mkdir("faces")
            system.pipe_file("faces/ready", b"x" * 5000)
            return True

    with pytest.MonkeyPatch.context() as patch, background(*command, cwd=folder, stderr=DEVNULL):
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_S3"))]:
            patch.delenv(name)
        for name, value in settings.items():
            patch.setenv(name, value)
        s3fs.S3FileSystem.clear_instance_cache()
        system = s3fs.S3FileSystem(use_listings_cache=False)
        wait_until(is_up)
        yield system
        s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def bucket(s3, rendered):
    """A prefix of its own, with the rendered folder as `photos`."""
    prefix = f"s3://faces/{uuid.uuid4().hex}"
    s3.put(str(rendered.parent), f"{prefix}/photos", recursive=True)
    return prefix


def test_a_whole_run_on_worker_processes_then_forget(s3, bucket, rendered_run):
    done = run_dfr("run", f"{bucket}/photos/manifest.csv", "--out", f"{bucket}/run", "--workers", 2)
    assert "Unclosed" not in done.stderr
    assert_same_rows(f"{bucket}/run/signatures.zarr", rendered_run / "signatures.zarr")
    xr.testing.assert_equal(dfr.open_matches(f"{bucket}/run").load(), dfr.open_matches(rendered_run).load())
    assert not s3.exists(lock.lock_location(f"{bucket}/run/signatures.zarr"))
    assert len(dfr.forget(f"{bucket}/run", subject="synthetic-002").paths) == 5
    assert dfr.check(f"{bucket}/run").ok
    assert b"synthetic-002" not in s3.cat_file(f"{bucket}/run/report.html")


def test_a_folder_of_files_and_shards_that_changes(s3, bucket, rendered, tmp_path, extracted):
    source, store = f"{bucket}/photos", f"{bucket}/store.zarr"
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        shard.add(rendered.parent / "synthetic-001", "packed")
    s3.put_file(str(tmp_path / "shard.tar"), f"{source}/shard.tar")
    photo = (rendered.parent / "synthetic-001/02_yaw+00.jpg").read_bytes()
    s3.pipe_file(f"{source}/Zoë/100% [a]#?.dat", photo)
    assert list(statuses(dfr.extract(source, store)).values()) == ["ok"] * 36
    assert Store(store).photo(33) == photo

    s3.pipe_file(f"{source}/synthetic-003/02_yaw+00.jpg", photo)
    extracted.clear()
    dfr.extract(source, store)
    assert len(extracted) == 1

    s3.rm_file(f"{store}/landmarks/c/0/0/0")
    assert not dfr.check(store).ok
    with pytest.raises(DfrError, match="missing"):
        dfr.open(store).landmarks.load()
    assert dfr.extract(source, store).landmarks.notnull().all()


def test_other_objects_are_not_overwritten(bucket):
    before = locations.files_under(bucket)
    with pytest.raises(DfrError, match="will not overwrite"):
        dfr.extract(f"{bucket}/photos", f"{bucket}/photos/synthetic-001")
    assert locations.files_under(bucket) == before


def test_a_second_writer_is_refused_until_the_first_ends(s3):
    url = "s3://faces/locked.zarr"
    with lock.writer_lock(url), pytest.raises(DfrError, match="Another dfr job"), lock.writer_lock(url):
        pass
    with lock.writer_lock(url) as held:
        held.check()


def test_the_server_refuses_the_loser_of_a_race(s3):
    with lock.writer_lock("s3://faces/race.zarr") as lease:
        for condition in ({"IfNoneMatch": "*"}, {"IfMatch": '"0123"'}):
            with pytest.raises(OSError, match=r"(?i)condition"):
                lease._put(**condition)


def test_the_lease_of_a_killed_writer(s3, monkeypatch):
    url = "s3://faces/killed.zarr"
    s3.pipe_file(lock.lock_location(url), json.dumps({"host": lock._this_host(), "pid": 2**22 + 1}).encode())
    with lock.writer_lock(url):
        pass  # it died on this machine, so there is no wait

    s3.pipe_file(lock.lock_location(url), json.dumps({"host": "elsewhere", "pid": 1}).encode())
    with pytest.raises(DfrError, match="lapses in"), lock.writer_lock(url):
        pass
    monkeypatch.setattr(lock, "LEASE_SECONDS", 1.0)
    time.sleep(2)
    with lock.writer_lock(url) as lease:
        s3.pipe_file(lock.lock_location(url), b"taken over")
        time.sleep(1)
        with pytest.raises(DfrError, match="lost its lock"):
            lease.check()
    assert s3.cat_file(lock.lock_location(url)) == b"taken over"


def test_wrong_credentials_get_a_message(bucket):
    wrong = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    printed = run_dfr("extract", f"{bucket}/photos", "--out", f"{bucket}/s.zarr", status=1, env=wrong).stderr
    assert printed.startswith("dfr: ")
    assert "Traceback" not in printed


def test_the_dashboard_shows_a_run_and_its_photos(bucket):
    dfr.run(f"{bucket}/photos/manifest.csv", f"{bucket}/run", limit=10)
    with dfr.dashboard(f"{bucket}/run", port=0) as server, chromium() as browser:
        page = browser.new_page()
        page.goto(server.url, timeout=0)
        expect(main(page)).to_contain_text("Rank-1")
        page.goto(f"{server.address}/face?image=2", timeout=0)
        expect(main(page).locator("figure:has(img)").filter(has_text="score").first).to_be_visible()
