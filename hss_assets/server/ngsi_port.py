"""A port for subscriptions that carry no token. It takes only notifications, from listed addresses."""

import asyncio
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import lru_cache
from ipaddress import ip_address, ip_network
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from hss_assets.ngsi.entities import MalformedNotification
from hss_assets.ngsi.receive.notification import MAX_BODY_BYTES
from hss_assets.ngsi.settings import NgsiSettings
from hss_assets.server import sockets
from hss_assets.server.bodies import DiscardUnread, limited

_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]
_GRACEFUL_STOP_SECONDS = 10


class _SecondServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The main server hears the signals, and stops this one."""
        yield


@asynccontextmanager
async def own_port(
    config: NgsiSettings, notify: Callable[[Request], Awaitable[Response]], error_handlers: Mapping[Any, Any]
) -> AsyncIterator[None]:
    networks = [ip_network(text) for text in config.allow_from]

    @lru_cache(1024)
    def is_listed(host: str) -> bool:
        address = ip_address(host)
        return any((getattr(address, "ipv4_mapped", None) or address) in network for network in networks)

    async def admit(request: Request) -> Response:
        if not (request.client and is_listed(request.client.host)):
            return JSONResponse({"detail": "This address is not listed in `ngsi.allow_from`."}, 403)
        if "origin" in request.headers:
            return JSONResponse({"detail": "A web page cannot send notifications to this port."}, 403)
        if request.method != "POST" or request.scope["path"] != config.notification_target:
            raise MalformedNotification(f"This port takes only POST {config.notification_target}.")
        return await notify(limited(request, MAX_BODY_BYTES))

    route = Route("/{path:path}", admit, methods=_METHODS)
    options = uvicorn.Config(
        DiscardUnread(Starlette(routes=[route], exception_handlers=error_handlers)),
        # X-Forwarded-For would let a sender choose its own address.
        proxy_headers=False,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_GRACEFUL_STOP_SECONDS,
    )
    with bind(config) as bound:
        server = _SecondServer(options)
        serving = asyncio.create_task(server.serve([bound]))
        try:
            yield
        finally:
            server.should_exit = True
            await serving


def bind(config: NgsiSettings) -> socket.socket:
    assert config.port
    return sockets.bind(config.host, config.port, "Stop Cygnus, or choose another `ngsi.port`.")
