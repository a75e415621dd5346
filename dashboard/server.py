"""Starting the dashboard."""

import contextlib
import ctypes
import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import streamlit as st
import uvicorn
from dfr_dashboard.guard import Guard, is_loopback
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit import net_util
from streamlit.web import bootstrap
from threadpoolctl import threadpool_limits

from dfr.errors import DfrError, UsageError

PASSWORD = "DFR_DASHBOARD_PASSWORD"
_SHORTEST_PASSWORD = 8
_M_ARENA_MAX = -8
_FIRST_PORT, _PORTS_TRIED = 8501, 20

# These outrank the user's own Streamlit settings.
_SETTINGS = {
    "browser.gatherUsageStats": False,
    "client.disableDataExport": False,  # or figures lose their camera button; no page uses st.dataframe
    "client.showErrorDetails": "type",
    "client.showErrorLinks": False,
    "client.toolbarMode": "minimal",
    "global.developmentMode": False,
    "runner.postScriptGC": False,
    "server.baseUrlPath": "",
    "server.enableAgentApi": False,
    "server.enableStaticServing": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": 64,
    "theme.base": "light",
    "theme.primaryColor": "#0072B2",
    "theme.textColor": "#24303c",
    "theme.baseFontSize": 15,
}


def serve(
    folders: Sequence[str], *, port: int | None = None, address: str = "127.0.0.1", **method: Any
) -> None:
    """Serve some runs until interrupted. `method` is the `pipeline` or `model` that `dfr.explore` takes."""
    password = read_password(address)
    keep_offline()
    _share_one_heap()
    from dfr_dashboard import app, downloads, runs

    runs.open_runs(folders, **method)
    listener = _listen(address, port)
    guarded = Guard(_preloading_plotly(downloads.expiring(st.App(app.main))), password)
    runs.warm_up()
    threadpool_limits(1)  # idle BLAS threads spin, on cores that the browser needs
    host = f"[{address}]" if ":" in address else address
    key = f"/?token={guarded.token}" if guarded.token else ""
    print(f"Dashboard: http://{host}:{listener.getsockname()[1]}{key}  (Ctrl-C stops it)", flush=True)
    config = uvicorn.Config(guarded, log_level="warning", timeout_graceful_shutdown=2)
    with listener, contextlib.suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def read_password(address: str) -> str | None:
    file = os.environ.get(f"{PASSWORD}_FILE")
    try:
        password = Path(file).read_text("utf-8-sig").strip() if file else os.environ.get(PASSWORD)
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise DfrError(f"Cannot read the password in {file}, which {PASSWORD}_FILE names: {cause}.") from None
    if password is None and is_loopback(address):
        return None
    if len(password or "") < _SHORTEST_PASSWORD:
        raise UsageError(
            f"The dashboard shows faces, so at {address} it needs a login. "
            f"Set {PASSWORD} to a password of at least {_SHORTEST_PASSWORD} characters."
        )
    return password


def keep_offline() -> None:
    """Stop Streamlit's statistics and its look-ups of this machine's addresses, and any model download."""
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    bootstrap.load_config_options({name.replace(".", "_"): value for name, value in _SETTINGS.items()})
    os.environ.update(HF_HUB_OFFLINE="1", DFR_OFFLINE="1")


def _preloading_plotly(app: ASGIApp) -> ASGIApp:
    """Streamlit asks for Plotly's 5 MB of script only when a page's first chart has arrived."""
    scripts = Path(st.__file__).parent.glob("static/static/js/PlotlyChart.*.js")
    links = [(b"link", f"<./static/js/{script.name}>; rel=modulepreload".encode()) for script in scripts]

    async def respond(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_links(message: Message) -> None:
            if any(value.startswith(b"text/html") for _, value in message.get("headers", ())):
                message["headers"] = [*message["headers"], *links]
            await send(message)

        await app(scope, receive, send_with_links)

    return respond


def _share_one_heap() -> None:
    """Each page runs in a new thread, and glibc would let every thread's heap keep its own peak."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_ARENA_MAX, 1)


def _listen(address: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    for number in range(_FIRST_PORT, _FIRST_PORT + _PORTS_TRIED) if port is None else [port]:
        try:
            return socket.create_server((address, number), family=family)
        except (OSError, OverflowError) as error:
            cause = error
    raise DfrError(f"Cannot listen on {address}, port {number}: {cause}. Choose another with --port.")
