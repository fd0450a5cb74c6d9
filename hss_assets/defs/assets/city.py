"""The city flow's assets."""

import base64
from dataclasses import asdict

import dagster as dg
from pydantic import Field

from hss_assets.city.database.stages import DatabaseStage, DatasetStage
from hss_assets.city.datasets import folders
from hss_assets.city.readers.parse_cache import RECIPE
from hss_assets.defs.specs import Job, Report, Rows, listed
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.names import printable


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
JOBS = [_DATASET_JOB, _DATABASE_JOB]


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
    from hss_assets.city.datasets.folders import is_gone

    imported = attempt.once(import_country)
    held = imported.held
    metadata = {
        **asdict(imported.counts),
        "files": len(held),
        "changed_files": listed(imported.changed_files),
        "pruned_files": listed(imported.pruned_files),
        "removed_files_awaiting_prune": listed([name for name in held if is_gone(attempt.settings, name)]),
        "copies_in_other_files": sum(file.copies for file in held.values()) - imported.buildings,
        "changed_credits": listed(imported.changed_credits),
        "crs": f"EPSG:{imported.country.srid}",
        "size_mb": round(sum(file.stat().st_size for file in imported.snapshot.data_files) / 1e6, 1),
    }
    if png := draw_coverage(imported.snapshot, held, imported.country.srid):
        metadata["map"] = dg.MetadataValue.md(
            f"![Coverage](data:image/png;base64,{base64.b64encode(png).decode()})"
        )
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
