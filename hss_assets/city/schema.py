"""A building as it is stored: one row, with its parts and faces nested."""

from pathlib import Path

import pyarrow as pa

from hss_assets.city.datasets import attribution
from hss_assets.storage.tables.delta import Table

FORMAT_VERSION = 1

PART = pa.struct(
    [("id", pa.string()), ("type", pa.string()), ("parent", pa.int32()), ("attributes", pa.string())]
)
"""The first part is the Building itself; its attributes are the row's. `parent` counts in the same list."""

FACE = pa.struct(
    [
        ("part", pa.int32()),
        ("type", pa.string()),
        ("is_inferred", pa.bool_()),
        ("in_solid", pa.bool_()),
        ("surface", pa.int32()),
        ("host", pa.int32()),
        ("surface_id", pa.string()),
        ("attributes", pa.string()),
        ("rings", pa.list_(pa.list_(pa.float64()))),
    ]
)
"""One polygon. The faces of one semantic surface share a `surface` number, which is an opening's `host`.

`rings` holds the outer ring and then the holes, each as x y z x y z without the closing point.
"""

BOUNDS = ("xmin", "ymin", "xmax", "ymax")

PARSED = pa.schema(
    [
        ("object_id", pa.string()),
        ("digest", pa.string()),
        ("geometry_lod", pa.string()),
        *[(name, pa.float64()) for name in (*BOUNDS, "zmin", "zmax")],
        ("footprint", pa.binary()),
        ("attributes", pa.string()),
        ("addresses", pa.string()),
        ("issues", pa.list_(pa.string())),
        ("parts", pa.list_(PART)),
        ("faces", pa.list_(FACE)),
    ]
)
"""What a file alone decides. `digest` changes whenever anything else in the row does."""

ORIGIN = pa.schema(
    [
        ("country", pa.string()),
        ("lod", pa.int32()),
        ("srid", pa.int32()),
        ("dataset_id", pa.string()),
        ("source_file", pa.string()),
        ("source_crs", pa.string()),
        ("source_version", pa.string()),
        ("source_scope", pa.string()),
    ]
)
"""Equal for all rows of a file. `source_scope` is null for a whole file, else the boxes asked for so far."""

STANDING = pa.schema([("is_current", pa.bool_()), ("has_yielded", pa.bool_())])
"""Every file's copy of a building is kept, and one is current. One has yielded if its file was gone."""

STORED = pa.schema([*PARSED, *ORIGIN, *STANDING])

CREDITS = pa.schema(
    [
        ("country", pa.string()),
        *[(key, pa.string()) for key in attribution.KEYS],
        ("source_path", pa.string()),
        ("inserted_at", pa.timestamp("us", "UTC")),
        ("updated_at", pa.timestamp("us", "UTC")),
    ]
)


def buildings_at(database: Path) -> Table:
    return Table(database / "buildings", STORED, format_version=FORMAT_VERSION)


def neighbours_at(database: Path) -> Table:
    return Table(database / "neighbours", STORED, format_version=FORMAT_VERSION)


def credits_at(database: Path) -> Table:
    return Table(database / "credits", CREDITS, format_version=FORMAT_VERSION)
