"""Writing GeoPackages from Arrow batches, with only one batch in memory at a time."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import pyarrow as pa

from hss_assets.errors import OutageError

GEOMETRY_COLUMN = "geom"
# GDAL 3.6, which Debian 12 and many QGIS installations have, rejects 1.4.
_VERSION = "1.3"
_SYNCHRONOUS = "OGR_SQLITE_SYNCHRONOUS"
# GDAL opens the file anew for each layer, which takes longer than SQLite does over so many rows.
_SMALL_TABLE_ROWS = 2_000
_SQL_TYPES = {pa.string(): "TEXT", pa.int64(): "INTEGER", pa.float64(): "REAL"}

Index = str | tuple[str, ...]
"""A column, or several."""


@dataclass(frozen=True)
class Layer:
    """With a `geometry_type`, the column `geom` holds WKB. An integer column `fid` is the primary key."""

    name: str
    schema: pa.Schema
    rows: Iterable[pa.Table]
    geometry_type: str | None = None  # such as "MultiPolygon" or "MultiPolygon Z"
    crs: str | None = None
    indexed: Sequence[Index] = ()
    description: str = ""


def write_geopackage(path: Path, layers: Sequence[Layer]) -> None:
    """`path` must be new, and end in .gpkg. Layers with a geometry get a spatial index."""
    from pyogrio.errors import DataLayerError, DataSourceError

    try:
        small = []
        for layer in layers:
            rows, is_small = _peek(layer) if path.exists() else (layer.rows, False)
            if is_small:
                small.append(replace(layer, rows=rows))
            else:
                with _unsynchronised():
                    _write_layer(path, replace(layer, rows=rows))
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA journal_mode = OFF")
            database.execute("PRAGMA synchronous = OFF")
            with database:
                for layer in small:
                    _insert_table(database, layer)
            for layer in layers:
                for index in layer.indexed:
                    columns = (index,) if isinstance(index, str) else index
                    name, listed = "_".join((layer.name, *columns)), '", "'.join(columns)
                    database.execute(f'CREATE INDEX "{name}" ON "{layer.name}" ("{listed}")')
    except (DataLayerError, DataSourceError, sqlite3.OperationalError) as error:
        raise OutageError(f"{path} could not be written: {error}. Check the free space.") from error


@contextmanager
def _unsynchronised() -> Iterator[None]:
    """Nothing uses the file before it is whole, so GDAL need not wait for the disk at each of its commits."""
    from pyogrio import get_gdal_config_option, set_gdal_config_options

    before = get_gdal_config_option(_SYNCHRONOUS)
    set_gdal_config_options({_SYNCHRONOUS: False})
    try:
        yield
    finally:
        set_gdal_config_options({_SYNCHRONOUS: before})


def _peek(layer: Layer) -> tuple[Iterable[pa.Table], bool]:
    """Its rows, and whether they make a small table of plain values."""
    if layer.geometry_type or "fid" in layer.schema.names or not set(layer.schema.types) <= _SQL_TYPES.keys():
        return layer.rows, False
    rest, seen, count = iter(layer.rows), [], 0
    for table in rest:
        seen.append(table)
        if (count := count + len(table)) > _SMALL_TABLE_ROWS:
            return chain(seen, rest), False
    return seen, True


def _insert_table(database: sqlite3.Connection, layer: Layer) -> None:
    names = [f'"{name}"' for name in layer.schema.names]
    columns = ", ".join(f'"{column.name}" {_SQL_TYPES[column.type]}' for column in layer.schema)
    database.execute(
        f'CREATE TABLE "{layer.name}" (fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, {columns})'
    )
    database.execute(
        "INSERT INTO gpkg_contents (table_name, data_type, identifier, description, srs_id) "
        "VALUES (?, 'attributes', ?, ?, 0)",
        (layer.name, layer.name, layer.description),
    )
    insert = f'INSERT INTO "{layer.name}" ({", ".join(names)}) VALUES ({", ".join("?" * len(names))})'
    for table in layer.rows:
        values = table.select(layer.schema.names).cast(layer.schema).to_pydict().values()
        database.executemany(insert, zip(*values, strict=True))


def _write_layer(path: Path, layer: Layer) -> None:
    from pyogrio.raw import write_arrow

    faults: list[BaseException] = []

    def batches() -> Iterator[pa.RecordBatch]:
        # GDAL would report a fault in the rows' source as one of its own, with no cause.
        try:
            for table in layer.rows:
                yield from table.select(layer.schema.names).cast(layer.schema).to_batches(65_536)
        except BaseException as fault:
            faults.append(fault)

    write_arrow(
        pa.RecordBatchReader.from_batches(layer.schema, batches()),
        path,
        layer=layer.name,
        driver="GPKG",
        geometry_name=GEOMETRY_COLUMN if layer.geometry_type else None,
        geometry_type=layer.geometry_type,
        crs=layer.crs,
        dataset_options={"VERSION": _VERSION},
        layer_options={"DESCRIPTION": layer.description},
    )
    if faults:
        raise faults[0]
