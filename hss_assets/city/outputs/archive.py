"""A country's tiles and GeoPackage in one zip, which appears whole or not at all."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from hss_assets.city.outputs.geopackage import build_geopackages
from hss_assets.city.outputs.snapshot import ArchiveSnapshot, open_snapshots
from hss_assets.city.outputs.stages import ArchiveStage
from hss_assets.city.outputs.tileset import BuiltTileset, build_tilesets
from hss_assets.city.readers.parse_cache import content_of
from hss_assets.city.readers.reproject import system, transformer
from hss_assets.errors import OutageError
from hss_assets.geo.crs_names import epsg_code, horizontal_code, is_same_system
from hss_assets.geo.settings import NO_GEOID
from hss_assets.geo.transformations import Transformation, transformation_at
from hss_assets.reconcile.attempt import Attempt
from hss_assets.tiles.archive import read_manifest, write_archive


@dataclass(frozen=True)
class BuiltArchive:
    path: Path
    reused: bool


def build_archives(attempt: Attempt[ArchiveStage]) -> list[BuiltArchive]:
    """An archive that holds this version already is left untouched, so that it is not published again."""
    built = []
    for index, snapshot in enumerate(attempt.once(open_snapshots)):
        reused = _version_in(snapshot) == snapshot.version
        if not reused:
            tileset, geopackage = attempt.once(build_tilesets)[index], attempt.once(build_geopackages)[index]
            manifest = _manifest(
                snapshot, tileset, _transformations(snapshot, attempt.stage.height_settings())
            )
            write_archive(snapshot.archive, snapshot.name, tileset.folder, geopackage.path, manifest)
        built.append(BuiltArchive(snapshot.archive, reused))
    return built


def warnings_of(snapshot: ArchiveSnapshot) -> list[str]:
    found = [*([] if snapshot.geoid_grid else [NO_GEOID]), *snapshot.heights.doubts]
    causes = {
        "with stray points": pl.col("has_height") & ~pl.col("is_sane"),
        "with a marker for no value among their heights": ~pl.col("has_height"),
        "whose coordinates do not fit their CRS": pl.col("is_sane") & pl.col("longitude").is_null(),
    }
    for cause, is_hit in causes.items():
        if len(ids := snapshot.buildings.filter(is_hit)["object_id"]):
            found.append(f"{len(ids):,} buildings {cause} are not drawn, such as {ids[0]}.")
    return found


def _version_in(snapshot: ArchiveSnapshot) -> str | None:
    manifest = read_manifest(snapshot.archive)
    if manifest is not None and manifest.get("country") != snapshot.country.name:
        raise OutageError(f"{snapshot.archive} was not made from the city's buildings. Rename or remove it.")
    return manifest["version"] if manifest else None


def _transformations(
    snapshot: ArchiveSnapshot, given: Mapping[str, tuple[float | None, int | None]]
) -> dict[str, Transformation]:
    """By `dataset_id`, from its files' system by way of the country's to WGS 84; of several, the worst."""
    srid, found = snapshot.country.srid, []
    sources = snapshot.buildings.group_by("dataset_id", "source_crs").agg(pl.col("xmin", "ymin").median())
    for dataset, name, x, y in sources.drop_nulls("xmin").sort(pl.all()).iter_rows():
        source = given.get(dataset, (None, None))[1] or epsg_code(name or "") or srid
        steps = [transformation_at(system(srid), 4326, x, y)]
        if horizontal_code(source) and not is_same_system(source, srid):
            at = transformer(srid, source).transform(x, y)
            steps.insert(0, transformation_at(system(source), system(srid), *at))
        known = [step.accuracy_m for step in steps if step.accuracy_m is not None]
        whole = Transformation(
            " + ".join(step.name for step in steps),
            round(sum(known), 3) if len(known) == len(steps) else None,
            any(step.is_guess for step in steps),
        )
        found.append((dataset, whole))
    return dict(sorted(found, key=lambda item: _error_m(item[1])))


def _error_m(transformation: Transformation) -> float:
    return math.inf if transformation.accuracy_m is None else transformation.accuracy_m


def _manifest(
    snapshot: ArchiveSnapshot, tileset: BuiltTileset, ways: Mapping[str, Transformation]
) -> dict[str, Any]:
    held = snapshot.imported.held()
    used = sorted(snapshot.buildings["source_file"].unique())
    return {
        "version": snapshot.version,
        "country": snapshot.country.name,
        "lod": snapshot.lod,
        "elements": len(snapshot.buildings),
        "inputs": [{"path": path, "hash": content_of(held[path].version)} for path in used],
        "attributions": snapshot.credits,
        "tileset": asdict(tileset.figures),
        "versions": {"hss": version("hss"), "recipe": snapshot.recipe["recipe"]},
        "settings": {name: snapshot.recipe[name] for name in ("tiles", "geoid_grid")},
        "transformation": max(ways.values(), key=_error_m).summary() if ways else None,
        "transformations": {name: ways[name].summary() for name in sorted(ways)},
        "height_offsets": snapshot.heights.offsets_m,
        "warnings": warnings_of(snapshot),
    }
