"""ASGI middleware that requires the server's token on every request and WebSocket."""

import re
import secrets

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from asd_pd_assets.server.pages import render_login_page

TOKEN_PARAMETER = "token"
# Any port is valid, since SSH may forward another one. Other host names indicate DNS rebinding.
_HOST_PATTERN = re.compile(r"(?:127\.0\.0\.1|\[::1\]|(?:[a-z0-9-]+\.)*localhost)(?::(?P<port>[0-9]{1,5}))?")


class TokenMiddleware:
    """Passes a connection to `app` only if it has `token`, in a cookie or as a bearer token.

    A request with `token` in its query sets the cookie, and is redirected to the same URL without it.
    """

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self._select_handler(HTTPConnection(scope))
        if handler is not self._app and scope["type"] == "websocket":
            handler = WebSocketClose()  # Before the handshake, this is status 403.
        await handler(scope, receive, send)

    def _select_handler(self, connection: HTTPConnection) -> ASGIApp:
        host = _HOST_PATTERN.fullmatch(connection.headers.get("host", ""))
        if not host:
            return PlainTextResponse("The Host header must name 127.0.0.1 or localhost.", 403)
        if _is_cross_origin(connection):
            return PlainTextResponse("Requests from pages of another origin are refused.", 403)
        # Browsers share cookies between ports, so two servers need different names.
        cookie_name = f"asd-pd-token-{host['port'] or 80}"
        if self._matches_token(connection.query_params.get(TOKEN_PARAMETER, "")):
            response = RedirectResponse(connection.url.remove_query_params(TOKEN_PARAMETER))
            # With "strict", a browser would omit the cookie after a link from a web terminal.
            response.set_cookie(cookie_name, self._token, httponly=True, samesite="lax")
            return response
        bearer_token = connection.headers.get("authorization", "").removeprefix("Bearer ")
        if self._matches_token(connection.cookies.get(cookie_name, "")) or self._matches_token(bearer_token):
            return self._app
        return render_login_page(is_token_invalid=TOKEN_PARAMETER in connection.query_params)

    def _matches_token(self, candidate: str) -> bool:
        return secrets.compare_digest(candidate.encode(), self._token.encode())


def _is_cross_origin(connection: HTTPConnection) -> bool:
    """Return whether a page of another origin made the request, other than by a top-level link.

    SameSite does not cover this: a page on another port of 127.0.0.1 is the same site. An image or frame
    has no Origin header, and Dagster executes a GraphQL mutation that is sent with GET.
    """
    headers = connection.headers
    if "origin" in headers:
        return headers["origin"].partition("://")[2] != headers["host"]
    is_foreign = headers.get("sec-fetch-site") in ("same-site", "cross-site")
    return is_foreign and headers.get("sec-fetch-dest") != "document"
