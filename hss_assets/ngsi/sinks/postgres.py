"""The PostgreSQL sink. Its progress is a row in the same database, committed with the data."""

import io
import itertools
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import psycopg2
from psycopg2.sql import SQL, Composed, Identifier, Literal

from hss_assets.errors import OutageError
from hss_assets.ngsi.settings import PostgresLayout, PostgresSinkSettings
from hss_assets.ngsi.sinks.names import table_name
from hss_assets.ngsi.sinks.postgres_records import Rows, rows_of
from hss_assets.ngsi.sinks.sink import Event, Progress, Records, Sink

Target = tuple[str, str]

_PROGRESS: Target = ("hss", "ngsi_progress")
# Faults of one table or value, which no retry mends: bad data, a broken constraint, a reserved
# name, a limit, a trigger's exception. Missing rights (42501) hold the sink up instead.
_REFUSALS = ("22", "23", "42", "54", "P0")
_NO_RIGHT = "42501"
# A table or column that was dropped during the run: the next run makes it again.
_VANISHED = ("42P01", "42703")
# A foreign key, or a trigger's exception.
_GUARDED = ("23001", "23503", "P0")


class PostgresSink(Sink):
    layout_type = PostgresLayout
    # Each table takes a lock, and a default server has room for 6,400.
    most_targets = 1000

    def __init__(self, name: str, config: PostgresSinkSettings, store_id: str) -> None:
        self.address = f"postgresql://{config.host}:{config.port}/{config.database}"
        self._server = config.server
        self._key = (store_id, name)
        self._connection: Any = None
        self._columns: dict[Target, dict[str, str]] = {}
        self._table_name = lru_cache(100_000)(table_name)

    def open(self) -> Progress:
        with self._reaching():
            self._connection = self._server.open()
            self._connection.autocommit = True
            self._cursor = self._connection.cursor()
            self._cursor.execute(
                "SET TIME ZONE 'UTC'; SET lock_timeout = '15s'; SET tcp_keepalives_idle = 30"
            )
            # The last commit of a killed run may still be on its way; its session holds this lock till then.
            self._cursor.execute("SELECT pg_advisory_lock(hashtext(%s), hashtext(%s))", self._key)
            self._provide(_PROGRESS, {"store": "text", "sink": "text", "progress": "text"})
            self._cursor.execute(
                "SELECT progress FROM hss.ngsi_progress WHERE (store, sink) = (%s, %s)", self._key
            )
            found = self._cursor.fetchone()
        place = f"hss.ngsi_progress in {self.address}"
        progress = Progress.read(json.loads(found[0]), place) if found else Progress()
        for span in progress.spans:
            # Where rows went before there was such a setting, and where a re-route must look for them.
            span.layout.setdefault("default_schema", "default")
        return progress

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def records(self, layout: PostgresLayout, event: Event) -> Iterator[tuple[Target, Rows]]:
        target = self._table_name(layout, event.route, event.attributes[0][0])
        yield target, rows_of(layout, event, ".".join(target))

    def commit(self, removed: Records, added: Records, progress: Progress) -> None:
        with self._reaching():
            # Tables are made outside the transaction, where each would take several locks.
            writable = {
                target: self._with_columns(target, events, progress) for target, events in added.items()
            }
            self._cursor.execute("BEGIN")
            for target, events in removed.items():
                known = self._columns_of(target).keys()
                self._in_parts(self._delete, target, [each for each in events if known >= set(each.columns)])
            for target, events in writable.items():
                for reason in self._in_parts(self._copy, target, events):
                    progress.refuse(reason)
            self._cursor.execute(
                "DELETE FROM hss.ngsi_progress WHERE (store, sink) = (%s, %s);"
                "INSERT INTO hss.ngsi_progress (store, sink, progress) VALUES (%s, %s, %s); COMMIT",
                (*self._key, *self._key, json.dumps(progress.model_dump())),
            )

    def _with_columns(self, target: Target, events: list[Rows], progress: Progress) -> list[Rows]:
        """The events whose table and columns exist or could be made."""
        # Senders choose the names, and must not reach the tables of another application.
        if (known := self._columns_of(target)) and "recvtime" not in known:
            reason = f"{'.'.join(target)}: a table of that name exists and has no column recvtime"
            progress.refuse(reason, len(events))
            return []
        reasons = {}
        for columns, types in dict.fromkeys((each.columns, each.types) for each in events):
            try:
                self._provide(target, dict(zip(columns, types, strict=True)))
            except psycopg2.Error as error:
                reasons[columns] = _refusal(target, error)
        for each in events:
            if each.columns in reasons:
                progress.refuse(reasons[each.columns])
        return [each for each in events if each.columns not in reasons]

    def _provide(self, target: Target, columns: dict[str, str]) -> None:
        known = self._columns_of(target)
        missing = [
            SQL("{} {}").format(Identifier(n), SQL(kind)) for n, kind in columns.items() if n not in known
        ]
        if not missing:
            return
        if known:
            additions = SQL(", ").join(SQL("ADD COLUMN IF NOT EXISTS ") + column for column in missing)
            self._cursor.execute(SQL("ALTER TABLE {} {}").format(Identifier(*target), additions))
        else:
            # IF NOT EXISTS would ask for the right to make schemas even where this one is there.
            self._cursor.execute("SELECT FROM pg_namespace WHERE nspname = %s", target[:1])
            if not self._cursor.rowcount:
                self._define(SQL("CREATE SCHEMA IF NOT EXISTS {}").format(Identifier(target[0])))
            self._define(
                SQL("CREATE TABLE IF NOT EXISTS {} ({})").format(Identifier(*target), SQL(", ").join(missing))
            )
        del self._columns[target]

    def _define(self, statement: Composed) -> None:
        try:
            self._cursor.execute(statement)
        except (
            psycopg2.errors.UniqueViolation,
            psycopg2.errors.DuplicateTable,
            psycopg2.errors.DuplicateSchema,
        ):
            # Another sink made it at the same moment, and now IF NOT EXISTS sees it.
            self._cursor.execute(statement)

    def _columns_of(self, target: Target) -> dict[str, str]:
        """Each column's type, by its name. Empty if there is no such table."""
        if target not in self._columns:
            self._cursor.execute(
                "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute"
                " JOIN pg_class c ON c.oid = attrelid JOIN pg_namespace n ON n.oid = relnamespace"
                " WHERE (nspname, relname) = (%s::name, %s::name) AND attnum > 0 AND NOT attisdropped",
                target,
            )
            self._columns[target] = dict(self._cursor.fetchall())
        return self._columns[target]

    def _in_parts(
        self,
        action: Callable[[Target, tuple[str, ...], list[tuple]], None],
        target: Target,
        events: list[Rows],
    ) -> list[str]:
        """Act on all events but those that the table refuses, which halving finds. Returns why."""
        if not events:
            return []
        self._cursor.execute("SAVEPOINT part")
        try:
            ordered = sorted(events, key=lambda each: each.columns)
            for columns, alike in itertools.groupby(ordered, lambda each: each.columns):
                action(target, columns, [row for each in alike for row in each.values])
        except psycopg2.Error as error:
            reason = _refusal(target, error)
            self._cursor.execute("ROLLBACK TO part; RELEASE part")
            if len(events) == 1:
                return [reason]
            half = len(events) // 2
            return self._in_parts(action, target, events[:half]) + self._in_parts(
                action, target, events[half:]
            )
        self._cursor.execute("RELEASE part")
        return []

    def _copy(self, target: Target, columns: tuple[str, ...], rows: list[tuple]) -> None:
        """COPY reads each text as its column's type, so tables that were made for Cygnus keep their types."""
        lines = (",".join("" if v is None else '"' + v.replace('"', '""') + '"' for v in row) for row in rows)
        statement = SQL("COPY {} ({}) FROM STDIN (FORMAT csv)").format(Identifier(*target), _listed(columns))
        self._cursor.copy_expert(statement, io.BytesIO("\n".join(lines).encode()), 1 << 20)

    def _delete(self, target: Target, columns: tuple[str, ...], rows: list[tuple]) -> None:
        """Delete one equal row for each of `rows`, so that a twin written by Cygnus stays."""
        types = self._columns_of(target)
        typed = SQL(", ").join(
            SQL("(cells ->> {})::{} AS {}").format(Literal(index), SQL(types[name]), Identifier(name))
            for index, name in enumerate(columns)
        )
        statement = SQL("""
            WITH written AS (SELECT {typed} FROM json_array_elements({rows}) AS cells),
            counted AS (SELECT ROW({columns})::text AS content, count(*) AS copies FROM written GROUP BY 1),
            stored AS (
                SELECT tableoid AS part, ctid AS place, ROW({columns})::text AS content FROM {table}
                WHERE recvtime >= (SELECT min(recvtime) FROM written)
                AND recvtime <= (SELECT max(recvtime) FROM written)
            ),
            found AS (
                SELECT part, place, copies, row_number() OVER (PARTITION BY content ORDER BY place DESC) AS n
                FROM stored JOIN counted USING (content)
            )
            DELETE FROM {table} AS target USING found
            WHERE target.ctid = found.place AND target.tableoid = found.part AND found.n <= found.copies
        """)
        parts = {"typed": typed, "columns": _listed(columns), "table": Identifier(*target)}
        try:
            self._cursor.execute(
                statement.format(rows=Literal(json.dumps(rows, ensure_ascii=False)), **parts)
            )
        except psycopg2.Error as error:
            # To pass over these, like a value that the table never took, would write the rows twice.
            if (error.pgcode or "").startswith(_GUARDED):
                raise OutageError(
                    f"{'.'.join(target)} does not let hss delete its rows: {error.diag.message_primary}. "
                    "Allow that, then re-route again."
                ) from error
            raise

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except psycopg2.Error as error:
            raise OutageError(f"Cannot write to {self.address}: {' '.join(str(error).split())}") from error


def _listed(columns: tuple[str, ...]) -> Composed:
    return SQL(", ").join(map(Identifier, columns))


def _refusal(target: Target, error: psycopg2.Error) -> str:
    """Why the table refuses. Any other error is raised again."""
    code = error.pgcode or ""
    if not code.startswith(_REFUSALS) or code in (_NO_RIGHT, *_VANISHED):
        raise error
    return f"{'.'.join(target)}: {(error.diag.message_primary or code).partition(': ')[0]}"
