"""The views of all groups' histories. They read `var/kept/` itself, so no build has to keep them in step."""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from hss_assets.bim.revisions.history import History, Table, histories
from hss_assets.settings import Settings
from hss_assets.storage.tables.quoting import sql_text
from hss_assets.storage.tables.views import Connection, View

COLUMNS = {
    "group_name": "VARCHAR",
    "revision": "BIGINT",
    "received_at": "TIMESTAMPTZ",
    "sender": "VARCHAR",
    "state": "VARCHAR",
    "is_published": "BOOLEAN",
    "reason": "VARCHAR",
    "files": "VARCHAR[]",
    "changed_files": "VARCHAR[]",
    **dict.fromkeys(("compared_with", "added", "removed", "changed"), "BIGINT"),
    "accepted_by": "VARCHAR",
    "accepted_at": "TIMESTAMPTZ",
    "accepted_despite": "VARCHAR[]",
    "restored_by": "VARCHAR",
    "restored_at": "TIMESTAMPTZ",
}
_OF_ROOMS = "* EXCLUDE (class, feature_id)"
_SAME_ELEMENT = """
    WITH ids AS (
        SELECT group_name, global_id, first_id FROM _alias_rows
        UNION SELECT group_name, first_id, first_id FROM _alias_rows
    )
    SELECT group_name, a.global_id, b.global_id AS alias
    FROM ids a JOIN ids b USING (group_name, first_id) WHERE a.global_id <> b.global_id"""


def views(settings: Settings) -> list[View]:
    return [
        View("revisions", partial(_revisions, settings)),
        View("_changes", partial(_tables, settings, "changes")),
        View("element_changes", "FROM _changes WHERE class IS DISTINCT FROM 'IfcSpace'", uses=("_changes",)),
        View(
            "space_changes", f"SELECT {_OF_ROOMS} FROM _changes WHERE class = 'IfcSpace'", uses=("_changes",)
        ),
        View("requirement_results", partial(_tables, settings, "results")),
        View("_alias_rows", partial(_tables, settings, "aliases")),
        View("global_id_aliases", _SAME_ELEMENT, uses=("_alias_rows",)),
    ]


def rows_of(history: History) -> list[dict[str, Any]]:
    """With the keys of `COLUMNS`, the oldest first."""
    published, rows = history.head().published, []
    before: dict[str, str] = {}
    for one in history.revisions():
        own = {
            "group_name": history.group,
            "revision": one.number,
            "is_published": one.number == published,
            "files": list(one.files),
            "changed_files": sorted(p for p in {*before, *one.files} if before.get(p) != one.files.get(p)),
            "compared_with": one.base,
        }
        known = vars(one) | own | (one.counts or {})
        rows.append({column: known.get(column) for column in COLUMNS})
        before = one.files
    return rows


def _revisions(settings: Settings, connection: Connection) -> str:
    import pyarrow as pa

    rows = [row for history in histories(settings) for row in rows_of(history)]
    table = pa.table({column: [row[column] for row in rows] for column in COLUMNS})
    typed = ", ".join(f"{column}::{kind} AS {column}" for column, kind in COLUMNS.items())
    connection.from_arrow(table).project(typed).create("_revisions")
    return "FROM _revisions"


def _files(history: History, name: Table) -> Iterable[Path]:
    head = history.head()
    numbers = filter(None, [head.checked]) if name == "results" else range(1, head.latest + 1)
    return filter(Path.exists, (history.table(number, name) for number in numbers))


def _tables(settings: Settings, name: Table, connection: Connection) -> str:
    import pyarrow as pa

    from hss_assets.bim.revisions.tables import ALIASES, CHANGES, RESULTS

    schema = {"changes": CHANGES, "results": RESULTS, "aliases": ALIASES}[name]
    found = [
        {"filename": str(file), "group_name": history.group, "revision": int(file.name.partition(".")[0])}
        for history in histories(settings)
        for file in _files(history, name)
    ]
    keys = pa.schema({"filename": pa.string(), "group_name": pa.string(), "revision": pa.int64()})
    connection.from_arrow(pa.Table.from_pylist(found, keys)).create(f"_{name}_files")
    connection.from_arrow(pa.Table.from_pylist([], schema)).create(f"_{name}_shape")
    rows = f"SELECT *, '' AS filename FROM _{name}_shape"
    if found:
        paths = ", ".join(sql_text(re.sub(r"[*?\[]", r"[\g<0>]", str(one["filename"]))) for one in found)
        rows = f"FROM read_parquet([{paths}], filename = true, hive_partitioning = false)"
    return f"SELECT * EXCLUDE (filename) FROM _{name}_files JOIN ({rows}) USING (filename)"
