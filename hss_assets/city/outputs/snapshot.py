"""What one archive is built from: a country's measured buildings at one LoD, as of one moment."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from hss_assets.city.countries import Country, load_country
from hss_assets.city.database.table import Snapshot, buildings_table
from hss_assets.city.datasets.folders import LODS
from hss_assets.city.features import schema
from hss_assets.city.features.credits import credits_for
from hss_assets.city.features.index import are_current, read_index
from hss_assets.city.features.rows import KEY, scan
from hss_assets.city.outputs.heights import Heights, find_heights
from hss_assets.city.outputs.stages import ArchiveStage
from hss_assets.errors import OutageError
from hss_assets.geo.settings import find_geoid_grid
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint
from hss_assets.storage.tables.delta import empty_table

FIGURES = [*schema.VALUES.names, *schema.STATED.names, *schema.LABELS.names]


@dataclass(frozen=True)
class ArchiveSnapshot:
    country: Country
    lod: int
    buildings: pl.DataFrame
    """Each one's `FIGURES`, `height_offset` and row of the import's index, in the order of its files."""
    imported: Snapshot
    heights: Heights
    credits: list[dict[str, Any]]
    recipe: dict[str, Any]
    geoid_grid: Path | None
    version: str
    archive: Path
    cache: Path

    @property
    def name(self) -> str:
        return self.archive.stem


def open_snapshots(attempt: Attempt[ArchiveStage]) -> list[ArchiveSnapshot]:
    """A LoD that has lost all its buildings keeps an empty archive, so that none of them stays published."""
    settings, stage = attempt.settings, attempt.stage
    country = load_country(settings, attempt.partition)
    columns = [*KEY, "building_feature_id", "basis", "labelling", "longitude", "latitude", *FIGURES]
    stored = scan(schema.features_table(settings, country.name)).filter("is_shown")
    imported = Snapshot(buildings_table(settings, country.name))
    index = read_index(imported, country)
    # The columns are asked for afterwards, since rows of an earlier recipe may lack some.
    if len(keys := stored.select(*KEY, "basis").collect()) and not are_current(
        settings, keys, index, country
    ):
        # Joined now, they would show a city that never was: new buildings with old figures.
        raise OutageError(
            f"Buildings of {country.name} changed after they were measured. "
            "The archive follows once they are measured again."
        )
    features = (
        stored.select(columns).collect() if len(keys) else pl.DataFrame(empty_table(schema.STORED))[columns]
    )
    buildings = index.join(features, KEY, maintain_order="left")
    snapshots = []
    for lod in LODS.values():
        own, archive = buildings.filter(lod=lod), stage.archive(country.name, lod)
        if len(own) or archive.exists():
            credits, recipe = credits_for(settings, country.name, own), stage.recipe()
            grid, cache = find_geoid_grid(settings), stage.cache_folder(country.name, lod)
            heights = find_heights(own, country, stage.height_settings(), grid)
            own = own.with_columns(height_offset=heights.lifts_m)
            rows = own.select("building_feature_id", "digest", "basis", "labelling", "height_offset")
            listed = rows.sort("building_feature_id").write_csv()
            version = fingerprint(recipe, credits, heights.offsets_m, heights.doubts, listed)[:16]
            snapshots.append(
                ArchiveSnapshot(
                    country, lod, own, imported, heights, credits, recipe, grid, version, archive, cache
                )
            )
    return snapshots
