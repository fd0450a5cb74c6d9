"""What the table holds of each delivery. It lives in the table's folder, so the two are lost together."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from hss_assets.measurements.reading.outcome import Outcome
from hss_assets.storage.sqlite import transaction

FORMAT = 2

_SCHEMA = """
CREATE TABLE IF NOT EXISTS described (table_id TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS readings (
    delivery INTEGER PRIMARY KEY, collector TEXT NOT NULL, good_rows INTEGER NOT NULL, state TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS by_collector ON readings (collector, good_rows);
CREATE TABLE IF NOT EXISTS progress (
    collector TEXT PRIMARY KEY, recipe TEXT NOT NULL, revision INTEGER NOT NULL
)"""


@dataclass
class Reading(Outcome):
    """With an `error`, the rest describes the last reading that succeeded, whose rows stay."""

    recipe: str | None = None
    """A hash of the content and settings that it was read with; None while a commit is under way."""
    held: str | None = None
    """What it would cost, if it is only a beginning of the version before and was not applied."""
    is_window: bool = False
    """This or an earlier version of its file left rows of the one before it standing."""
    stored_as: int | None = None
    """The earlier version under whose id its rows are, if it only added lines to that."""
    older_ms: tuple[int, int] | None = None
    """The time in which other versions of its file have rows."""


class Readings:
    def __init__(self, table_folder: Path) -> None:
        self._file = table_folder / "_readings.sqlite"

    def table_id(self) -> str | None:
        with self._open() as database:
            return database.execute("SELECT max(table_id) FROM described").fetchone()[0]

    def claim(self, table_id: str) -> None:
        with self._open(write=True) as database:
            database.execute("INSERT INTO described VALUES (?)", [table_id])

    def reached(self, collector: str, recipe: str) -> int:
        """The revision up to which every delivery was read with these settings; 0 if there is none."""
        with self._open() as database:
            query = "SELECT max(revision) FROM progress WHERE collector = ? AND recipe = ?"
            return database.execute(query, [collector, recipe]).fetchone()[0] or 0

    def revisions(self) -> dict[str, int]:
        """By collector, the latest revision of the kept deliveries that the table may have rows of."""
        with self._open() as database:
            return dict(database.execute("SELECT collector, begun FROM progress"))

    def deliveries_of(self, collectors: Iterable[str]) -> list[int]:
        with self._open() as database:
            query = "SELECT delivery FROM readings WHERE collector IN (SELECT value FROM json_each(?))"
            return sorted(row[0] for row in database.execute(query, [json.dumps(list(collectors))]))

    def reset(self, collectors: Iterable[str]) -> None:
        """They have no rows. They stay listed, at revision 0, since a run may already be asked for."""
        with self._open(write=True) as database:
            for collector in collectors:
                database.execute("DELETE FROM readings WHERE collector = ?", [collector])
                database.execute(
                    "UPDATE progress SET revision = 0, begun = 0 WHERE collector = ?", [collector]
                )

    def unlist(self, collector: str) -> None:
        with self._open(write=True) as database:
            database.execute("DELETE FROM progress WHERE collector = ?", [collector])

    def good_rows(self, collector: str) -> int:
        with self._open() as database:
            query = "SELECT sum(good_rows) FROM readings WHERE collector = ?"
            return database.execute(query, [collector]).fetchone()[0] or 0

    def of(self, deliveries: Iterable[int]) -> dict[int, Reading]:
        with self._open() as database:
            query = "SELECT delivery, state FROM readings WHERE delivery IN (SELECT value FROM json_each(?))"
            rows = database.execute(query, [json.dumps(list(deliveries))])
            return {delivery: Reading(**json.loads(state)) for delivery, state in rows}

    def save(
        self,
        collector: str,
        recipe: str,
        reached: int,
        begun: int,
        readings: Mapping[int, Reading],
        forget: Iterable[int] = (),
    ) -> None:
        rows = [(delivery, collector, r.rows, json.dumps(vars(r))) for delivery, r in readings.items()]
        with self._open(write=True) as database:
            database.execute("REPLACE INTO progress VALUES (?, ?, ?, ?)", [collector, recipe, reached, begun])
            database.executemany("REPLACE INTO readings VALUES (?, ?, ?, ?)", rows)
            database.executemany("DELETE FROM readings WHERE delivery = ?", [[i] for i in forget])

    def _open(self, *, write: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self._file, _SCHEMA, [_to_format_2], write=write)


def _to_format_2(database: sqlite3.Connection) -> None:
    database.execute("ALTER TABLE progress ADD begun INTEGER NOT NULL DEFAULT 0")
    database.execute("UPDATE progress SET begun = revision")
    database.execute("UPDATE readings SET state = json_remove(state, '$.modified_ns')")
