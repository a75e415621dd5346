"""The first run's download. The package index and Google's host are stand-ins on loopback."""

import os
import zipfile
from http.server import BaseHTTPRequestHandler

import pytest
from server_support import serving

from dfr.faces import downloads

PATHS = {
    "/face_detection_short_range.tflite?generation=1677044301978921": downloads.SHORT_RANGE,
    "/face_detection_full_range_sparse.tflite?generation=1674261618323821": downloads.FULL_RANGE,
    "/face_landmark.tflite?generation=1676316347980492": downloads.FACE_MESH,
}


@pytest.fixture(scope="module")
def networks():
    return downloads.load_networks()


@pytest.fixture
def host(networks, tmp_path, monkeypatch):
    """An empty models folder, an index without the wheel, and a host of the single files."""

    class Host(BaseHTTPRequestHandler):
        files, asked = {path: networks[name] for path, name in PATHS.items()}, []

        def do_GET(self):
            self.asked.append(self.path)
            self.send_response(200 if self.path in self.files else 404)
            self.end_headers()
            self.wfile.write(self.files.get(self.path, b""))

    for name in [name for name in os.environ if name.startswith(("PIP_", "DFR_OFFLINE"))]:
        monkeypatch.delenv(name)
    with serving(Host) as url:
        settings = {"DFR_MODELS": tmp_path / "models", "DFR_MODELS_URL": url, "no_proxy": "127.0.0.1"}
        for name, value in (settings | {"PIP_INDEX_URL": url, "PIP_CONFIG_FILE": os.devnull}).items():
            monkeypatch.setenv(name, str(value))
        yield Host


def kept():
    return {file.name: file.read_bytes() for file in downloads.models_folder().glob("*")}


def write_wheel(path, networks):
    with zipfile.ZipFile(path, "w") as wheel:
        for name, data in (networks | {"other.tflite": b"other"}).items():
            wheel.writestr(f"mediapipe/modules/{name}", data)
        info = "mediapipe-0.10.21.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: mediapipe\nVersion: 0.10.21\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\n")
    return path


def test_the_first_run_survives_the_removal_of_the_wheel(host, networks, cli):
    assert downloads.FACE_MESH in cli("models").out
    assert kept() == downloads.load_networks() == networks
    assert host.asked == ["/mediapipe/", *PATHS]


def test_the_wheel_comes_first_and_mends_a_damaged_file(host, networks, tmp_path, monkeypatch):
    downloads.copy_networks(write_wheel(tmp_path / "mediapipe-0.10.21-py3-none-any.whl", networks))
    (downloads.models_folder() / downloads.FACE_MESH).write_bytes(b"damaged")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    assert downloads.load_networks() == kept() == networks
    assert host.asked == ["/mediapipe/"]


def test_other_bytes_are_refused_with_both_causes_and_a_remedy(host, cli):
    host.files[list(PATHS)[-1]] = b"<html>Log in to this network"
    printed = cli("models", status=1).err
    assert all(part in printed for part in ("No matching distribution", "lacks face_landmark", "--from"))
    host.files.clear()
    assert "404" in cli("models", status=1).err
    assert not kept()


def test_offline_nothing_is_asked(host, monkeypatch, cli):
    monkeypatch.setenv("DFR_OFFLINE", "1")
    assert "dfr models --from" in cli("models", status=1).err
    assert not host.asked


@pytest.mark.parametrize("source", ["wheels/any.whl", "wheels", "files"])
def test_from_a_wheel_or_a_folder(host, networks, tmp_path, cli, source):
    (tmp_path / "wheels").mkdir()
    (tmp_path / "files/inner").mkdir(parents=True)
    write_wheel(tmp_path / "wheels/any.whl", networks)
    for name, data in networks.items():
        (tmp_path / "files/inner" / f"{name}_generation=1").write_bytes(data)
    cli("models", "--from", tmp_path / source)
    assert (kept(), host.asked) == (networks, [])


def test_a_wrong_source_is_named_and_nothing_is_kept(host, networks, tmp_path, cli):
    write_wheel(tmp_path / "newer.whl", networks | {downloads.FACE_MESH: b"another version"})
    (tmp_path / "cut.whl").write_bytes(b"PK")
    causes = {"newer.whl": "lacks face_landmark", "cut.whl": "intact wheel", "absent": "no folder or file"}
    for name, cause in causes.items():
        assert cause in cli("models", "--from", tmp_path / name, status=1).err
    assert (kept(), host.asked) == ({}, [])
