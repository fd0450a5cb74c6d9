"""Dagster's SQLite storages, with connections that stay open.

Dagster's own make an engine for every statement, so each is compiled anew and ends in a checkpoint.
That is most of what an idle daemon spends, and much of a short run.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import sqlalchemy as sa
from dagster import deserialize_value, serialize_value
from dagster._core.scheduler.instigation import InstigatorState
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage, SqlPollingEventWatcher
from dagster._core.storage.runs import SqliteRunStorage
from dagster._core.storage.schedules import SqliteScheduleStorage
from dagster._core.storage.schedules.schema import InstigatorsTable, JobTable
from dagster._core.storage.sqlite import create_db_conn_string

_BUSY_SECONDS = 30
_SECONDS_BETWEEN_PURGES = 3600
_IS_SELECTED = InstigatorsTable.c.selector_id == sa.bindparam("selector")
_READ_STATE = sa.select(InstigatorsTable.c.instigator_body).where(_IS_SELECTED)
_WRITE_STATE = InstigatorsTable.update().where(_IS_SELECTED)
_WRITE_ORIGIN = JobTable.update().where(JobTable.c.job_origin_id == sa.bindparam("origin"))


class _KeptOpen:
    _conn_string: str

    @cached_property
    def _engine(self) -> sa.Engine:
        # Dagster asks for a connection while it holds another, so the pool must never make it wait.
        engine = sa.create_engine(self._conn_string, max_overflow=-1, connect_args={"timeout": _BUSY_SECONDS})
        # A power cut may then cost the last moments of history, which no decision of hss rests on.
        sa.event.listen(engine, "connect", lambda opened, _: opened.execute("PRAGMA synchronous=NORMAL"))
        return engine

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        with self._engine.begin() as connection:
            yield connection

    def dispose(self) -> None:
        self._engine.dispose()


def _open(kind: Any, name: str, inst_data: Any, base_dir: str) -> Any:
    """Dagster loads all its migrations only to learn whether a database has been set up."""
    storage = kind(create_db_conn_string(base_dir, name), inst_data)
    with suppress(sa.exc.OperationalError), storage.connect() as connection:
        if connection.scalar(sa.text("SELECT version_num FROM alembic_version")):
            return storage
    storage.dispose()
    return kind.from_local(base_dir, inst_data)


class Runs(_KeptOpen, SqliteRunStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Any:
        return _open(cls, "runs", inst_data, **config_value)


class Ticks(_KeptOpen, SqliteScheduleStorage):
    """Also remembers what Dagster asks several times in each tick."""

    _has_instigators = False

    def __init__(self, conn_string: str, inst_data: Any = None) -> None:
        super().__init__(conn_string, inst_data)
        self._built_indexes: set[str] = set()
        self._purged_at: dict[str, float] = {}

    def has_instigators_table(self) -> bool:
        return self._has_instigators or super().has_instigators_table()

    def _has_instigators_table(self, conn: sa.Connection) -> bool:
        self._has_instigators = self._has_instigators or super()._has_instigators_table(conn)
        return self._has_instigators

    def has_built_index(self, migration_name: str) -> bool:
        if migration_name not in self._built_indexes and super().has_built_index(migration_name):
            self._built_indexes.add(migration_name)
        return migration_name in self._built_indexes

    def get_instigator_state(self, origin_id: str, selector_id: str) -> InstigatorState | None:
        with self.connect() as connection:
            body = connection.scalar(_READ_STATE, {"selector": selector_id})
        return deserialize_value(body, InstigatorState) if body else None

    def update_instigator_state(self, state: InstigatorState) -> InstigatorState:
        """Dagster's own reads the state, tries to insert it, and serialises it three times."""
        body, selector = serialize_value(state), state.selector_id
        both = {"status": state.status.value, "update_timestamp": datetime.now(UTC)}
        with self.connect() as connection:
            found = connection.execute(_WRITE_STATE, {**both, "selector": selector, "instigator_body": body})
            if found.rowcount:
                origin = {"origin": state.instigator_origin_id, "selector_id": selector, "job_body": body}
                connection.execute(_WRITE_ORIGIN, both | origin)
                return state
        return super().update_instigator_state(state)

    def purge_ticks(self, origin_id: str, selector_id: str, before: float, tick_statuses: Any = None) -> None:
        kind = f"{selector_id} {sorted(map(str, tick_statuses or ()))}"
        if abs(before - self._purged_at.get(kind, 0)) >= _SECONDS_BETWEEN_PURGES:
            super().purge_ticks(origin_id, selector_id, before, tick_statuses)
            self._purged_at[kind] = before

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Any:
        return _open(cls, "schedules", inst_data, **config_value)


class Events(_KeptOpen, ConsolidatedSqliteEventLogStorage):
    """One file for all runs. A file for each costs 150 kB and a tenth of a second."""

    def _connect(self) -> AbstractContextManager[sa.Connection]:  # type: ignore[override]
        return self.connect()

    def has_table(self, table_name: str) -> bool:
        return sa.inspect(self._engine).has_table(table_name)

    def _init_db(self) -> None:
        """Under another name, since Dagster takes any file for a finished one, even after a kill."""
        folder = Path(self._base_dir)
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".new-", dir=folder) as draft:
            made = Path(ConsolidatedSqliteEventLogStorage(draft).get_db_path())
            made.rename(self.get_db_path())

    @cached_property
    def _watcher(self) -> SqlPollingEventWatcher:
        """The UI's live log. Dagster watches the main file, which a write-ahead log seldom touches."""
        return SqlPollingEventWatcher(self)

    def watch(self, run_id: str, cursor: str | None, callback: Any) -> None:
        self._watcher.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Any) -> None:
        self._watcher.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        self._watcher.close()
        super().dispose()
