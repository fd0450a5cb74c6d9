"""What Dagster is told of an asset's table."""

import functools
import json
import logging
from pathlib import Path
from typing import Any

import dagster as dg

from hss_assets.defs.specs import Rows
from hss_assets.flows import all_views
from hss_assets.reconcile.attempt import describe
from hss_assets.reconcile.stage import Stage
from hss_assets.storage.tables.quoting import sql_text
from hss_assets.storage.tables.views import View, connect

log = logging.getLogger(__name__)

COLUMNS = Path(__file__).with_name("columns.json")
"""A test writes it from the views. Asking DuckDB would cost each run's start a second."""


def column_schema(rows: Rows) -> dg.TableSchema:
    return dg.TableSchema.from_name_type_dict(_columns()[rows.view])


def table_metadata(stage: Stage, rows: Rows, partition: str | None) -> dict[str, Any]:
    """How many rows it has in all; with a partition, also its own rows, the folder and the columns."""
    try:
        views = all_views(stage.settings, stage.flow)
        if rows.count:
            (total, own), columns = rows.count(stage.settings, partition), _columns()[rows.view]
        else:
            total, own, columns = _query(views, rows, partition)
    except Exception as error:
        # Another partition's damaged table must not fail this one.
        log.warning("The rows of %s were not counted: %s", rows.view, describe(error))
        return {}
    if partition is None:
        return {"dagster/row_count": total}
    folders = [table.path for view in views if view.name == rows.view for table in view.tables.values()]
    # Each country has a table of its own.
    folders.sort(key=lambda folder: folder.parent.name != partition)
    path = {"path": dg.MetadataValue.path(folders[0])} if folders else {}
    schema = {"dagster/column_schema": dg.TableSchema.from_name_type_dict(columns)}
    return {"dagster/row_count": total, "dagster/partition_row_count": own, **path, **schema}


def _query(views: list[View], rows: Rows, partition: str | None) -> tuple[int, int, dict[str, str]]:
    # A bound parameter would make DuckDB import pandas.
    is_own = f"{rows.partition} = {sql_text(partition or '')}" if rows.partition else "true"
    with connect(views, rows.view) as connection:
        ((total, own),) = connection.sql(
            f"SELECT count(*), count(*) FILTER ({is_own}) FROM {rows.view}"
        ).fetchall()
        # Some views have a column for each kind of value that was delivered.
        columns = dict(row[:2] for row in connection.sql(f"DESCRIBE {rows.view}").fetchall())
    return total, own, columns


@functools.cache
def _columns() -> dict[str, dict[str, str]]:
    return json.loads(COLUMNS.read_bytes())
