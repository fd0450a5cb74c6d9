"""GeoPackage geometries, and the features that stand in a spatial relation to a shape."""

import sqlite3
from collections.abc import Callable, Sequence

import numpy as np
import shapely

from hss_assets.publish.layers import Geometry, Layer
from hss_assets.publish.wfs import systems
from hss_assets.publish.wfs.filter_parsing import Shape
from hss_assets.publish.wfs.protocol import invalid
from hss_assets.storage.tables.quoting import sql_name

BATCH_ROWS = 4000

_ENVELOPE_BYTES = (0, 32, 48, 48, 64, 0, 0, 0)
_LAST_LINEAR_WKB_TYPE = 7
_EDGE_PIECES = 64
_MARGIN_M = 100_000
_WIDEST_LOCAL_LAYER_M = 3_000_000

Relation = Callable[[np.ndarray, shapely.Geometry], np.ndarray]


def decode(blobs: Sequence[bytes | None]) -> np.ndarray:
    """None stands for a missing, empty, damaged or curved geometry."""
    wkb = np.array([_wkb(blob) for blob in blobs], dtype=object)
    try:
        shapes = shapely.from_wkb(wkb, on_invalid="ignore")
    except NotImplementedError:
        # A collection holds a curve.
        return np.concatenate([decode([blob]) for blob in blobs]) if len(blobs) > 1 else np.array([None])
    shapes[shapely.is_empty(shapes)] = None
    return shapes


def in_layer_system(shape: Shape, geometry: Geometry, srs_name: str | None) -> shapely.Geometry:
    """A filter's shape in the layer's coordinates. If it names no system, `srs_name` or the default holds."""
    system = systems.default_system(geometry)
    if system is None or geometry.crs is None:
        return shape.geometry
    if name := shape.srs_name or srs_name:
        system = systems.named(name, "filter")
    outline = shape.geometry
    if system.north_first:
        outline = shapely.transform(outline, lambda points: points[:, ::-1])
    if system.crs == geometry.crs:
        return outline
    outline = _near_layer(outline, system.crs, geometry)
    if outline.is_empty:
        return outline
    if outline.length:
        # Straight edges bend in another system.
        outline = shapely.segmentize(outline, outline.length / _EDGE_PIECES)
    moved = systems.reprojected(np.array([outline]), system.crs, geometry.crs)[0]
    if moved is None:
        raise invalid("filter", "The shape lies outside its coordinate system. Check the axis order.")
    return moved


def related_rows(
    connection: sqlite3.Connection,
    layer: Layer,
    geometry: Geometry,
    relation: Relation,
    shape: shapely.Geometry,
    reach: float = 0,
) -> list[int]:
    """The rows in a relation that only features within `reach` of the shape can be in."""
    if shape.is_empty:
        return []
    shapely.prepare(shape)
    row_id = f"f.{sql_name(layer.row_id)}"
    select = f"SELECT {row_id}, f.{sql_name(geometry.source)} FROM {sql_name(layer.table)} AS f"
    rows: list[int] = []
    if geometry.rtree:
        west, south, east, north = shape.bounds
        area = {"w": west - reach, "s": south - reach, "e": east + reach, "n": north + reach}
        index = f"SELECT id FROM {sql_name(geometry.rtree)} WHERE "
        near = "maxx >= :w AND minx <= :e AND maxy >= :s AND miny <= :n"
        if relation is shapely.intersects and shape.equals(shape.envelope):
            # What lies wholly inside a box need not be decoded.
            inside = "minx >= :w AND maxx <= :e AND miny >= :s AND maxy <= :n"
            rows = [row for (row,) in connection.execute(index + inside, area)]
            near += f" AND NOT ({inside})"
        cursor = connection.execute(f"{select} WHERE {row_id} IN ({index}{near})", area)
    else:
        cursor = connection.execute(select)
    while batch := cursor.fetchmany(BATCH_ROWS):
        ids, blobs = zip(*batch, strict=True)
        rows += np.array(ids)[relation(decode(blobs), shape)].tolist()
    return rows


def _wkb(blob: bytes | None) -> bytes | None:
    if not isinstance(blob, bytes) or len(blob) < 8 or not blob.startswith(b"GP"):
        return None
    wkb = blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :]
    code = int.from_bytes(wkb[1:5], "little" if wkb[:1] == b"\1" else "big")
    return wkb if (code & 0xFFFF) % 1000 <= _LAST_LINEAR_WKB_TYPE else None


def _near_layer(outline: shapely.Geometry, crs: str, geometry: Geometry) -> shapely.Geometry:
    """Cut a shape to the layer's surroundings: a box around the world has no place in a local projection."""
    unit_m = systems.metres_per_unit(geometry.crs or "")
    if not (unit_m and geometry.bounds and geometry.crs):
        return outline
    west, south, east, north = geometry.bounds
    if max(east - west, north - south) * unit_m > _WIDEST_LOCAL_LAYER_M:
        return outline
    margin = _MARGIN_M / unit_m
    around = systems.reprojected_bounds(
        (west - margin, south - margin, east + margin, north + margin), geometry.crs, crs
    )
    if around is None or around[0] > around[2]:
        return outline
    return outline.intersection(shapely.box(*around))
