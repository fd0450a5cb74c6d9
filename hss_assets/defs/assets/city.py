"""The city flow's assets."""

from dataclasses import asdict
from pathlib import Path

import dagster as dg
from pydantic import Field

from hss_assets.city.database.stages import DatabaseStage, DatasetStage
from hss_assets.city.datasets import folders
from hss_assets.city.datasets.folders import LODS
from hss_assets.city.features.inputs import ATTRIBUTES, TABULA
from hss_assets.city.features.stages import RECIPE as FEATURES_RECIPE
from hss_assets.city.features.stages import FeaturesStage
from hss_assets.city.links.stages import RECIPE as LINKS_RECIPE
from hss_assets.city.links.stages import LinksStage
from hss_assets.city.outputs.stages import RECIPE as OUTPUTS_RECIPE
from hss_assets.city.outputs.stages import ArchiveStage, PostgisStage
from hss_assets.city.readers.parse_cache import RECIPE
from hss_assets.defs.specs import Job, Report, Rows, listed, picture
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.names import printable


class FeaturesConfig(dg.Config):
    limit: int = Field(0, description="Take up at most this many more buildings; 0 for all.")


class LinksConfig(FeaturesConfig):
    relink: bool = Field(False, description="Link again those that are linked.")


class BoxConfig(dg.Config):
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    mode: str = Field("intersects", description="Or `contains`, or `on_tile`.")
    srid: int | None = Field(None, description="The country's own unless given. Degrees are longitude first.")


class ImportConfig(dg.Config):
    box: BoxConfig | None = Field(None, description="Import only the buildings in this box.")
    limit: int = Field(0, description="At most this many buildings from each folder; 0 for all.")
    prune: bool = Field(False, description="Remove the buildings of files that are gone.")
    credits_only: bool = Field(False, description="Update the datasets' credits alone.")


_DATASET_JOB = Job(DatasetStage, "Parse the changed files of a dataset folder.", RECIPE)
_DATABASE_JOB = Job(DatabaseStage, "Apply parsed files to a country's database.", RECIPE, ImportConfig)
_FEATURES_JOB = Job(
    FeaturesStage, "Measure the buildings that changed.", FEATURES_RECIPE, FeaturesConfig, paired_with="city"
)
_LINKS_JOB = Job(
    LinksStage,
    "Link the footprints that changed to PyLovo.",
    LINKS_RECIPE,
    LinksConfig,
    paired_with="city_features",
)
_ARCHIVE_JOB = Job(ArchiveStage, "Pack a city for publishing.", OUTPUTS_RECIPE, paired_with="city_features")
_POSTGIS_JOB = Job(
    PostgisStage, "Write the rows that changed to PostGIS.", OUTPUTS_RECIPE, paired_with="city_features"
)
JOBS = [_DATASET_JOB, _DATABASE_JOB, _FEATURES_JOB, _LINKS_JOB, _ARCHIVE_JOB, _POSTGIS_JOB]


@_DATASET_JOB.asset(
    "city/dataset",
    {"python", "pyarrow"},
    {
        "buildings_are_whole": "No reference leads nowhere, no ring is dropped, no file is astray.",
        "no_file_is_overlooked": "All that looks like a model is named and placed so as to be read.",
    },
    path=lambda stage, name: stage.settings.data / name,
)
def _dataset(attempt: Attempt[DatasetStage]) -> Report:
    """A dataset folder's CityGML and CityJSON files, parsed. Only changed files are read."""
    from hss_assets.city.database.importing import parse_dataset

    reading = parse_dataset(attempt)
    results = reading.results
    return Report(
        version=fingerprint({path: parsed.version for path, parsed in results.items()}),
        metadata={
            "dataset_id": reading.rules.dataset_id,
            "folder": dg.MetadataValue.path(printable(str(reading.dataset.folder))),
            "files": len(results),
            "size_mb": round(sum(entry.size for entry in attempt.listing.entries) / 1e6, 1),
            "files_parsed": len(reading.parsed_now),
            "parsed": listed(reading.parsed_now),
            "buildings": sum(parsed.buildings for parsed in results.values()),
            "flawed_buildings": sum(parsed.flawed_buildings for parsed in results.values()),
            "faces": sum(parsed.faces for parsed in results.values()),
            "other_city_objects": sum(parsed.other_objects for parsed in results.values()),
            "declared_crs": listed(sorted({parsed.crs for parsed in results.values() if parsed.crs})),
        },
        problems={
            "buildings_are_whole": reading.notes,
            "no_file_is_overlooked": folders.overlooked(reading.dataset),
        },
        reused=not reading.parsed_now,
    )


@_DATABASE_JOB.asset(
    "city/database",
    {"deltalake", "polars"},
    {
        "ground_is_covered_once": "No two files have buildings on the same ground under different ids.",
        "ids_name_one_building": "No two files use one id for buildings in different places.",
        "requested_buildings_are_whole": "The files parsed for this run's box or limit have no flaws.",
    },
    rows=Rows("buildings", "country"),
)
def _database(attempt: Attempt[DatabaseStage]) -> Report:
    """A country's buildings, each once, with their parts, faces, attributes and credits: the view
    `buildings`.
    """
    from hss_assets.city.database.coverage_map import draw_coverage
    from hss_assets.city.database.importing import import_country

    imported = attempt.once(import_country)
    held = imported.held
    metadata = {
        **asdict(imported.counts),
        "files": len(held),
        "changed_files": listed(imported.changed_files),
        "pruned_files": listed(imported.pruned_files),
        "removed_files_awaiting_prune": listed(
            [name for name in held if folders.is_gone(attempt.settings, name)]
        ),
        "copies_in_other_files": sum(file.copies for file in held.values()) - imported.buildings,
        "changed_credits": listed(imported.changed_credits),
        "crs": f"EPSG:{imported.country.srid}",
        "size_mb": round(sum(file.stat().st_size for file in imported.snapshot.data_files) / 1e6, 1),
    }
    if png := draw_coverage(imported.snapshot, held, imported.country.srid):
        metadata["map"] = picture("Coverage", png)
    return Report(
        version=fingerprint(
            {name: (f.version, f.dataset_id, f.copies, f.buildings) for name, f in held.items()}
        ),
        metadata=metadata,
        problems={
            "ground_is_covered_once": imported.conflicts.overlaps(),
            "ids_name_one_building": imported.conflicts.reused_ids(),
            "requested_buildings_are_whole": imported.notes,
        },
        reused=not (imported.changed_files or imported.pruned_files or imported.changed_credits),
    )


def _archive_files(stage: ArchiveStage, country: str) -> list[Path]:
    return [file for file in stage.output_files(country) if file.exists()]


def _geopackage_files(stage: ArchiveStage, country: str) -> list[Path]:
    return [file for lod in LODS.values() for file in stage.cache_folder(country, lod).glob("[!.]*.gpkg")]


@_FEATURES_JOB.asset(
    "city/features",
    {"deltalake", "numpy"},
    {
        "geometry_is_sound": "No building has a self-crossing ring, a sliver or an open solid.",
        "tabula_is_there": "The country's TABULA table is in tabula/.",
        "uses_are_known": "The tables under attributes/ name imported buildings and known uses.",
    },
    rows=Rows("building_features", "country"),
)
def _features(attempt: Attempt[FeaturesStage]) -> Report:
    """Areas, volumes, party walls and TABULA types: the views `building_features` and `surfaces`.

    Materialising it by hand asks for the whole country.
    """
    from hss_assets.city.features.extraction import extract_features
    from hss_assets.city.features.findings import summarise

    done, summary = extract_features(attempt), summarise(attempt.settings, attempt.partition)
    return Report(
        version=summary.version,
        metadata={
            "computed": done.computed,
            "relabelled": done.relabelled,
            "removed": done.removed,
            **summary.figures,
            "tabula_types": dg.MetadataValue.json(summary.types),
            "storey_height_m": done.labeller.storey_height_m,
        },
        problems={
            "geometry_is_sound": summary.bad_geometry,
            "tabula_is_there": done.labeller.notes[TABULA],
            "uses_are_known": done.labeller.notes[ATTRIBUTES],
        },
        reused=not (done.computed or done.relabelled or done.removed),
    )


@_LINKS_JOB.asset(
    "city/links",
    {"deltalake", "postgres"},
    {"pylovo_covers_the_buildings": "PyLovo is configured, and some building lies on a way of it."},
    rows=Rows("building_links", "country"),
)
def _links(attempt: Attempt[LinksStage]) -> Report:
    """Each footprint's ways in PyLovo: the view `building_links`. A run by hand links all again."""
    from hss_assets.city.links.linking import link_buildings

    done = link_buildings(attempt)
    return Report(
        version=done.version,
        metadata={
            "linked_now": done.linked_now,
            "with_a_way": done.matched,
            "without_a_way": done.unmatched,
            "pylovo": done.source,
        },
        problems={"pylovo_covers_the_buildings": done.notes},
        reused=not done.linked_now,
    )


def _version(attempt: Attempt[ArchiveStage]) -> str:
    from hss_assets.city.outputs.snapshot import open_snapshots

    return fingerprint([snapshot.version for snapshot in attempt.once(open_snapshots)])


@_ARCHIVE_JOB.asset(
    "city/geopackage",
    {"sqlite"},
    {"floor_areas_are_known": "Every building has a floor area to relate its energy to."},
    path=_geopackage_files,
)
def _geopackage(attempt: Attempt[ArchiveStage]) -> Report:
    """Each building's footprint, features, type and the provider's attributes."""
    from hss_assets.city.outputs.geopackage import build_geopackages
    from hss_assets.city.outputs.snapshot import open_snapshots

    built, snapshots = attempt.once(build_geopackages), attempt.once(open_snapshots)
    unknown = sum(snapshot.buildings["area_total_floor"].null_count() for snapshot in snapshots)
    found = [f"{unknown:,} buildings have no floor area; see their flags."] if unknown else []
    problems = {"floor_areas_are_known": found}
    metadata = {
        "buildings": sum(len(snapshot.buildings) for snapshot in snapshots),
        "size_mb": round(sum(one.path.stat().st_size for one in built) / 1e6, 2),
    }
    return Report(_version(attempt), metadata, problems, reused=all(one.reused for one in built))


@_ARCHIVE_JOB.asset(
    "city/tileset",
    {"python"},
    {"buildings_are_placed": "Every building is drawn, at its height above sea level."},
    path=_archive_files,
)
def _tileset(attempt: Attempt[ArchiveStage]) -> Report:
    """The buildings as 3D Tiles, with their credits. Only the map cells that changed are encoded again."""
    from hss_assets.city.outputs.archive import warnings_of
    from hss_assets.city.outputs.snapshot import open_snapshots
    from hss_assets.city.outputs.tileset import build_tilesets

    built, snapshots = attempt.once(build_tilesets), attempt.once(open_snapshots)
    metadata = {
        "cells": sum(one.cells for one in built),
        "cells_encoded": sum(one.cells_built for one in built),
        "tiles": sum(one.figures.tiles for one in built),
        "triangles": sum(one.figures.triangles for one in built),
        "size_mb": round(sum(one.figures.size_bytes for one in built) / 1e6, 2),
        "height_offsets_m": dg.MetadataValue.json({one.name: one.heights.offsets_m for one in snapshots}),
        "credits": dg.MetadataValue.json(sorted({c["credit"] for e in snapshots for c in e.credits})),
    }
    problems = {"buildings_are_placed": sorted({text for one in snapshots for text in warnings_of(one)})}
    return Report(_version(attempt), metadata, problems, reused=not metadata["cells_encoded"])


@_ARCHIVE_JOB.asset(
    "city/archive", {"file"}, {"archives_hold_buildings": "No archive is empty."}, path=_archive_files
)
def _archive(attempt: Attempt[ArchiveStage]) -> Report:
    """Tiles and GeoPackage as `city-<country>-lod2.zip`, in the publishing flow's INBOX."""
    from hss_assets.city.outputs.archive import build_archives
    from hss_assets.city.outputs.snapshot import open_snapshots

    built = build_archives(attempt)
    empty = [snapshot.name for snapshot in attempt.once(open_snapshots) if snapshot.buildings.is_empty()]
    mend = f"To unpublish the country, run `hss withdraw city {attempt.partition}`."
    problems = {"archives_hold_buildings": [f"{name} has no building left. {mend}" for name in empty]}
    metadata = {
        **{one.path.stem: dg.MetadataValue.path(one.path) for one in built},
        "size_mb": round(sum(one.path.stat().st_size for one in built) / 1e6, 2),
    }
    return Report(_version(attempt), metadata, problems, reused=all(one.reused for one in built))


@_POSTGIS_JOB.asset(
    "city/postgis",
    {"postgres"},
    {"features_are_computed": "The country has features to fill the tables with."},
)
def _postgis(attempt: Attempt[PostgisStage]) -> Report:
    """City2TABULA's tables in PostGIS, when `city.postgis` is on."""
    from hss_assets.city.outputs.postgis import mirror_country

    done = mirror_country(attempt)
    metadata = {"database": done.address, "rows_written": dg.MetadataValue.json(done.rows_written)}
    found = (
        []
        if attempt.observation.recipe["features"]
        else ["The tables are empty until features are asked for."]
    )
    problems = {"features_are_computed": found}
    return Report(
        attempt.observation.fingerprint, metadata, problems, reused=not any(done.rows_written.values())
    )
