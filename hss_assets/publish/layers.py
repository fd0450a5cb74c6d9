"""The tables of a GeoPackage as WFS feature types, read with SQLite alone."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hss_assets.errors import InputError
from hss_assets.storage.tables.quoting import sql_name

FEATURE_ID = "FeatureID"
PROPERTIES = "properties"
"""The table of an element's properties, and the value under which a feature carries its rows."""

Kind = Literal["long", "double", "boolean", "date", "dateTime", "base64Binary", "string", "json"]
Bounds = tuple[float, float, float, float]

_NOT_IN_XML_NAMES = re.compile(
    r"[^A-Za-z0-9_.\-\xc0-\xd6\xd8-\xf6\xf8-\u02ff\u0370-\u037d\u037f-\u1fff\u3001-\ud7ff]"
)
_KINDS: dict[str, Kind] = {
    "BOOLEAN": "boolean",
    "DATETIME": "dateTime",
    "DATE": "date",
    "BLOB": "base64Binary",
    "INT": "long",
    "REAL": "double",
    "DOUBLE": "double",
    "FLOAT": "double",
}


@dataclass(frozen=True)
class Column:
    name: str
    """Valid as an XML element's name."""
    source: str
    sql: str
    """Its value in a query on the layer's table, which is called `f`."""
    kind: Kind
    """Its XML Schema type, or "json"."""


@dataclass(frozen=True)
class Geometry:
    name: str
    source: str
    type: str
    crs: str | None
    """An "EPSG:n" or WKT; None if the file does not say."""
    bounds: Bounds | None
    rtree: str | None
    has_nulls: bool


@dataclass(frozen=True)
class Layer:
    name: str
    table: str
    title: str
    description: str
    row_id: str
    """The column that the spatial index refers to."""
    key: str
    """The column that identifies a feature: `FeatureID` where it is unique, else `row_id`."""
    columns: tuple[Column, ...]
    geometry: Geometry | None

    @property
    def feature_id(self) -> Column | None:
        return column_from(self.columns, FEATURE_ID)


def column_from(columns: Iterable[Column], source: str) -> Column | None:
    """By its name in the file, in any letter case."""
    return next((column for column in columns if column.source.lower() == source.lower()), None)


def open_read_only(file: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True, check_same_thread=False)
    connection.text_factory = lambda text: text.decode(errors="replace")
    return connection


def read_layers(connection: sqlite3.Connection) -> tuple[Layer, ...]:
    contents = connection.execute(
        "SELECT table_name, identifier, description, min_x, min_y, max_x, max_y FROM gpkg_contents "
        "WHERE lower(data_type) IN ('features', 'attributes', 'aspatial') "
        "ORDER BY lower(data_type) != 'features', table_name != 'features', table_name"
    ).fetchall()
    names: set[str] = set()
    return tuple(
        _layer(connection, xml_name(table, names), table, title or table, description or "", tuple(bounds))
        for table, title, description, *bounds in contents
    )


def prepare(file: Path, label: str) -> tuple[Layer, ...]:
    """Check our own copy of a GeoPackage, and index `FeatureID` wherever its maker did not."""
    try:
        with closing(sqlite3.connect(file, isolation_level=None)) as connection:
            # A file in WAL mode cannot be replaced under its readers, or read in a read-only folder.
            connection.executescript("PRAGMA journal_mode = DELETE; PRAGMA synchronous = OFF")
            if (verdict := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(" ".join(verdict.split()))
            for layer in read_layers(connection):
                _index_feature_id(connection, layer)
            return read_layers(connection)
    except sqlite3.OperationalError as cause:
        if getattr(cause, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise OSError(f"{file} cannot be written: {cause}") from cause
        raise _not_a_geopackage(label, cause) from cause
    # SQLite's own message quotes the damaged bytes, which Python then cannot decode.
    except (sqlite3.DatabaseError, UnicodeDecodeError) as cause:
        raise _not_a_geopackage(label, cause) from cause


def xml_name(name: str, taken: set[str]) -> str:
    """A name that XML allows and `taken` does not hold yet; it is added there."""
    stem = _NOT_IN_XML_NAMES.sub("_", name)
    if not re.match(r"[^0-9.\-]", stem):
        stem = f"_{stem}"
    unique, count = stem, 1
    while unique.lower() in taken:
        count += 1
        unique = f"{stem}_{count}"
    taken.add(unique.lower())
    return unique


def _not_a_geopackage(label: str, cause: Exception) -> InputError:
    return InputError(f"{label} is damaged or no GeoPackage ({cause}). Export it again.")


def _layer(
    connection: sqlite3.Connection, name: str, table: str, title: str, description: str, bounds: tuple
) -> Layer:
    declared = _declared_columns(connection, table)
    if not declared:
        raise sqlite3.DatabaseError(f"it lists the table {table}, but does not hold it")
    keys = [column for column, _, is_key in declared if is_key]
    # In a view, the GeoPackage standard has the first column stand for the key.
    row_id = keys[0] if len(keys) == 1 else "rowid" if _is_table(connection, table) else declared[0][0]
    names: set[str] = set()
    geometry = _geometry(connection, table, bounds, names)
    hidden = {geometry.source.lower() if geometry else "", "fid" if row_id.lower() == "fid" else ""}
    columns = [
        Column(xml_name(column, names), column, f"f.{sql_name(column)}", _kind(sql_type))
        for column, sql_type, _ in declared
        if column.lower() not in hidden
    ]
    key = row_id
    if feature_id := column_from(columns, FEATURE_ID):
        if feature_id.kind == "long" and _identifies(connection, table, feature_id.source):
            key = feature_id.source
        if table.lower() != PROPERTIES and (sql := _properties_sql(connection, feature_id.sql)):
            columns.append(Column(xml_name(PROPERTIES, names), "", sql, "json"))
    return Layer(name, table, title, description, row_id, key, tuple(columns), geometry)


def _declared_columns(connection: sqlite3.Connection, table: str) -> list[tuple[str, str, int]]:
    return connection.execute("SELECT name, type, pk FROM pragma_table_info(?)", (table,)).fetchall()


def _kind(sql_type: str) -> Kind:
    return next((kind for word, kind in _KINDS.items() if word in sql_type.upper()), "string")


def _is_table(connection: sqlite3.Connection, name: str) -> bool:
    query = "SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE"
    return connection.execute(query, (name,)).fetchone() is not None


def _geometry(connection: sqlite3.Connection, table: str, bounds: tuple, names: set[str]) -> Geometry | None:
    if not _is_table(connection, "gpkg_geometry_columns"):
        return None
    found = connection.execute(
        "SELECT column_name, geometry_type_name, organization, organization_coordsys_id, definition "
        "FROM gpkg_geometry_columns LEFT JOIN gpkg_spatial_ref_sys USING (srs_id) "
        "WHERE table_name = ? COLLATE NOCASE",
        (table,),
    ).fetchone()
    if found is None:
        return None
    column, geometry_type, organization, code, wkt = found
    crs = None
    if str(organization).upper() == "EPSG":
        crs = f"EPSG:{code}"
    elif wkt and wkt != "undefined" and not wkt.startswith(("LOCAL_CS", "ENGCRS")):
        crs = wkt
    rtree = f"rtree_{table}_{column}"
    indexed = _is_table(connection, rtree)
    if indexed:
        # The extent in gpkg_contents is only informative, and editing leaves it stale.
        extent = f"SELECT min(minx), min(miny), max(maxx), max(maxy) FROM {sql_name(rtree)}"
        bounds = connection.execute(extent).fetchone()
    return Geometry(
        xml_name(column, names),
        column,
        geometry_type.upper(),
        crs,
        None if None in bounds else bounds,
        rtree if indexed else None,
        _has_nulls(connection, table, column),
    )


def _properties_sql(connection: sqlite3.Connection, feature_id_sql: str) -> str | None:
    columns = {name.lower() for name, _, _ in _declared_columns(connection, PROPERTIES)}
    if not {FEATURE_ID.lower(), "name", "value"} <= columns:
        return None
    pset = "p.pset" if "pset" in columns else "NULL"
    unit = ", 'unit', p.unit" if "unit" in columns else ""
    value = "CASE typeof(p.value) WHEN 'blob' THEN hex(p.value) ELSE p.value END"
    return (
        f"(SELECT json_group_array(json_object('pset', {pset}, 'name', p.name, 'value', {value}{unit})) "
        f"FROM {PROPERTIES} AS p WHERE p.{FEATURE_ID} = {feature_id_sql})"
    )


def _indexes_on(connection: sqlite3.Connection, table: str, column: str) -> Iterator[bool]:
    """For each index that starts with the column, whether it makes the column unique."""
    query = 'SELECT name, "unique" FROM pragma_index_list(?) WHERE NOT partial'
    for index, unique in connection.execute(query, (table,)).fetchall():
        members = connection.execute("SELECT lower(name) FROM pragma_index_info(?)", (index,)).fetchall()
        if members[0][0] == column.lower():
            yield bool(unique) and len(members) == 1


def _identifies(connection: sqlite3.Connection, table: str, column: str) -> bool:
    return any(_indexes_on(connection, table, column)) and not _has_nulls(connection, table, column)


def _has_nulls(connection: sqlite3.Connection, table: str, column: str) -> bool:
    query = f"SELECT 1 FROM {sql_name(table)} WHERE {sql_name(column)} IS NULL LIMIT 1"
    return connection.execute(query).fetchone() is not None


def _index_feature_id(connection: sqlite3.Connection, layer: Layer) -> None:
    column = layer.feature_id
    if not column or column.source == layer.key or not _is_table(connection, layer.table):
        return
    index = f"INDEX IF NOT EXISTS {sql_name(f'hss_{layer.table}_feature_id')}"
    target = f"ON {sql_name(layer.table)} ({sql_name(column.source)})"
    if layer.table.lower() != PROPERTIES:
        with suppress(sqlite3.IntegrityError):
            connection.execute(f"CREATE UNIQUE {index} {target}")
    if not list(_indexes_on(connection, layer.table, column.source)):
        connection.execute(f"CREATE {index} {target}")
