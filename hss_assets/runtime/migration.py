"""Moves the history of the first release, which had one file for all events, to where Dagster keeps it.

Each step can be taken again after a kill.
"""

import sqlite3
from contextlib import closing
from pathlib import Path


def migrate_history(home: Path) -> None:
    if (ticks := home / "history/schedules.db").exists():
        _move(ticks, home / "schedules/schedules.db")
    if (events := home / "history/event_log.db").exists():
        _split_by_run(events, home / "history/runs")
        # The index numbers events across runs, and the records of assets and checks cite those numbers.
        _move(events, home / "history/runs/index.db")


def _split_by_run(events: Path, folder: Path) -> None:
    """Dagster adds its other tables to a run's file when it opens it."""
    folder.mkdir(exist_ok=True)
    with closing(sqlite3.connect(events)) as source:
        (table,) = source.execute("SELECT sql FROM sqlite_master WHERE name = 'event_logs'").fetchone()
        for (run_id,) in source.execute("SELECT DISTINCT run_id FROM event_logs").fetchall():
            file = folder / f"{run_id}.db"
            file.unlink(missing_ok=True)
            rows = source.execute("SELECT * FROM event_logs WHERE run_id = ?", [run_id])
            places = ", ".join("?" * len(rows.description))
            with closing(sqlite3.connect(file)) as own, own:
                own.execute(table)
                own.executemany(f"INSERT INTO event_logs VALUES ({places})", rows)


def _move(database: Path, target: Path) -> None:
    with closing(sqlite3.connect(database)) as connection:
        # Or what is still in the write-ahead log would stay behind.
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    target.parent.mkdir(exist_ok=True)
    database.replace(target)
