"""The assets that follow from a country's buildings: features, links, the archive and PostGIS."""

from pathlib import Path

import dagster as dg
from pydantic import Field

from hss_assets.city.datasets.folders import LODS
from hss_assets.city.features.inputs import ATTRIBUTES, TABULA
from hss_assets.city.features.stages import RECIPE as FEATURES_RECIPE
from hss_assets.city.features.stages import FeaturesStage
from hss_assets.city.links.stages import RECIPE as LINKS_RECIPE
from hss_assets.city.links.stages import LinksStage
from hss_assets.city.outputs.stages import RECIPE as OUTPUTS_RECIPE
from hss_assets.city.outputs.stages import ArchiveStage, PostgisStage
from hss_assets.defs.specs import Job, Report, Rows
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint


class FeaturesConfig(dg.Config):
    limit: int = Field(0, description="Take up at most this many more buildings; 0 for all.")


class LinksConfig(FeaturesConfig):
    relink: bool = Field(False, description="Link again those that are linked.")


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
JOBS = [_FEATURES_JOB, _LINKS_JOB, _ARCHIVE_JOB, _POSTGIS_JOB]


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
