"""Who may reach the dashboard: this machine, or anyone with the login. Nobody may from another web site."""

import os
import secrets
from base64 import b64encode
from ipaddress import ip_address

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..warehouse.errors import UsageError

LOGIN_VARIABLE = "LANDAUDIT_DASHBOARD_LOGIN"

_SHORTEST_PASSWORD = 8
_HEALTH = "/_stcore/health"
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def login_for(host: str) -> str | None:
    """The configured `user:password`, which only a dashboard on loopback may do without."""
    login = os.environ.get(LOGIN_VARIABLE)
    if not login:
        if is_loopback(host):
            return None
        raise UsageError(f"--host {host} is open to other machines: set {LOGIN_VARIABLE}=user:password.")
    user, _, password = login.partition(":")
    if not user or len(password) < _SHORTEST_PASSWORD:
        raise UsageError(
            f"{LOGIN_VARIABLE} must be user:password, with a password of {_SHORTEST_PASSWORD} or more "
            "characters."
        )
    return login


class Gate:
    """ASGI middleware in front of every page, file and WebSocket."""

    def __init__(self, app: ASGIApp, login: str | None) -> None:
        self._app = app
        self._credentials = login and "Basic " + b64encode(login.encode()).decode()
        # Safari sends no Authorization header with a WebSocket, so a cookie carries the login there.
        self._cookie, self._token = f"landaudit-{secrets.token_hex(4)}", secrets.token_urlsafe(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or scope["path"] == _HEALTH:
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers["Content-Security-Policy"] = _POLICY
                if self._credentials:
                    cookie = f"{self._cookie}={self._token}; Path=/; HttpOnly; SameSite=Strict"
                    headers.append("Set-Cookie", cookie + "; Secure" * (scope["scheme"] == "https"))
            await send(message)

        refusal = self._refusal(HTTPConnection(scope))
        if refusal is None:
            return await self._app(scope, receive, send_with_headers)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})
        return await refusal(scope, receive, send)

    def _refusal(self, request: HTTPConnection) -> Response | None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        # Streamlit would ask a public service for this machine's address before it refused a foreign origin.
        if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if not self._credentials:
            # A web site can point its own name at 127.0.0.1, but it cannot change the Host header.
            name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
            if is_loopback(name):
                return None
            return PlainTextResponse(f"Use localhost, or set {LOGIN_VARIABLE} to serve other names.", 403)
        if _same(request.headers.get("authorization"), self._credentials) or _same(
            request.cookies.get(self._cookie), self._token
        ):
            return None
        return PlainTextResponse(
            "Log in.", 401, {"WWW-Authenticate": 'Basic realm="landaudit", charset="UTF-8"'}
        )


def _same(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(), secret.encode())
