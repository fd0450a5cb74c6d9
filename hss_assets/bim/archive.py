"""A group's archive, with what its manifest says and the warning that it has shrunk."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from hss_assets.bim.geopackage import BuiltGeoPackage
from hss_assets.bim.group import Group, Member
from hss_assets.bim.notices import Notice
from hss_assets.bim.tileset import BuiltTileset
from hss_assets.files.formats import read_into, write_versioned
from hss_assets.tiles.archive import read_manifest, write_archive

SIZE_FORMAT = 1
_SHARP_LOSS = 0.3


@dataclass(frozen=True)
class BuiltArchive:
    path: Path
    notices: tuple[Notice, ...]
    reused: bool


class _Size(BaseModel):
    models: list[str] = []
    elements: int = 0
    elements_before: int = 0


def build_archive(
    group: Group, tileset: BuiltTileset, geopackage: BuiltGeoPackage, target: Path
) -> BuiltArchive:
    """An archive that already holds this version is left untouched, so that nothing downstream runs again."""
    size_file = group.workspace.kept / "size.json"
    size = _size_record(group, size_file)
    notices = (*group.notices, *_shrinkage(size.elements_before, size.elements))

    def is_current(held: dict[str, Any]) -> bool:
        return bool(held.get("version") == group.version and held["tileset"]["version"] == tileset.version)

    reused = bool(read_manifest(target, is_current))
    if not reused:
        write_archive(target, group.name, tileset.folder, geopackage.path, _manifest(group, tileset, notices))
    write_versioned(size_file, SIZE_FORMAT, size.model_dump())
    return BuiltArchive(target, notices, reused)


def _size_record(group: Group, file: Path) -> _Size:
    """The warning stands until the models change again, however often the archive is made meanwhile."""
    mend = "Delete it; it only serves to warn of a group that has shrunk."
    last = read_into(_Size, file, SIZE_FORMAT, mend) or _Size()
    models = sorted(group.hashes[member.file] for member in group.members)
    before = last.elements_before if last.models == models else last.elements
    # Removing a revision's original, as the other warning advises, is no loss.
    return _Size(models=models, elements=group.elements - group.drawn_twice, elements_before=before)


def _shrinkage(before: int, now: int) -> list[Notice]:
    if now >= before * (1 - _SHARP_LOSS):
        return []
    message = (
        f"The group shrank from {before:,} elements to {now:,}. Check for a missing file or a partial export."
    )
    return [Notice("shrinkage", message)]


def _manifest(group: Group, tileset: BuiltTileset, notices: tuple[Notice, ...]) -> dict[str, Any]:
    return {
        "version": group.version,
        "elements": group.elements,
        "inputs": [{"path": path, "sha256": digest} for path, digest in group.hashes.items()],
        "models": [_describe(member) for member in group.members],
        "tileset": {"version": tileset.version, **tileset.figures},
        "linked": group.vendor is None or group.vendor.label_converter is not None,
        "versions": {"hss": version("hss"), **group.recipe["versions"]},
        "settings": {"tiles": group.recipe["tiles"], "geoid_grid": group.recipe["geoid_grid"]},
        "warnings": [str(notice) for notice in notices],
    }


def _describe(member: Member) -> dict[str, Any]:
    summary, (longitude, latitude) = member.model.summary, member.centre
    return {
        "path": member.file,
        "elements": summary.elements,
        "triangles": summary.triangles,
        "extent_m": [round(high - low, 3) for low, high in zip(summary.low_m, summary.high_m, strict=True)],
        "placed_by": member.placement.method,
        "longitude": round(longitude, 7),
        "latitude": round(latitude, 7),
    }
