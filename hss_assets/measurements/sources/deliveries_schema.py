"""The formats of `deliveries.sqlite`."""

import sqlite3
from itertools import groupby

LAST_OF_FORMAT_1 = "last of format 1"
"""A note: the id of the collector's last delivery whose lines for one period were read as corrections."""
KEPT_WHOLE_UNTIL = "kept whole until"
"""A note: the id of its last delivery that was kept whole whatever came before it, until those are shrunk."""

SCHEMA = """
CREATE TABLE IF NOT EXISTS deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    collector TEXT NOT NULL,
    path TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    modified_ns INTEGER NOT NULL,
    mark TEXT,
    withdrawn INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS by_collector ON deliveries (collector);
CREATE INDEX IF NOT EXISTS by_revision ON deliveries (collector, revision);
CREATE INDEX IF NOT EXISTS by_withdrawn ON deliveries (collector) WHERE withdrawn;
CREATE INDEX IF NOT EXISTS by_path ON deliveries (collector, path);
CREATE INDEX IF NOT EXISTS by_mark ON deliveries (collector, mark, id);
CREATE TABLE IF NOT EXISTS notes (
    collector TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (collector, name)
)"""


def _to_format_2(database: sqlite3.Connection) -> None:
    """Adds when each delivery came, its rank, whether it was accepted, and the list of revisions."""
    for statement in (
        "ALTER TABLE deliveries ADD received_ns INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE deliveries ADD rank INTEGER",
        "ALTER TABLE deliveries ADD accepted INTEGER NOT NULL DEFAULT 0",
        "UPDATE deliveries SET received_ns = revision",
        "CREATE INDEX by_content ON deliveries (sha256)",
        "CREATE TABLE revisions (collector TEXT, revision INTEGER, "
        "PRIMARY KEY (collector, revision)) WITHOUT ROWID",
        "INSERT INTO revisions SELECT DISTINCT collector, revision FROM deliveries",
        f"INSERT INTO notes SELECT collector, '{LAST_OF_FORMAT_1}', max(id) FROM deliveries GROUP BY 1",
    ):
        database.execute(statement)
    # Format 1 ranked by file times. Among files that one run saw together, that order is all there is.
    files = database.execute(
        "SELECT revision, modified_ns, path, id FROM deliveries WHERE mark IS NOT NULL ORDER BY id"
    )
    for _, run in groupby(files.fetchall(), key=lambda row: row[0]):
        ids = [row[-1] for row in sorted(run)]
        database.executemany(
            "UPDATE deliveries SET rank = ? WHERE id = ?", zip(sorted(ids), ids, strict=True)
        )


def _to_format_3(database: sqlite3.Connection) -> None:
    """From here on, a content may be kept as another and its rest."""
    database.execute(
        f"INSERT INTO notes SELECT collector, '{KEPT_WHOLE_UNTIL}', max(id) FROM deliveries GROUP BY 1"
    )


MIGRATIONS = (_to_format_2, _to_format_3)
FORMAT = len(MIGRATIONS) + 1
