"""What every request must pass before it reaches a route."""

import base64
import binascii
import secrets
from contextlib import suppress
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

LARGEST_BODY = 1 << 20
_LONGEST_QUERY = 32 << 10
_OPEN_PATHS = ("/health", "/ready")
IS_TRUSTED = "winnowrec.is_trusted"
"""In a request's scope: whether it has the token, or none is needed."""


@dataclass
class Guard:
    app: ASGIApp
    token: str | None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        is_trusted = not self.token or secrets.compare_digest(_given(headers), self.token.encode())
        scope[IS_TRUSTED] = is_trusted
        if not is_trusted and scope["path"] not in _OPEN_PATHS:
            # The challenge makes a browser ask for the token, as a password under any name.
            detail = {"detail": "Send the token, as Authorization: Bearer TOKEN."}
            return JSONResponse(detail, 401, {"WWW-Authenticate": 'Basic realm="winnowrec"'})
        if "transfer-encoding" in headers:
            return JSONResponse({"detail": "Send a Content-Length."}, 411)
        if int(headers.get("content-length", 0)) > LARGEST_BODY:
            return JSONResponse({"detail": f"A body is at most {LARGEST_BODY >> 20} MB."}, 413)
        if len(scope["query_string"]) > _LONGEST_QUERY:
            return JSONResponse({"detail": f"A query is at most {_LONGEST_QUERY >> 10} kB."}, 414)
        return None


def _given(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "basic":
        with suppress(binascii.Error, ValueError):
            return base64.b64decode(value).partition(b":")[2]
    return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
