"""The table of raw notifications, from which the history and every sink are made."""

import bisect
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Transaction, WriterProperties, write_deltalake

from hss_assets.files.atomic import flush_to_disk
from hss_assets.lake.table import Table, Writer
from hss_assets.ngsi.notification import Notification
from hss_assets.ngsi.spool import Spool
from hss_assets.settings import Settings

TIME = pa.timestamp("us", "UTC")
MOST_SMALL_FILES = 24

_SCHEMA = pa.schema(
    [("notification", pa.int64()), ("recv_time", TIME)]
    + [(name, pa.string()) for name in Notification._fields[2:-1]]
    + [("body", pa.binary())]
)
_MARK = "hss.spool"
_FILE_ROWS = 100_000
_FILE_BYTES = 64 << 20
_SMALL_FILE_ROWS = 20_000
_SMALL_FILE_BYTES = 1 << 20
_BATCH_BYTES = 8 << 20
_ROWS_WORTH_A_PROCESS = 100_000


class _File(NamedTuple):
    first: int
    last: int
    path: Path
    rows: int
    size: int


def raw_table(settings: Settings) -> Table:
    return Table(settings.kept / "ngsi" / "notifications", _SCHEMA)


def write_options(mark: str, number: int) -> dict[str, Any]:
    """Options for a commit that also records how far it got, which makes a repeat of it harmless."""
    return {
        "commit_properties": CommitProperties(app_transactions=[Transaction(mark, number)]),
        "writer_properties": WriterProperties(compression="ZSTD", compression_level=1),
    }


def times(epoch_ms: Any) -> pa.Array:
    return pa.array(epoch_ms, pa.timestamp("ms", "UTC")).cast(TIME)


def empty_spool(settings: Settings) -> int:
    """Move what is in the spool now into the table, exactly once. Returns how many were moved."""
    spool = Spool(settings)
    table = raw_table(settings)
    moved = 0
    with table.writer() as writer:
        until = max(spool.services().values(), default=0)
        mark = writer.delta.transaction_version(_MARK) or 0
        while True:
            if mark:
                _flush(table, writer.delta)
                spool.release(mark)
            rows = spool.read(mark, until, _FILE_ROWS, _FILE_BYTES)
            if not rows:
                break
            numbers, received, *others = zip(*rows, strict=True)
            mark = numbers[-1]
            writer.append(
                pa.table([numbers, times(received), *others], _SCHEMA), **write_options(_MARK, mark)
            )
            moved += len(rows)
        _compact(table, writer, mark)
    return moved


class RawSnapshot:
    """The notifications as of one moment."""

    def __init__(self, settings: Settings) -> None:
        table = raw_table(settings)
        delta = table.snapshot()
        self.id = str(delta.metadata().id) if delta else ""
        self._files = _files(table, delta) if delta else []
        self.last_number = max((file.last for file in self._files), default=0)

    def split(self, after: int, most: int) -> list[tuple[int, int]]:
        """Up to `most` ranges of about equal work that cover all past `after`, each as (after, until)."""
        files = [file for file in self._files if file.last > after]
        sums = list(itertools.accumulate(file.rows for file in files))
        count = min(most, sums[-1] // _ROWS_WORTH_A_PROCESS) if files else 1
        cuts = {files[bisect.bisect_left(sums, sums[-1] * part / count)].last for part in range(1, count)}
        return list(itertools.pairwise([after, *sorted(cuts - {self.last_number}), self.last_number]))

    def batches(self, after: int, until: int, service: str | None = None) -> Iterator[list[Notification]]:
        """The notifications in a range of numbers, in order, some megabytes at a time."""
        wanted = (pc.field("notification") > after) & (pc.field("notification") <= until)
        if service is not None:
            wanted &= pc.field("service") == service
        batch: list[Notification] = []
        size = 0
        for group in _overlapping(
            [file for file in self._files if file.last > after and file.first <= until]
        ):
            rows = _read(group, wanted)
            rows = rows.set_column(1, "recv_ms", pc.divide(rows["recv_time"].cast(pa.int64()), 1000))
            for chunk in rows.to_batches(5000):
                for row in zip(*(column.to_pylist() for column in chunk.columns), strict=True):
                    batch.append(Notification(*row))
                    size += len(row[-1])
                    if size >= _BATCH_BYTES:
                        yield batch
                        batch, size = [], 0
        if batch:
            yield batch


def _files(table: Table, delta: DeltaTable) -> list[_File]:
    return sorted(
        _File(
            added["min.notification"],
            added["max.notification"],
            table.path / added["path"],
            added["num_records"],
            added["size_bytes"],
        )
        for added in pa.table(delta.get_add_actions(flatten=True)).to_pylist()
    )


def _overlapping(files: list[_File]) -> list[list[_File]]:
    """One commit may spread a range of numbers over several files, which must then be sorted together."""
    groups: list[list[_File]] = []
    for file in files:
        if groups and file.first <= max(other.last for other in groups[-1]):
            groups[-1].append(file)
        else:
            groups.append([file])
    return groups


def _read(files: list[_File], wanted: Any = None) -> pa.Table:
    paths = [str(file.path) for file in files]
    return pq.read_table(paths, schema=_SCHEMA, filters=wanted, partitioning=None).sort_by("notification")


def _compact(table: Table, writer: Writer, mark: int) -> None:
    """Merge the small files at the end. Delta's own compaction would mix distant ranges of numbers."""
    tail: list[_File] = []
    for group in reversed(_overlapping(_files(table, writer.delta))):
        if not all(file.rows < _SMALL_FILE_ROWS and file.size < _SMALL_FILE_BYTES for file in group):
            break
        tail = group + tail
    if len(tail) > MOST_SMALL_FILES:
        where = f"notification >= {tail[0].first}"
        write_deltalake(
            writer.delta, _read(tail), mode="overwrite", predicate=where, **write_options(_MARK, mark)
        )
        _flush(table, writer.delta)
        writer.vacuum()


def _flush(table: Table, delta: DeltaTable) -> None:
    """Delta Lake leaves its files in the page cache, and the spool must outlast them there."""
    log = table.path / "_delta_log"
    recent = [log / f"{version:020}.json" for version in range(delta.version() - 1, delta.version() + 1)]
    recent += [log / f"{delta.version():020}.checkpoint.parquet", log / "_last_checkpoint"]
    newest = [file.path for group in _overlapping(_files(table, delta))[-1:] for file in group]
    for path in (*newest, *recent, log, table.path, table.path.parent):
        if path.exists():
            flush_to_disk(path)
