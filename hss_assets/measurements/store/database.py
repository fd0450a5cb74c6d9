"""A small SQLite file with a format version. Sensors open it at every tick, so it needs no SQLAlchemy."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from hss_assets.errors import OutageError
from hss_assets.files.formats import refuse_newer

FORMAT = 1
_PATIENCE_SECONDS = 60


@contextmanager
def transaction(file: Path, schema: str, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Committed to disk when the block ends. To a reader, a file that was never written is empty."""
    if write:
        file.parent.mkdir(parents=True, exist_ok=True)
    try:
        place = file if write or file.exists() else ":memory:"
        with closing(sqlite3.connect(place, _PATIENCE_SECONDS, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = EXTRA")
            (found,) = database.execute("PRAGMA user_version").fetchone()
            refuse_newer(file, found, FORMAT)
            if not found:
                database.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {FORMAT}; COMMIT")
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield database
            database.execute("COMMIT")
    except sqlite3.DatabaseError as cause:
        raise OutageError(f"{file} cannot be used: {cause}.") from cause
