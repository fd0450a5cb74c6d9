"""A country's tiles and GeoPackage in one zip, which appears whole or not at all."""

import datetime as dt
import zipfile
import zlib
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import orjson

from hss_assets.changes.attempt import Attempt
from hss_assets.city.database import Snapshot, buildings_table
from hss_assets.city.outputs.edition import Edition, open_editions
from hss_assets.city.outputs.geopackage import build_geopackages
from hss_assets.city.outputs.stages import ArchiveStage
from hss_assets.city.outputs.tileset import BuiltTileset, build_tilesets
from hss_assets.city.parse_cache import content_of
from hss_assets.errors import OutageError
from hss_assets.files.atomic import replacing
from hss_assets.geo.settings import NO_GEOID
from hss_assets.tiles.validation import validate_tileset

FORMAT_VERSION = 1
_MANIFEST = "manifest.json"


@dataclass(frozen=True)
class BuiltArchive:
    path: Path
    reused: bool


def build_archives(attempt: Attempt[ArchiveStage]) -> list[BuiltArchive]:
    """An archive that holds this version already is left untouched, so that it is not published again."""
    built = []
    for index, edition in enumerate(attempt.once(open_editions)):
        reused = _version_in(edition) == edition.version
        if not reused:
            tileset, geopackage = attempt.once(build_tilesets)[index], attempt.once(build_geopackages)[index]
            entries = {
                f"3dtiles/{name}": tileset.folder / name for name in validate_tileset(tileset.folder).files
            }
            entries[f"{edition.name}.gpkg"] = geopackage.path
            manifest = orjson.dumps(_manifest(attempt, edition, tileset), option=orjson.OPT_INDENT_2)
            with (
                replacing(edition.archive, sole_writer=True) as hidden,
                zipfile.ZipFile(hidden, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            ):
                archive.writestr(_MANIFEST, manifest)
                for name, file in entries.items():
                    archive.write(file, name)
        built.append(BuiltArchive(edition.archive, reused))
    return built


def warnings_of(edition: Edition) -> list[str]:
    found = [*([] if edition.geoid_grid else [NO_GEOID]), *edition.heights.doubts]
    buildings = edition.buildings
    if len(astray := buildings.filter(~buildings["is_sane"] | buildings["longitude"].is_null())):
        found.append(
            f"{len(astray):,} buildings with stray points are not drawn, such as {astray['object_id'][0]}."
        )
    return found


def _version_in(edition: Edition) -> str | None:
    try:
        with zipfile.ZipFile(edition.archive) as archive:
            manifest = orjson.loads(archive.read(_MANIFEST)) if _MANIFEST in archive.namelist() else {}
            is_whole = archive.testzip() is None
    except (FileNotFoundError, zipfile.BadZipFile, zlib.error, ValueError):
        return None
    if not (isinstance(manifest, dict) and manifest.get("country") == edition.country.name):
        raise OutageError(f"{edition.archive} was not made from the city's buildings. Rename or remove it.")
    return manifest["version"] if is_whole else None


def _manifest(attempt: Attempt[ArchiveStage], edition: Edition, tileset: BuiltTileset) -> dict[str, Any]:
    held = Snapshot(buildings_table(attempt.settings, edition.country.name)).held()
    used = sorted(held.keys() & set(edition.buildings["source_file"].unique()))
    return {
        "format": FORMAT_VERSION,
        "name": edition.name,
        "version": edition.version,
        "created": dt.datetime.now(dt.UTC).isoformat(timespec="seconds"),
        "country": edition.country.name,
        "lod": edition.lod,
        "elements": len(edition.buildings),
        "inputs": [{"path": path, "hash": content_of(held[path].version)} for path in used],
        "attributions": edition.credits,
        "tileset": asdict(tileset.figures),
        "versions": {"hss": version("hss"), "recipe": edition.recipe["recipe"]},
        "settings": {name: edition.recipe[name] for name in ("tiles", "geoid_grid")},
        "height_offsets": edition.heights.offsets_m,
        "warnings": warnings_of(edition),
    }
