"""Cygnus's management routes. Their replies carry `success` as the text "true" or "false"."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse

from hss_assets.errors import InputError
from hss_assets.ngsi.entities import load_json
from hss_assets.ngsi.rules import rule_edits
from hss_assets.ngsi.rules.commented_json import read_document
from hss_assets.ngsi.rules.rule_book import GROUPING, NAMES, RuleBook, RuleFile, RuleState
from hss_assets.server.access import ADMIN, guarded_router
from hss_assets.settings import Settings

Reply = dict[str, Any]

_JSON_BODY = {"requestBody": {"required": True, "content": {"application/json": {}}}}
_STATUSES = {rule_edits.NotFound: 404, rule_edits.BrokenFile: 409}


async def _body(request: Request) -> bytes:
    return await request.body()


def _rule_id(text: Annotated[str, Query(alias="id")] = "") -> int:
    try:
        return int(text)
    except ValueError:
        raise HTTPException(400, "Name the rule by its number: ?id=1.") from None


RawBody = Annotated[bytes, Depends(_body)]
RuleId = Annotated[int, Depends(_rule_id)]


def rules_router(settings: Settings) -> APIRouter:
    """The routes are plain functions, so that rules are read off the thread that takes notifications."""
    router = guarded_router("ngsi-rules", ADMIN, refusal=_failure, prefix="/v1")

    @router.get("/groupingrules", summary="List the grouping rules in force")
    def list_rules() -> Reply:
        state = RuleBook(settings).current()
        return _success(GROUPING, state, grouping_rules=[rule.as_written() for rule in state.rules.grouping])

    @router.post("/groupingrules", summary="Append a grouping rule", openapi_extra=_JSON_BODY)
    def add_rule(body: RawBody) -> Reply:
        with _as_cygnus_answers():
            return {"success": "true", "id": rule_edits.add_rule(settings, load_json(body))}

    @router.put("/groupingrules", summary="Replace a grouping rule", openapi_extra=_JSON_BODY)
    def replace_rule(rule_id: RuleId, body: RawBody) -> Reply:
        with _as_cygnus_answers():
            rule_edits.replace_rule(settings, rule_id, load_json(body))
        return {"success": "true"}

    @router.delete("/groupingrules", summary="Remove a grouping rule")
    def delete_rule(rule_id: RuleId) -> Reply:
        with _as_cygnus_answers():
            rule_edits.delete_rule(settings, rule_id)
        return {"success": "true"}

    @router.get("/namemappings", summary="Show the name mappings in force")
    def show_mappings() -> Reply:
        state = RuleBook(settings).current()
        in_force = state.rules.files[NAMES]
        document = read_document(in_force.text, NAMES.key)
        if document.blank:
            raise HTTPException(
                404, f"{NAMES.name}: {' '.join(in_force.findings.errors) or 'it is missing or empty.'}"
            )
        return _success(NAMES, state, result={NAMES.key: document.values})

    def edit_mappings(action: Literal["add", "overwrite", "delete"], body: bytes) -> Reply:
        with _as_cygnus_answers():
            entries = rule_edits.edit_mappings(settings, action, body.decode("utf-8-sig"))
        return {"success": "true", "result": {NAMES.key: entries}}

    @router.post("/namemappings", summary="Add name mappings, keeping known ones", openapi_extra=_JSON_BODY)
    def add_mappings(body: RawBody) -> Reply:
        return edit_mappings("add", body)

    @router.put(
        "/namemappings", summary="Add name mappings, overwriting known ones", openapi_extra=_JSON_BODY
    )
    def overwrite_mappings(body: RawBody) -> Reply:
        return edit_mappings("overwrite", body)

    @router.delete("/namemappings", summary="Remove name mappings", openapi_extra=_JSON_BODY)
    def delete_mappings(body: RawBody) -> Reply:
        return edit_mappings("delete", body)

    return router


def _success(file: RuleFile, state: RuleState, **content: Any) -> Reply:
    found = {"errors": state.errors, "warnings": state.warnings}
    own = {kind: [text for text in texts if f"{file.name}: " in text] for kind, texts in found.items()}
    return {"success": "true", **content, **{kind: texts for kind, texts in own.items() if texts}}


def _failure(request: Request, error: HTTPException) -> Response:
    return JSONResponse({"success": "false", "error": error.detail}, error.status_code, error.headers)


@contextmanager
def _as_cygnus_answers() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise HTTPException(_STATUSES.get(type(error), 400), str(error)) from error
    except UnicodeDecodeError as error:
        raise HTTPException(400, "The body is not UTF-8 text.") from error
