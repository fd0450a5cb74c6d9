"""The imported buildings without their geometry: which stand beside which, and a hash of each with those."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from hss_assets.city.countries import Country
from hss_assets.city.database.neighbours import LARGEST_M, neighbours_table
from hss_assets.city.database.table import DATA_FILE, Snapshot, buildings_table
from hss_assets.city.features.geometry.contacts import NEIGHBOUR_M, Pairs, near_boxes
from hss_assets.city.features.geometry.shells import scale_at
from hss_assets.city.features.rows import KEY, with_weights
from hss_assets.city.features.stages import RECIPE
from hss_assets.city.readers.import_options import Box
from hss_assets.city.readers.model import LAND_M
from hss_assets.city.schema import BOUNDS
from hss_assets.geo.settings import datum_grids
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings


def read_index(imported: Snapshot, country: Country, files: Sequence[Path] | None = None) -> pl.DataFrame:
    """The imported buildings without their geometry, in the order of their files."""
    index = (
        imported.copies(files)
        .filter("is_current")
        .select(*KEY, "digest", "dataset_id", "source_file", "source_crs", *BOUNDS, "zmin", "zmax", DATA_FILE)
        .collect()
    )
    scale = scale_at(country.srid, _typical_north(index))
    sizes = [(pl.col(f"{axis}max") - pl.col(f"{axis}min")) * scale[i] for i, axis in enumerate("xyz")]
    has_plan = pl.max_horizontal(sizes[:2]).fill_null(0) <= LARGEST_M
    is_on_land = (pl.col("zmin") * scale[2] >= LAND_M[0]) & (pl.col("zmax") * scale[2] <= LAND_M[1])
    has_height = is_on_land.fill_null(pl.col("xmin").is_null())
    is_sane = has_plan & has_height & (sizes[2].fill_null(0) <= LARGEST_M)
    return (
        with_weights(index)
        .with_columns(has_plan=has_plan, has_height=has_height, is_sane=is_sane)
        .drop("zmax")
    )


def are_current(settings: Settings, features: pl.DataFrame, index: pl.DataFrame, country: Country) -> bool:
    """Whether each of these rows was measured from what `index` holds for its building and its neighbours."""
    beside = read_index(Snapshot(neighbours_table(settings, country.name)), country)
    index = with_neighbours(index, beside, features)
    is_measured = index["stored_basis"].is_not_null().to_numpy()
    bases = bases_of(index, country, pairs_beside(index, country, is_measured))
    return index["stored_basis"].eq(bases).sum() == len(features)


def surroundings(settings: Settings, country: Country, box: Box) -> Box | None:
    """Where the neighbours of a box's buildings lie; None if importing the box has brought them all."""
    index = read_index(Snapshot(buildings_table(settings, country.name)), country).filter("is_sane")
    bounds = index.select(BOUNDS).to_numpy()
    bounds = bounds[box.selects(*bounds.T)]
    if not len(bounds):
        return None
    margin = _margin(index, country)
    around = (*(bounds[:, :2].min(axis=0) - margin).tolist(), *(bounds[:, 2:].max(axis=0) + margin).tolist())
    is_covered = box.mode == "intersects" and replace(box, mode="contains").selects(*around)
    return None if is_covered else Box(*around)


def with_neighbours(index: pl.DataFrame, beside: pl.DataFrame, stored: pl.DataFrame) -> pl.DataFrame:
    """The imported buildings with their `stored_basis`, and then those that only stand beside them."""
    index = index.join(stored.select(*KEY, stored_basis="basis"), KEY, "left", maintain_order="left")
    index = index.with_columns(is_imported=True)
    if beside.is_empty():
        return index
    beside = beside.join(index, KEY, "anti").with_columns(is_imported=False)
    return pl.concat([index, beside], how="diagonal")


def _margin(index: pl.DataFrame, country: Country) -> float:
    return margin_at(scale_at(country.srid, _typical_north(index)))


def margin_at(scale: np.ndarray) -> float:
    """With room to spare, since a degree of longitude is not the same all over a country."""
    return 1.5 * NEIGHBOUR_M / scale[0]


def _typical_north(index: pl.DataFrame) -> float:
    return index.select(pl.col("ymin").median().fill_null(0)).item()


def pairs_beside(index: pl.DataFrame, country: Country, is_wanted: np.ndarray) -> Pairs:
    """Each wanted building with those of its LoD whose envelopes are near enough to matter, sorted."""
    bounds = np.where(index["is_sane"].to_numpy()[:, None], index.select(BOUNDS).to_numpy(), np.nan)
    a, b = near_boxes(bounds, _margin(index, country), np.flatnonzero(is_wanted))
    lod = index["lod"].to_numpy()
    return a[lod[a] == lod[b]], b[lod[a] == lod[b]]


def bases_of(index: pl.DataFrame, country: Country, pairs: Pairs) -> pl.Series:
    def hashed(*columns: str | pl.Expr) -> np.ndarray:
        texts = index.select(pl.concat_str(columns, separator="\n").cast(pl.Binary)).to_series()
        return np.frombuffer(b"".join([hashlib.md5(text).digest()[:8] for text in texts]), "<i8")

    recipe = pl.lit(f"{RECIPE} {country.srid} {fingerprint(datum_grids())[:8]}")
    bases = hashed(recipe, "object_id", "digest", "dataset_id", "source_file").copy()
    np.add.at(bases, pairs[0], hashed("object_id", "digest")[pairs[1]])
    return pl.Series(bases)
