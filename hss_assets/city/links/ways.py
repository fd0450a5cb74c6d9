"""PyLovo's buildings near ours, from PostGIS or a GeoPackage."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import CRS

from hss_assets.city.links.stages import Pylovo
from hss_assets.errors import InputError, OutageError
from hss_assets.storage.postgres import Address

TABLES = ("res", "oth")
USUAL_SRID = 3035

Bounds = tuple[float, float, float, float]


@dataclass(frozen=True)
class Ways:
    """One of PyLovo's tables."""

    name: str
    crs: CRS
    within: Callable[[Bounds], list[tuple[Any, Any]]]
    """The id and WKB of each way whose envelope meets a box."""

    def read(self, bounds: Bounds) -> tuple[np.ndarray, np.ndarray]:
        rows = [(_text(name), bytes(wkb)) for name, wkb in self.within(bounds) if wkb and _text(name)]
        names, wkb = np.array(rows, object).reshape(-1, 2).T
        return names, shapely.force_2d(shapely.from_wkb(wkb, on_invalid="fix"))


@contextmanager
def open_ways(pylovo: Pylovo) -> Iterator[list[Ways]]:
    """`res`, then `oth`."""
    if isinstance(pylovo.place, Address):
        with pylovo.place.connect() as connection:
            connection.set_session(isolation_level="REPEATABLE READ", readonly=True)
            yield [_from_postgis(connection.cursor(), pylovo, name) for name in TABLES]
        return
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        yield [_from_geopackage(pylovo.place, name) for name in TABLES]
    except (DataSourceError, DataLayerError) as error:
        raise InputError(f"{pylovo} is not a readable GeoPackage: {error}") from error


def _from_postgis(cursor: Any, pylovo: Pylovo, name: str) -> Ways:
    from psycopg2.sql import SQL, Identifier, Literal

    table = Identifier(pylovo.schema, name)
    cursor.execute("SELECT to_regclass(%s)", [table.as_string(cursor)])
    if cursor.fetchone()[0] is None:
        raise OutageError(f"{pylovo} has no table {name}. Check the schema, or load PyLovo's buildings.")
    cursor.execute(SQL("SELECT ST_SRID(geom) FROM {} WHERE geom IS NOT NULL LIMIT 1").format(table))
    (srid,) = cursor.fetchone() or (0,)
    query = SQL("SELECT osm_id::text, ST_AsBinary(geom) FROM {} WHERE geom && ST_MakeEnvelope({})")

    def within(bounds: Bounds) -> list[tuple[Any, Any]]:
        cursor.execute(query.format(table, SQL(", ").join(map(Literal, (*bounds, srid)))))
        return cursor.fetchall()

    return Ways(name, CRS.from_epsg(srid or USUAL_SRID), within)


def _from_geopackage(file: Path, name: str) -> Ways:
    import pyogrio

    layers = {layer.lower(): layer for layer, kind in pyogrio.list_layers(file) if kind}
    if name not in layers:
        raise InputError(f"{file} has no layer {name} with a geometry. PyLovo's are {' and '.join(TABLES)}.")
    about = pyogrio.read_info(file, layer=layers[name])
    column = next((field for field in about["fields"] if field.lower() == "osm_id"), None)
    if column is None and about["fid_column"].lower() != "osm_id":
        raise InputError(f"The layer {layers[name]} of {file} has no column osm_id.")

    def within(bounds: Bounds) -> list[tuple[Any, Any]]:
        _, fids, shapes, fields = pyogrio.raw.read(
            file, layer=layers[name], columns=[column] if column else [], bbox=bounds, return_fids=True
        )
        return list(zip((fields[0] if column else fids).tolist(), shapes, strict=True))

    crs = CRS.from_user_input(about["crs"] or USUAL_SRID)
    is_placed = (crs.is_projected or crs.is_geographic) and "undefined" not in crs.name.lower()
    return Ways(name, crs if is_placed else CRS.from_epsg(USUAL_SRID), within)


def _text(name: Any) -> str:
    """A column of whole numbers with a gap in it is read as floats."""
    if isinstance(name, float):
        return f"{name:.0f}" if name == name else ""
    return "" if name is None else str(name)
