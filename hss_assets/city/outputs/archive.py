"""A country's tiles and GeoPackage in one zip, which appears whole or not at all."""

from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from hss_assets.changes.attempt import Attempt
from hss_assets.city.outputs.edition import Edition, open_editions
from hss_assets.city.outputs.geopackage import build_geopackages
from hss_assets.city.outputs.stages import ArchiveStage
from hss_assets.city.outputs.tileset import BuiltTileset, build_tilesets
from hss_assets.city.parse_cache import content_of
from hss_assets.city.placing import system
from hss_assets.errors import OutageError
from hss_assets.geo.settings import NO_GEOID
from hss_assets.geo.transformations import transformation_at
from hss_assets.tiles.archive import read_manifest, write_archive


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
            manifest = _manifest(edition, tileset)
            write_archive(edition.archive, edition.name, tileset.folder, geopackage.path, manifest)
        built.append(BuiltArchive(edition.archive, reused))
    return built


def warnings_of(edition: Edition) -> list[str]:
    found = [*([] if edition.geoid_grid else [NO_GEOID]), *edition.heights.doubts]
    causes = {
        "with stray points": pl.col("has_height") & ~pl.col("is_sane"),
        "with a marker for no value among their heights": ~pl.col("has_height"),
        "whose coordinates do not fit their CRS": pl.col("is_sane") & pl.col("longitude").is_null(),
    }
    for cause, is_hit in causes.items():
        if len(ids := edition.buildings.filter(is_hit)["object_id"]):
            found.append(f"{len(ids):,} buildings {cause} are not drawn, such as {ids[0]}.")
    return found


def _version_in(edition: Edition) -> str | None:
    manifest = read_manifest(edition.archive)
    if manifest is not None and manifest.get("country") != edition.country.name:
        raise OutageError(f"{edition.archive} was not made from the city's buildings. Rename or remove it.")
    return manifest["version"] if manifest else None


def _transformation(edition: Edition) -> dict[str, object] | None:
    """From the country's system to WGS 84, amid the buildings."""
    x, y = edition.buildings.select(pl.col("xmin", "ymin").median()).row(0)
    return None if x is None else transformation_at(system(edition.country.srid), 4326, x, y).summary()


def _manifest(edition: Edition, tileset: BuiltTileset) -> dict[str, Any]:
    held = edition.imported.held()
    used = sorted(edition.buildings["source_file"].unique())
    return {
        "version": edition.version,
        "country": edition.country.name,
        "lod": edition.lod,
        "elements": len(edition.buildings),
        "inputs": [{"path": path, "hash": content_of(held[path].version)} for path in used],
        "attributions": edition.credits,
        "tileset": asdict(tileset.figures),
        "versions": {"hss": version("hss"), "recipe": edition.recipe["recipe"]},
        "settings": {name: edition.recipe[name] for name in ("tiles", "geoid_grid")},
        "transformation": _transformation(edition),
        "height_offsets": edition.heights.offsets_m,
        "warnings": warnings_of(edition),
    }
