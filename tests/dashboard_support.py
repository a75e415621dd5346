"""Ways to read and work the dashboard's pages in a browser."""

import re
import select
import socket
import socketserver
import ssl
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from playwright.sync_api import expect, sync_playwright
from support import program

import dfr

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu-compositing",
    "--disable-quic",
    "--disable-sync",
    "--enable-unsafe-swiftshader",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-first-run",
]
PATIENCE_MS = 180_000


@contextmanager
def chromium():
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS)


@contextmanager
def tls_proxy(url, folder):
    """Ends TLS on another port of loopback, and passes each request on to `url` with its Host header."""
    dfr.certificates(folder / "tls")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "tls/cert.pem", folder / "tls/key.pem")

    def relay(connection, *_):
        with (
            suppress(OSError),
            tls.wrap_socket(connection, server_side=True) as outer,
            socket.create_connection(("127.0.0.1", urlsplit(url).port)) as inner,
        ):
            while data := (ready := select.select([outer, inner], [], [])[0][0]).recv(1 << 16):
                (inner if ready is outer else outer).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{proxy.server_address[1]}"
        proxy.shutdown()


def main(page):
    return page.get_by_test_id("stMain")


def figure(page, label):
    """The value of one of the figures that head a page."""
    box = page.locator(".figures > div").filter(has=page.get_by_text(label, exact=True))
    return box.locator("b")


def settle(page):
    expect(page.locator("[data-test-script-state=notRunning]")).to_have_count(1)
    expect(page.locator("[data-stale=true]")).to_have_count(0)


def click_mark(page, mark, then):
    """Click a mark of a chart. Plotly drops a click while it is still laying out, so this tries again."""
    for attempts_left in reversed(range(5)):
        settle(page)
        if re.search(then, page.url):
            return
        mark.hover(force=True)
        mark.click(force=True)
        try:
            return expect(page).to_have_url(re.compile(then), timeout=8000)
        except AssertionError:
            if not attempts_left:
                raise


def choose(page, label, option):
    settle(page)
    page.get_by_test_id("stSelectbox").filter(has=page.get_by_text(label, exact=True)).get_by_role(
        "combobox"
    ).click()
    page.get_by_role("option", name=option, exact=True).click()


def download(page, button):
    settle(page)
    with page.expect_download() as started:
        button.click()
    return started.value.path()
