"""Reading and writing the rows of these tables, a few Parquet files at a time."""

import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hss_assets import progress
from hss_assets.city.database.table import DATA_FILE, Snapshot
from hss_assets.city.schema import BOUNDS
from hss_assets.errors import OutageError
from hss_assets.storage.tables.delta import Table
from hss_assets.workers import WorkerCrashed, map_in_processes

T = TypeVar("T")
R = TypeVar("R")

KEY = ["lod", "object_id"]
BUILDINGS_PER_BATCH = 2500
_USUAL_BYTES = 1000
_FEW_BUILDINGS = 3000
_ROWS_PER_GROUP = 1000


def scan(table: Table) -> pl.LazyFrame:
    """A snapshot's rows, each with the path of its file."""
    return Snapshot(table).copies()


def with_weights(rows: pl.DataFrame) -> pl.DataFrame:
    """A building that takes more room in its file than is usual, as at LoD3, has a `weight` above 1."""
    sizes = {file: Path(file).stat().st_size for file in rows[DATA_FILE].unique()}
    each = pl.col(DATA_FILE).replace_strict(sizes).cast(pl.Int64) / pl.len().over(DATA_FILE)
    return rows.with_columns(weight=(each / _USUAL_BYTES).clip(1))


def in_batches(rows: pl.DataFrame, together: Sequence[str]) -> list[pl.DataFrame]:
    """Weighted rows in batches that bound a worker's memory, in their order. No group is divided."""
    groups = rows.group_by(together, maintain_order=True).agg(pl.sum("weight"))
    numbers = groups.select(*together, batch=(pl.col("weight").cum_sum() - 1) // BUILDINGS_PER_BATCH)
    return rows.join(numbers, together, maintain_order="left").partition_by("batch") if len(rows) else []


def read_buildings(index: pl.DataFrame, columns: Sequence[str]) -> pa.Table:
    """The imported rows that an index of one LoD names, in its order. It has `KEY` and each row's file."""
    found = []
    for (file,), wanted in index.group_by(DATA_FILE):
        rows = pq.ParquetFile(file).read([*KEY, "is_current", *columns], use_threads=False)
        is_named = pc.is_in(rows["object_id"], wanted["object_id"].to_arrow().cast(pa.string()))
        found.append(
            rows.filter(
                pc.and_(pc.and_(is_named, rows["is_current"]), pc.equal(rows["lod"], index["lod"][0]))
            )
        )
    rows = pa.concat_tables(found)
    order = pc.index_in(index["object_id"].to_arrow().cast(pa.string()), rows["object_id"].combine_chunks())
    return rows.take(order).select(["object_id", *columns])


def write_rows(rows: pa.Table, folder: Path) -> Path:
    """A file that no commit takes up is left to the next vacuum."""
    file = folder / f"{uuid.uuid4()}.parquet"
    pq.write_table(
        rows,
        file,
        row_group_size=_ROWS_PER_GROUP,
        compression="zstd",
        use_dictionary=["surfaces.list.element.surface_type", "source_file", "dataset_id"],
        write_statistics=[name for name in (*KEY, *BOUNDS) if name in rows.column_names],
    )
    return file


def work_through(
    function: Callable[[T], R], tasks: Iterable[T], buildings: int, workers: int, title: str
) -> Iterator[R]:
    """In worker processes, unless starting them would take longer than the work."""
    if workers == 1 or buildings <= _FEW_BUILDINGS:
        yield from map(function, tasks)
        return
    try:
        for outcome in progress.track(map_in_processes(function, tasks, workers), title, None, "batch"):
            yield outcome.result()
    except WorkerCrashed as crash:
        raise OutageError(f"{title} did not finish: {crash}. Check the free memory.") from crash
