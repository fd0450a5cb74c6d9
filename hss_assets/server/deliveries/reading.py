"""The routes that tell of a group: its state, its revisions, their changes and their results."""

import io
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any, Literal
from urllib.parse import quote

import orjson
from fastapi import APIRouter, HTTPException, Query, Request, Response

from hss_assets.bim.formats import is_setting
from hss_assets.bim.revisions.history import History, Table, histories
from hss_assets.bim.revisions.views import rows_of
from hss_assets.bim.stage import BimStage
from hss_assets.reconcile.survey import BRIEFLY, status_of
from hss_assets.server.access import PER_GROUP, READER, WRITER, caller_of, guarded_router
from hss_assets.server.deliveries.rights import may_see, may_send, open_stage, stage_for
from hss_assets.settings import Settings
from hss_assets.storage.names import printable
from hss_assets.storage.tables.export import write_csv

if TYPE_CHECKING:
    import pyarrow as pa

Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=0, le=10_000)]

_MOST_OUTLINES = 5000


def build_router(settings: Settings) -> APIRouter:
    router = guarded_router("revisions", PER_GROUP, prefix="/api/v1/groups")

    def table_of(request: Request, group: str, revision: int, name: Table) -> "pa.Table":
        from hss_assets.bim.revisions.tables import read_table

        history = stage_for(settings, request, group).history(group)
        known = 1 <= revision <= history.head().latest
        if (table := read_table(history.table(revision, name)) if known else None) is None:
            raise HTTPException(404, f"There are no {name} of that revision.")
        return table

    @router.get("")
    def list_groups(request: Request) -> dict[str, Any]:
        """The groups that you may see, and whether you may make another."""
        caller = caller_of(request)
        if caller.groups is None and not caller.has_any([READER, WRITER]):
            raise HTTPException(403, f"This needs a token for a group, or the role {READER} or {WRITER}.")
        names = set(caller.groups or ())
        if caller.groups is None:
            names = {history.group for history in histories(settings)} | set(
                _present(open_stage(settings)) or ()
            )
        return {
            "groups": sorted(name for name in names if may_see(caller, name) and name == printable(name)),
            "may_create": caller.groups is None and caller.has_any([WRITER]),
        }

    @router.get("/{group}")
    def get_group(request: Request, group: str) -> dict[str, Any]:
        """Its `state` (`empty`, or as in `hss status`), `error`, `files` and `revisions`."""
        stage, caller = stage_for(settings, request, group), caller_of(request)
        history = stage.history(group)
        return {
            "group": group,
            **_state(stage, group),
            "may_send": may_send(caller, group),
            "may_accept": caller.may_do_all,
            "wanted": history.wanted(),
            "checked": history.head().checked,
            "revisions": _revisions(history),
        }

    @router.get("/{group}/revisions/{revision}/changes")
    def get_changes(
        request: Request, group: str, revision: int, offset: Offset = 0, limit: Limit = 100
    ) -> Response:
        """A page of its rows of `element_changes`."""
        table = table_of(request, group, revision, "changes")
        return _json({"total": len(table), "changes": table.slice(offset, limit).to_pylist()})

    @router.get("/{group}/revisions/{revision}/map")
    def get_map(request: Request, group: str, revision: int) -> Response:
        """The FeatureIDs of each kind of change, and the outlines of what was removed."""
        import pyarrow.compute as pc
        import shapely

        table = table_of(request, group, revision, "changes")
        kinds = {kind: table.filter(pc.field("change") == kind) for kind in ("added", "removed", "changed")}
        gone = kinds["removed"].filter(pc.field("footprint").is_valid()).slice(0, _MOST_OUTLINES)
        outlines = gone.select(["global_id", "class", "bottom_m", "top_m"]).to_pylist()
        for outline, footprint in zip(outlines, shapely.from_wkt(gone["footprint"].to_pylist()), strict=True):
            rings = map(shapely.get_rings, shapely.get_parts(footprint))
            outline["polygons"] = [
                [shapely.get_coordinates(r).ravel().tolist() for r in own] for own in rings
            ]
        ids = {kind: rows["feature_id"].drop_null().to_pylist() for kind, rows in kinds.items()}
        return _json({**ids, "outlines": outlines})

    @router.get("/{group}/revisions/{revision}/requirements")
    def get_requirements(request: Request, group: str, revision: int, limit: Limit = 100) -> Response:
        """How many elements pass each specification, and the first that fail."""
        import pyarrow.compute as pc

        table = table_of(request, group, revision, "results")
        failed = table.filter(~pc.field("passed"))
        checked, failures = (Counter(own["specification"].to_pylist()) for own in (table, failed))
        specifications = [
            {"name": n, "checked": count, "failed": failures[n]} for n, count in checked.items()
        ]
        return _json({"specifications": specifications, "failures": failed.slice(0, limit).to_pylist()})

    @router.get("/{group}/revisions/{revision}/requirements/map")
    def get_requirements_map(request: Request, group: str, revision: int) -> Response:
        """The FeatureIDs, in the published revision, of the elements that passed and that failed."""
        from hss_assets.bim.gate.colouring import features_by_result

        results = table_of(request, group, revision, "results")
        return _json(features_by_result(History(settings, group), results))

    @router.get("/{group}/revisions/{revision}/report", response_class=Response)
    def get_report(
        request: Request, group: str, revision: int, format: Literal["html", "csv"] = "html"
    ) -> Response:
        """Its results at the gate, as a file."""
        from hss_assets.bim.gate.report import report_page

        results, text = table_of(request, group, revision, "results"), io.StringIO(newline="")
        if format == "csv":
            write_csv(text, results.column_names, (tuple(row.values()) for row in results.to_pylist()))
        else:
            text.write(report_page(group, History(settings, group).revision(revision), results))
        name = quote(f"{group}-{revision}-requirements.{format}")
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}"}
        return Response(text.getvalue(), media_type=f"text/{format}", headers=headers)

    return router


def _present(stage: BimStage) -> list[str] | None:
    """None while the inbox's bucket is being listed."""
    scan = stage.scan_for_partitions()
    return None if scan and not scan.ended.wait(BRIEFLY) else stage.partitions()


def _state(stage: BimStage, group: str) -> dict[str, Any]:
    present = _present(stage)
    if present is None or group not in present:
        state, reason = (
            ("waiting", "the inbox is being listed") if present is None else ("empty", "it has no files")
        )
        return {"state": state, "reason": reason, "error": None, "warnings": [], "files": []}
    status = status_of(stage, group)
    entries = () if status.scan else stage.inbox.listing(group).entries
    return {
        "state": "empty" if status.idle else status.state,
        "reason": status.reason,
        "error": status.error,
        "warnings": list(status.last.warnings) if status.last and status.state == "fresh" else [],
        "files": [
            {"name": printable(one.path), "size_bytes": one.size, "is_setting": is_setting(one.path)}
            for one in entries
        ],
    }


def _revisions(history: History) -> list[dict[str, Any]]:
    return [
        row | {"has_results": history.table(row["revision"], "results").exists()} for row in rows_of(history)
    ]


def _json(content: Any) -> Response:
    return Response(orjson.dumps(content), media_type="application/json")
