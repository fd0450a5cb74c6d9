"""City2TABULA's tables in PostGIS, kept equal to the SQL views. One transaction covers all of them."""

import io
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
import pyarrow as pa
from psycopg2.sql import SQL, Composed, Identifier, Literal

from hss_assets.city.countries import load_country
from hss_assets.city.datasets.folders import LODS
from hss_assets.city.features.credits import all_credits, require_credits
from hss_assets.city.features.views import feature_views
from hss_assets.city.outputs.stages import PostgisStage
from hss_assets.city.postgres import own_database
from hss_assets.city.schema import CREDITS
from hss_assets.errors import OutageError, SettingsError
from hss_assets.reconcile.attempt import Attempt
from hss_assets.storage.postgres import Address
from hss_assets.storage.tables.quoting import sql_name, sql_text
from hss_assets.storage.tables.views import connect

SCHEMA = "city2tabula"
FORMAT_VERSION = 1
_MARK = "Kept by hss"
_ROWS_AT_ONCE = 50_000
_TYPES = {"DOUBLE": "double precision", "VARCHAR": "text", "VARCHAR[]": "text[]"}
_SHAPES = {"building_footprint_geom": "MultiPolygonZ", "building_centroid_geom": "Point"}
_DATASETS = "SELECT DISTINCT unnest([dataset_id, use_dataset_id]) FROM building_features"


@dataclass(frozen=True)
class _Mirror:
    """The rows of a table that share a `key` are replaced together, when their `hss_version` changes."""

    name: str
    rows: str
    versions: str
    key: str
    indexed: tuple[str, ...]
    shape: str = "MultiPolygon"


@dataclass(frozen=True)
class Mirrored:
    address: str
    rows_written: dict[str, int]


def _mirrors() -> list[_Mirror]:
    mirrors = []
    for folder, lod in LODS.items():
        own = f"building_features WHERE lod = {lod}"
        buildings = f"SELECT * EXCLUDE (country, lod, version) FROM {own}"
        surfaces = f"SELECT * EXCLUDE (country, lod) FROM surfaces WHERE lod = {lod}"
        versions = f"SELECT object_id, version FROM {own}"
        shapes = f"SELECT object_id, split_part(version, ':', 1) FROM {own}"
        mirrors += [
            _Mirror(f"{folder}_building", buildings, versions, "object_id", ("id",)),
            _Mirror(f"{folder}_surface", surfaces, shapes, "building_object_id", ("id",), "PolygonZ"),
        ]
    links = "SELECT * EXCLUDE (country) FROM building_links"
    linked = "SELECT object_id, max(created_at)::VARCHAR FROM building_links GROUP BY ALL"
    credits = """
        SELECT * EXCLUDE (country), NULL::TIMESTAMPTZ AS url_checked_at, NULL::BOOLEAN AS url_check_ok,
            0 AS url_check_failures FROM credits
    """
    credited = "SELECT dataset_id, md5(credits::VARCHAR) FROM credits"
    return [
        *mirrors,
        _Mirror("building_link", links, linked, "object_id", ("osm_id",)),
        _Mirror("dataset_attribution", credits, credited, "dataset_id", ()),
    ]


def mirror_country(attempt: Attempt[PostgisStage]) -> Mirrored:
    settings, country = attempt.settings, load_country(attempt.settings, attempt.partition)
    address = own_database(settings, country)
    if address is None:
        raise SettingsError("`city.postgis` is on, and DB_NAME is not set. Set c2t's DB_* variables.")
    _provide_database(address)
    with connect(feature_views(settings, [country.name])) as lake, address.connect() as connection:
        lake.execute(f"SET memory_limit = '1GB'; SET temp_directory = {sql_text(str(attempt.scratch))}")
        credits = all_credits(settings, country.name)
        require_credits((name for (name,) in lake.execute(_DATASETS).fetchall() if name), credits)
        lake.register("credits", pa.Table.from_pylist(list(credits.values()), CREDITS))
        cursor = connection.cursor()
        cursor.execute("SET lock_timeout = '15s'; SELECT pg_advisory_xact_lock(hashtext(%s))", [_MARK])
        cursor.execute("CREATE EXTENSION IF NOT EXISTS postgis")
        cursor.execute("SELECT to_regnamespace(%s)", [SCHEMA])
        if cursor.fetchone()[0] is None:
            cursor.execute(SQL("CREATE SCHEMA {}").format(Identifier(SCHEMA)))
        mirrors = _mirrors()
        missing = [mirror for mirror in mirrors if not _is_there(cursor, mirror, address, country.srid)]
        written = {}
        for mirror in mirrors:
            columns = {name: kind for name, kind, *_ in lake.execute(f"DESCRIBE {mirror.rows}").fetchall()}
            if mirror in missing:
                _create(cursor, mirror, columns, country.srid)
            else:
                _widen(cursor, mirror, columns, country.srid)
            written[mirror.name] = _update(cursor, lake, mirror, columns)
            if mirror in missing:
                _index(cursor, mirror, columns)
        connection.commit()
    return Mirrored(str(address), written)


def _provide_database(address: Address) -> None:
    try:
        with address.connect():
            return
    except OutageError as refusal:
        try:
            with replace(address, database="postgres").connect() as connection:
                connection.autocommit = True
                cursor = connection.cursor()
                cursor.execute("SELECT 1 FROM pg_database WHERE datname = %s", [address.database])
                if not cursor.fetchone():
                    cursor.execute(SQL("CREATE DATABASE {}").format(Identifier(address.database)))
        except OutageError:
            raise refusal from None


def _mark(srid: int) -> str:
    return f"{_MARK} (format {FORMAT_VERSION}, EPSG:{srid})"


def _is_there(cursor: Any, mirror: _Mirror, address: Address, srid: int) -> bool:
    """A table is ours if it bears our comment. These faults are mended over there, so they are retried."""
    name = f"{SCHEMA}.{mirror.name}"
    cursor.execute("SELECT to_regclass(%s), obj_description(to_regclass(%s), 'pg_class')", [name, name])
    found, comment = cursor.fetchone()
    if found and not (comment or "").startswith(_MARK):
        raise OutageError(
            f"{address} has a table {name} that hss did not create, so nothing is written there. "
            "Rename it, or choose another DB_NAME."
        )
    if found and not comment.startswith(_mark(srid)):
        raise OutageError(
            f'{name} in {address} is marked "{comment}", and hss writes "{_mark(srid)}". Drop it.'
        )
    return bool(found)


def _create(cursor: Any, mirror: _Mirror, columns: dict[str, str], srid: int) -> None:
    table = Identifier(SCHEMA, mirror.name)
    fields = SQL(", ").join(_field(mirror, name, kind, srid) for name, kind in columns.items())
    cursor.execute(SQL("CREATE TABLE {} ({}, hss_version text)").format(table, fields))
    cursor.execute(SQL("COMMENT ON TABLE {} IS {}").format(table, Literal(_mark(srid))))


def _widen(cursor: Any, mirror: _Mirror, columns: dict[str, str], srid: int) -> None:
    """Asked first, since even an ALTER that changes nothing would wait for every reader."""
    table = Identifier(SCHEMA, mirror.name)
    cursor.execute(SQL("SELECT * FROM {} LIMIT 0").format(table))
    present = {column.name for column in cursor.description}
    for name, kind in columns.items():
        if name not in present:
            cursor.execute(SQL("ALTER TABLE {} ADD {}").format(table, _field(mirror, name, kind, srid)))


def _field(mirror: _Mirror, name: str, kind: str, srid: int) -> Composed:
    shape = f"geometry({_SHAPES.get(name, mirror.shape)}, {srid})"
    return SQL("{} {}").format(Identifier(name), SQL(shape if _is_shape(kind) else _TYPES.get(kind, kind)))


def _index(cursor: Any, mirror: _Mirror, columns: dict[str, str]) -> None:
    table = Identifier(SCHEMA, mirror.name)
    for name, kind in columns.items():
        if name == "id":
            cursor.execute(SQL("ALTER TABLE {} ADD PRIMARY KEY (id)").format(table))
        elif _is_shape(kind) or name in (mirror.key, *mirror.indexed):
            method = SQL("gist" if _is_shape(kind) else "btree")
            cursor.execute(SQL("CREATE INDEX ON {} USING {} ({})").format(table, method, Identifier(name)))


def _update(cursor: Any, lake: Any, mirror: _Mirror, columns: dict[str, str]) -> int:
    table, key = Identifier(SCHEMA, mirror.name), Identifier(mirror.key)
    cursor.execute(SQL("SELECT DISTINCT {}, hss_version FROM {}").format(key, table))
    there, wanted = set(cursor.fetchall()), set(lake.execute(mirror.versions).fetchall())
    outdated = {name for name, _ in there - wanted}
    cursor.execute(SQL("DELETE FROM {} WHERE {} = ANY(%s)").format(table, key), [list(outdated)])
    due = [row for row in wanted if row not in there or row[0] in outdated]
    if not due:
        return 0
    lake.register("due", pl.DataFrame(due, ["hss_key", "hss_version"], orient="row").to_arrow())
    texts = ", ".join(
        f"{_as_text(sql_name(name), kind)} AS {sql_name(name)}" for name, kind in columns.items()
    )
    query = f"SELECT {texts}, hss_version FROM ({mirror.rows}) JOIN due ON {mirror.key} = hss_key"
    names = SQL(", ").join(map(Identifier, [*columns, "hss_version"]))
    written = 0
    for batch in lake.sql(query).to_arrow_reader(_ROWS_AT_ONCE):
        text = io.BytesIO()
        pl.DataFrame(batch).write_csv(text, include_header=False, quote_style="non_numeric")
        text.seek(0)
        cursor.copy_expert(SQL("COPY {} ({}) FROM STDIN (FORMAT csv)").format(table, names), text, 1 << 20)
        written += len(batch)
    return written


def _is_shape(kind: str) -> bool:
    return kind.startswith("GEOMETRY")


def _as_text(name: str, kind: str) -> str:
    """As PostgreSQL reads it. A shape takes the SRID of its column."""
    if _is_shape(kind):
        return f"hex(ST_AsWKB({name}))"
    if kind.endswith("[]"):
        quoted = r"""'"' || regexp_replace(item, '(["\\])', '\\\1', 'g') || '"' """
        return f"'{{' || array_to_string(list_transform({name}, lambda item: {quoted}), ',') || '}}'"
    return f"{name}::VARCHAR"
