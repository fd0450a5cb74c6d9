"""What the table holds of each delivery. It lives in the table's folder, so the two are lost together."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from hss_assets.measurements.reading.reader import Outcome
from hss_assets.measurements.store.database import transaction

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
    modified_ns: int | None = None
    """The time by which its rows were ranked."""


class Readings:
    def __init__(self, table_folder: Path) -> None:
        self._file = table_folder / "_readings.sqlite"

    def table_id(self) -> str | None:
        with transaction(self._file, _SCHEMA) as database:
            return database.execute("SELECT max(table_id) FROM described").fetchone()[0]

    def claim(self, table_id: str) -> None:
        with transaction(self._file, _SCHEMA, write=True) as database:
            database.execute("INSERT INTO described VALUES (?)", [table_id])

    def reached(self, collector: str, recipe: str) -> int:
        """The revision up to which every delivery was read with these settings; 0 if there is none."""
        with transaction(self._file, _SCHEMA) as database:
            query = "SELECT max(revision) FROM progress WHERE collector = ? AND recipe = ?"
            return database.execute(query, [collector, recipe]).fetchone()[0] or 0

    def good_rows(self, collector: str) -> int:
        with transaction(self._file, _SCHEMA) as database:
            query = "SELECT sum(good_rows) FROM readings WHERE collector = ?"
            return database.execute(query, [collector]).fetchone()[0] or 0

    def of(self, deliveries: Iterable[int]) -> dict[int, Reading]:
        with transaction(self._file, _SCHEMA) as database:
            query = "SELECT delivery, state FROM readings WHERE delivery IN (SELECT value FROM json_each(?))"
            rows = database.execute(query, [json.dumps(list(deliveries))])
            return {delivery: Reading(**json.loads(state)) for delivery, state in rows}

    def save(
        self,
        collector: str,
        recipe: str,
        reached: int,
        readings: Mapping[int, Reading],
        forget: Iterable[int] = (),
    ) -> None:
        rows = [(delivery, collector, r.rows, json.dumps(vars(r))) for delivery, r in readings.items()]
        with transaction(self._file, _SCHEMA, write=True) as database:
            database.execute("REPLACE INTO progress VALUES (?, ?, ?)", [collector, recipe, reached])
            database.executemany("REPLACE INTO readings VALUES (?, ?, ?, ?)", rows)
            database.executemany("DELETE FROM readings WHERE delivery = ?", [[i] for i in forget])
