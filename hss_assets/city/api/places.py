"""Finding measured buildings by a box in degrees, or by their ids."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import shapely

from hss_assets.city.countries import load_country
from hss_assets.city.database import DATA_FILE
from hss_assets.city.features.rows import KEY, scan
from hss_assets.city.features.schema import features_table
from hss_assets.city.placing import MARGIN_EAST_DEGREES, MARGIN_NORTH_DEGREES, system, transformer
from hss_assets.city.requests import Box
from hss_assets.settings import Settings

_FOUND = [*KEY, DATA_FILE]
_LEAST_METRES_PER_DEGREE = 110_000


def native_box(area: Box, srid: int) -> Box | None:
    """In a country's system; None if it lies abroad, where that system's coordinates mean nothing."""
    use = system(srid).area_of_use
    if use and use.west < use.east:
        west, south = (
            max(area.xmin, use.west - MARGIN_EAST_DEGREES),
            max(area.ymin, use.south - MARGIN_NORTH_DEGREES),
        )
        east, north = (
            min(area.xmax, use.east + MARGIN_EAST_DEGREES),
            min(area.ymax, use.north + MARGIN_NORTH_DEGREES),
        )
        if west >= east or south >= north:
            return None
        area = replace(area, xmin=west, ymin=south, xmax=east, ymax=north)
    return area.in_system(srid)


def buildings_in(settings: Settings, country: str, area: Box) -> pl.DataFrame:
    """Those whose footprint meets the box, in the order of their ids."""
    srid = load_country(settings, country).srid
    reach = pl.col("xmax") - pl.col("xmin") + pl.col("ymax") - pl.col("ymin")
    if not system(srid).is_geographic:
        reach = reach / _LEAST_METRES_PER_DEGREE / pl.col("latitude").radians().cos()

    def within(margin: pl.Expr) -> pl.Expr:
        across = pl.col("longitude").is_between(area.xmin - margin, area.xmax + margin)
        return across & pl.col("latitude").is_between(area.ymin - margin, area.ymax + margin)

    footprint = pl.col("building_footprint_geom")
    near = (
        _shown(settings, country)
        .filter(within(reach), footprint.is_not_null())
        .select(*_FOUND, at_edge=pl.when(~within(-reach)).then(footprint))
        .collect()
    )
    meets = near["at_edge"].is_null().to_numpy(writable=True)
    if not meets.all():
        footprints = in_degrees(shapely.from_wkb(near["at_edge"].drop_nulls().to_numpy()), srid)
        meets[~meets] = shapely.intersects(footprints, shapely.box(*area.bounds))
    return _once(near.filter(meets))


def buildings_named(settings: Settings, country: str, ids: Sequence[str]) -> pl.DataFrame:
    return _once(_shown(settings, country).filter(pl.col("object_id").is_in(ids)).select(_FOUND).collect())


def details(found: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """More columns of found buildings, from just the files that hold them. In the order of their ids."""
    rows = pl.scan_parquet(found[DATA_FILE].unique().to_list(), glob=False, hive_partitioning=False)
    named = rows.filter(pl.col("object_id").is_in(found["object_id"].implode())).select(*KEY, *columns)
    return named.collect().join(found, KEY, "semi").sort("object_id")


def in_degrees(shapes: np.ndarray, srid: int) -> np.ndarray:
    """Heights stay as they are."""

    def convert(points: np.ndarray) -> np.ndarray:
        return np.column_stack([*transformer(srid, 4326).transform(*points.T[:2]), *points.T[2:]]).round(7)

    return shapely.transform(shapes, convert, include_z=None)


def _shown(settings: Settings, country: str) -> pl.LazyFrame:
    return scan(features_table(settings, country)).filter("is_shown")


def _once(found: pl.DataFrame) -> pl.DataFrame:
    """A building that is there at two LoDs is given by the lower."""
    return (
        found.select(_FOUND).sort("object_id", "lod").unique("object_id", keep="first", maintain_order=True)
    )
