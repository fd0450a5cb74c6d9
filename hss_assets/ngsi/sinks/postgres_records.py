"""An event in Cygnus's row layout or column layout."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from hss_assets.ngsi.settings import PostgresLayout
from hss_assets.ngsi.sinks.names import POSTGRES_NAME_BYTES, Refused
from hss_assets.ngsi.sinks.sink import COLUMN_FIELDS, NOT_A_COLUMN, ROW_FIELDS, Event
from hss_assets.ngsi.values import as_json, as_text, iso_time

# Cygnus does not quote its columns, so PostgreSQL has them in lower case.
_ROW_COLUMNS = tuple(name.lower() for name in ROW_FIELDS)
_ROW_TYPES = ("bigint", *["text"] * (len(ROW_FIELDS) - 1))
_NATIVE_TYPES = {bool: "boolean", int: "double precision", float: "double precision"}


class Rows(NamedTuple):
    """One event's rows, which are written or refused together."""

    columns: tuple[str, ...]
    types: tuple[str, ...]
    """For the columns that have to be made."""
    values: Sequence[tuple[str | None, ...]]


def rows_of(layout: PostgresLayout, event: Event, table: str) -> Rows:
    head = (
        iso_time(event.recv_ms),
        event.service_path,
        _storable(event.entity_id),
        _storable(event.entity_type),
    )
    if layout.attr_persistence == "row":
        values = [
            (str(event.recv_ms), *head, _storable(name), _storable(kind), _storable(value), as_json(metadata))
            for name, kind, value, metadata in event.attributes
        ]
        return Rows(_ROW_COLUMNS, _ROW_TYPES, values)

    cells = [(name.lower(), "text", value) for name, value in zip(COLUMN_FIELDS, head, strict=True)]
    for name, kind, value, metadata in event.attributes:
        column = name.lower()
        if name == NOT_A_COLUMN:
            continue
        if not layout.attr_native_types:
            cells.append((column, "text", _storable(value)))
        elif value is not None:
            native = "timestamptz" if kind == "DateTime" else _NATIVE_TYPES.get(type(value), "text")
            cells.append((column, native, _storable(value)))
        if layout.attr_metadata_store:
            cells.append((f"{column}_md", "text", as_json(metadata)))
    columns, types, row = zip(*cells, strict=True)
    seen = set()
    for column in columns:
        if column in seen:
            raise Refused(f"{table}: two values would go into the column `{column}`")
        if not 0 < len(column.encode()) <= POSTGRES_NAME_BYTES or "\0" in column:
            raise Refused(f"{table}: {column[:100]!r} cannot be a column's name, which has 1 to 63 bytes")
        seen.add(column)
    return Rows(columns, types, [row])


def _storable(value: Any) -> str | None:
    """PostgreSQL's text cannot hold the character 0."""
    text = as_text(value)
    return text and text.replace("\0", "\ufffd")
