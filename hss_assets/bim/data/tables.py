"""What one file says of its objects, before the files of a group are joined.

Lengths are in metres and model coordinates. `*_row` is a row of the table of that name, or -1.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pyarrow as pa

MEASURES = ("length_m", "area_m2", "volume_m3")
SOURCES = ("length_source", "area_source", "volume_source")


def _texts(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, pa.string())


def _rows(*tables: str) -> dict[str, pa.DataType]:
    return {f"{table}_row": pa.int32() for table in tables}


def _numbers(*names: str) -> dict[str, pa.DataType]:
    return dict.fromkeys(names, pa.float64())


# Where in or near a room an object must be to belong to it.
NOWHERE, INSIDE, MOUNTED = range(3)
# The predefined types of the spaces that are no rooms.
GROSS_AREA, OUTDOORS = "GFA", "EXTERNAL"

OBJECTS = pa.schema(
    _texts("global_id", "class", "name", "type_name", "storey")
    | _rows("element", "parent", "building", "storey", "space")
    | _numbers(*MEASURES)
    | _texts(*SOURCES)
    | {"reach": pa.int8()}
    | _numbers("x", "y", "z")  # of an object that has a position and no shape
)
BUILDINGS = pa.schema(_texts("global_id", "name"))
STOREYS = pa.schema(
    _texts("global_id", "name") | _rows("building") | _numbers("elevation_m", "z", "area_m2", "volume_m3")
)
SPACES = pa.schema(
    _texts("global_id", "name", "long_name", "predefined_type")
    | _rows("parent", "building", "storey")
    | _numbers(*MEASURES[1:])
    | _texts(*SOURCES[1:])
    | _numbers("low_z", "high_z")
    # `faces` holds its floors and ceilings, as nine coordinates for each triangle.
    | {"footprint": pa.binary(), "faces": pa.list_(pa.float64())}
)
MATERIALS = pa.schema(_rows("object") | _texts("material") | _numbers("volume_m3"))
SYSTEM_MEMBERS = pa.schema(_texts("system_id", "system", "system_class", "description", "global_id"))
CONNECTIONS = pa.schema(_texts("from_id", "to_id", "from_port_id", "to_port_id"))
OBJECT_PROPERTIES = pa.schema(_texts("global_id", "pset", "name", "value", "unit"))


@dataclass(frozen=True)
class ModelData:
    objects: pa.Table
    buildings: pa.Table
    storeys: pa.Table
    spaces: pa.Table
    materials: pa.Table
    system_members: pa.Table
    connections: pa.Table
    properties: pa.Table
    """Of what has no row among the model's elements."""


TABLES = tuple(field.name for field in fields(ModelData))


def table_of(rows: Iterable[Sequence[Any]], schema: pa.Schema) -> pa.Table:
    """NaN becomes null."""
    columns = list(zip(*rows, strict=True)) or [()] * len(schema)
    arrays = [pa.array(own, field.type, from_pandas=True) for own, field in zip(columns, schema, strict=True)]
    return pa.table(arrays, schema=schema)


def data_of_elements(elements: pa.Table) -> ModelData:
    """For a format that has parts and nothing more."""
    count = len(elements)
    known = {
        **{name: elements[name] for name in elements.column_names},
        **{name: np.full(count, -1, np.int32) for name in OBJECTS.names if name.endswith("_row")},
        "element_row": np.arange(count, dtype=np.int32),
        "reach": np.full(count, INSIDE, np.int8),
    }
    objects = pa.table([known.get(one.name, pa.nulls(count, one.type)) for one in OBJECTS], schema=OBJECTS)
    others = (BUILDINGS, STOREYS, SPACES, MATERIALS, SYSTEM_MEMBERS, CONNECTIONS, OBJECT_PROPERTIES)
    return ModelData(objects, *(table_of((), schema) for schema in others))


def pick(values: np.ndarray, rows: np.ndarray, missing: Any = -1) -> np.ndarray:
    """`values[rows]`, with `missing` for the row -1."""
    return np.concatenate([values, np.full((1, *values.shape[1:]), missing, values.dtype)])[rows]


def take(values: pa.Array | pa.ChunkedArray, rows: np.ndarray) -> pa.Array | pa.ChunkedArray:
    """`values[rows]`, with null for the row -1."""
    return values.take(pa.array(rows, pa.int64(), mask=rows < 0))
