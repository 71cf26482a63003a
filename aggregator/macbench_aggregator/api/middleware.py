"""What every request passes before it reaches a route or a page."""

from collections.abc import Sequence
from typing import Any

import structlog
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from macbench_aggregator.service import Rebuilding, Service

RETRY_AFTER = {"Retry-After": "5"}
# As in uvicorn: a proxy on the server's own machine is believed unless others are named.
DEFAULT_PROXIES = ("127.0.0.1", "::1")
UNKNOWN_PROXY = (
    "A request came with X-Forwarded-For from a peer that is not a trusted proxy, so the header "
    "was ignored. If that peer is your proxy, all visitors now share one vote: restart with "
    "--proxy ADDRESS, and run `macbench-server separate`."
)
_NEED_NO_TABLES = ("/metrics", "/api/v1/operator/backup")

log = structlog.get_logger()


class ForwardedAddresses:
    """Takes the client's address from a trusted proxy, and warns once about any other proxy."""

    def __init__(self, app: Any, proxies: Sequence[str] = ()) -> None:
        self._app: Any = ProxyHeadersMiddleware(app, list(proxies or DEFAULT_PROXIES))
        self._has_warned = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._has_warned and self._is_from_unknown_proxy(scope):
            self._has_warned = True
            log.warning("unknown_proxy", advice=UNKNOWN_PROXY)
        await self._app(scope, receive, send)

    def _is_from_unknown_proxy(self, scope: Scope) -> bool:
        is_forwarded = any(name == b"x-forwarded-for" for name, _ in scope.get("headers", ()))
        peer, _ = scope.get("client") or (None, None)
        return is_forwarded and peer not in self._app.trusted_hosts


class RebuildNotice:
    """Answers 503 at once to whatever a rebuild would keep waiting."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self._service = app, service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        rebuilding = self._service.rebuilding
        if rebuilding is None or self._can_be_served(scope):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await _unavailable(rebuilding)(scope, receive, send)

    def _can_be_served(self, scope: Scope) -> bool:
        if scope["type"] == "lifespan" or scope["path"] in _NEED_NO_TABLES:
            return True
        # During a rebuild that the operator asked for, the earlier tables can still be read.
        only_reads = scope.get("method", "GET") in ("GET", "HEAD") and scope["path"] != "/healthz"
        return self._service.is_ready and only_reads


def _unavailable(rebuilding: Rebuilding) -> JSONResponse:
    if rebuilding.obstacle:
        detail = f"The server must rebuild its tables, and cannot yet. {rebuilding.obstacle}"
    else:
        detail = (
            f"The server is rebuilding its tables: {rebuilding.done:,} of {rebuilding.total:,} "
            "reports are done. Try again shortly."
        )
    fields = {"status": "rebuilding", "detail": detail, "code": None} | vars(rebuilding)
    return JSONResponse(fields, 503, RETRY_AFTER)
