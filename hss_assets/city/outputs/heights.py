"""Where each building's heights count from. Its CRS may say so, and its ground can give it away."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from hss_assets.city.countries import Country
from hss_assets.city.crs_names import height_datum
from hss_assets.city.features.shells import scale_at
from hss_assets.geo.heights import geoid_heights_m

WIENER_NULL_M = 156.68
_EAST, _NORTH, _GROUND = pl.col("longitude"), pl.col("latitude"), pl.col("ground_m")
_VIENNA = _EAST.is_between(16.18, 16.58) & _NORTH.is_between(48.11, 48.33)
_VIENNAS_HILLS = 16.31 + 1.3 * (_NORTH - 48.22).clip(0) > _EAST
"""Only there is land so high that a height from Wiener Null could pass for one above sea level."""
_VIENNAS_LAND_M = 151, 544
_LOWEST_LAND_M = {"AT": 114, "CH": 193, "CZ": 115, "HU": 76, "LI": 430, "LU": 129, "RS": 28, "SK": 94}
_LOWEST_POLDER_M = -7
_CELLAR_M = 10
_TELLING_COUNT = 10
_TELLING_SHARE = 0.1


@dataclass(frozen=True)
class Heights:
    lifts_m: pl.Series
    """What makes each building's heights count from sea level. Null where nothing tells."""
    offsets_m: dict[str, float | None]
    """By `dataset_id`, without the geoid."""
    doubts: list[str]


def find_heights(
    buildings: pl.DataFrame,
    country: Country,
    given: Mapping[str, tuple[float | None, int | None]],
    grid: Path | None,
) -> Heights:
    """`given` has the settings `height_offset` and `crs` of each dataset."""
    sources = buildings.select("dataset_id", "source_crs").unique().rows()
    datums = [(name, crs, height_datum(crs, given.get(name, (None, None))[1])) for name, crs in sources]
    rows = buildings.select(
        "dataset_id",
        "source_crs",
        "source_file",
        _EAST,
        _NORTH,
        ground_m=pl.when("is_sane").then(pl.col("zmin") * scale_at(country.srid, 0)[2]),
    ).join(
        pl.DataFrame(datums, dict.fromkeys(("dataset_id", "source_crs", "datum"), pl.String), orient="row"),
        ["dataset_id", "source_crs"],
        "left",
        nulls_equal=True,
        maintain_order="left",
    )
    set_by_hand = {name: offset for name, (offset, _) in given.items() if offset is not None}
    by_hand = pl.col("dataset_id").replace_strict(set_by_hand, default=None, return_dtype=pl.Float64)
    rows = rows.with_columns(offset_m=pl.coalesce(by_hand, _evident_offset(country)))

    unknown = rows.filter(pl.col("offset_m").is_null(), _GROUND.is_not_null())
    doubts = [
        f"{count:,} buildings of {name} stand at about {ground_m:.0f} m, which may count from a local zero, "
        "so they have no `ground_height` and are not drawn. Set "
        f"`city.datasets.{name}.height_offset` to the metres from sea level up to that zero, or to 0."
        for name, count, ground_m in unknown.group_by("dataset_id")
        .agg(pl.len(), _GROUND.median())
        .sort("dataset_id")
        .iter_rows()
    ]
    lifts = rows["offset_m"]
    ellipsoidal = (rows["datum"] == "ellipsoid").arg_true()
    if grid and len(ellipsoidal):
        places = rows[ellipsoidal].select(_EAST, _NORTH).to_numpy().T
        lifts = lifts.clone().scatter(ellipsoidal, lifts[ellipsoidal] - geoid_heights_m(grid, *places))
    offsets = rows.group_by("dataset_id").agg(pl.max("offset_m")).sort("dataset_id")
    return Heights(lifts.fill_nan(None), dict(offsets.iter_rows()), doubts)


def _evident_offset(country: Country) -> pl.Expr:
    """A file that looks wrong is doubted alone, and so is a whole dataset of files too small to tell."""

    def share(marked: pl.Expr) -> pl.Expr:
        return pl.when(_GROUND.is_not_null()).then(marked).mean().over("dataset_id")

    def in_file_or_dataset(found: pl.Expr) -> pl.Expr:
        return found.over("source_file") | found.over("dataset_id")

    datum, (lowest, highest) = pl.col("datum"), _VIENNAS_LAND_M
    is_levelled = in_file_or_dataset(((_GROUND == 0).mean() > 0.9) & (_GROUND.count() >= _TELLING_COUNT))
    floor_m = _LOWEST_LAND_M.get(country.iso or "", _LOWEST_POLDER_M) - _CELLAR_M
    is_sunk = _GROUND.median().over("source_file") < floor_m
    is_viennese = share(_VIENNA & (lowest - _CELLAR_M > _GROUND)) > _TELLING_SHARE
    fits_both = _VIENNA & _VIENNAS_HILLS & (highest - WIENER_NULL_M >= _GROUND)
    return (
        pl.when(datum == "ellipsoid")
        .then(0.0)
        .when(is_levelled)
        .then(None)
        .when((datum == "vienna") | is_viennese)
        .then(WIENER_NULL_M)
        .when(is_sunk | (datum.is_null() & (share(fits_both) > 1 - _TELLING_SHARE)))
        .then(None)
        .otherwise(0.0)
    )
