"""What stands between the network and Streamlit: the login, and the checks of Host and Origin."""

import base64
import hmac
import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEALTH = "/_stcore/health"
_HEADERS = {
    # The browser then refuses anything that a page might ask of another host.
    "Content-Security-Policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "same-origin",
}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    """With a password, every request needs it. Without, only requests addressed to loopback are served."""

    def __init__(self, app: ASGIApp, password: str | None) -> None:
        self._app, self._password = app, password
        self._cookie, self._ticket = f"dfr-{secrets.token_hex(4)}", secrets.token_urlsafe(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or (scope["type"], scope["path"]) == ("http", _HEALTH):
            return await self._app(scope, receive, send)
        if refusal := self._refusal(HTTPConnection(scope)):
            return await (
                refusal(scope, receive, send)
                if scope["type"] == "http"
                else send({"type": "websocket.close"})
            )

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if self._password:  # not every browser repeats a login for a WebSocket
                    headers.append(
                        "Set-Cookie", f"{self._cookie}={self._ticket}; HttpOnly; SameSite=Strict; Path=/"
                    )
            await send(message)

        await self._app(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> PlainTextResponse | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            foreign = origin is not None and urlsplit(origin).netloc != host
            # Another site can point its own name at 127.0.0.1, and then read what is served there.
            foreign |= not self._password and not is_loopback(urlsplit(f"//{host}").hostname)
        except ValueError:
            foreign = True
        if foreign:
            return PlainTextResponse("Open the address that `dfr dashboard` printed.", 403)
        if self._password and not self._logged_in(request, self._password):
            return PlainTextResponse(
                "Log in.", 401, {"WWW-Authenticate": 'Basic realm="dfr", charset="UTF-8"'}
            )
        return None

    def _logged_in(self, request: HTTPConnection, password: str) -> bool:
        if hmac.compare_digest(request.cookies.get(self._cookie, "").encode(), self._ticket.encode()):
            return True
        try:
            given = base64.b64decode(request.headers.get("authorization", "").partition(" ")[2])
        except ValueError:
            return False
        return hmac.compare_digest(given.partition(b":")[2], password.encode())
