"""Who gets in: only whoever was given the first address, and only by a name of this machine."""

import re
import secrets
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

from kubectl_raykueue.web.server import LOOPBACK

TOKEN = "token"
# Another site can point a name of its own at loopback. The port may differ, as through `ssh -L`.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

Next = Callable[[Request], Awaitable[Response]]


class Gate:
    def __init__(self, port: int) -> None:
        self._port = port
        self._token = secrets.token_urlsafe(24)
        self._for_one_use = ""
        # A browser gives a host's cookies to all of its ports.
        self._cookie = f"raykueue-{port}"

    def address(self) -> str:
        return f"http://{LOOPBACK}:{self._port}/?{TOKEN}={self._token}"

    def address_for_one_use(self) -> str:
        self._for_one_use = secrets.token_urlsafe(24)
        return f"http://{LOOPBACK}:{self._port}/?{TOKEN}={self._for_one_use}"

    async def guard(self, request: Request, answer: Next) -> Response:
        response = await self._response(request, answer)
        response.headers.update(_HEADERS)
        return response

    async def _response(self, request: Request, answer: Next) -> Response:
        if not _OWN_HOST.fullmatch(request.headers.get("host", "")):
            return PlainTextResponse(f"These pages are served only as {LOOPBACK}.\n", 403)
        if self._takes(request.query_params.get(TOKEN, "")):
            response = await answer(request)
            response.set_cookie(self._cookie, self._token, httponly=True, samesite="strict")
            return response
        # To a cookie, a page on another port of this machine is of the same site.
        is_own = request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        if is_own and _is_same(request.cookies.get(self._cookie, ""), self._token):
            return await answer(request)
        message = "Open the address that `kubectl raykueue ui` printed, with its token.\n"
        return PlainTextResponse(message, 401)

    def _takes(self, token: str) -> bool:
        if _is_same(token, self._for_one_use):
            self._for_one_use = ""
            return True
        return _is_same(token, self._token)


def _is_same(given: str, secret: str) -> bool:
    return bool(secret) and secrets.compare_digest(given.encode(errors="replace"), secret.encode())
