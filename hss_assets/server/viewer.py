"""The map and the other pages. They hold no data, so anyone may load them and then sign in."""

from pathlib import Path
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.staticfiles import StaticFiles

from hss_assets.operations.settings import ServerSettings, ViewerSettings
from hss_assets.server.access import PUBLIC, guarded_router
from hss_assets.settings import Settings

FILES = Path(__file__).with_name("viewer_files")
CESIUM_VERSION = "1.140.0"
CESIUM_FOLDER = f"cesium-{CESIUM_VERSION}"
CESIUM_CDN = f"https://cdn.jsdelivr.net/npm/cesium@{CESIUM_VERSION}/Build/Cesium/"


def build_router(settings: Settings) -> APIRouter:
    router = guarded_router("viewer", PUBLIC, include_in_schema=False)
    files, server = StaticFiles(directory=FILES), settings.section(ServerSettings)
    has_cesium = (FILES / CESIUM_FOLDER / "index.js").is_file()
    # CesiumJS needs eval, and starts its workers from blobs. Tiles and imagery may be anywhere.
    scripts = "'self' 'unsafe-eval' blob:" + ("" if has_cesium else f" {CESIUM_CDN}")
    policy = f"script-src {scripts}; object-src 'none'; base-uri 'none'; form-action 'self'"

    async def send(path: str, request: Request) -> Response:
        response = await files.get_response(path, request.scope)
        is_versioned = path.startswith(CESIUM_FOLDER)
        response.headers["Cache-Control"] = "max-age=31536000, immutable" if is_versioned else "no-cache"
        response.headers["X-Content-Type-Options"] = "nosniff"
        if path.endswith(".html"):
            response.headers["Content-Security-Policy"] = policy
        return response

    @router.get("/")
    async def map_page(request: Request) -> Response:
        return await send("map.html", request)

    @router.get("/usage")
    async def usage_page(request: Request) -> Response:
        return await send("usage.html", request)

    @router.get("/deliveries")
    async def deliveries_page(request: Request) -> Response:
        return await send("deliveries.html", request)

    @router.get("/viewer/config.json")
    def configuration() -> dict[str, Any]:
        return {
            **settings.reload().section(ViewerSettings).model_dump(exclude={"dagster_url"}),
            "cesium_url": f"viewer/{CESIUM_FOLDER}/" if has_cesium else CESIUM_CDN,
            "public_url": server.public_url,
            "controls_access": server.controls_access,
            "oidc": server.oidc and server.oidc.model_dump(include={"issuer", "client_id"}),
        }

    router.get("/viewer/{path:path}")(send)
    return router
