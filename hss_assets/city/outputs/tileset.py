"""A country's buildings as 3D Tiles, with one branch for each map cell."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from hss_assets.city.database.table import DATA_FILE
from hss_assets.city.features.geometry.shells import scale_at
from hss_assets.city.features.rows import KEY, in_batches, read_buildings, work_through
from hss_assets.city.outputs.meshes import to_meshes
from hss_assets.city.outputs.snapshot import ArchiveSnapshot, open_snapshots
from hss_assets.city.outputs.stages import ArchiveStage
from hss_assets.city.readers.reproject import system, transformer
from hss_assets.geo.heights import to_ecef
from hss_assets.reconcile.attempt import Attempt
from hss_assets.reconcile.stage import fingerprint
from hss_assets.tiles.meshes import Meshes
from hss_assets.tiles.settings import TilesSettings
from hss_assets.tiles.writer import (
    Branch,
    Tileset,
    build_branch,
    prune_branches,
    write_empty_tileset,
    write_tileset,
)

CELL_M = 1000
CELL_DEGREES = 0.01

PROPERTIES = {
    "GlobalId": pl.col("object_id"),
    "Class": pl.lit("Building"),
    "Height": pl.col("max_height"),
    "Storeys": pl.col("number_of_storeys"),
    "FootprintArea": pl.col("footprint_area"),
    "FloorArea": pl.col("area_total_floor"),
    "Volume": pl.col("solid_volume"),
    "TabulaType": pl.col("tabula_type"),
    "TabulaCode": pl.col("tabula_variant_code"),
    "Use": pl.col("use_type"),
}


@dataclass(frozen=True)
class BuiltTileset:
    folder: Path
    figures: Tileset
    cells: int
    cells_built: int


@dataclass
class _Cells:
    """Cells that lie in the same few files, which are read only if one of them has changed."""

    buildings: pl.DataFrame
    srid: int
    geoid_grid: Path | None
    recipe: str
    store: Path
    settings: TilesSettings

    def build(self) -> list[Branch]:
        branches = []
        for (_, north), cell in self.buildings.with_row_index("row").group_by("east", "north"):
            key = fingerprint(
                self.recipe,
                cell.select("digest", "building_feature_id", "height_offset", *PROPERTIES).write_csv(),
            )
            scale = scale_at(self.srid, north * CELL_DEGREES)
            load, place = partial(self._meshes, cell, scale), partial(self._to_ecef, scale)
            branches.append(build_branch(self.store, key, load, self.settings, place))
        return branches

    @cached_property
    def _geometry(self) -> pa.Table:
        return read_buildings(self.buildings, ["parts", "faces"])

    def _meshes(self, cell: pl.DataFrame, scale: np.ndarray) -> Meshes:
        properties = {name: cell[name].to_list() for name in PROPERTIES}
        geometry = self._geometry.take(cell["row"].to_numpy())
        lifts, ids = cell["height_offset"].to_numpy(), cell["building_feature_id"].to_numpy()
        return to_meshes(geometry, scale, lifts, ids, properties)

    def _to_ecef(self, scale: np.ndarray, points: np.ndarray) -> np.ndarray:
        longitudes, latitudes = transformer(self.srid, 4326).transform(*(points / scale).T[:2])
        return to_ecef(longitudes, latitudes, points[:, 2], self.geoid_grid)


def build_tilesets(attempt: Attempt[ArchiveStage]) -> list[BuiltTileset]:
    """One for each snapshot."""
    settings = attempt.settings.section(TilesSettings)
    return [
        _build(snapshot, attempt.scratch / snapshot.name, settings, attempt.settings.workers)
        for snapshot in attempt.once(open_snapshots)
    ]


def _build(snapshot: ArchiveSnapshot, folder: Path, settings: TilesSettings, workers: int) -> BuiltTileset:
    srid, store = snapshot.country.srid, snapshot.cache / "tiles"
    size = CELL_DEGREES if system(srid).is_geographic else CELL_M / scale_at(srid, 0)[0]
    buildings = snapshot.buildings.filter(
        "is_sane", pl.col("longitude", "height_offset").is_not_null()
    ).select(
        *KEY,
        "digest",
        "building_feature_id",
        "height_offset",
        "weight",
        DATA_FILE,
        east=(pl.col("xmin") + pl.col("xmax")) // (2 * size),
        north=(pl.col("ymin") + pl.col("ymax")) // (2 * size),
        **PROPERTIES,
    )
    recipe = fingerprint(snapshot.recipe, srid)
    tasks = (
        _Cells(part.sort("object_id"), srid, snapshot.geoid_grid, recipe, store, settings)
        for part in in_batches(buildings, ["east", "north"])
    )
    built = work_through(_Cells.build, tasks, len(buildings), workers, "Tiling")
    branches = sorted((branch for bundle in built for branch in bundle), key=lambda branch: branch.folder)
    if any(branch.root for branch in branches):
        figures = write_tileset(branches, folder, settings, [credit["credit"] for credit in snapshot.credits])
    else:
        figures = write_empty_tileset(folder, settings)
    prune_branches(store, branches)
    return BuiltTileset(folder, figures, len(branches), sum(not branch.reused for branch in branches))
