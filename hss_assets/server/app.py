"""The application: every flow's router behind access control."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from fastapi.routing import RouteContext, iter_route_contexts
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from hss_assets.errors import HssError, SettingsError
from hss_assets.operations.settings import ServerSettings
from hss_assets.server import (
    catalogue,
    city,
    measurements,
    metrics,
    ngsi,
    site_energy,
    site_layers,
    site_status,
    site_years,
    tiles,
    viewer,
    wfs,
)
from hss_assets.server.access import PUBLIC, Gate, GuardedRoute, Policy, as_http_error, guarded_router
from hss_assets.server.bodies import DiscardUnread
from hss_assets.server.deliveries import reading, sending
from hss_assets.server.direct import ShortCut
from hss_assets.server.explorer import routes as explorer
from hss_assets.server.published import WFS
from hss_assets.settings import Settings

ROUTERS = (
    ngsi,
    tiles,
    wfs,
    measurements,
    site_energy,
    site_layers,
    site_status,
    site_years,
    explorer,
    reading,
    sending,
    viewer,
    catalogue,
    city,
    metrics,
)
"""Modules with `build_router(settings)`. Routes are tried in order, so the busiest come first."""


def build_app(settings: Settings) -> FastAPI:
    config = settings.section(ServerSettings)
    app = FastAPI(
        title="hss",
        version=version("hss"),
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HssError: _explain},
    )
    app.state.policy = Policy(settings)
    for module in ROUTERS:
        app.include_router(module.build_router(settings))
    health = guarded_router("health", PUBLIC)
    health.add_api_route("/healthz", _report_health, summary="Whether the server is ready")
    app.include_router(health)
    _refuse_unknown_groups(config, {gate.group for _, gate in gates(app) if gate.role != PUBLIC})
    _document_roles(app)
    app.add_middleware(_Compression)
    app.add_middleware(ShortCut, routes=app.routes, explain=_explain)
    app.add_middleware(DiscardUnread)
    if config.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=config.cors_origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=["ETag", "Content-Range"],
        )
    return app


def gates(app: FastAPI) -> Iterator[tuple[RouteContext, Gate]]:
    """Every route with its gate. A route without one is a fault, and the server does not start."""
    for route in iter_route_contexts(app.routes):
        if isinstance(route.original_route, GuardedRoute):
            yield route, route.original_route.gate
        elif route.path not in (app.openapi_url, app.docs_url, app.swagger_ui_oauth2_redirect_url):
            raise TypeError(f"{route.path} is not on a router made by guarded_router")


class _Compression:
    """Compresses what is read. Deliveries have short answers and come by the thousand, so they pass by."""

    def __init__(self, app: ASGIApp) -> None:
        self._plain = app
        self._compressing = GZipMiddleware(app, minimum_size=1000, compresslevel=3)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reads = scope["type"] == "http" and (scope["method"] == "GET" or scope["path"].startswith(WFS))
        await (self._compressing if reads else self._plain)(scope, receive, send)


async def _report_health() -> dict[str, str]:
    return {"status": "ok"}


async def _explain(request: Request, error: Exception) -> JSONResponse:
    http = as_http_error(error)
    return JSONResponse({"detail": http.detail}, http.status_code, http.headers)


def _refuse_unknown_groups(config: ServerSettings, groups: set[str]) -> None:
    if unknown := sorted(set(config.open_groups) - groups):
        raise SettingsError(
            f"`server.open_groups` names {', '.join(unknown)}; the groups are {', '.join(sorted(groups))}."
        )


def _document_roles(app: FastAPI) -> None:
    """Write each route's role and group into the OpenAPI document, from the gates themselves."""
    undocumented = app.openapi

    def openapi() -> dict[str, Any]:
        if app.openapi_schema:
            return app.openapi_schema
        schema = undocumented()
        schemes = schema.setdefault("components", {}).setdefault("securitySchemes", {})
        schemes["token"] = {"type": "http", "scheme": "bearer"}
        for route, gate in gates(app):
            operations = schema["paths"].get(route.path_format, {})
            for method in {method.lower() for method in route.methods or ()} & set(operations):
                operation = operations[method]
                note = f"Role: {gate.role}. Route group: `{gate.group}`."
                operation["description"] = f"{operation.get('description', '')}\n\n{note}".strip()
                operation["security"] = [] if gate.role == PUBLIC else [{"token": []}]
        return schema

    app.openapi = openapi  # type: ignore[method-assign]
