"""A Delta Lake table with a format version and one writer at a time."""

import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from hss_assets.errors import InputError, OutageError
from hss_assets.storage.atomic import flush_to_disk
from hss_assets.storage.formats import refuse_newer
from hss_assets.storage.locks import hold, hold_if_free
from hss_assets.storage.tables.quoting import sql_name, sql_text

if TYPE_CHECKING:
    import polars as pl
    import pyarrow as pa
    from deltalake import DeltaTable

HISTORY_HOURS = 1
"""Delta's own 30 days would leave a table that a stream commits to with 250,000 log files."""

_FORMAT_KEY = "hss.format"
_HISTORY_KEYS = ("delta.logRetentionDuration", "delta.deletedFileRetentionDuration")
_CHECKPOINTS = {"delta.checkpointInterval": "10"}
"""Opening a table replays each commit since its last checkpoint, of which there may be 100 by default."""
_UNFIT = re.compile(r"[\[\]|]|%[0-9A-Fa-f]{2}")


@dataclass(frozen=True)
class Table:
    """Where a table is and what it holds at least. It is made by its first writer."""

    path: Path
    schema: "pa.Schema"
    partition_by: tuple[str, ...] = ()
    """Text or integer columns. Delta reads an empty text as null and puts each value in a folder name."""
    format_version: int = 1

    def snapshot(self) -> "DeltaTable | None":
        """The table as of now, which later commits do not disturb; None before the first write."""
        return _snapshot(self.path, self.format_version)

    def scan(self) -> "pl.LazyFrame":
        import polars as pl

        snapshot = self.snapshot()
        return pl.scan_delta(snapshot) if snapshot else pl.DataFrame(self.schema.empty_table()).lazy()

    @contextmanager
    def writer(self) -> Iterator["Writer"]:
        """Hold the table from look-up to commit: Delta does not keep keys unique between two writers."""
        from deltalake import DeltaTable

        refuse_unfit_path(self.path)
        with hold(table_lock(self.path)):
            snapshot = self.snapshot()
            first = snapshot.version() + 1 if snapshot else 0
            try:
                yield Writer(
                    self.path,
                    snapshot
                    or DeltaTable.create(
                        self.path,
                        self.schema,
                        partition_by=list(self.partition_by),
                        configuration={**_history(HISTORY_HOURS), _FORMAT_KEY: str(self.format_version)},
                        raise_if_key_not_exists=False,
                    ),
                )
            finally:
                _flush_commits(self.path, first)


class Writer:
    """Each method is one commit. `rows` is anything with an Arrow stream; new columns are added."""

    def __init__(self, folder: Path, delta: "DeltaTable") -> None:
        self.folder = folder
        self.delta = delta

    def append(self, rows: Any, **options: Any) -> None:
        self._write(rows, mode="append", **options)

    def replace(self, rows: Any, where: Mapping[str, Sequence[str | int]], **options: Any) -> None:
        """Put `rows` in place of those whose columns have one of the given values."""
        self._write(rows, mode="overwrite", predicate=_predicate(where), **options)

    def overwrite(self, rows: Any) -> None:
        self._write(rows, mode="overwrite")

    def delete(self, where: Mapping[str, Sequence[str | int]]) -> None:
        self.delta.delete(_predicate(where))

    def swap_files(
        self,
        add: Iterable[Path],
        remove: Iterable[Path],
        *,
        schema: "pa.Schema | None" = None,
        statistics: Sequence[str] = (),
        **options: Any,
    ) -> None:
        """Add Parquet files that the caller wrote in the table's folder, and remove others.

        `schema` is the whole new schema, if the files bring new columns. `statistics` names the
        columns whose least and greatest values let readers skip a file.
        """
        import pyarrow as pa

        from hss_assets.storage.tables.delta_actions import add_action, remove_action

        current = pa.schema(self.delta.schema().to_arrow())
        if schema and (new := [column for column in schema if column.name not in current.names]):
            # Columns come in a commit of their own. If the second is lost, they are merely empty.
            self.append(empty_table(pa.schema([*current, *new])))
        actions: list[Any] = [
            *(remove_action(self.folder, file) for file in remove),
            *(add_action(self.folder, file, statistics) for file in add),
        ]
        partition_by = self.delta.metadata().partition_columns
        self.delta.create_write_transaction(actions, "append", self.delta.schema(), partition_by, **options)
        self.delta.update_incremental()

    def vacuum(self, keep_hours: int | None = None) -> int:
        """Delete and count the files that no snapshot in the table's history uses, killed writers' included.

        Delta's own vacuum commits twice, and whatever follows the table would take that for a change.
        """
        unused = self.delta.vacuum(keep_hours, dry_run=True, enforce_retention_duration=False, full=True)
        for name in unused:
            (self.folder / name).unlink(missing_ok=True)
        return len(unused)

    def _write(self, rows: Any, **options: Any) -> None:
        from deltalake import write_deltalake

        write_deltalake(self.delta, rows, schema_mode="merge", **options)


def tidy_table(path: Path, format_version: int, history_hours: int) -> int:
    """Remove what is older than the table's history, and count the data files. A busy table is left."""
    with hold_if_free(table_lock(path)) as free:
        if not (free and (delta := _snapshot(path, format_version))):
            return 0
        if not _history(history_hours).items() <= delta.metadata().configuration.items():
            version = delta.version()
            delta.alter.set_table_properties(_history(history_hours))
            _flush_commits(path, version + 1)
            delta.update_incremental()
        delta.cleanup_metadata()
        return Writer(path, delta).vacuum()


def refuse_unfit_path(path: Path) -> None:
    if found := _UNFIT.search(str(path.resolve())):
        raise InputError(
            f"Delta Lake cannot write {path.resolve()}, because of the {found[0]} in its path. "
            "Rename that folder."
        )


def table_lock(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")


def stored_format(path: Path) -> int:
    return _format_of(_open(path))


def live_files(path: Path) -> list[Path]:
    return list(map(Path, _open(path).file_uris()))


def _snapshot(path: Path, format_version: int) -> "DeltaTable | None":
    if not table_exists(path):
        return None
    snapshot = _open(path)
    refuse_newer(path, _format_of(snapshot), format_version)
    return snapshot


def _open(path: Path) -> "DeltaTable":
    from deltalake import DeltaTable
    from deltalake.exceptions import DeltaError

    try:
        return DeltaTable(path)
    except DeltaError as error:
        raise OutageError(
            f"The table {path} cannot be read: {error}. If it is damaged, restore it from a "
            "back-up; or, under var/derived/, remove it and hss builds it again."
        ) from error


def _format_of(snapshot: "DeltaTable") -> int:
    return int(snapshot.metadata().configuration.get(_FORMAT_KEY, 1))


def _history(hours: int) -> dict[str, str]:
    return dict.fromkeys(_HISTORY_KEYS, f"interval {hours} hours") | _CHECKPOINTS


def _flush_commits(table: Path, first: int) -> None:
    """Delta Lake flushes nothing, so a power cut could leave a receipt for a commit that is empty."""
    log = table / "_delta_log"
    files = []
    for version in itertools.count(first):
        commit = log / f"{version:020}.json"
        if not commit.exists():
            break
        actions = map(json.loads, commit.read_bytes().splitlines())
        files += [table / unquote(action["add"]["path"]) for action in actions if "add" in action]
        files += [commit, commit.with_suffix(".checkpoint.parquet"), log / "_last_checkpoint"]
    for path in dict.fromkeys([*files, *(file.parent for file in files)]):
        with suppress(FileNotFoundError):
            flush_to_disk(path)


def empty_table(schema: "pa.Schema") -> "pa.Table":
    """`Schema.empty_table` imports pandas, which takes longer than most queries."""
    import pyarrow as pa

    return pa.Table.from_arrays([pa.nulls(0, column.type) for column in schema], schema=schema)


def table_exists(path: Path) -> bool:
    """Without loading Delta Lake, so a sensor can ask."""
    return next((path / "_delta_log").glob("*.json"), None) is not None


def latest_commit(path: Path) -> tuple[str, int] | None:
    """A value that changes with each commit, also when the table is made anew. As cheap as `table_exists`."""
    log = path / "_delta_log"
    try:
        name = max((name for name in os.listdir(log) if name.endswith(".json")), default=None)
        return (name, (log / name).stat().st_mtime_ns) if name else None
    except FileNotFoundError:
        return None


def newest_file(folder: Path) -> str | None:
    """Of a table or partition that is written whole. Older files are retired, and may be cleared away."""
    stamps = {}
    for file in folder.glob("*.parquet"):
        with suppress(FileNotFoundError):
            stamps[file.name] = file.stat().st_mtime_ns
    return max(stamps, key=stamps.__getitem__, default=None)


def _predicate(where: Mapping[str, Iterable[str | int]]) -> str:
    def literal(value: str | int) -> str:
        return sql_text(value) if isinstance(value, str) else str(int(value))

    return " AND ".join(
        f"{sql_name(name)} IN ({', '.join(map(literal, values))})" for name, values in where.items()
    )
