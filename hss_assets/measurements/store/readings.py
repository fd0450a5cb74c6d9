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
    delivery INTEGER PRIMARY KEY, collector TEXT NOT NULL, state TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS by_collector ON readings (collector)"""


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

    def of(self, collector: str) -> dict[int, Reading]:
        with transaction(self._file, _SCHEMA) as database:
            rows = database.execute("SELECT delivery, state FROM readings WHERE collector = ?", [collector])
            return {delivery: Reading(**json.loads(state)) for delivery, state in rows}

    def save(self, collector: str, readings: Mapping[int, Reading], forget: Iterable[int] = ()) -> None:
        rows = [(delivery, collector, json.dumps(vars(reading))) for delivery, reading in readings.items()]
        with transaction(self._file, _SCHEMA, write=True) as database:
            database.executemany("REPLACE INTO readings VALUES (?, ?, ?)", rows)
            database.executemany("DELETE FROM readings WHERE delivery = ?", [[i] for i in forget])
