"""An event as lines in the four file formats of Cygnus's HDFS sink."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from hss_assets.ngsi.settings import FileLayout
from hss_assets.ngsi.sinks.names import Refused
from hss_assets.ngsi.sinks.sink import COLUMN_FIELDS, NOT_A_COLUMN, ROW_FIELDS, Event
from hss_assets.ngsi.values import as_json, as_text, iso_time

_FORMULA = re.compile(r"[=@\t]|[+-](?![0-9.]+(?:[eE][+-]?[0-9]+)?$)")


def lines_of(layout: FileLayout, event: Event, name_file: Callable[..., str]) -> list[tuple[str, str]]:
    """Each line with its file. `name_file` is `names.file_name`, behind the caller's cache."""
    file = name_file(layout, event.route, event.attributes[0][0])
    head = (iso_time(event.recv_ms), event.service_path, event.entity_id, event.entity_type)
    attributes = event.attributes
    if layout.file_format.endswith("column"):
        attributes = [each for each in attributes if each[0] != NOT_A_COLUMN]

    if layout.file_format == "json-row":
        rows = [
            (str(event.recv_ms), *head, name, kind, _json(value), md) for name, kind, value, md in attributes
        ]
        return [(file, as_json(dict(zip(ROW_FIELDS, row, strict=True)))) for row in rows]
    if layout.file_format == "json-column":
        fields: dict[str, Any] = dict(zip(COLUMN_FIELDS, head, strict=True))
        for name, _, value, metadata in attributes:
            if name in fields or f"{name}_md" in fields:
                raise Refused(f"{file}: two values would go into the field `{name[:100]}`")
            fields |= {name: _json(value), f"{name}_md": metadata}
        return [(file, as_json(fields))]

    # In place of its metadata, a CSV record names a file that holds them.
    lines, cells = [], []
    for name, kind, value, metadata in attributes:
        beside = name_file(layout, event.route, name, name, kind) if metadata else ""
        lines += [(beside, _csv(layout, (event.recv_ms, *item.values()))) for item in metadata]
        cells.append((name, kind, value, beside))
    if layout.file_format == "csv-row":
        return [*((file, _csv(layout, (event.recv_ms, *head, *row))) for row in cells), *lines]
    return [(file, _csv(layout, (*head, *(cell for row in cells for cell in row[2:])))), *lines]


def _json(value: Any) -> Any:
    """Cygnus writes a simple value as text, and a compound one as it is."""
    return value if isinstance(value, dict | list) else as_text(value)


def _csv(layout: FileLayout, values: Iterable[Any]) -> str:
    """One line, as Hive needs, in which no text is a formula to a spreadsheet."""
    cells = []
    for value in values:
        text = (as_text(value) or "").replace("\n", r"\n").replace("\r", r"\r")
        if _FORMULA.match(text):
            text = f"'{text}"
        quoted = '"' in text or layout.csv_separator in text
        cells.append('"' + text.replace('"', '""') + '"' if quoted else text)
    return layout.csv_separator.join(cells)
