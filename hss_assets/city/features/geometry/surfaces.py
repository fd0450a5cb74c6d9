"""The exposed pieces of faces, as stored surface rows."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hss_assets.city.features import schema
from hss_assets.city.features.geometry.exposed_pieces import NOBODY, Pieces
from hss_assets.city.features.geometry.shells import ROOF, TYPES, Planes, Shells, closed, flattened
from hss_assets.city.readers.faces import Polygons
from hss_assets.tiles.arrays import starts_of

NEAR_FLAT = 0.985
_POLYGON_Z = 1003


def cents(values: np.ndarray) -> np.ndarray:
    """To two decimals, halves upward as SQL rounds them."""
    return np.floor(values * 100 + 0.500001) / 100


def surface_rows(
    buildings: pa.Table,
    shells: Shells,
    planes: Planes,
    pieces: Pieces,
    signs: np.ndarray,
    areas: np.ndarray,
    is_valid: np.ndarray,
    scale: np.ndarray,
) -> pa.StructArray:
    """`signs` and `is_valid` are for each face; `areas` for each piece, NaN where unknown."""
    face = pieces.face
    kind, normal = shells.kind[face], planes.normal[face]
    sign = np.where(kind == ROOF, np.where(normal[:, 2] < 0, -1, 1), signs[face])
    east, north, rise = (normal * sign[:, None]).T
    level = np.hypot(east, north)
    slope = np.degrees(np.arctan2(level, np.abs(rise)))
    bearing = np.degrees(np.arctan2(east, north)) % 360
    is_flat = np.abs(rise) > NEAR_FLAT

    polygons = pieces.polygons.turned(sign < 0)
    heights, starts = polygons.points[:, 2], polygons.face_starts[:-1]
    faces, face_counts = flattened(buildings["faces"])
    stored = starts_of(face_counts)[shells.building[face]] + shells.position[face]
    is_shared = pieces.neighbour != NOBODY
    columns = {
        "face": shells.position[face],
        "piece": np.arange(len(face)) - np.searchsorted(face, face),
        "surface_object_id": faces.field("surface_id").take(stored),
        "surface_type": pa.array(TYPES).take(kind),
        "surface_area": areas,
        "tilt": np.where(is_flat, 90, cents(90 - slope)),
        "azimuth": np.where(is_flat, -1, cents(bearing) % 360),
        "slope": slope.round(6),
        "aspect": np.where(slope.round(6) > 0, bearing.round(6) % 360, np.nan),
        "height": cents(np.maximum.reduceat(heights, starts) - np.minimum.reduceat(heights, starts)),
        "horizontal_extent": np.where(is_flat, np.nan, cents(pieces.extents[:, 0])),
        "slope_extent": np.where(is_flat, np.nan, cents(pieces.extents[:, 1])),
        "area_below_precision": areas == 0,
        "is_valid": is_valid[face],
        "is_planar": planes.is_planar[face],
        "is_party_wall": is_shared,
        "neighbour_object_id": buildings["object_id"]
        .combine_chunks()
        .take(pa.array(pieces.neighbour, mask=~is_shared)),
        "geom": _wkb(Polygons(polygons.points / scale, polygons.ring_sizes, polygons.ring_counts)),
    }
    return as_struct(columns, schema.SURFACE)


def as_column(values: np.ndarray | pa.Array, kind: pa.DataType) -> pa.Array:
    """NaN becomes null."""
    if isinstance(values, np.ndarray):
        values = pa.array(values, mask=np.isnan(values) if values.dtype.kind == "f" else None)
    return values.cast(kind)


def as_struct(columns: dict[str, np.ndarray | pa.Array], kind: pa.StructType) -> pa.StructArray:
    return pa.StructArray.from_arrays([as_column(columns[f.name], f.type) for f in kind], fields=list(kind))


def as_lists(values: pa.Array, owner: np.ndarray, count: int) -> pa.ListArray:
    """`owner` is ascending."""
    return pa.ListArray.from_arrays(starts_of(np.bincount(owner, minlength=count)).astype(np.int32), values)


def _wkb(polygons: Polygons) -> pa.Array:
    """Written as one array, because GEOS would take longer over it than all the measuring takes."""
    sizes, count = polygons.ring_sizes + 1, len(polygons.ring_counts)
    words = starts_of(1 + 6 * sizes)
    rings = np.empty(words[-1], "<u4")
    is_number = np.ones(len(rings), bool)
    is_number[words[:-1]] = False
    rings[is_number] = closed(polygons).astype("<f8", copy=False).view("<u4").ravel()
    rings[words[:-1]] = sizes
    heads = np.zeros(count, [("order", "u1"), ("type", "<u4"), ("rings", "<u4")])
    heads["order"], heads["type"], heads["rings"] = 1, _POLYGON_Z, polygons.ring_counts

    def binary(offsets: np.ndarray, data: np.ndarray) -> pa.Array:
        buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(data.view("u1"))]
        return pa.Array.from_buffers(pa.binary(), count, buffers)

    return pc.binary_join_element_wise(
        binary(np.arange(count + 1) * heads.itemsize, heads),
        binary(4 * words[polygons.face_offsets], rings),
        b"",
    )
