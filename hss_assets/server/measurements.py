"""The routes of the measurements flow."""

import io
import sqlite3
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool

from hss_assets.errors import OutageError
from hss_assets.measurements.http_deliveries import MAX_BODY_BYTES, Receipt, TooLarge, receive
from hss_assets.measurements.model.fields import Kind
from hss_assets.measurements.settings import HTTP_COLLECTOR, MeasurementsSettings
from hss_assets.measurements.usage.query import FIELDS, ask
from hss_assets.measurements.usage.report import answer
from hss_assets.server.access import READER, WRITER, guarded_router
from hss_assets.settings import Settings
from hss_assets.storage.tables.export import write_csv

CollectorName = Annotated[str, Query(description="A collector of `hss.toml`, whose transform then applies.")]
Key = Annotated[
    str, Header(description="With a new key, a body that was sent before counts as a new delivery.")
]

_BODY: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {
            "text/csv": {"schema": {"type": "string"}},
            "application/json": {"schema": {"type": "array", "items": {"type": "object"}}},
            "application/x-ndjson": {"schema": {"type": "string"}},
        },
    }
}


class UsageQuery(BaseModel):
    """A mistyped filter must not pass for no filter, so unknown parameters are refused."""

    model_config = ConfigDict(extra="forbid")

    by: list[str] = Field(
        [], description="provider, meter, event, purpose, location, location:LEVEL; hour, day, month or year"
    )
    start: str | None = Field(None, alias="from", description="Such as 2024, 2024-03 or 2024-03-31T06:00.")
    to: str | None = Field(None, description="The first instant that is left out.")
    time_zone: str | None = None
    measure: str | None = Field(None, description="This measure's statistics in place of energy.")
    provider: list[str] = []
    meter: list[str] = []
    event: list[str] = []
    purpose: list[str] = []
    location: list[str] = Field([], description="Parts of a path, such as building:office.")
    carrier: list[str] = []
    direction: list[str] = []
    format: Literal["json", "csv"] = "json"


def build_router(settings: Settings) -> APIRouter:
    ingest = guarded_router("measurements", WRITER, max_body_size=MAX_BODY_BYTES, prefix="/api/v1")
    usage = guarded_router("usage", READER, prefix="/api/v1")

    @ingest.post("/measurements", openapi_extra=_BODY)
    async def post_measurements(
        request: Request, collector: CollectorName = HTTP_COLLECTOR, idempotency_key: Key = ""
    ) -> Receipt:
        """Keep measurements. Once this answers 200 they are on disk; the next run puts them in the table."""
        return await _take(settings, request, "measurements", collector, idempotency_key)

    @ingest.post("/meters", openapi_extra=_BODY)
    async def post_meters(
        request: Request, collector: CollectorName = HTTP_COLLECTOR, idempotency_key: Key = ""
    ) -> Receipt:
        """Keep meter records. Once this answers 200 they are on disk."""
        return await _take(settings, request, "meters", collector, idempotency_key)

    @usage.get("/usage")
    def get_usage(query: Annotated[UsageQuery, Query()]) -> Response:
        """Energy and carbon, or the statistics of another measure, for each group."""
        current = settings.reload()
        zone = query.time_zone or current.section(MeasurementsSettings).time_zone
        filters = {name: getattr(query, name) for name in FIELDS}
        report = answer(current, ask(query.by, zone, query.start, query.to, filters, query.measure))
        if query.format == "json":
            return Response(orjson.dumps(report.as_json()), media_type="application/json")
        text = io.StringIO()
        write_csv(text, report.columns, report.rows)
        headers = {"Content-Disposition": 'attachment; filename="usage.csv"'}
        return Response(text.getvalue(), media_type="text/csv", headers=headers)

    router = APIRouter()
    router.include_router(ingest)
    router.include_router(usage)
    return router


async def _take(settings: Settings, request: Request, kind: Kind, collector: str, key: str) -> Receipt:
    current = settings.reload()
    if collector != HTTP_COLLECTOR and collector not in current.section(MeasurementsSettings).collectors:
        raise HTTPException(404, f"hss.toml declares no collector named {collector!r}.")
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body, as `curl --data-binary @FILE` does.")
    try:
        return await run_in_threadpool(receive, current, collector, kind, await request.body(), key)
    except (OSError, sqlite3.Error) as error:
        reason = getattr(error, "strerror", None) or error
        raise OutageError(f"The body cannot be stored now: {reason}. Send it again.") from error
    except TooLarge as error:
        raise HTTPException(413, str(error)) from error
