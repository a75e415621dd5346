"""Where tasks run, and what happens when workers come, go and crash."""

import gc
import logging
import os
import re
import sys
import tarfile
import threading
import time
from itertools import count, repeat

import pytest
from store_support import assert_same_rows, statuses
from support import background, free_ports, run_dfr

import dfr
from dfr.errors import DfrError, UsageError
from dfr.execution import cluster as cluster_module
from dfr.execution.choice import Execution
from dfr.execution.cluster import connect
from dfr.jobs.extract.commit import Committer
from dfr.jobs.extract.files import Item

# Kills whichever process is given a photo that ends in these bytes, as a decoder's fault would.
CRASHING_DECODER = """
import logging
import os
from dfr.faces import decode

def crash_on_poison(self, data, decode=decode.Photo.__init__):
    if data.endswith(b"poison"):
        os._exit(139)
    decode(self, data)

decode.Photo.__init__ = crash_on_poison

from dfr.execution import choice

choice._SECONDS_PER_PROCESS = 0.001
"""


def test_submission_is_bounded_and_setup_runs_once_per_thread():
    drawn, setups = count(), []
    with Execution(workers=2).pool() as pool:
        results = pool.map(
            lambda _, task: task * 2, drawn, setup=lambda: setups.append(threading.get_ident())
        )
        assert all(result == task * 2 for _, (task, result) in zip(range(100), results, strict=False))
        results.close()
    assert next(drawn) <= 110
    assert len(setups) == len(set(setups))


def test_wrong_options():
    for options in ({"workers": 0}, {"workers": 2, "scheduler": "tcp://127.0.0.1:1"}):
        with pytest.raises(UsageError):
            Execution(**options)


def test_the_callers_client_does_the_work(client, rendered, rendered_run, tmp_path):
    dfr.extract(rendered, tmp_path / "s.zarr")
    assert client.cluster.workers[0].state.executed_count >= 4
    assert_same_rows(tmp_path / "s.zarr", rendered_run / "signatures.zarr")
    assert not [name for name in client.cluster.scheduler.worker_plugins if name.startswith("dfr")]


def test_workers_may_join_and_leave(client):
    def name(context, task):
        from distributed import get_worker

        return context, get_worker().address

    answers = {}
    with Execution(scheduler=client.scheduler.address).pool() as pool:
        for task, answer in pool.map(name, range(60), setup=lambda: "models"):
            answers[task] = answer
            if len(answers) == 10:
                client.cluster.scale(2)
                client.wait_for_workers(2)
                client.sync(client.cluster.workers[0].close)
    assert sorted(answers) == list(range(60))
    assert [context for context, _ in set(answers.values())] == ["models", "models"]


def test_without_workers_a_job_says_so_gives_up_and_resumes(
    client, rendered, rendered_run, tmp_path, monkeypatch, cli, extracted
):
    def add_then_desert(self, *batch, add=Committer.add):
        add(self, *batch)
        client.sync(client.cluster.workers[0].close)

    command = "extract", rendered, "--out", tmp_path / "s.zarr"
    monkeypatch.setenv("DFR_WAIT_MINUTES", "0.01")
    with monkeypatch.context() as patch:
        patch.setattr(Committer, "add", add_then_desert)
        printed = cli(*command, status=1).err
    assert re.search(r"(?s)The last worker has left.*up to 0.01 min.*matches are kept", printed)
    assert re.search(r"(?s)No worker has joined.*has had no worker", cli(*command, status=1).err)
    monkeypatch.setenv("DFR_WAIT_MINUTES", "soon")
    assert "a number of minutes" in cli(*command, status=2).err
    extracted.clear()
    cli(*command, "--workers", 1)
    assert 0 < len(extracted) < 30
    assert_same_rows(tmp_path / "s.zarr", rendered_run / "signatures.zarr")


@pytest.mark.parametrize("moment", ["submitting", "waiting"])
def test_a_scheduler_that_dies_gets_a_message(moment, monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
    address = f"tcp://127.0.0.1:{free_ports(1)[0]}"
    quiet = "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with (
        background(sys.executable, "-m", "dask", "scheduler", "--host", address, *quiet) as scheduler,
        background(sys.executable, "-m", "dask", "worker", address, "--no-nanny", "--nthreads", 1, *quiet),
        pytest.raises(DfrError, match=r"The scheduler tcp.* has stopped.*matches are kept"),
        Execution(scheduler=address).pool() as pool,
    ):
        seconds = repeat(0) if moment == "submitting" else [0, 60]
        for _ in pool.map(lambda _, task: time.sleep(task), seconds, in_flight=1):
            threading.Timer(0 if moment == "submitting" else 1.5, scheduler.kill).start()
    assert "Traceback" not in caplog.text


def test_an_unfit_worker_is_reported_before_work(client, tmp_path, monkeypatch):
    with (
        pytest.raises(DfrError, match=r"worker tcp.* cannot see .*absent"),
        Execution().pool(needs=[f"{tmp_path}/absent"]),
    ):
        pass
    monkeypatch.setattr(cluster_module, "__version__", "9.9")
    with pytest.raises(DfrError, match=r"runs dfr \d.* Install dfr 9.9"), Execution().pool():
        pass
    assert client.cluster.workers[0].state.executed_count == 0


def test_a_worker_that_dies_while_starting_is_replaced(rendered, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, multiprocessing.process as process\n"
        "def first_dies(self, start=process.BaseProcess.run):\n"
        "    if not os.path.exists('died'):\n"
        "        open('died', 'w').close()\n"
        "        os._exit(137)\n"
        "    start(self)\n"
        "process.BaseProcess.run = first_dies\n"
    )
    command = "extract", rendered, "--out", "s.zarr", "--workers", 2, "--limit", 2
    done = run_dfr(*command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert "2 with a signature" in done.stdout
    assert (tmp_path / "died").exists()


@pytest.mark.parametrize("cluster", [False, True], ids=["plain processes", "cluster"])
def test_an_image_that_crashes_its_worker_is_skipped(photos, tmp_path, cluster):
    (tmp_path / "sitecustomize.py").write_text(CRASHING_DECODER)
    source, poisoned = photos / "synthetic-001", "01_yaw-15.jpg"
    (source / poisoned).write_bytes((source / poisoned).read_bytes() + b"poison")
    expected = [poisoned]
    if not cluster:
        expected.append(f"more.tar/x/{poisoned}")
        with tarfile.open(tmp_path / "more.tar", "w") as shard:
            shard.add(source, "x")
        (tmp_path / "more.tar").rename(source / "more.tar")
    command = "extract", source, "--out", tmp_path / "s.zarr", *["--workers", 2] * cluster
    assert "the worker died" in run_dfr(*command, env=os.environ | {"PYTHONPATH": str(tmp_path)}).stdout
    found = statuses(dfr.extract(source, tmp_path / "s.zarr"))
    assert {path: status for path, status in found.items() if status != "ok"} == dict.fromkeys(
        expected, "crashed"
    )
    assert set(statuses(dfr.extract(source, tmp_path / "s.zarr", retry_failed=True)).values()) == {"ok"}


def test_a_local_cluster_keeps_no_finished_task():
    with connect(None, None, 1, ()) as pool:
        assert len(list(pool.map(lambda _, task: None, (Item("marker", "") for _ in range(40))))) == 40
        gc.collect()
        assert sum(type(each) is Item and each.root == "marker" for each in gc.get_objects()) < 20
