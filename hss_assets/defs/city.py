"""The city flow's assets."""

import base64
from dataclasses import asdict

import dagster as dg

from hss_assets.changes.attempt import Attempt
from hss_assets.changes.stage import fingerprint
from hss_assets.city import folders
from hss_assets.city.stages import DatabaseStage, DatasetStage
from hss_assets.defs import city_features
from hss_assets.defs.stages import Report, StageAsset, listed, stage_definitions
from hss_assets.files.names import printable
from hss_assets.settings import Settings


def build(settings: Settings) -> dg.Definitions:
    dataset = StageAsset(
        "city/dataset",
        _dataset,
        "A dataset folder's CityGML and CityJSON files, parsed. Only changed files are read.",
        {"python", "pyarrow"},
        checks={
            "buildings_are_whole": "No reference leads nowhere, no ring is dropped, no file is astray.",
            "no_file_is_overlooked": "All that looks like a model is named and placed so as to be read.",
        },
    )
    database = StageAsset(
        "city/database",
        _database,
        "A country's buildings, each once, with their parts, faces, attributes and credits: the view "
        "`buildings`.",
        {"deltalake", "polars"},
        deps=[dg.AssetDep(["city", "dataset"], partition_mapping=dg.AllPartitionMapping())],
        checks={
            "ground_is_covered_once": "No two files have buildings on the same ground under different ids.",
            "ids_name_one_building": "No two files use one id for buildings in different places.",
            "requested_buildings_are_whole": "The files parsed for this run's box or limit have no flaws.",
        },
    )
    return dg.Definitions.merge(
        stage_definitions(DatasetStage, settings, [dataset], "Parse the changed files of a dataset folder."),
        stage_definitions(DatabaseStage, settings, [database], "Apply parsed files to a country's database."),
        city_features.build(settings),
    )


def _dataset(attempt: Attempt[DatasetStage]) -> Report:
    from hss_assets.city.importing import parse_dataset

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


def _database(attempt: Attempt[DatabaseStage]) -> Report:
    from hss_assets.city.importing import import_country, is_gone
    from hss_assets.city.picture import draw_coverage

    imported = attempt.once(import_country)
    held = imported.held
    metadata = {
        "dagster/row_count": imported.buildings,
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
            "ground_is_covered_once": imported.clashes.overlaps(),
            "ids_name_one_building": imported.clashes.reused_ids(),
            "requested_buildings_are_whole": imported.notes,
        },
        reused=not (imported.changed_files or imported.pruned_files or imported.changed_credits),
    )
