"""What stands between the network and Streamlit: a token or a login, and checks of Host and Origin."""

import base64
import hmac
import ipaddress
import secrets
from urllib.parse import urlencode, urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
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
    """With a password, every request needs it. Without, it needs the `token`, and must name loopback.

    Either is asked for once, and a cookie then stands for it.
    """

    def __init__(self, app: ASGIApp, password: str | None) -> None:
        self._app, self._password = app, password
        self._cookie, self._ticket = f"dfr-{secrets.token_hex(4)}", secrets.token_urlsafe(32)
        self.token = None if password else secrets.token_hex(24)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or (scope["type"], scope["path"]) == ("http", _HEALTH):
            return await self._app(scope, receive, send)
        if refusal := self._refusal(request := HTTPConnection(scope)):
            return await (
                refusal(scope, receive, send)
                if scope["type"] == "http"
                else send({"type": "websocket.close"})
            )

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                # Not every browser repeats a login for a WebSocket. Lax lets a notebook's link open the page.
                headers.append("Set-Cookie", f"{self._cookie}={self._ticket}; HttpOnly; SameSite=Lax; Path=/")
            await send(message)

        # The token leaves the address bar, so that sharing a view does not share the key.
        is_shown = "token" in request.query_params and request.headers.get("sec-fetch-mode") == "navigate"
        await (_without_token(request) if is_shown else self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> PlainTextResponse | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            foreign = origin is not None and urlsplit(origin).netloc != host
            # Another site can point its own name at 127.0.0.1, and then read what is served there.
            foreign |= not self._password and not is_loopback(urlsplit(f"//{host}").hostname)
        except ValueError:
            foreign = True
        if not foreign and self._is_admitted(request):
            return None
        if foreign or not self._password:
            return PlainTextResponse("Open the address that `dfr dashboard` printed, with its token.", 403)
        return PlainTextResponse("Log in.", 401, {"WWW-Authenticate": 'Basic realm="dfr", charset="UTF-8"'})

    def _is_admitted(self, request: HTTPConnection) -> bool:
        if hmac.compare_digest(request.cookies.get(self._cookie, "").encode(), self._ticket.encode()):
            return True
        if self.token:
            return hmac.compare_digest(request.query_params.get("token", "").encode(), self.token.encode())
        try:
            given = base64.b64decode(request.headers.get("authorization", "").partition(" ")[2])
        except ValueError:
            return False
        return hmac.compare_digest(given.partition(b":")[2], str(self._password).encode())


def _without_token(request: HTTPConnection) -> RedirectResponse:
    query = urlencode([item for item in request.query_params.multi_items() if item[0] != "token"])
    return RedirectResponse(f"./{request.url.path.rpartition('/')[2]}{'?' * bool(query)}{query}", 303)
