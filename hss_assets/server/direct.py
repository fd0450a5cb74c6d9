"""Routes that are called by the thousand. FastAPI's routing and parameters cost more than their work."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute, iter_route_contexts
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from hss_assets.errors import HssError


class DirectRoute(APIRoute):
    """Calls its endpoint with the request alone. Mixed into a guarded router's class, it keeps the gate."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.endpoint


class ShortCut:
    """Middleware that hands a request for a `DirectRoute` straight to that route's handler."""

    def __init__(
        self,
        app: ASGIApp,
        routes: Sequence[BaseRoute],
        explain: Callable[[Request, Exception], Awaitable[Response]],
    ) -> None:
        self._app, self._explain = app, explain
        self._handlers = {
            (method, route.path): route.original_route.get_route_handler()
            for route in iter_route_contexts(routes)
            if isinstance(route.original_route, DirectRoute)
            for method in route.methods or ()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self._handlers.get((scope["method"], scope["path"])) if scope["type"] == "http" else None
        if handler is None:
            await self._app(scope, receive, send)
            return
        request = Request(scope, receive)
        try:
            response = await handler(request)
        except (HTTPException, HssError) as error:
            response = await self._explain(request, error)
        await response(scope, receive, send)
