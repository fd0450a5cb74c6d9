"""The spool: an SQLite file in which notifications wait, on disk, until a run takes them."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache

from hss_assets.errors import OutageError
from hss_assets.ngsi.receive.notification import Notification
from hss_assets.settings import Settings
from hss_assets.storage.atomic import flush_to_disk, replacing
from hss_assets.storage.cluster.settings import ClusterSettings
from hss_assets.storage.formats import refuse_newer
from hss_assets.storage.locks import hold

FORMAT = 1
MAX_GROUP = 128

_BUSY_SECONDS = 10
_RELEASE_ROWS = 10_000
_WRITE_AHEAD = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
_ROLLBACK = "PRAGMA journal_mode = DELETE; PRAGMA synchronous = EXTRA;"
_SCHEMA = f"""
PRAGMA user_version = {FORMAT};
CREATE TABLE waiting (
    number INTEGER PRIMARY KEY AUTOINCREMENT, recv_ms INTEGER, service TEXT, service_paths TEXT,
    attrs_format TEXT, correlator TEXT, rules TEXT, body BLOB
);
CREATE TABLE services (service TEXT PRIMARY KEY, last_number INTEGER) WITHOUT ROWID;
CREATE TABLE released (last_number INTEGER);
INSERT INTO released VALUES (0);
CREATE TRIGGER note_service AFTER INSERT ON waiting BEGIN
    INSERT OR REPLACE INTO services VALUES (new.service, new.number);
END;
"""


class Spool:
    """Any number of processes may use it at once."""

    def __init__(self, settings: Settings) -> None:
        self.path = settings.kept / "ngsi" / "spool.sqlite"
        # A write-ahead log needs shared memory, which the hosts of a cluster do not have.
        self._journal = _ROLLBACK if settings.section(ClusterSettings).database_url else _WRITE_AHEAD

    def services(self, only: str | None = None) -> dict[str, int]:
        """The services that have ever notified, with the number of each one's latest notification."""
        if not self.path.exists():
            return {}
        with self._opened() as database:
            return dict(
                database.execute("SELECT * FROM services WHERE service = coalesce(?, service)", (only,))
            )

    def last_released(self) -> int:
        if not self.path.exists():
            return 0
        with self._opened() as database:
            return database.execute("SELECT last_number FROM released").fetchone()[0]

    def read(self, after: int, until: int, most_rows: int, most_bytes: int) -> list[tuple]:
        """The oldest rows in a range of numbers, with the fields of `Notification`."""
        rows = []
        with self._opened() as database:
            query = "SELECT * FROM waiting WHERE number > ? AND number <= ? ORDER BY number LIMIT ?"
            for row in database.execute(query, (after, until, most_rows)):
                rows.append(row)
                most_bytes -= len(row[-1])
                if most_bytes <= 0:
                    break
        return rows

    def release(self, last_number: int) -> None:
        """Forget what is safe elsewhere, in short transactions, since the server waits for each."""
        oldest = f"SELECT number FROM waiting WHERE number <= ? ORDER BY number LIMIT {_RELEASE_ROWS}"
        statement = f"DELETE FROM waiting WHERE number <= (SELECT max(number) FROM ({oldest}))"
        with self._opened() as database:
            database.execute("UPDATE released SET last_number = ?", (last_number,))
            while database.execute(statement, (last_number,)).rowcount == _RELEASE_ROWS:
                # SQLite's waiters poll, so without a pause they would never find the lock free.
                time.sleep(0.005)

    def connect(self) -> sqlite3.Connection:
        if not self.path.exists():
            self._create()
        database = sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None, cached_statements=256
        )
        try:
            refuse_newer(self.path, database.execute("PRAGMA user_version").fetchone()[0], FORMAT)
            database.executescript(
                f"{self._journal} PRAGMA fullfsync = ON; PRAGMA secure_delete = OFF;"
                f"PRAGMA journal_size_limit = {64 << 20};"
            )
        except BaseException:
            database.close()
            raise
        return database

    def _create(self) -> None:
        with hold(self.path.with_name(".spool.lock")):
            if self.path.exists():
                return
            with replacing(self.path) as hidden, closing(sqlite3.connect(hidden)) as database:
                database.executescript(_SCHEMA + self._journal)
            for folder in self.path.parents[1:4]:
                flush_to_disk(folder)

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(self.connect()) as database:
                yield database
        except sqlite3.Error as error:
            raise OutageError(f"The spool {self.path} cannot be used: {error}.") from error


class SpoolWriter:
    """Appends to the spool from one thread."""

    def __init__(self, spool: Spool, size_mb: int) -> None:
        self._spool = spool
        self._size_mb = size_mb
        self._database: sqlite3.Connection | None = None

    def append(self, group: Sequence[Notification], rules: str) -> None:
        """Commit up to `MAX_GROUP` notifications. On return they are on disk."""
        values: list[object] = [time.time_ns() // 1000]
        for item in group:
            values += (*item[1:6], rules, item.body)
        try:
            self._connection().execute(_insert(len(group)), values)
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                raise OutageError(
                    "The spool or its disk is full. Run `hss up` or `hss sync`, or raise `ngsi.spool_mb`."
                ) from error
            self.close()
            raise OutageError(f"The spool cannot be written: {error}.") from error

    def close(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _connection(self) -> sqlite3.Connection:
        # A spool that was deleted under us would swallow every notification that it is given.
        if self._database is None or not self._spool.path.exists():
            self.close()
            self._database = self._spool.connect()
            page_size = self._database.execute("PRAGMA page_size").fetchone()[0]
            self._database.execute(f"PRAGMA max_page_count = {(self._size_mb << 20) // page_size}")
        return self._database


@cache
def _insert(rows: int) -> str:
    """One statement for a whole group: each further one would wait for the interpreter's lock again.

    Numbers never fall behind the clock, so they still grow after the spool was lost or restored.
    """
    first = "max(?, coalesce((SELECT seq + 1 FROM sqlite_sequence), 0))"
    numbers = [first, *["NULL"] * (rows - 1)]
    return "INSERT INTO waiting VALUES " + ", ".join(f"({number}, ?, ?, ?, ?, ?, ?, ?)" for number in numbers)
