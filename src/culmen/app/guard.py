"""Who may ask: a page that this server made, on this machine, and nothing else."""

from __future__ import annotations

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from culmen.app.desk import UPLOAD_BYTES
from culmen.app.pages import refusal

HOST = "127.0.0.1"
TOO_LARGE = (
    f"The app takes files of up to {UPLOAD_BYTES // 10**6} MB. The command line takes any size."
)
_FIELDS_BYTES = 1 << 20
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    "script-src 'unsafe-inline'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """The token is the first part of every path. A cookie would go to every port of the host."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token = app, token
        self._hosts = {f"{host}:{port}" for host in (HOST, "localhost")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, first = Headers(scope=scope), scope["path"].lstrip("/").partition("/")[0]
        own = f"http://{headers.get('host')}"
        if (
            headers.get("host") not in self._hosts
            or headers.get("origin", own) != own
            or not secrets.compare_digest(first.encode(), self._token.encode())
        ):
            return refusal(403, "Open the address that culmen app printed when it started.")
        if scope["method"] in ("GET", "HEAD"):
            return None
        length, home = headers.get("content-length", ""), f"/{self._token}/"
        if not length.isdecimal() or "transfer-encoding" in headers:
            return refusal(411, "A form must say how long it is.", home)
        return refusal(413, TOO_LARGE, home) if int(length) > UPLOAD_BYTES + _FIELDS_BYTES else None
