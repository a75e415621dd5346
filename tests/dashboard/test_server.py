"""The guard and the settings, in this process and without a socket."""

import os
import socket
from unittest import mock

import pytest
from dfr_dashboard import server
from dfr_dashboard.guard import Guard
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect
from streamlit import config, net_util
from streamlit.web.server.server_util import is_url_from_allowed_origins

import dfr
from dfr.errors import DfrError, UsageError


async def stream(connection):
    await connection.accept()
    await connection.send_text("faces")


def client(password=None, host="127.0.0.1:8501", invited=True):
    routes = [WebSocketRoute("/stream", stream), Route("/{path:path}", lambda _: PlainTextResponse("faces"))]
    guard = Guard(Starlette(routes=routes), password)
    visitor = TestClient(guard, headers={"host": host})
    if invited and guard.token:
        visitor.get("/", params={"token": guard.token})
    return visitor


def opens_stream(client, **headers):
    try:
        with client.websocket_connect("/stream", headers=headers) as connection:
            return connection.receive_text() == "faces"
    except WebSocketDisconnect:
        return False


@pytest.mark.parametrize(
    ("host", "served"), [("localhost:9", True), ("[::1]:9", True), ("site.test", False), ("[", False)]
)
def test_without_a_login_only_loopback_names_are_served(host, served):
    assert (client(host=host).get("/media/face.jpg").status_code == 200) == served
    assert opens_stream(client(host=host)) == served


def test_without_the_token_nothing_is_served():
    visitor = client(invited=False)
    for path in ("/", "/media/face.jpg", "/?token=", "/?token=wrong"):
        assert visitor.get(path).status_code == 403
    assert not opens_stream(visitor)


def test_another_sites_page_is_refused():
    assert opens_stream(client(), origin="http://127.0.0.1:8501")
    assert not opens_stream(client(), origin="http://site.test")
    assert not opens_stream(client(), origin="http://127.0.0.1:9999")


def test_a_login_covers_pages_media_and_the_stream():
    visitor = client("pässword", "lab.test")
    assert visitor.get("/_stcore/health").status_code == 200
    assert (
        visitor.get("/media/face.jpg").status_code
        == visitor.get("/", auth=("me", "wrong")).status_code
        == 401
    )
    assert not opens_stream(visitor) and not opens_stream(visitor, authorization="Basic ?")
    assert visitor.get("/", auth=("anyone", "pässword")).text == "faces"
    assert opens_stream(visitor)


def test_an_address_beyond_loopback_needs_a_password(monkeypatch, tmp_path):
    monkeypatch.delenv(server.PASSWORD, raising=False)
    assert server.read_password("127.0.0.1") is None
    for address in ("0.0.0.0", "::", ""):
        with pytest.raises(UsageError, match=server.PASSWORD):
            server.read_password(address)
    (tmp_path / "secret").write_text("long enough\n")
    monkeypatch.setenv(f"{server.PASSWORD}_FILE", str(tmp_path / "secret"))
    assert server.read_password("0.0.0.0") == "long enough"
    (tmp_path / "secret").write_text("long enough", "utf-16")
    for name in ("secret", "absent", "."):
        monkeypatch.setenv(f"{server.PASSWORD}_FILE", str(tmp_path / name))
        with pytest.raises(DfrError, match="Cannot read the password"):
            server.read_password("0.0.0.0")


def test_streamlit_looks_nothing_up_and_sends_no_statistics(monkeypatch, tmp_path):
    (tmp_path / ".streamlit").mkdir()
    (tmp_path / ".streamlit/config.toml").write_text("browser.gatherUsageStats = true")
    monkeypatch.chdir(tmp_path)
    with (
        mock.patch.dict(os.environ),
        mock.patch.object(socket, "socket") as opened,
        mock.patch.multiple(net_util, get_external_ip=mock.DEFAULT, get_internal_ip=mock.DEFAULT) as lookups,
    ):
        server.keep_offline()
        assert not is_url_from_allowed_origins("http://site.test")
    assert not opened.called and not any(lookup.called for lookup in lookups.values())
    assert config.get_option("browser.gatherUsageStats") is False


def test_a_folder_without_a_run_is_refused(tmp_path):
    with pytest.raises(DfrError, match="not a signature store"):
        dfr.dashboard(tmp_path, port=0)
