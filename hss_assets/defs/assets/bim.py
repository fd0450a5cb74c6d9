"""The bim flow's assets. The conversion is imported when a run needs it, not when definitions load."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg

from hss_assets.bim import element_table
from hss_assets.bim.moves import Moves
from hss_assets.bim.notices import Notice
from hss_assets.bim.settings import RECIPE
from hss_assets.bim.stage import BimStage
from hss_assets.defs.specs import Job, Report, Rows, picture
from hss_assets.errors import HeldError, InputError, is_bad_input
from hss_assets.flows import followers_of
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint

if TYPE_CHECKING:
    from hss_assets.bim.delivery import Delivery
    from hss_assets.bim.geopackage import BuiltGeoPackage
    from hss_assets.bim.group import Group, Workspace
    from hss_assets.bim.outputs import Outputs
    from hss_assets.bim.tileset import BuiltTileset

Run = Attempt[BimStage]

# By the topic of the notices that each reports.
_GROUP_CHECKS = {
    "formats": "Every file of the group was read, but for documents and photos.",
    "duplicates": "No two files hold the same elements, as a revision left beside its original would.",
    "requirements": "The models hold what the IDS files of the group and of the site ask for.",
    "rollback": "What is published is what the inbox holds, and not an earlier revision.",
}
_TILESET_CHECKS = {
    "placement": "Every model has a position, and nothing in it contradicts that position.",
    "heights": "Heights above sea level were raised by a geoid grid.",
    "meshing": "Every element was read and meshed in full.",
}
_GEOPACKAGE_CHECKS = {
    "labels": "A plant model's objects and their labels match one another.",
    "relations": "No relation is broken, as by a circle of parents or a room with no shape.",
}
_ARCHIVE_CHECKS = {"shrinkage": "The group has not lost more than 30 % of its elements in one change."}

_BIM_JOB = Job(BimStage, "Convert one group of INBOX to its archive in OUTBOX.", RECIPE)
JOBS = [_BIM_JOB]


def _geopackage_file(stage: BimStage, name: str) -> Path | None:
    files = stage.cache_folder(name).rglob("[!.]*.gpkg")
    return max(files, key=lambda file: file.stat().st_mtime_ns, default=None)


def _moves(run: Run) -> Moves:
    run.once(_delivery)  # which records whether the files were uploaded
    return Moves(run.stage, followers_of(run.stage), run.partition)


def _delivery(run: Run) -> "Delivery":
    from hss_assets.bim.delivery import Delivery
    from hss_assets.bim.receiving import Received

    return Delivery.of(Received(run))


def _workspace(run: Run) -> "Workspace":
    from hss_assets.bim.group import Workspace

    stage, name = run.stage, run.partition
    return Workspace(stage.kept_folder(name), stage.cache_folder(name), run.scratch, run.once(_moves).orphans)


@contextmanager
def _watched(run: Run) -> Iterator["Delivery"]:
    """If the revision is bad, that is recorded, and the last good one stays published."""
    from hss_assets.bim.restoring import restore_published

    delivery = run.once(_delivery)
    try:
        with delivery.watched():
            yield delivery
    except InputError as error:
        if isinstance(error, HeldError) and delivery.failures:
            error.findings = {"requirements": delivery.failures}
        if is_bad_input(error):
            restore_published(delivery.received, run.once(_workspace))
        raise


def _group(run: Run) -> "Group":
    def hold(changes: Mapping[str, str]) -> None:
        run.hold_unless_accepted(run.once(_moves).not_yet_accepted(changes))

    with _watched(run) as delivery:
        return delivery.prepare(run.once(_workspace), hold)


def _outputs(run: Run) -> "Outputs":
    from hss_assets.bim.outputs import outputs_of

    return outputs_of(run.once(_group), both={"bim/tileset", "bim/geopackage"}.issubset(run.wanted))


def _tileset(run: Run) -> "BuiltTileset":
    outputs = run.once(_outputs)
    with _watched(run):
        return outputs.tileset()


def _geopackage(run: Run) -> "BuiltGeoPackage":
    outputs = run.once(_outputs)
    with _watched(run):
        return outputs.geopackage()


@_BIM_JOB.asset(
    "bim/inbox_group",
    {"file", "ifc"},
    _GROUP_CHECKS,
    path=lambda stage, name: (folder := stage.input_folder()) and folder / name,
    has_input_folder=True,
)
def _report_group(run: Run) -> Report:
    """A folder of INBOX: its models, read, placed and numbered. Only changed files are read again."""
    group, delivery = run.once(_group), run.once(_delivery)
    read = [member.file for member in group.members if not member.model.reused]
    metadata = {
        "path": dg.MetadataValue.path(run.stage.inbox.address(run.partition)),
        "revision": delivery.revision.number,
        "models": len(group.members),
        "elements": group.elements,
        "size_bytes": sum(entry.size for entry in run.listing.entries),
        "changes": str(run.changes) or "none",
        "models_read": len(read),
        "files": dg.MetadataValue.md(_table_of_files(group)),
    }
    problems = _problems(group.notices, _GROUP_CHECKS)
    problems["requirements"] = [*delivery.failures, *delivery.unchecked]
    if (rollback := delivery.received.rollback) and rollback.revision != delivery.received.latest.number:
        problems["rollback"] = [
            f"{rollback.by} rolled it back to revision {rollback.revision}, until its models change."
        ]
    return Report(fingerprint(group.hashes), metadata, problems, reused=not read)


@_BIM_JOB.asset("bim/tileset", {"3dtiles", "gltf"}, _TILESET_CHECKS, path=BimStage.archive)
def _report_tileset(run: Run) -> Report:
    """The group as 3D Tiles, with every element pickable by its FeatureID."""
    from hss_assets.bim.picture import draw_plan

    group, tileset = run.once(_group), run.once(_tileset)
    problems = _problems(group.notices, _TILESET_CHECKS)
    figures = {**tileset.figures, "models_encoded": len(tileset.encoded)}
    if not any(member.model.summary.triangles for member in group.members):
        return Report(tileset.version, figures, problems, reused=not tileset.encoded)
    longitude, latitude = max(group.members, key=lambda member: member.model.summary.triangles).centre
    place = f"https://www.openstreetmap.org/?mlat={latitude:.6f}&mlon={longitude:.6f}&zoom=17"
    metadata = {
        **figures,
        "geoid_grid": group.recipe["geoid_grid"] or "none",
        "map": "its position is unknown" if group.is_position_unknown else dg.MetadataValue.url(place),
        "plan": picture("Plan", draw_plan(group)),
    }
    return Report(tileset.version, metadata, problems, reused=not tileset.encoded)


@_BIM_JOB.asset("bim/geopackage", {"geopackage", "sqlite"}, _GEOPACKAGE_CHECKS, path=_geopackage_file)
def _report_geopackage(run: Run) -> Report:
    """A footprint for each element, with its properties; and the rooms, quantities and systems."""
    group, geopackage = run.once(_group), run.once(_geopackage)
    metadata = {
        "elements": group.elements,
        "path": dg.MetadataValue.path(geopackage.path),
        "properties": sum(member.model.summary.properties for member in group.members),
        "size_bytes": geopackage.path.stat().st_size,
        "classes": dg.MetadataValue.md(
            _markdown(("Class", "Elements"), group.count_classes().most_common(25))
        ),
    }
    return Report(
        geopackage.version, metadata, _problems(group.notices, _GEOPACKAGE_CHECKS), geopackage.reused
    )


@_BIM_JOB.asset(
    "bim/archive",
    {"zip", "deltalake"},
    _ARCHIVE_CHECKS,
    rows=Rows("elements", "group_name"),
    path=BimStage.archive,
)
def _report_archive(run: Run) -> Report:
    """The zip in OUTBOX, and the same rows in `elements`, `objects` and the other views."""
    from hss_assets.bim.archive import build_archive, record_size

    group, tileset, geopackage = run.once(_group), run.once(_tileset), run.once(_geopackage)
    run.once(_moves).announce(group.moved_from)
    archive = build_archive(group, tileset, geopackage, run.stage.archive(run.partition))
    element_table.store_rows(run.settings, group)
    run.once(_moves).retire(group.moved_from)
    record_size(group)
    run.once(_delivery).conclude(group)
    metadata = {
        "path": dg.MetadataValue.path(archive.path),
        "size_bytes": archive.path.stat().st_size,
        "elements": group.elements,
        "warnings": len(archive.notices),
    }
    return Report(group.version, metadata, _problems(archive.notices, _ARCHIVE_CHECKS), archive.reused)


def _problems(notices: tuple[Notice, ...], checks: Iterable[str]) -> dict[str, list[str]]:
    return {check: [str(notice) for notice in notices if notice.topic == check] for check in checks}


def _table_of_files(group: "Group") -> str:
    rows = [
        (m.file, m.model.summary.elements, m.placement.method, "reused" if m.model.reused else "read")
        for m in group.members[:200]
    ]
    return _markdown(("File", "Elements", "Placed by", "This run"), rows)


def _markdown(header: tuple[str, ...], rows: Iterable[tuple[object, ...]]) -> str:
    def cell(value: object) -> str:
        return re.sub(r"[^\w ]|_", lambda mark: f"&#{ord(mark[0])};", str(value))

    lines = [header, ["---"] * len(header), *([cell(value) for value in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
