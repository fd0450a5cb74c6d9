"""Finds buildings and elements in the other flows' views, by id or by position."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

LonLat = tuple[float, float]


@dataclass(frozen=True)
class Target:
    target_id: str
    country: str | None = None
    group_name: str | None = None
    feature_id: int | None = None


def find_buildings(connection: "DuckDBPyConnection", ids: Collection[str]) -> dict[str, list[Target]]:
    """A city model's building of that id; failing that, the group of that name."""
    groups = (
        "SELECT DISTINCT group_name, NULL, group_name FROM elements WHERE group_name IN (SELECT unnest(?))"
    )
    city = "SELECT DISTINCT object_id, country FROM buildings WHERE object_id IN (SELECT unnest(?))"
    return _find(connection, groups, ids) | _find(connection, city, ids)


def find_elements(connection: "DuckDBPyConnection", ids: Collection[str]) -> dict[str, list[Target]]:
    """A GlobalId has several where a model is in several groups."""
    query = (
        "SELECT global_id, NULL, group_name, feature_id FROM elements WHERE global_id IN (SELECT unnest(?))"
    )
    return _find(connection, query, ids)


def buildings_at(connection: "DuckDBPyConnection", places: Sequence[LonLat]) -> dict[LonLat, Target]:
    """The building that each place is in. Where footprints overlap, it is the smallest."""
    if not places:
        return {}
    import pyarrow as pa
    import shapely
    from pyproj import Transformer

    longitudes, latitudes = zip(*places, strict=True)
    found = []
    for (srid,) in connection.sql("SELECT DISTINCT srid FROM buildings").fetchall():
        x, y = Transformer.from_crs(4326, srid, always_xy=True).transform(longitudes, latitudes)
        connection.register("_places", pa.table({"place": range(len(places)), "x": x, "y": y}))
        candidates = connection.execute(
            "SELECT place, x, y, object_id, country, ST_AsWKB(footprint) FROM buildings JOIN _places "
            "ON x BETWEEN xmin AND xmax AND y BETWEEN ymin AND ymax WHERE srid = ? AND footprint IS NOT NULL",
            [srid],
        ).fetchall()
        for place, east, north, object_id, country, wkb in candidates:
            footprint = shapely.from_wkb(wkb)
            if shapely.intersects_xy(footprint, east, north):
                found.append((footprint.area, object_id, country, places[place]))
    return {place: Target(object_id, country) for _, object_id, country, place in sorted(found, reverse=True)}


def _find(connection: "DuckDBPyConnection", query: str, ids: Collection[str]) -> dict[str, list[Target]]:
    found = defaultdict(list)
    for row in connection.execute(f"{query} ORDER BY ALL", [list(ids)]).fetchall() if ids else ():
        found[row[0]].append(Target(*row))
    return dict(found)
