"""Finding measured buildings by a box in degrees, by their ids, or by their ways."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import shapely

from hss_assets.city.countries import load_country
from hss_assets.city.database.table import DATA_FILE
from hss_assets.city.features.rows import KEY, scan
from hss_assets.city.features.schema import features_table, links_table
from hss_assets.city.links.footprints import LINKED, footprints_of
from hss_assets.city.readers.import_options import Box
from hss_assets.city.readers.reproject import system, transformer
from hss_assets.geo.crs_search import MARGIN_EAST_DEGREES, MARGIN_NORTH_DEGREES
from hss_assets.settings import Settings

_FOUND = [*KEY, DATA_FILE]
_LEAST_METRES_PER_DEGREE = 110_000


@dataclass(frozen=True)
class Found:
    """Buildings, and the tables as they were when those were found, so that a reply is of one moment."""

    index: pl.DataFrame
    """In the order of their ids."""
    features: pl.LazyFrame
    links: pl.LazyFrame

    def __len__(self) -> int:
        return len(self.index)

    def links_of(self, buildings: pl.DataFrame) -> pl.DataFrame:
        """Each one's best first."""
        links = _holding(self.links.filter(_among(buildings)), self.features)
        return links.sort("match_type", -pl.col("match_confidence"), "osm_id")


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


def buildings_in(settings: Settings, country: str, area: Box) -> Found:
    """Those whose footprint meets the box."""
    features, links = _tables(settings, country)
    srid = load_country(settings, country).srid
    reach = pl.col("xmax") - pl.col("xmin") + pl.col("ymax") - pl.col("ymin")
    if not system(srid).is_geographic:
        reach = reach / _LEAST_METRES_PER_DEGREE / pl.col("latitude").radians().cos()

    def within(margin: pl.Expr) -> pl.Expr:
        across = pl.col("longitude").is_between(area.xmin - margin, area.xmax + margin)
        return across & pl.col("latitude").is_between(area.ymin - margin, area.ymax + margin)

    footprint = pl.col("building_footprint_geom")
    near = (
        features.filter(within(reach), footprint.is_not_null())
        .select(*_FOUND, at_edge=pl.when(~within(-reach)).then(footprint))
        .collect()
    )
    meets = near["at_edge"].is_null().to_numpy(writable=True)
    if not meets.all():
        footprints = in_degrees(shapely.from_wkb(near["at_edge"].drop_nulls().to_numpy()), srid)
        meets[~meets] = shapely.intersects(footprints, shapely.box(*area.bounds))
    return Found(_once(near.filter(meets)), features, links)


def buildings_named(settings: Settings, country: str, ids: Sequence[str]) -> Found:
    return _named(*_tables(settings, country), ids)


def buildings_on_ways(settings: Settings, country: str, osm_ids: Sequence[str]) -> Found:
    features, links = _tables(settings, country)
    on_ways = _holding(links.filter(pl.col("osm_id").is_in(osm_ids)), features)
    return _named(features, links, on_ways["object_id"].to_list())


def details(found: pl.DataFrame, columns: Sequence[str]) -> pl.DataFrame:
    """More columns of found buildings, from just the files that hold them. In the order of their ids."""
    rows = pl.scan_parquet(found[DATA_FILE].unique().to_list(), glob=False, hive_partitioning=False)
    named = rows.filter(_among(found)).select(*KEY, *columns)
    return named.collect().join(found, KEY, "semi").sort("object_id")


def in_degrees(shapes: np.ndarray, srid: int) -> np.ndarray:
    """Heights stay as they are."""

    def convert(points: np.ndarray) -> np.ndarray:
        return np.column_stack([*transformer(srid, 4326).transform(*points.T[:2]), *points.T[2:]]).round(7)

    return shapely.transform(shapes, convert, include_z=None)


def _tables(settings: Settings, country: str) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    return scan(features_table(settings, country)).filter("is_shown"), scan(links_table(settings, country))


def _named(features: pl.LazyFrame, links: pl.LazyFrame, ids: Sequence[str]) -> Found:
    named = features.filter(pl.col("object_id").is_in(ids)).select(_FOUND).collect()
    return Found(_once(named), features, links)


def _holding(links: pl.LazyFrame, features: pl.LazyFrame) -> pl.DataFrame:
    """Without the links of footprints that have changed or gone since."""
    rows = links.select(*LINKED, "osm_id", "match_type", "match_confidence").collect()
    return rows.join(footprints_of(features.filter(_among(rows))), LINKED, "semi") if len(rows) else rows


def _among(buildings: pl.DataFrame) -> pl.Expr:
    return pl.col("object_id").is_in(buildings["object_id"].implode())


def _once(found: pl.DataFrame) -> pl.DataFrame:
    """A building that is there at two LoDs is given by the lower."""
    return (
        found.select(_FOUND).sort("object_id", "lod").unique("object_id", keep="first", maintain_order=True)
    )
