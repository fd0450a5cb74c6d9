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
from hss_assets.storage.tables.views import connect

log = logging.getLogger(__name__)

COLUMNS = Path(__file__).with_name("columns.json")
"""A test writes it from the views. Asking DuckDB would cost each run's start a second."""


def column_schema(rows: Rows) -> dg.TableSchema:
    return dg.TableSchema.from_name_type_dict(_columns()[rows.view])


def table_metadata(stage: Stage, rows: Rows, partition: str | None) -> dict[str, Any]:
    """How many rows it has in all; with a partition, also its own rows, the folder and the columns."""
    is_own = f"{rows.partition} = $1" if rows.partition else "$1::VARCHAR IS NOT NULL"
    query = f"SELECT count(*), count(*) FILTER ({is_own}) FROM {rows.view}"
    try:
        views = all_views(stage.settings, stage.flow)
        with connect(views, rows.view) as connection:
            ((total, own),) = connection.execute(query, [partition]).fetchall()
            # Some views have a column for each kind of value that was delivered.
            columns = dict(row[:2] for row in connection.execute(f"DESCRIBE {rows.view}").fetchall())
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


@functools.cache
def _columns() -> dict[str, dict[str, str]]:
    return json.loads(COLUMNS.read_bytes())
