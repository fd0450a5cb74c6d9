"""A small SQLite file with a format version. Sensors open it at every tick, so it needs no SQLAlchemy."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from hss_assets.errors import OutageError
from hss_assets.storage.formats import refuse_newer

_PATIENCE_SECONDS = 60

Migration = Callable[[sqlite3.Connection], None]


@contextmanager
def transaction(
    file: Path, schema: str, migrations: Sequence[Migration] = (), *, write: bool = False
) -> Iterator[sqlite3.Connection]:
    """Committed to disk when the block ends. To a reader, a file that was never written is empty.

    `schema` is that of format 1, and each migration leads to the next.
    """
    if write:
        file.parent.mkdir(parents=True, exist_ok=True)
    try:
        place = file if write or file.exists() else ":memory:"
        with closing(sqlite3.connect(place, _PATIENCE_SECONDS, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = EXTRA")
            (found,) = database.execute("PRAGMA user_version").fetchone()
            refuse_newer(file, found, len(migrations) + 1)
            if found <= len(migrations):
                _migrate(database, schema, migrations)
            database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield database
            database.execute("COMMIT")
    except sqlite3.DatabaseError as cause:
        raise OutageError(f"{file} cannot be used: {cause}.") from cause


def _migrate(database: sqlite3.Connection, schema: str, migrations: Sequence[Migration]) -> None:
    database.execute("BEGIN IMMEDIATE")
    # Asked again, since another process may have been first.
    (found,) = database.execute("PRAGMA user_version").fetchone()
    for statement in () if found else schema.split(";"):
        database.execute(statement)
    for migration in migrations[max(found, 1) - 1 :]:
        migration(database)
    database.execute(f"PRAGMA user_version = {len(migrations) + 1}")
    database.execute("COMMIT")
