"""A group's archive, with what its manifest says and the warning that it has shrunk."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hss_assets.bim.formats import model_hashes
from hss_assets.bim.geopackage import BuiltGeoPackage
from hss_assets.bim.group import Group, Member
from hss_assets.bim.notices import Notice
from hss_assets.bim.samples import write_samples
from hss_assets.bim.sizes import Size, read_size, write_size
from hss_assets.bim.tileset import BuiltTileset
from hss_assets.tiles.archive import read_manifest, write_archive

_SHARP_LOSS = 0.3


@dataclass(frozen=True)
class BuiltArchive:
    path: Path
    notices: tuple[Notice, ...]
    reused: bool


def build_archive(
    group: Group, tileset: BuiltTileset, geopackage: BuiltGeoPackage, target: Path
) -> BuiltArchive:
    """An archive that already holds this version is left untouched, so that nothing downstream runs again."""
    size = _size_of(group)
    notices = (*group.notices, *_shrinkage(size.elements_before, size.elements))

    def is_current(held: dict[str, Any]) -> bool:
        return bool(held.get("version") == group.version and held["tileset"]["version"] == tileset.version)

    reused = bool(read_manifest(target, is_current))
    if not reused:
        write_archive(target, group.name, tileset.folder, geopackage.path, _manifest(group, tileset, notices))
    return BuiltArchive(target, notices, reused)


def record_size(group: Group) -> None:
    """The last step of a build."""
    write_samples(group.workspace.kept, group.boxes)
    write_size(group.workspace.kept, _size_of(group))


def _size_of(group: Group) -> Size:
    """The warning stands until the models change again, however often the archive is made meanwhile."""
    kept = (group.workspace.kept, *group.moved_from)
    last = next(filter(None, map(read_size, kept)), Size())
    models = model_hashes(group.hashes)
    before = last.elements_before if last.models == models else last.elements
    # Removing a revision's original, as the other warning advises, is no loss.
    return Size(models=models, elements=group.elements - group.drawn_twice, elements_before=before)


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
        **({"position": "unknown"} if group.is_position_unknown else {}),
        "ignored": group.ignored,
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
        "transformation": member.transformation.summary(),
        "longitude": round(longitude, 7),
        "latitude": round(latitude, 7),
    }
