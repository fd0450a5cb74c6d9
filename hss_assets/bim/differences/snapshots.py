"""What is kept of each model to compare it with others: a row for each element, room, storey and system.

A shape is known by its box and the moments of its surface, which do not depend on how it was triangulated.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from hss_assets.bim.data.tables import pick, take
from hss_assets.bim.federation.placed import PlacedModel
from hss_assets.bim.model_cache import CachedModel
from hss_assets.tiles.meshes import Meshes

ELEMENT, ROOM, OTHER = range(3)
"""Storeys and systems are followed for the meters that name them, and are no changes themselves."""

_PROPERTY = ("pset", "name", "value", "unit")
_NUMBERS = 19
SCHEMA = pa.schema(
    dict.fromkeys(("global_id", "class", "name", "type_name", "storey"), pa.string())
    | {"kind": pa.int8(), "element_row": pa.int32(), "footprint": pa.binary()}
    # The lowest corner, the highest, the surface's area, its centroid and its covariance; NaN if unknown.
    | {"shape": pa.list_(pa.float64(), _NUMBERS)}
    | {"properties": pa.list_(pa.struct(dict.fromkeys(_PROPERTY, pa.string())))}
)
_TRIANGLES_AT_ONCE = 1 << 15
_PAIRS = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2))
_SYMMETRIC = [0, 1, 2, 1, 3, 4, 2, 4, 5]


def take_snapshot(model: CachedModel) -> bytes:
    placed = PlacedModel("", model, np.empty(0), None, None, (0.0, 0.0))
    data, elements = placed.data, model.elements()
    rows = placed.rows("element")
    # An element of a file that repeats a GlobalId may have no object.
    unlisted = np.setdiff1d(np.arange(len(elements)), rows)
    moments = _moments(model.meshes(), len(elements))
    boxes = model.boxes_m().transpose(1, 0, 2).reshape(-1, 6)
    own = _nested(model.properties(), model.properties()["element"].to_numpy(), len(elements))
    shapes = np.hstack([placed.boxes.reshape(-1, 6), pick(moments, rows, np.nan)])
    systems = data.system_members.select(["system_id", "system_class", "system"])
    systems = pa.Table.from_pylist(
        list({row["system_id"]: row for row in systems.to_pylist()}.values()), systems.schema
    )
    parts = [
        _rows(data.objects, ELEMENT, shapes, element_row=rows, footprint=take(elements["footprint"], rows)),
        _rows(elements.take(unlisted), ELEMENT, np.hstack([boxes, moments])[unlisted], element_row=unlisted),
        _rooms(data.spaces, data.storeys, placed.outlines),
        _rows(data.storeys, OTHER, None, **{"class": pa.repeat("IfcBuildingStorey", len(data.storeys))}),
        _rows(systems.rename_columns(["global_id", "class", "name"]), OTHER, None),
    ]
    table = pa.concat_tables(parts)
    ids = table["global_id"]
    owners = pc.index_in(data.properties["global_id"], ids.combine_chunks()).fill_null(-1).to_numpy()
    order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
    others = _nested(data.properties.take(order), owners[order], len(table))
    element_rows = table["element_row"].to_numpy()
    chosen = np.where(element_rows >= 0, element_rows, len(own) + np.arange(len(table)))
    table = table.set_column(len(SCHEMA) - 1, "properties", pa.concat_arrays([own, others]).take(chosen))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def read_snapshot(content: bytes) -> pa.Table:
    return pa.ipc.open_stream(content).read_all()


def _rows(source: pa.Table, kind: int, shapes: np.ndarray | None, **more: object) -> pa.Table:
    count = len(source)
    numbers = np.full((count, _NUMBERS), np.nan) if shapes is None else shapes
    known = {
        **dict(zip(source.column_names, source.columns, strict=True)),
        "kind": np.full(count, kind, np.int8),
        "element_row": np.full(count, -1, np.int32),
        "shape": pa.FixedSizeListArray.from_arrays(numbers.ravel(), _NUMBERS),
        **more,
    }
    return pa.table([known.get(one.name, pa.nulls(count, one.type)) for one in SCHEMA], schema=SCHEMA)


def _rooms(spaces: pa.Table, storeys: pa.Table, outlines: np.ndarray) -> pa.Table:
    """A room's shape is its plan and its height."""
    shapes = np.full((len(spaces), _NUMBERS), np.nan)
    west, south, east, north = shapely.bounds(outlines).reshape(-1, 4).T
    low = spaces["low_z"].to_numpy()
    high = np.fmax(low, spaces["high_z"].to_numpy())
    x, y = shapely.bounds(shapely.centroid(outlines)).reshape(-1, 4).T[:2]
    shapes[:, :10] = np.column_stack(
        [west, south, low, east, north, high, shapely.area(outlines), x, y, (low + high) / 2]
    )
    shapes[:, 10:] = 0
    shapes[np.isnan(shapes).any(axis=1)] = np.nan
    storey = take(storeys["name"], spaces["storey_row"].to_numpy())
    return _rows(spaces, ROOM, shapes, storey=storey, **{"class": pa.repeat("IfcSpace", len(spaces))})


def _nested(properties: pa.Table, owners: np.ndarray, count: int) -> pa.Array:
    """`owners` ascend."""
    values = pa.StructArray.from_arrays([properties[name].combine_chunks() for name in _PROPERTY], _PROPERTY)
    return pa.ListArray.from_arrays(np.searchsorted(owners, np.arange(count + 1)).astype(np.int32), values)


def _moments(meshes: Meshes, elements: int) -> np.ndarray:
    """Each element's area, centroid and covariance. A shape that many share is measured once."""
    areas, centroids, covariances = _of_shapes(meshes)
    if meshes.part_shapes is not None:
        areas, centroids, covariances = (own[meshes.part_shapes] for own in (areas, centroids, covariances))
    if meshes.part_matrices is not None:
        linear = meshes.part_matrices[:, :3, :3]
        areas = areas * np.abs(np.linalg.det(linear)) ** (2 / 3)
        centroids = np.einsum("nij,nj->ni", linear, centroids) + meshes.part_matrices[:, :3, 3]
        covariances = linear @ covariances @ linear.transpose(0, 2, 1)
    owners = meshes.part_features
    total = np.bincount(owners, areas, elements).astype(float)

    def mean(values: np.ndarray) -> np.ndarray:
        sums = np.column_stack([np.bincount(owners, areas * column, elements) for column in values.T])
        return sums / np.where(total > 0, total, np.nan)[:, None]

    centre = mean(centroids)
    away = centroids - centre[owners]
    spread = mean((covariances + away[:, :, None] * away[:, None, :]).reshape(-1, 9))
    return np.column_stack([np.where(total > 0, total, np.nan), centre, spread])


def _of_shapes(meshes: Meshes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, triangles = meshes.shape_starts, meshes.triangles
    sums, origins = np.zeros((10, len(starts) - 1)), np.zeros((len(starts) - 1, 3))
    filled = np.flatnonzero(np.diff(starts))
    # From a point of its own, or map coordinates would leave no digits for its size.
    origins[filled] = meshes.positions[triangles[starts[filled], 0]]
    shape_of = np.repeat(np.arange(len(origins)), np.diff(starts))
    for first in range(0, len(shape_of), _TRIANGLES_AT_ONCE):
        shapes = shape_of[first : first + _TRIANGLES_AT_ONCE]
        own, origin = triangles[starts[0] + first :][: len(shapes)], origins.take(shapes, axis=0)
        a, b, c = (np.ascontiguousarray((meshes.positions.take(i, axis=0) - origin).T) for i in own.T)
        u, v, total = b - a, c - a, a + b + c
        area = np.sqrt(sum((u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2]) ** 2 for i in range(3))) / 2
        seconds = [(a[i] * a[j] + b[i] * b[j] + c[i] * c[j] + total[i] * total[j]) / 12 for i, j in _PAIRS]
        firsts = np.flatnonzero(np.diff(shapes, prepend=-1))
        terms = np.array([np.ones(len(area)), *(total / 3), *seconds]) * area
        sums[:, shapes[firsts]] += np.add.reduceat(terms, firsts, axis=1)
    means = (sums[1:] / np.where(sums[0] > 0, sums[0], 1)).T
    centroids = means[:, :3]
    covariances = means[:, 3:][:, _SYMMETRIC].reshape(-1, 3, 3) - centroids[:, :, None] * centroids[:, None]
    return sums[0], origins + centroids, covariances
