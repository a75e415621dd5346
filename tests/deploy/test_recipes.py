"""The recipes of deploy/, run on hosts that are network namespaces with no way out."""

import json
import os
import re
import runpy
import shlex
import socket
import stat
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from store_support import assert_same_rows
from support import DFR, REPOSITORY, background, program, wait_until

import dfr

DEPLOY = REPOSITORY / "deploy"
SCHEDULER, WORKER = "10.213.0.1", "10.213.0.2"
MUNGE_FILES = {"socket": "munge", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}

FIRST_JOB_STALLS = """
import os, time

if os.environ.get("SLURM_JOB_ID") == "1":
    from dfr.execution import worker

    worker.call = lambda *_: (open("stalled", "w").close(), time.sleep(300))
"""


def shell(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def listening(host):
    return [line.split()[3] for line in shell(*host, "ss", "-Hltn").splitlines()]


def compose_command(service):
    command = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"][service]["command"]
    return [
        sys.executable,
        "-m",
        *shlex.split(re.sub(r"(?<=--host )scheduler|(?<=//)scheduler", SCHEDULER, command)),
    ]


def test_certificates_are_private_and_never_replaced(tmp_path, cli):
    printed = cli("certificates", tmp_path / "tls").out
    assert f"export DASK_CONFIG={tmp_path / 'tls' / 'dask.json'}" in printed
    assert stat.S_IMODE((tmp_path / "tls" / "key.pem").stat().st_mode) == 0o600
    assert "will not overwrite" in cli("certificates", tmp_path / "tls", status=1).err


def test_compose_commands_run_over_tls_between_two_hosts(new_host, rendered, rendered_run, tmp_path):
    head, node = new_host(), new_host()
    shell(*head, "ip", "link", "add", "wire", "type", "veth", "peer", "wire", "netns", node[-1])
    for host, address in ((head, SCHEDULER), (node, WORKER)):
        shell(*host, "ip", "address", "add", f"{address}/24", "dev", "wire")
        shell(*host, "ip", "link", "set", "wire", "up")
    member = os.environ | {"DASK_CONFIG": str(dfr.certificates(tmp_path / "tls"))}
    stranger = os.environ | {
        "DASK_CONFIG": str(dfr.certificates(tmp_path / "other")),
        "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "3s",
    }
    without_models = member | {"DFR_MODELS": str(tmp_path / "no-models")}
    command = [*head, *DFR, "run", rendered, "--scheduler", f"tls://{SCHEDULER}:8786", "--out"]
    with (
        background(*head, *compose_command("scheduler"), env=member),
        background(*node, *compose_command("worker"), env=without_models),
    ):
        wait_until(lambda: f"{SCHEDULER}:8786" in listening(head))
        shell(*command, tmp_path / "run", env=member)
        assert [place for place in listening(head) if not place.startswith("127.")] == [f"{SCHEDULER}:8786"]
        refused = subprocess.run([*command, tmp_path / "no"], env=stranger, capture_output=True, text=True)
    assert refused.returncode == 1
    assert "Cannot connect to the scheduler" in refused.stderr
    assert_same_rows(tmp_path / "run/signatures.zarr", rendered_run / "signatures.zarr")
    assert (tmp_path / "run/report.html").exists()
    assert not (tmp_path / "no-models").exists()


def test_compose_file_is_valid_and_publishes_on_loopback_only():
    settings = {
        "DFR_USER": "1:1",
        "DFR_TLS": "/t",
        "DFR_PHOTOS": "/p",
        "DFR_RUN": "/r",
        "DFR_DASHBOARD_PASSWORD": "x",
    }
    command = [program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    services = json.loads(shell(*command, env=os.environ | settings))["services"]
    assert set(services) == {"scheduler", "worker", "dashboard"}
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    assert all(volume["read_only"] for each in services.values() for volume in each["volumes"])
    assert {services[name]["environment"]["DASK_CONFIG"] for name in ("scheduler", "worker")} == {
        "/t/dask.json"
    }


def test_dockerfile_copies_all_that_the_package_needs():
    copies = re.findall(r"^COPY (.*) \S+$", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    needed = {"pyproject.toml", project["project"]["readme"], *project["project"]["license-files"]}
    assert set(" ".join(copies).split()) == needed | set(
        project["tool"]["setuptools"]["package-dir"].values()
    )


@pytest.fixture
def slurm(new_host, tmp_path):
    """A one-node Slurm. Gives the prefix and the environment of commands that use it."""
    host, name, folder = new_host(), socket.gethostname().partition(".")[0], tmp_path / "slurm"
    folder.mkdir()
    (folder / "key").write_bytes(os.urandom(128))
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # unused, but v2 would need systemd
    (folder / "slurm.conf").write_text(
        f"""
        ClusterName=test
        SlurmctldHost={name}(127.0.0.1)
        SlurmUser=root
        AuthInfo=socket={folder}/munge
        StateSaveLocation={folder}
        SlurmdSpoolDir={folder}
        SlurmctldPidFile={folder}/controller.pid
        SlurmdPidFile={folder}/node.pid
        ProctrackType=proctrack/linuxproc
        SelectType=select/cons_tres
        SlurmdParameters=config_overrides
        SchedulerParameters=batch_sched_delay=0
        NodeName={name} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8192
        PartitionName=all Nodes=ALL Default=YES State=UP
        """
    )
    # Without an address besides loopback's, Slurm's look-ups (AI_ADDRCONFIG) find nothing.
    shell(*host, "ip", "address", "add", f"{SCHEDULER}/32", "dev", "lo")
    env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}
    files = [f"--{option}={folder / file}" for option, file in MUNGE_FILES.items()]
    with background(program("munged"), "--foreground", "--force", *files):
        wait_until((folder / "munge").exists)
        with (
            background(*host, program("slurmctld"), "-D", env=env),
            background(*host, program("slurmd"), "-D", env=env),
        ):
            state = [*host, "sinfo", "--noheader", "--format=%T"]
            wait_until(lambda: subprocess.run(state, env=env, capture_output=True).stdout == b"idle\n", 60)
            yield host, env
            shell(*host, "scancel", "--user=root", env=env)
            wait_until(lambda: not shell(*host, "squeue", "--noheader", env=env))


def test_slurm_recipe_replaces_a_job_that_runs_out_of_time(slurm, rendered, rendered_run, tmp_path):
    host, env = slurm
    (tmp_path / "sitecustomize.py").write_text(FIRST_JOB_STALLS)
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(tmp_path), env.get("PYTHONPATH")]))
    command = [sys.executable, DEPLOY / "slurm.py", "--", "extract", rendered, "--out", "store.zarr"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with background(*host, *command, env=env, cwd=tmp_path, **pipes) as driver:
        wait_until(lambda: (tmp_path / "stalled").exists() or driver.poll() is not None)
        assert driver.poll() is None, driver.stdout.read()
        shell(*host, "scontrol", "update", "JobId=1", "EndTime=now+1", env=env)
        printed = driver.communicate(timeout=300)[0]
    assert driver.returncode == 0, printed
    assert re.search(r"(?s)The last worker has left.*A worker has joined.*30 images", printed)
    assert "Slurm job 1 ended as TIMEOUT" in printed
    assert_same_rows(tmp_path / "store.zarr", rendered_run / "signatures.zarr")
    first, second = map(Path.read_text, tmp_path.glob("slurm-*.out"))
    assert all(re.search(r"Registered to:\s+tls://127\.0\.0\.1", log) for log in (first, second))
    assert not list(tmp_path.glob(".dfr-tls-*"))


def test_slurm_recipe_gives_up_when_its_jobs_fail(monkeypatch, capsys):
    recipe = runpy.run_path(str(DEPLOY / "slurm.py"))["replace_expired_jobs"]
    polls = [{"1": "PENDING", "2": "RUNNING"}, None, {"1": "FAILED"}, {"3": "RUNNING"}, {"3": "CANCELLED"}]
    monkeypatch.setitem(recipe.__globals__, "job_states", lambda: polls.pop(0))
    monkeypatch.setenv("DFR_WAIT_MINUTES", "60")
    jobs, limits = {}, []

    def scale(**wanted):
        jobs.update({number: SimpleNamespace(job_id=str(number + 1)) for number in range(wanted["jobs"])})

    scale(jobs=2)
    stop = SimpleNamespace(wait=lambda _: limits.append(os.environ["DFR_WAIT_MINUTES"]) or not polls)
    recipe(SimpleNamespace(workers=jobs, worker_spec=jobs, scale=scale), stop)
    assert (len(jobs), limits) == (3, ["60"] * 5 + ["0"])
    assert re.findall(r"ended as (\w+)", capsys.readouterr().err) == ["FAILED", "TIMEOUT", "CANCELLED"]


def test_a_run_and_its_workers_stay_on_loopback(new_host, rendered, rendered_run, tmp_path):
    watch = [program("strace"), "-f", "--seccomp-bpf", "-o", tmp_path / "calls", "-e", "trace=%network"]
    shell(*new_host(), *watch, *DFR, "run", rendered, "--out", tmp_path / "run", "--workers", "2")
    calls = [
        call for call in (tmp_path / "calls").read_text().splitlines() if re.search("connect|bind|send", call)
    ]
    addresses = re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', "\n".join(calls))
    assert len({call.split()[0] for call in calls if "127.0.0.1" in call}) >= 3  # the driver and both workers
    assert set(addresses) <= {"127.0.0.1", "::1"}
    assert not [call for call in calls if "htons(53)" in call]
