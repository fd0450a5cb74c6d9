"""`/api/v1/site/models`: a published model's tree, rooms and tables, and its files."""

import io
import mimetypes
import os
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import IO, Annotated, Any, Literal
from urllib.parse import quote

import orjson
from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hss_assets.flows import connect_s3
from hss_assets.publish.settings import PublishSettings, data_root
from hss_assets.publish.stages import PublishStage
from hss_assets.publish.wfs.sources import Sources
from hss_assets.server.access import PER_PUBLICATION, guarded_router
from hss_assets.server.explorer import facts, scopes, tree
from hss_assets.server.explorer.scopes import Scope
from hss_assets.server.published import Published
from hss_assets.settings import Settings
from hss_assets.storage.tables.export import write_csv

PREFIX = "/api/v1/site/models/{source_id}"

_MOST_SCOPES = 300
_TABLE = """
    SELECT global_id, class, name, type_name, building, level, space_id,
        (SELECT {room} FROM spaces WHERE spaces.global_id = objects.space_id) AS room,
        (SELECT group_concat(system, '; ') FROM system_members m WHERE m.global_id = objects.global_id)
            AS systems,
        length_m, area_m2, volume_m3, parent_id, feature_id, source_file
    FROM objects WHERE {test}"""

ScopeText = Annotated[str, Query(description='A scope as JSON, such as {"level": "First floor"}.')]
Scopes = Annotated[list[Scope], Field(max_length=_MOST_SCOPES)]


class Shown(BaseModel):
    model_config = ConfigDict(extra="forbid")

    only: list[Scopes] = Field([], max_length=10, description="An object is in a scope of each list.")
    hide: Scopes = []
    format: Literal["csv", "xlsx"] = "csv"


def build_router(settings: Settings) -> APIRouter:
    published = Published(settings)
    data = guarded_router("wfs", PER_PUBLICATION, read_only=True, prefix=PREFIX, lifespan=published.lifespan)
    files = guarded_router("tiles", PER_PUBLICATION, prefix=PREFIX)

    @contextmanager
    def opened(request: Request, source_id: str) -> Iterator[sqlite3.Connection]:
        for _, paths, type_name in published.described(request, source_id):
            with closing(Sources(paths)) as sources:
                if not sources.has_model_data(type_name):
                    break
                yield sources.named(type_name).connection
                return
        raise HTTPException(404, "No layer of yours has that id and the data of a model.")

    @data.get("/tree")
    def get_tree(
        request: Request,
        source_id: str,
        scope: ScopeText = "{}",
        by: Annotated[list[tree.Step] | None, Query()] = None,
        offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    ) -> Response:
        """A page of a scope's children, by the first of the steps `by` that applies; else its objects."""
        with opened(request, source_id) as model:
            return _json(tree.children(model, _scope(scope), by or [], offset))

    @data.get("/features")
    def get_features(request: Request, source_id: str, scope: ScopeText = "{}") -> Response:
        """A scope's FeatureIDs in runs: the first of each, then the one after its last."""
        with opened(request, source_id) as model:
            return _json(scopes.feature_runs(model, _scope(scope)))

    @data.get("/extent")
    def get_extent(request: Request, source_id: str, scope: ScopeText = "{}") -> Response:
        """The box around a scope, or null if nothing of it is drawn."""
        with opened(request, source_id) as model:
            return _json(scopes.extent(model, _scope(scope)))

    @data.get("/facts")
    def get_facts(request: Request, source_id: str, scope: ScopeText) -> Response:
        """Of one `space`, `object` or `feature`: its place, quantities, systems and contents."""
        with opened(request, source_id) as model:
            return _json(facts.describe(model, _scope(scope)))

    @data.get("/rooms")
    def get_rooms(
        request: Request, source_id: str, pset: str | None = None, name: str | None = None
    ) -> Response:
        """Each room's outline and figures, and its value of one property."""
        with opened(request, source_id) as model:
            return _json(facts.rooms(model, pset, name))

    @data.post("/table", response_class=Response)
    def post_table(request: Request, source_id: str, shown: Shown) -> Response:
        """The objects that are shown, with their rooms, systems and quantities."""
        hidden, hidden_values = scopes.any_of(shown.hide)
        wanted = [scopes.any_of(each) for each in shown.only]
        test = " AND ".join([f"NOT {hidden}", *(test for test, _ in wanted)])
        values = [*hidden_values, *(value for _, own in wanted for value in own)]
        with opened(request, source_id) as model:
            rows = model.execute(_TABLE.format(room=tree.ROOM_LABEL, test=test), values)
            return _sent(
                _as_file([column[0] for column in rows.description], rows, shown.format),
                f"objects.{shown.format}",
            )

    @files.get("/{kind}", response_class=Response)
    def get_file(request: Request, source_id: str, kind: Literal["archive", "geopackage"]) -> Response:
        """The archive that a layer was published from, or its GeoPackage."""
        source = published.sources_of(request).get(source_id)
        if name := source and source.made_for:
            file = PublishStage(settings, connect_s3).archive(name)
            if kind == "geopackage":
                file = data_root(settings) / settings.section(PublishSettings).data.path_of(name)
            if file.is_file():
                return _sent(file.open("rb"), file.name)
        raise HTTPException(404, f"No layer of yours has that id and its {kind} on this server.")

    router = APIRouter()
    router.include_router(data)
    router.include_router(files)
    return router


def _scope(text: str) -> Scope:
    try:
        return Scope.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        raise HTTPException(
            400, f"`scope` is wrong: {' '.join(map(str, fault['loc']))} {fault['msg']}."
        ) from error


def _json(content: Any) -> Response:
    return Response(orjson.dumps(content), media_type="application/json")


def _as_file(columns: list[str], rows: Iterable[Sequence[Any]], form: str) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    if form == "xlsx":
        from hss_assets.storage.tables.workbook import write_workbook

        write_workbook(file, columns, rows)
    else:
        text = io.TextIOWrapper(file, "utf-8", newline="")
        write_csv(text, columns, rows)
        text.detach()
    return file


def _sent(file: IO[bytes], name: str) -> Response:
    """From the open file, which stays whole if a new version is renamed over it."""

    def blocks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(lambda: file.read(1 << 20), b"")

    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}",
        "Content-Length": str(file.seek(0, os.SEEK_END)),
    }
    return StreamingResponse(
        blocks(), media_type=mimetypes.guess_type(name)[0] or "application/octet-stream", headers=headers
    )
