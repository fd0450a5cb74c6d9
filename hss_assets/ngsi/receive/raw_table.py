"""The table of raw notifications, from which the history and every sink are made."""

import bisect
import itertools
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Transaction

from hss_assets.ngsi.receive.notification import Notification
from hss_assets.ngsi.receive.spool import Spool
from hss_assets.settings import Settings
from hss_assets.storage.atomic import flush_to_disk
from hss_assets.storage.tables.delta import Table, Writer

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


def marking(marks: Mapping[str, int]) -> CommitProperties:
    """Makes a commit also record how far it got, so that no later one repeats it."""
    return CommitProperties(app_transactions=[Transaction(*mark) for mark in marks.items()])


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
                _flush_log(writer)
                spool.release(mark)
            rows = spool.read(mark, until, _FILE_ROWS, _FILE_BYTES)
            if not rows:
                break
            numbers, received, *others = zip(*rows, strict=True)
            mark = numbers[-1]
            _commit(writer, [pa.table([numbers, times(received), *others], _SCHEMA)], [], mark)
            moved += len(rows)
        _compact(writer, mark)
    return moved


class RawSnapshot:
    """The notifications as of one moment."""

    def __init__(self, settings: Settings) -> None:
        table = raw_table(settings)
        delta = table.snapshot()
        self.id = str(delta.metadata().id) if delta else ""
        self._files = _files(table.path, delta) if delta else []
        self.last_number = max((file.last for file in self._files), default=0)

    def holds(self, number: int) -> bool:
        """Numbers follow the clock, so one that a restore took away is never given again."""
        is_at_an_end = any(number in (file.first, file.last) for file in self._files)
        return is_at_an_end or any(self.batches(number - 1, number))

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
        for file in self._files:
            for notification in _read(file, wanted) if file.last > after and file.first <= until else ():
                batch.append(notification)
                size += len(notification.body)
                if size >= _BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
        if batch:
            yield batch


def _files(folder: Path, delta: DeltaTable) -> list[_File]:
    """Each holds one range of numbers in order, which is why hss writes and merges them itself."""
    return sorted(
        _File(
            added["min.notification"],
            added["max.notification"],
            folder / added["path"],
            added["num_records"],
            added["size_bytes"],
        )
        for added in pa.table(delta.get_add_actions(flatten=True)).to_pylist()
    )


def _read(file: _File, wanted: pc.Expression) -> Iterator[Notification]:
    # It loads pandas, which would slow every query that only needs this module for its views.
    import pyarrow.dataset as ds

    for fragment in ds.dataset(file.path, _SCHEMA).get_fragments():
        for group in fragment.split_by_row_group(wanted):
            rows = group.to_table(filter=wanted)
            rows = rows.set_column(1, "recv_ms", pc.divide(rows["recv_time"].cast(pa.int64()), 1000))
            yield from map(Notification, *(column.to_pylist() for column in rows.columns))


def _commit(writer: Writer, parts: Iterable[pa.Table], replaced: list[_File], mark: int) -> None:
    """The file is on disk before the commit that names it, so no power cut leaves one without the other."""
    path = writer.folder / f"{uuid.uuid4()}.parquet"
    with pq.ParquetWriter(
        path, _SCHEMA, compression="zstd", write_statistics=["notification", "service"]
    ) as file:
        for rows in parts:
            file.write_table(rows, _SMALL_FILE_ROWS)
    flush_to_disk(writer.folder)
    old = [each.path for each in replaced]
    writer.swap_files([path], old, statistics=["notification"], commit_properties=marking({_MARK: mark}))


def _compact(writer: Writer, mark: int) -> None:
    files = _files(writer.folder, writer.delta)
    tail = [*itertools.takewhile(_is_small, reversed(files))][::-1]
    if len(tail) > MOST_SMALL_FILES:
        _commit(
            writer, (pq.read_table(file.path, schema=_SCHEMA).combine_chunks() for file in tail), tail, mark
        )
        _flush_log(writer)
        writer.vacuum()


def _is_small(file: _File) -> bool:
    return file.rows < _SMALL_FILE_ROWS and file.size < _SMALL_FILE_BYTES


def _flush_log(writer: Writer) -> None:
    """Delta Lake leaves its log in the page cache, and the spool must not forget what is only there."""
    log, version = writer.folder / "_delta_log", writer.delta.version()
    names = [
        f"{version - 1:020}.json",
        f"{version:020}.json",
        f"{version:020}.checkpoint.parquet",
        "_last_checkpoint",
    ]
    for path in (*(log / name for name in names), log, writer.folder, writer.folder.parent):
        if path.exists():
            flush_to_disk(path)
