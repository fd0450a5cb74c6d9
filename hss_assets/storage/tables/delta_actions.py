"""Delta's description of a Parquet file that hss wrote itself."""

import datetime as dt
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow.parquet as pq
from deltalake.transaction import AddAction, RemoveAction

from hss_assets.storage.atomic import flush_to_disk


def add_action(table: Path, file: Path, statistics: Sequence[str]) -> AddAction:
    flush_to_disk(file)
    path, partition = _place(table, file)
    stat = file.stat()
    stats = json.dumps(_statistics(pq.read_metadata(file), statistics))
    return AddAction(path, stat.st_size, partition, stat.st_mtime_ns // 1_000_000, True, stats)


def remove_action(table: Path, file: Path) -> RemoveAction:
    path, partition = _place(table, file)
    return RemoveAction(
        path=path,
        data_change=True,
        deletion_timestamp=time.time_ns() // 1_000_000,
        partition_values=partition,
    )


def _place(table: Path, file: Path) -> tuple[str, dict[str, str | None]]:
    """The path within the table, and the partition values that its `column=value` folders spell."""
    relative = file.resolve().relative_to(table.resolve())
    folders = (part.partition("=") for part in relative.parts[:-1])
    return relative.as_posix(), {column: unquote(value) for column, equals, value in folders if equals}


def _statistics(metadata: pq.FileMetaData, columns: Sequence[str]) -> dict[str, Any]:
    least, greatest, nulls = {}, {}, {}
    for index in range(metadata.num_columns):
        name = metadata.schema.column(index).path
        if name not in columns:
            continue
        groups = [metadata.row_group(g).column(index).statistics for g in range(metadata.num_row_groups)]
        if groups and all(group and group.has_min_max and group.has_null_count for group in groups):
            least[name] = _plain(min(_bound(group, "min") for group in groups))
            greatest[name] = _plain(max(_bound(group, "max") for group in groups))
            nulls[name] = sum(group.null_count for group in groups)
    return {"numRecords": metadata.num_rows, "minValues": least, "maxValues": greatest, "nullCount": nulls}


def _bound(statistics: pq.Statistics, which: str) -> Any:
    """PyArrow imports pandas to convert a time with a zone."""
    kind = str(statistics.logical_type)
    if kind.startswith("Timestamp(isAdjustedToUTC=true, timeUnit=microseconds"):
        return dt.datetime.fromtimestamp(0, dt.UTC) + dt.timedelta(
            microseconds=getattr(statistics, f"{which}_raw")
        )
    return getattr(statistics, which)


def _plain(value: Any) -> Any:
    return value.isoformat() if isinstance(value, dt.date) else value
