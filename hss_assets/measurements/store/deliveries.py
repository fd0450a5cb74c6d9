"""Every version of every file that a collector received, compressed. All else is rebuilt from these."""

import hashlib
import io
import json
import os
import sqlite3
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from hss_assets.errors import InputError
from hss_assets.files.atomic import flush_to_disk
from hss_assets.measurements.store.database import transaction
from hss_assets.settings import Settings

_COPY_BYTES = 1 << 20
_SCHEMA = """
CREATE TABLE IF NOT EXISTS deliveries (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    collector TEXT NOT NULL,
    path TEXT NOT NULL,
    sha256 TEXT NOT NULL,
    size INTEGER NOT NULL,
    modified_ns INTEGER NOT NULL,
    mark TEXT,
    withdrawn INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS by_path ON deliveries (collector, path);
CREATE INDEX IF NOT EXISTS by_mark ON deliveries (collector, mark, id);
CREATE TABLE IF NOT EXISTS notes (
    collector TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (collector, name)
)"""
_INSERT = (
    "INSERT INTO deliveries (collector, path, sha256, size, modified_ns, mark) VALUES (?, ?, ?, ?, ?, ?)"
)


class Arrival(NamedTuple):
    path: str
    sha256: str
    size: int
    modified_ns: int
    mark: str | None
    """The listing's ctime or ETag; None for a request."""


class Delivery(NamedTuple):
    id: int
    """Among the versions of one path, a greater id is a later version."""
    collector: str
    path: str
    sha256: str
    size: int
    modified_ns: int
    mark: str | None
    withdrawn: bool


class Deliveries:
    def __init__(self, settings: Settings) -> None:
        self.folder = settings.kept / "measurements"

    def collectors(self) -> list[str]:
        with self._open() as database:
            return [name for (name,) in database.execute("SELECT DISTINCT collector FROM deliveries")]

    def of(self, collector: str) -> list[Delivery]:
        with self._open() as database:
            rows = database.execute("SELECT * FROM deliveries WHERE collector = ? ORDER BY id", [collector])
            return list(map(Delivery._make, rows))

    def with_ids(self, ids: Iterable[int]) -> list[Delivery]:
        with self._open() as database:
            query = "SELECT * FROM deliveries WHERE id IN (SELECT value FROM json_each(?))"
            return list(map(Delivery._make, database.execute(query, [json.dumps(list(ids))])))

    def last_request(self, collector: str) -> int | None:
        with self._open() as database:
            query = "SELECT max(id) FROM deliveries WHERE collector = ? AND mark IS NULL"
            return database.execute(query, [collector]).fetchone()[0]

    def notes(self, collector: str) -> dict[str, Any]:
        with self._open() as database:
            rows = database.execute("SELECT name, value FROM notes WHERE collector = ?", [collector])
            return {name: json.loads(value) for name, value in rows}

    def record(
        self,
        collector: str,
        arrivals: Sequence[Arrival] = (),
        *,
        withdraw: Iterable[int] = (),
        notes: Mapping[str, Any] | None = None,
    ) -> list[Arrival]:
        """Enter stored files, and return the new ones. Unchanged content only takes the new time."""
        self._flush_names(arrivals)
        new = []
        with self._open(write=True) as database:
            for arrival in arrivals:
                last = _latest(database, collector, arrival.path)
                if last and last.sha256 == arrival.sha256:
                    update = "UPDATE deliveries SET modified_ns = ?, mark = ? WHERE id = ?"
                    database.execute(update, [arrival.modified_ns, arrival.mark, last.id])
                else:
                    database.execute(_INSERT, [collector, *arrival])
                    new.append(arrival)
            database.executemany("UPDATE deliveries SET withdrawn = 1 WHERE id = ?", [[i] for i in withdraw])
            for name, value in (notes or {}).items():
                database.execute("REPLACE INTO notes VALUES (?, ?, ?)", [collector, name, json.dumps(value)])
        return new

    def record_request(self, collector: str, path: str, body: bytes) -> Delivery | None:
        """Keep a request for good. If its path has come before, return that delivery and change nothing."""
        sha256, size = self.store(io.BytesIO(body), self.folder / "incoming")
        arrival = Arrival(path, sha256, size, 0, None)
        self._flush_names([arrival])
        with self._open(write=True) as database:
            if earlier := _latest(database, collector, path):
                return earlier
            before = database.execute(
                "SELECT modified_ns FROM deliveries WHERE collector = ? AND mark IS NULL ORDER BY id DESC",
                [collector],
            ).fetchone()
            # A correction must win over what it corrects, even if the clock was set back in between.
            now = max(time.time_ns(), before[0] + 1 if before else 0)
            database.execute(_INSERT, [collector, *arrival._replace(modified_ns=now)])
        return None

    def store(self, source: BinaryIO, incoming: Path) -> tuple[str, int]:
        """Keep a stream's content under its SHA-256, and return that and its size."""
        import pyarrow as pa

        incoming.mkdir(parents=True, exist_ok=True)
        hidden = incoming / uuid.uuid4().hex
        digest, size = hashlib.sha256(), 0
        try:
            with pa.CompressedOutputStream(hidden.open("wb"), "zstd") as compressed:
                while chunk := source.read(_COPY_BYTES):
                    digest.update(chunk)
                    compressed.write(chunk)
                    size += len(chunk)
            flush_to_disk(hidden)
            target = self._content(digest.hexdigest())
            target.parent.mkdir(parents=True, exist_ok=True)
            os.replace(hidden, target)
        finally:
            hidden.unlink(missing_ok=True)
        return digest.hexdigest(), size

    def read(self, delivery: Delivery) -> BinaryIO:
        import pyarrow as pa

        try:
            return pa.CompressedInputStream(self._content(delivery.sha256).open("rb"), "zstd")
        except FileNotFoundError as cause:
            raise InputError(
                f"its kept copy, {cause.filename}, is gone. Restore it from a back-up."
            ) from cause

    def _content(self, sha256: str) -> Path:
        return self.folder / "content" / sha256[:2] / f"{sha256}.zst"

    def _flush_names(self, arrivals: Sequence[Arrival]) -> None:
        folders = {self._content(arrival.sha256).parent for arrival in arrivals}
        for folder in folders | {folder.parent for folder in folders}:
            flush_to_disk(folder)

    def _open(self, *, write: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.folder / "deliveries.sqlite", _SCHEMA, write=write)


def _latest(database: sqlite3.Connection, collector: str, path: str) -> Delivery | None:
    query = "SELECT * FROM deliveries WHERE collector = ? AND path = ? ORDER BY id DESC"
    row = database.execute(query, [collector, path]).fetchone()
    return Delivery._make(row) if row else None
