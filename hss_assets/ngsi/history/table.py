"""The history table: raw notifications, routed, one service at a time."""

import gc
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, WriterProperties

from hss_assets.ngsi.history.decisions import Decisions, read_decisions, write_decisions
from hss_assets.ngsi.history.rows import ATTRIBUTE_COLUMNS, ENTITY_COLUMNS, HistoryRows, route_to_rows
from hss_assets.ngsi.receive.raw_table import MOST_SMALL_FILES, TIME, RawSnapshot, marking, times
from hss_assets.ngsi.receive.spool import Spool
from hss_assets.ngsi.rules.routing import Routers
from hss_assets.ngsi.rules.rule_book import RuleBook
from hss_assets.ngsi.settings import PARTITION_COLUMN, NgsiSettings, history_path
from hss_assets.progress import bar
from hss_assets.reconcile.stage import fingerprint
from hss_assets.settings import Settings
from hss_assets.storage.names import slug
from hss_assets.storage.tables.delta import Table, Writer, empty_table
from hss_assets.storage.tables.views import View
from hss_assets.workers import map_in_processes

_SCHEMA = pa.schema(
    [(name, pa.string()) for name in (*ENTITY_COLUMNS, *ATTRIBUTE_COLUMNS)]
    + [("recv_time", TIME), ("observed_at", TIME), ("notification", pa.int64())]
    + [("routed_at", TIME), (PARTITION_COLUMN, pa.string())]
)
_FILE_BYTES = 16 << 20
_COMPRESSED = WriterProperties(compression="ZSTD", compression_level=1)


@dataclass(frozen=True)
class HistoryUpdate:
    notifications: int
    rows: int
    total_rows: int
    files: int
    last_routed_us: int
    destinations: Counter[str]
    """The new rows of each routed service, path and destination."""
    problems: list[str]


@dataclass(frozen=True)
class _Share:
    """A range of notifications for one process to route."""

    settings: Settings
    raw: RawSnapshot
    service: str
    after: int
    until: int
    decisions: Decisions
    routed_us: int
    scratch: Path


@dataclass(frozen=True)
class _Staged:
    files: list[str]
    notifications: int
    destinations: Counter[str]
    problems: list[str]


class _Marks:
    """What each commit records of a service's rows: how far they reach, and what else decided them."""

    def __init__(self, settings: Settings, raw: RawSnapshot, key: str, decisions: Decisions) -> None:
        self._raw = raw
        self._until_mark, self._basis_mark = f"hss.history.{raw.id}.{key}", f"hss.basis.{key}"
        time_attribute = settings.section(NgsiSettings).time_attribute
        self._basis = int(fingerprint(raw.id, astuple(decisions), time_attribute)[:15], 16)
        self._is_undecided = decisions == Decisions()

    def routed_until(self, delta: DeltaTable) -> int:
        """The last notification that the rows take in; 0 if they must be made again."""
        basis = delta.transaction_version(self._basis_mark)
        # Rows with no basis are the first release's. They stay, since it kept no record of a re-route.
        is_valid = self._is_undecided if basis is None else basis == self._basis
        until = delta.transaction_version(self._until_mark) or 0
        return until if is_valid and self._raw.holds(until) else 0

    def lack_basis(self, delta: DeltaTable) -> bool:
        return delta.transaction_version(self._basis_mark) is None

    def for_commit(self) -> CommitProperties:
        return marking({self._until_mark: self._raw.last_number, self._basis_mark: self._basis})


def views(settings: Settings) -> list[View]:
    sql = f"SELECT * EXCLUDE ({PARTITION_COLUMN}) FROM _ngsi_history"
    return [View("ngsi_history", sql, {"_ngsi_history": history_table(settings)})]


def history_table(settings: Settings) -> Table:
    return Table(history_path(settings), _SCHEMA, (PARTITION_COLUMN,))


def update_history(
    settings: Settings, service: str, scratch: Path, *, reroute: bool = False
) -> HistoryUpdate:
    """Add a service's new notifications in one commit, or with `reroute` redo all of them by today's rules.

    Rows that no longer follow from what is kept, as after a restore, are all made again.
    The caller holds the service's lock, so the table is locked for the commit alone.
    """
    table, raw, key = history_table(settings), RawSnapshot(settings), slug(service)
    if reroute:
        rules = RuleBook(settings).current().version
        write_decisions(settings, service, Decisions(rerouted_until=raw.last_number, rules=rules))
    decisions = read_decisions(settings, service)
    marks = _Marks(settings, raw, key, decisions)
    before = table.snapshot()
    routed = 0 if reroute or before is None else marks.routed_until(before)
    after = max(routed, decisions.withdrawn_until)
    routed_us = max(time.time_ns() // 1000, _last_routed_us(_files(before, key)) + 1)

    ranges = raw.split(after, settings.workers)
    shares = [_Share(settings, raw, service, *each, decisions, routed_us, scratch) for each in ranges]
    if len(shares) == 1:
        parts = [_route_share(shares[0])]
    else:
        parts = [outcome.result() for outcome in list(map_in_processes(_route_share, shares, len(shares)))]
    staged = sorted(file for part in parts for file in part.files)
    destinations = sum((part.destinations for part in parts), Counter[str]())

    with table.writer() as writer:
        if staged or not routed or marks.lack_basis(writer.delta):
            stream = pa.RecordBatchReader.from_batches(_SCHEMA, _read_in_turn(staged))
            options = {
                "commit_properties": marks.for_commit(),
                "writer_properties": _COMPRESSED,
                "target_file_size": _FILE_BYTES,
            }
            if routed:
                writer.append(stream, **options)
            else:
                writer.replace(stream, {PARTITION_COLUMN: [key]}, **options)
            _compact(writer, key)
        files = _files(writer.delta, key)
    return HistoryUpdate(
        notifications=sum(part.notifications for part in parts),
        rows=destinations.total(),
        total_rows=sum(file["num_records"] for file in files),
        files=len(files),
        last_routed_us=_last_routed_us(files),
        destinations=destinations,
        problems=[problem for part in parts for problem in part.problems],
    )


def _route_share(share: _Share) -> _Staged:
    routers = Routers(RuleBook(share.settings))
    time_attribute = share.settings.section(NgsiSettings).time_attribute
    files, notifications, destinations = [], 0, Counter[str]()
    with bar(f"Routing {share.service}", unit="notification") as progress, _collector_paused():
        for batch in share.raw.batches(share.after, share.until, share.service):
            routed = route_to_rows(map(share.decisions.applied_to, batch), routers, time_attribute)
            rows = as_table(routed, share.routed_us, slug(share.service))
            files.append(str(share.scratch / f"{batch[0].number:020}.parquet"))
            pq.write_table(rows, files[-1], compression="lz4", store_schema=False)
            destinations.update(routed.destinations())
            notifications += len(batch)
            progress.update(len(batch))
    return _Staged(files, notifications, destinations, routers.problems())


def count_rows(settings: Settings, service: str) -> int:
    return sum(file["num_records"] for file in _files(history_table(settings).snapshot(), slug(service)))


def remove_service(settings: Settings, service: str) -> None:
    """The decision is kept first, so the next run finishes a removal that was killed."""
    raw, key = RawSnapshot(settings), slug(service)
    last = Spool(settings).services(service).get(service, raw.last_number)
    decisions = replace(read_decisions(settings, service), withdrawn_until=last)
    write_decisions(settings, service, decisions)
    marks = _Marks(settings, raw, key, decisions)
    with history_table(settings).writer() as writer:
        writer.replace(empty_table(_SCHEMA), {PARTITION_COLUMN: [key]}, commit_properties=marks.for_commit())


def as_table(rows: HistoryRows, routed_us: int, key: str) -> pa.Table:
    """The names stay dictionaries, so that a long id is not copied for each of its entity's attributes."""
    index = pa.array(rows.entity_index, pa.int32())
    entities = (
        pc.dictionary_encode(pa.array(names, pa.string())) for names in zip(*rows.entities, strict=True)
    )
    width = len(ATTRIBUTE_COLUMNS)
    columns = [
        *(names.take(index) for names in entities),
        *(pa.array(rows.attributes[start::width], pa.string()) for start in range(width)),
        times(rows.recv_ms),
        times(rows.observed_ms),
        pa.array(rows.numbers, pa.int64()),
        pa.repeat(pa.scalar(routed_us, TIME), len(index)),
        pa.repeat(key, len(index)),
    ]
    return pa.table(columns, _SCHEMA.names)


def _read_in_turn(files: list[str]) -> Iterator[pa.RecordBatch]:
    for file in files:
        yield from pq.ParquetFile(file).iter_batches(16_384)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Routing makes millions of small objects and no cycles, and looking for cycles would double its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _files(delta: DeltaTable | None, key: str) -> list[dict]:
    if delta is None or not (added := pa.table(delta.get_add_actions(flatten=True))):
        return []
    own = added.filter(pc.field(f"partition.{PARTITION_COLUMN}") == key)
    return own.select(["size_bytes", "num_records", "max.routed_at"]).to_pylist()


def _last_routed_us(files: list[dict]) -> int:
    """An upper bound, since Delta's statistics stop at milliseconds."""
    return max((round(file["max.routed_at"].timestamp() * 1000) * 1000 + 999 for file in files), default=0)


def _compact(writer: Writer, key: str) -> None:
    if sum(file["size_bytes"] < _FILE_BYTES // 2 for file in _files(writer.delta, key)) > MOST_SMALL_FILES:
        writer.delta.optimize.compact([(PARTITION_COLUMN, "=", key)], target_size=_FILE_BYTES)
        writer.vacuum()
