"""Where each building's heights count from. Its CRS may say so, and its ground can give it away."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import shapely

from hss_assets.city.countries import Country
from hss_assets.city.features.geometry.shells import scale_at
from hss_assets.geo.crs_names import height_datum
from hss_assets.geo.heights import geoid_heights_m
from hss_assets.geo.terrain.local_zeros import LOCAL_ZEROS
from hss_assets.geo.terrain.lowland import LOWEST_IN_COUNTRY_M, deepest_ground_m, lowland_m

_EAST, _NORTH, _GROUND = pl.col("longitude"), pl.col("latitude"), pl.col("ground_m")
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
    rows = _with_land(rows, country).with_columns(offset_m=pl.coalesce(by_hand, _evident_offset()))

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


def _with_land(rows: pl.DataFrame, country: Country) -> pl.DataFrame:
    """With the deepest ground that each place can have, and whether it lies where a local zero is used."""
    places = rows.select(_EAST, _NORTH).to_numpy().T
    lowest_m = LOWEST_IN_COUNTRY_M.get(country.iso or "", -np.inf) - _CELLAR_M
    inside = {
        f"{name} {kind}": shapely.contains_xy(shapely.Polygon(outline), *places)
        for name, zero in LOCAL_ZEROS.items()
        for kind, outline in (("area", zero.area), ("hills", zero.hills))
    }
    return rows.with_columns(deepest_m=np.fmax(deepest_ground_m(lowland_m(*places)), lowest_m), **inside)


def _evident_offset() -> pl.Expr:
    """A file that looks wrong is doubted alone, and so is a whole dataset of files too small to tell."""

    def share(marked: pl.Expr) -> pl.Expr:
        return pl.when(_GROUND.is_not_null()).then(marked).mean().over("dataset_id")

    datum, is_flat = pl.col("datum"), ((_GROUND == 0).mean() > 0.9) & (_GROUND.count() >= _TELLING_COUNT)
    is_levelled = is_flat.over("source_file") | is_flat.over("dataset_id")
    deepest = pl.col("deepest_m")
    is_under = deepest > _GROUND
    # One building under sea level may be a station in a tunnel.
    is_doubtful = (is_under.mean().over("source_file") > 0.5) | (is_under & (deepest > 0))
    offsets = []
    for name, zero in LOCAL_ZEROS.items():
        low, high = zero.land_m
        is_evident = share(pl.col(f"{name} area") & (low - _CELLAR_M > _GROUND)) > _TELLING_SHARE
        offsets.append(pl.when((datum == name) | is_evident).then(zero.offset_m))
        fits_both = pl.col(f"{name} hills") & (high - zero.offset_m >= _GROUND)
        is_doubtful |= datum.is_null() & (share(fits_both) > 1 - _TELLING_SHARE)
    return (
        pl.when(datum == "ellipsoid")
        .then(0.0)
        .when(is_levelled)
        .then(None)
        .otherwise(pl.coalesce(*offsets, pl.when(~is_doubtful.fill_null(False)).then(0.0)))
    )
