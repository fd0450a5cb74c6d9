"""City2TABULA's routes, with its bodies, its statuses and its `{"error": text}`."""

import logging
import re
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError
from starlette.concurrency import run_in_threadpool

from hss_assets.city.api.runs import find_run, request_run
from hss_assets.city.countries import KNOWN
from hss_assets.city.readers.import_options import MODES, Box
from hss_assets.city.settings import CitySettings, country_name
from hss_assets.errors import HssError, InputError
from hss_assets.server.access import PUBLIC, READER, WRITER, as_http_error, guarded_router
from hss_assets.server.city_runs import Runner
from hss_assets.settings import Settings

log = logging.getLogger(__name__)

Ids = Annotated[str, Query(description="Between commas.")]
Degrees = Annotated[float | None, Query(description="WGS 84 degrees; x is the longitude.")]
Corners = tuple[float | None, ...]


class RunRequest(BaseModel):
    country: str = ""
    xmin: float = Field(strict=True)
    ymin: float = Field(strict=True)
    xmax: float = Field(strict=True)
    ymax: float = Field(strict=True)
    bbox_mode: str | None = Field(None, description=", ".join(MODES))


def _corners(
    xmin: Degrees = None, ymin: Degrees = None, xmax: Degrees = None, ymax: Degrees = None
) -> Corners:
    return xmin, ymin, xmax, ymax


Area = Annotated[Corners, Depends(_corners)]
_RUN_BODY = {"required": True, "content": {"application/json": {"schema": RunRequest.model_json_schema()}}}


def build_router(settings: Settings) -> APIRouter:
    runner = Runner(settings)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        try:
            runner.wake()
        except HssError as error:
            # The other routes must not wait for it.
            log.error("Requested regions wait: %s", error)
        yield
        runner.stop()

    health, reading, running = (
        _router("health", PUBLIC),
        _router("city", READER),
        _router("city-runs", WRITER),
    )

    def known(typed: str) -> str:
        countries = sorted({*KNOWN, *settings.reload().section(CitySettings).countries})
        if (name := country_name(typed)) not in countries:
            fault = f'"{typed[:60]}" is not a supported country' if name else "country is required"
            raise InputError(f"{fault}. Use one of {', '.join(countries)}.")
        return name

    @health.get("/health")
    async def report_health() -> Response:
        """Whether the server is ready, as `status`."""
        return _json({"status": "ok"})

    @running.post("/runs", status_code=202, openapi_extra={"requestBody": _RUN_BODY})
    async def start_run(request: Request) -> Response:
        """Import, measure and link a box. The body has `country`, the box and optionally `bbox_mode`. An
        identical request joins the run that is under way.
        """
        # Read by hand, because c2t takes JSON whatever the Content-Type says.
        asked = RunRequest.model_validate_json(await request.body())
        area = _box((asked.xmin, asked.ymin, asked.xmax, asked.ymax), asked.bbox_mode or MODES[0])
        run = await run_in_threadpool(request_run, settings, known(asked.country), area)
        await run_in_threadpool(runner.wake)
        return _json(run.as_json(), 202)

    @running.get("/runs/{run_id}")
    def get_run(run_id: str) -> Response:
        """A run's `status` (pending, running, completed, no_data or failed), `stage` and `error`."""
        if run := find_run(settings, run_id):
            return _json(run.as_json())
        raise HTTPException(404, "There is no run with this id.")

    @reading.get("/coverage")
    def get_coverage(area: Area, country: str = "") -> Response:
        """The `count` of buildings with a way in PyLovo, and whether that is `configured`."""
        from hss_assets.city.api import answers

        return _json(answers.coverage(settings, known(country), _box(area)))

    @reading.get("/buildings")
    def get_buildings(area: Area, country: str = "", osm_ids: Ids = "", object_ids: Ids = "") -> Response:
        """Up to 20,000 `buildings` and their `attributions`, by `osm_ids`, else `object_ids`, else a box."""
        from hss_assets.city.api import answers, places

        name, ways, ids = known(country), _split(osm_ids), _split(object_ids)
        if ways:
            found = places.buildings_on_ways(settings, name, ways)
        elif ids:
            found = places.buildings_named(settings, name, ids)
        else:
            found = places.buildings_in(settings, name, _box(area))
        return _json(answers.buildings(settings, name, found, with_links=bool(ways or ids)))

    @reading.get("/geometry")
    def get_geometry(
        country: str = "", object_ids: Ids = "", include: str = "", srid: int | None = None
    ) -> Response:
        """Footprints, and with `include=surfaces` the surfaces of one building."""
        from hss_assets.city.api import answers

        name, ids = known(country), _split(object_ids)
        if not ids:
            raise InputError("object_ids is required.")
        if include not in ("", "surfaces") or (include and len(ids) > 1):
            raise InputError("include can only be surfaces, and then for one building at a time.")
        return _json(answers.geometry(settings, name, ids, bool(include), srid))

    @reading.get("/surfaces")
    def get_surfaces(area: Area, country: str = "", cursor: str = "") -> Response:
        """The roofs and walls in a box, in pages of 75,000 vertices with a `next_cursor`."""
        from hss_assets.city.api import answers

        return _json(answers.surfaces(settings, known(country), _box(area), cursor))

    @reading.get("/datasets")
    def get_datasets(country: str = "") -> Response:
        """The datasets whose files are in the data folder."""
        from hss_assets.city.api import answers

        return _json(answers.datasets(settings, known(country) if country else None))

    router = APIRouter(lifespan=lifespan)
    for part in (health, reading, running):
        router.include_router(part)
    return router


def _router(group: str, role: str) -> APIRouter:
    router = guarded_router(group, role, prefix="/api/v1")

    class Route(router.route_class):  # type: ignore[name-defined]
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handler = super().get_route_handler()

            async def answer(request: Request) -> Response:
                try:
                    response = await handler(request)
                except Exception as error:
                    response = _refusal(error)
                given = request.headers.get("x-request-id", "")
                is_fit = re.fullmatch(r"[A-Za-z0-9._-]{1,128}", given)
                response.headers["X-Request-ID"] = given if is_fit else str(uuid.uuid4())
                return response

            return answer

    router.route_class = Route
    return router


def _refusal(error: Exception) -> Response:
    if isinstance(error, HTTPException | HssError):
        http = as_http_error(error)
        response = _json({"error": http.detail}, http.status_code)
        response.headers.update(http.headers or {})
        return response
    if isinstance(error, RequestValidationError | ValidationError):
        faults = [
            f"{fault['loc'][-1] if fault['loc'] else 'The body'}: {fault['msg']}" for fault in error.errors()
        ]
        return _json({"error": "; ".join(faults)}, 400)
    log.error("A request failed.", exc_info=error)
    return _json({"error": "The request failed. The server's log says why."}, 500)


def _json(body: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(body), status, media_type="application/json")


def _split(ids: str) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, ids.split(",")))))


def _box(corners: Corners, mode: str = MODES[0]) -> Box:
    xmin, ymin, xmax, ymax = corners
    if xmin is None or ymin is None or xmax is None or ymax is None:
        raise InputError("A box needs all of xmin, ymin, xmax and ymax.")
    box = Box(xmin, ymin, xmax, ymax, mode, 4326)
    if not Box(-180, -90, 180, 90, "contains").selects(*box.bounds):
        raise InputError("A box is in WGS 84 degrees, with the longitude as x.")
    return box
