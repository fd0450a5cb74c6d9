"""Every version of every file that a collector received, compressed. All else is rebuilt from these."""

import hashlib
import io
import json
import os
import sqlite3
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from hss_assets.errors import InputError
from hss_assets.files.atomic import flush_to_disk
from hss_assets.measurements.ahead import ahead_if_many
from hss_assets.measurements.store.database import transaction
from hss_assets.settings import Settings

_COPY_BYTES = 4 << 20
_SCHEMA = """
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
_INSERT = """
INSERT INTO deliveries (collector, path, sha256, size, modified_ns, mark, revision)
VALUES (?, ?, ?, ?, ?, ?, ?)"""
_SELECT = "SELECT id, collector, path, sha256, size, modified_ns, mark, withdrawn FROM deliveries"
# DISTINCT would walk every delivery, and sensors ask at each tick.
_COLLECTORS = """
WITH RECURSIVE found(name) AS (
    SELECT min(collector) FROM deliveries
    UNION ALL
    SELECT (SELECT min(collector) FROM deliveries WHERE collector > name) FROM found WHERE name IS NOT NULL
) SELECT name FROM found WHERE name IS NOT NULL"""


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
            return [name for (name,) in database.execute(_COLLECTORS)]

    def of(self, collector: str, paths: Iterable[str] | None = None) -> list[Delivery]:
        """In order. A stream makes millions, so a run asks only for the versions of some `paths`."""
        query, values = f"{_SELECT} WHERE collector = ?", [collector]
        if paths is not None:
            query += " AND path IN (SELECT value FROM json_each(?))"
            values.append(json.dumps(list(paths)))
        with self._open() as database:
            return sorted(map(Delivery._make, database.execute(query, values)))

    def changed_since(self, collector: str, revision: int) -> tuple[set[str], int]:
        """The paths with a version that came, was withdrawn or got a new time, and the latest revision."""
        with self._open() as database:
            query = "SELECT path FROM deliveries WHERE collector = ? AND revision > ?"
            paths = {path for (path,) in database.execute(query, [collector, revision])}
            return paths, _revision(database, collector)

    def version(self, collector: str) -> tuple[int | None, int]:
        """Changes when a delivery comes or is withdrawn."""
        query = """SELECT (SELECT max(id) FROM deliveries WHERE collector = :name), count(*)
            FROM deliveries INDEXED BY by_withdrawn WHERE collector = :name AND withdrawn"""
        with self._open() as database:
            return database.execute(query, {"name": collector}).fetchone()

    def with_ids(self, ids: Iterable[int]) -> list[Delivery]:
        with self._open() as database:
            query = f"{_SELECT} WHERE id IN (SELECT value FROM json_each(?))"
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
            revision = _next_revision(database, collector)
            for arrival in arrivals:
                last = _latest(database, collector, arrival.path)
                if last and last.sha256 == arrival.sha256:
                    update = "UPDATE deliveries SET modified_ns = ?, mark = ?, revision = ? WHERE id = ?"
                    database.execute(update, [arrival.modified_ns, arrival.mark, revision, last.id])
                else:
                    database.execute(_INSERT, [collector, *arrival, revision])
                    new.append(arrival)
            update = "UPDATE deliveries SET withdrawn = 1, revision = ? WHERE id = ?"
            database.executemany(update, [[revision, delivery] for delivery in withdraw])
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
            revision = _next_revision(database, collector)
            database.execute(_INSERT, [collector, *arrival._replace(modified_ns=now), revision])
        return None

    def store(self, source: BinaryIO, incoming: Path) -> tuple[str, int]:
        """Keep a stream's content under its SHA-256, and return that and its size."""
        import pyarrow as pa

        incoming.mkdir(parents=True, exist_ok=True)
        hidden = incoming / uuid.uuid4().hex
        digest, size = hashlib.sha256(), 0

        def hashed_chunks() -> Iterator[bytes]:
            while chunk := source.read(_COPY_BYTES):
                digest.update(chunk)
                yield chunk

        try:
            with hidden.open("wb") as compressed:
                for chunk in ahead_if_many(hashed_chunks()):
                    # A frame for each chunk is quicker than one stream, and reads as one.
                    compressed.write(pa.compress(chunk, "zstd"))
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
        return content_file(self.folder, sha256)

    def _flush_names(self, arrivals: Sequence[Arrival]) -> None:
        folders = {self._content(arrival.sha256).parent for arrival in arrivals}
        for folder in folders | {folder.parent for folder in folders}:
            flush_to_disk(folder)

    def _open(self, *, write: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.folder / "deliveries.sqlite", _SCHEMA, write=write)


def content_file(folder: Path, sha256: str) -> Path:
    return folder / "content" / sha256[:2] / f"{sha256}.zst"


def _revision(database: sqlite3.Connection, collector: str) -> int:
    query = "SELECT max(revision) FROM deliveries WHERE collector = ?"
    return database.execute(query, [collector]).fetchone()[0] or 0


def _next_revision(database: sqlite3.Connection, collector: str) -> int:
    """By the clock, so that a file restored from a back-up does not count the same revisions again."""
    return max(time.time_ns(), _revision(database, collector) + 1)


def _latest(database: sqlite3.Connection, collector: str, path: str) -> Delivery | None:
    query = f"{_SELECT} INDEXED BY by_path WHERE collector = ? AND path = ? ORDER BY id DESC"
    row = database.execute(query, [collector, path]).fetchone()
    return Delivery._make(row) if row else None
