"""The catalogue over REST: five kinds of item, each with the same six routes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from hss_assets.publish.catalogue import Conflict, Edit, Entry, Snapshot
from hss_assets.publish.items import KINDS, Datasource, Item, Publication
from hss_assets.server.access import ADMIN, PER_PUBLICATION, caller_of, guarded_router
from hss_assets.server.callers import Caller
from hss_assets.server.published import Published
from hss_assets.settings import Settings

_PREFIX = "/api/v1"
_READ_ONLY = {"id", "created_at", "updated_at", "made_for", "datasources", "version", "published_at"}
"""Ignored in a request, so that what was read can be sent back."""
_ADDRESSES = ("url", "wfs_url", "thumbnail")

Json = dict[str, Any]


def build_router(settings: Settings) -> APIRouter:
    published = Published(settings)
    viewers = guarded_router("catalogue", PER_PUBLICATION, prefix=_PREFIX)
    admins = guarded_router("catalogue-admin", ADMIN, prefix=_PREFIX)
    for model in KINDS.values():
        _Collection(model, published).add_routes(
            viewers if model in (Datasource, Publication) else admins, admins
        )
    router = APIRouter(lifespan=published.lifespan)
    router.include_router(viewers)
    router.include_router(admins)
    return router


class _Collection:
    def __init__(self, model: type[Item], published: Published) -> None:
        self._model = model
        self._published = published

    def add_routes(self, readers: APIRouter, writers: APIRouter) -> None:
        every, one, noun = f"/{self._model.kind}", f"/{self._model.kind}/{{item_id}}", self._model.noun
        body = {"requestBody": {"content": {"application/json": {"schema": _inlined_schema(self._model)}}}}
        readers.get(every, summary=f"List each {noun}")(self.list_all)
        readers.get(one, summary=f"Read a {noun}")(self.read)
        writers.post(every, summary=f"Create a {noun}", status_code=201, openapi_extra=body)(self.create)
        writers.put(one, summary=f"Replace a {noun}", openapi_extra=body)(self.replace)
        writers.patch(one, summary=f"Change the given fields of a {noun}")(self.change)
        writers.delete(one, summary=f"Delete a {noun} that nothing uses", status_code=204)(self.delete)

    def list_all(self, request: Request) -> list[Json]:
        catalogue = self._published.catalogue.read()
        return [
            self._shown(entry, catalogue, request) for entry in self._visible(catalogue, caller_of(request))
        ]

    def read(self, item_id: str, request: Request) -> Json:
        catalogue, caller = self._published.catalogue.read(), caller_of(request)
        if not caller.may_do_all and all(entry.id != item_id for entry in self._visible(catalogue, caller)):
            raise HTTPException(403, "This needs a role of the Publication.")
        return self._shown(self._entry(catalogue, item_id), catalogue, request)

    def create(self, values: Annotated[Json, Body()], request: Request, response: Response) -> Json:
        with self._editing() as edit:
            entry = edit.add(self._validated(values, {}, request))
        response.headers["Location"] = (
            f"{self._published.base_url(request)}{_PREFIX}/{self._model.kind}/{entry.id}"
        )
        return self._shown(entry, edit, request)

    def replace(self, item_id: str, values: Annotated[Json, Body()], request: Request) -> Json:
        return self._update(item_id, values, request, keep=_READ_ONLY)

    def change(self, item_id: str, values: Annotated[Json, Body()], request: Request) -> Json:
        return self._update(item_id, values, request, keep=None)

    def delete(self, item_id: str) -> None:
        with self._editing() as edit:
            edit.remove(self._entry(edit, item_id))

    def _update(self, item_id: str, values: Json, request: Request, keep: set[str] | None) -> Json:
        with self._editing() as edit:
            entry = self._entry(edit, item_id)
            entry = edit.change(entry, self._validated(values, entry.item.model_dump(include=keep), request))
        return self._shown(entry, edit, request)

    @contextmanager
    def _editing(self) -> Iterator[Edit]:
        try:
            with self._published.catalogue.edit() as edit:
                yield edit
        except Conflict as cause:
            raise HTTPException(409, str(cause)) from cause

    def _entry(self, catalogue: Snapshot, item_id: str) -> Entry[Item]:
        if entry := catalogue.get(self._model, item_id):
            return entry
        raise HTTPException(404, f"There is no {self._model.noun} {item_id}.")

    def _visible(self, catalogue: Snapshot, caller: Caller) -> list[Entry[Item]]:
        entries = catalogue.all(self._model)
        if caller.may_do_all:
            return entries
        allowed = [entry for entry in catalogue.all(Publication) if caller.has_any(entry.item.roles)]
        ids = {entry_id for entry in allowed for entry_id in (entry.id, *entry.item.links)}
        return [entry for entry in entries if entry.id in ids]

    def _validated(self, values: Json, kept: Json, request: Request) -> Item:
        given = {field: value for field, value in values.items() if field not in _READ_ONLY}
        try:
            return self._model.model_validate(
                kept | _rebased(given, f"{self._published.base_url(request)}/", "/")
            )
        except ValidationError as cause:
            raise RequestValidationError(
                cause.errors(include_url=False, include_context=False, include_input=False)
            ) from cause

    def _shown(self, entry: Entry[Item], catalogue: Snapshot, request: Request) -> Json:
        values = _rebased(entry.item.model_dump(mode="json"), "/", f"{self._published.base_url(request)}/")
        if isinstance(entry.item, Publication):
            values["datasources"] = [
                self._shown(source, catalogue, request) for source in catalogue.linked(Datasource, entry.item)
            ]
        return {
            "id": entry.id,
            **values,
            "made_for": entry.made_for,
            "created_at": entry.created_at,
            "updated_at": entry.updated_at,
        }


def _rebased(values: Json, old: str, new: str) -> Json:
    """Our own addresses are stored relative and shown whole."""
    moved = dict(values)
    for field in _ADDRESSES:
        if isinstance(url := values.get(field), str) and url.startswith(old):
            moved[field] = new + url.removeprefix(old)
    if isinstance(info := values.get("feature_info"), dict) and "feature_info" not in info:
        moved["feature_info"] = _rebased(info, old, new)
    return moved


def _inlined_schema(model: type[Item]) -> Json:
    """A schema with no references, since OpenAPI would look for them elsewhere."""
    schema = model.model_json_schema()
    if definitions := schema.pop("$defs", None):
        schema["properties"]["feature_info"] = definitions["FeatureInfo"]
    schema["properties"] = {
        name: field for name, field in schema["properties"].items() if name not in _READ_ONLY
    }
    return schema
