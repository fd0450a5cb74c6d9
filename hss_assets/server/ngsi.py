"""`POST /notify`, on the server's port and on a port of its own."""

import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from fastapi import APIRouter, FastAPI, Request, Response

from hss_assets.ngsi.entities import MalformedNotification
from hss_assets.ngsi.receive.notification import MAX_BODY_BYTES, accept
from hss_assets.ngsi.receive.receiver import Receiver
from hss_assets.ngsi.settings import NgsiSettings
from hss_assets.server.access import WRITER, guarded_router
from hss_assets.server.direct import DirectRoute
from hss_assets.server.ngsi_port import bind, own_port
from hss_assets.server.ngsi_rules import rules_router
from hss_assets.settings import Settings

_OPENAPI = {
    "requestBody": {"required": True, "content": {"application/json": {}, "application/ld+json": {}}},
    "parameters": [
        {"name": name, "in": "header", "schema": {"type": "string"}}
        for name in ("Fiware-Service", "Fiware-ServicePath", "Ngsiv2-AttrsFormat", "NGSILD-Tenant")
    ],
    "responses": {
        "400": {"description": "The request is malformed; `detail` says how"},
        "503": {"description": "The spool is full; see Retry-After"},
    },
}


def build_router(settings: Settings) -> APIRouter:
    config = settings.section(NgsiSettings)
    receiver = Receiver(settings, config)
    if config.port:
        # Tried here, because uvicorn buries an error of the lifespan in a traceback.
        bind(config).close()

    async def notify(request: Request) -> Response:
        """Takes NGSIv1, NGSIv2 and NGSI-LD. The answer 200 means that the notification is on disk."""
        headers = {
            name.decode("latin-1"): value.decode(errors="replace") for name, value in request.scope["headers"]
        }
        await receiver.store(accept(headers, await request.body(), config, time.time_ns() // 10**6))
        return Response()

    async def refuse_method() -> Response:
        raise MalformedNotification("A notification is sent with POST.")

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with receiver.running(), AsyncExitStack() as stack:
            if config.port:
                await stack.enter_async_context(own_port(config, notify, app.exception_handlers))
            yield

    router = guarded_router("notify", WRITER, max_body_size=MAX_BODY_BYTES, lifespan=lifespan)
    router.add_api_route(
        config.notification_target,
        notify,
        methods=["POST"],
        summary="Store a FIWARE notification",
        response_class=Response,
        openapi_extra=_OPENAPI,
        route_class_override=type("NotifyRoute", (router.route_class, DirectRoute), {}),
    )
    router.add_api_route(
        config.notification_target,
        refuse_method,
        methods=["GET", "PUT", "PATCH", "DELETE"],
        include_in_schema=False,
    )
    router.include_router(rules_router(settings))
    return router
