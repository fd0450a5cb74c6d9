"""Every version of every file that a collector received, compressed. All else is rebuilt from these."""

import io
import json
import sqlite3
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from hss_assets.measurements.sources.contents import Content, Contents
from hss_assets.measurements.sources.deliveries_schema import MIGRATIONS, SCHEMA
from hss_assets.settings import Settings
from hss_assets.storage.atomic import flush_to_disk
from hss_assets.storage.sqlite import transaction

RENAMED_TO = "renamed to"

_COMPARED_BYTES = 1 << 18
_INSERT = """
INSERT INTO deliveries (collector, path, sha256, size, modified_ns, mark, received_ns, rank, revision)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_SELECT = """
SELECT id, collector, path, sha256, size, modified_ns, mark, withdrawn, received_ns, coalesce(rank, id),
    accepted
FROM deliveries"""
_COPIED = """
SELECT max(coalesce(rank, id)) FROM deliveries INDEXED BY by_content WHERE sha256 = ? AND NOT withdrawn
HAVING NOT max(collector = ? AND path = ?)"""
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


Originals = Mapping[str, Callable[[], AbstractContextManager[BinaryIO]]]
"""What opens each of a collector's files as it is now, by its path."""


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
    received_ns: int
    rank: int
    """The order in which hss first saw its content. Where deliveries disagree, the greatest wins."""
    accepted: bool
    """It was held, and someone let it through."""

    @property
    def content(self) -> Content:
        return Content(self.sha256, self.size)


class Deliveries:
    def __init__(self, settings: Settings, originals: Originals | None = None) -> None:
        self.folder = settings.kept / "measurements"
        self.contents = Contents(self.folder / "content", self._restore)
        self._originals = originals or {}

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

    def latest(
        self, collector: str, paths: Iterable[str], *, standing_at: int | None = None
    ) -> list[Delivery]:
        """Of each path, its last version; or the last that stood at a revision, and has not changed since."""
        stands = "" if standing_at is None else f"AND NOT withdrawn AND revision <= {standing_at:d}"
        last = f"""SELECT (
            SELECT id FROM deliveries INDEXED BY by_path WHERE collector = ? AND path = value {stands}
            ORDER BY id DESC) FROM json_each(?)"""
        with self._open() as database:
            found = database.execute(f"{_SELECT} WHERE id IN ({last})", [collector, json.dumps(list(paths))])
            return sorted(map(Delivery._make, found))

    def changed_since(self, collector: str, revision: int) -> tuple[list[Delivery], int]:
        """In order, the versions that came, were withdrawn, accepted or renamed; and the latest revision."""
        with self._open() as database:
            found = database.execute(f"{_SELECT} WHERE collector = ? AND revision > ?", [collector, revision])
            return sorted(map(Delivery._make, found)), _revision(database, collector)

    def revision(self, collector: str) -> int:
        with self._open() as database:
            return _revision(database, collector)

    def strangers(self, reached: Mapping[str, int]) -> list[str]:
        """The collectors whose revision is none of this store's: it is an older one, or they were renamed."""
        query = "SELECT 1 FROM revisions WHERE collector = ? AND revision = ?"
        with self._open() as database:
            return [
                name
                for name, at in reached.items()
                if at and not database.execute(query, [name, at]).fetchone()
            ]

    def version(self, collector: str) -> tuple[int | None, int]:
        """Changes when a delivery comes or is withdrawn."""
        query = """SELECT (SELECT max(id) FROM deliveries WHERE collector = :name), count(*)
            FROM deliveries INDEXED BY by_withdrawn WHERE collector = :name AND withdrawn"""
        with self._open() as database:
            return database.execute(query, {"name": collector}).fetchone()

    def last_withdrawn(self, collector: str) -> list[Delivery]:
        """Those that went together in its latest withdrawal."""
        own = "INDEXED BY by_withdrawn WHERE collector = :name AND withdrawn"
        query = f"{_SELECT} {own} AND revision = (SELECT max(revision) FROM deliveries {own})"
        with self._open() as database:
            return sorted(map(Delivery._make, database.execute(query, {"name": collector})))

    def with_ids(self, ids: Iterable[int]) -> list[Delivery]:
        with self._open() as database:
            query = f"{_SELECT} WHERE id IN (SELECT value FROM json_each(?))"
            return list(map(Delivery._make, database.execute(query, [json.dumps(list(ids))])))

    def with_content(self, collector: str, sha256: str) -> list[Delivery]:
        """Those that have this content, and are the latest version of their file."""
        query = f"{_SELECT} INDEXED BY by_content WHERE sha256 = ? AND collector = ? ORDER BY id"
        with self._open() as database:
            found = map(Delivery._make, database.execute(query, [sha256, collector]).fetchall())
            return [d for d in found if _latest(database, collector, d.path) == d]

    def ids(self, collector: str) -> tuple[int, int]:
        """The first and the last, or zeros."""
        query = "SELECT coalesce({}(id), 0) FROM deliveries WHERE collector = ?"
        with self._open() as database:
            first, last = (
                database.execute(query.format(end), [collector]).fetchone()[0] for end in ("min", "max")
            )
            return first, last

    def noted(self, name: str) -> list[str]:
        """The collectors that have this note."""
        with self._open() as database:
            return [row[0] for row in database.execute("SELECT collector FROM notes WHERE name = ?", [name])]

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
        reinstate: Iterable[int] = (),
        accept: Iterable[int] = (),
        renamed: Mapping[str, str] | None = None,
        notes: Mapping[str, Any] | None = None,
    ) -> list[Arrival]:
        """Enter stored files, and return the new ones. `renamed` has the old path of each new one."""
        self._flush_names(arrivals)
        new, now = [], time.time_ns()
        with self._open(write=True) as database:
            revision = cache(lambda: _next_revision(database, collector))
            for path, old in (renamed or {}).items():
                update = "UPDATE deliveries SET path = ?, revision = ? WHERE collector = ? AND path = ?"
                database.execute(update, [path, revision(), collector, old])
            for arrival in arrivals:
                last = _latest(database, collector, arrival.path)
                if last and last.sha256 == arrival.sha256:
                    update = "UPDATE deliveries SET modified_ns = ?, mark = ? WHERE id = ?"
                    database.execute(update, [arrival.modified_ns, arrival.mark, last.id])
                else:
                    # A copy under another name is no news, but a file that goes back to what it was is.
                    (rank,) = database.execute(
                        _COPIED, [arrival.sha256, collector, arrival.path]
                    ).fetchone() or (None,)
                    database.execute(_INSERT, [collector, *arrival, now, rank, revision()])
                    new.append(arrival)
            for flag, ids in (
                ("withdrawn = 1", withdraw),
                ("withdrawn = 0", reinstate),
                ("accepted = 1", accept),
            ):
                update = f"UPDATE deliveries SET {flag}, revision = ? WHERE id = ?"
                database.executemany(update, [[revision(), delivery] for delivery in ids])
            _note(database, collector, notes or {})
        return new

    def record_request(self, collector: str, path: str, body: bytes) -> Delivery | None:
        """Keep a request for good. If its path has come before, return that delivery and change nothing."""
        sha256, size = self.store(io.BytesIO(body), self.folder / "incoming")
        now = time.time_ns()
        arrival = Arrival(path, sha256, size, now, None)
        self._flush_names([arrival])
        with self._open(write=True) as database:
            if earlier := _latest(database, collector, path):
                return earlier
            database.execute(_INSERT, [collector, *arrival, now, None, _next_revision(database, collector)])
        return None

    def rename_collector(self, old: str, new: str, notes: Mapping[str, Any]) -> None:
        """Give one collector's deliveries to another, whose own are all later and may repeat them."""
        repeats = """DELETE FROM deliveries AS mine WHERE collector = :new AND sha256 = (
                SELECT sha256 FROM deliveries WHERE collector = :old AND path = mine.path ORDER BY id DESC
            ) AND id = (SELECT min(id) FROM deliveries WHERE collector = :new AND path = mine.path)"""
        names = {"old": old, "new": new}
        with self._open(write=True) as database:
            database.execute(repeats, names)
            database.execute("DELETE FROM revisions WHERE collector IN (:old, :new)", names)
            database.execute(
                "UPDATE deliveries SET collector = :new, revision = :at WHERE collector IN (:old, :new)",
                {**names, "at": _next_revision(database, new)},
            )
            database.execute("DELETE FROM notes WHERE collector = :old", names)
            _note(database, old, {RENAMED_TO: new})
            _note(database, new, notes)

    def store(self, source: BinaryIO, incoming: Path, earlier: Delivery | None = None) -> Content:
        """Keep a stream's content. It may go on from an `earlier` version."""
        return self.contents.put(source, incoming, earlier and earlier.content)

    def read(self, delivery: Delivery) -> BinaryIO:
        return self.contents.read(delivery.sha256)

    def extends(self, shorter: Delivery, longer: Delivery) -> bool:
        """Whether one is kept as the other and some more. That takes no reading of either."""
        return self.contents.base_of(longer.sha256) == shorter.sha256

    def continuation(self, shorter: Delivery, longer: Delivery) -> bytes | None:
        """If one delivery is only a beginning of another, the byte that follows there."""
        if shorter.size >= longer.size:
            return None
        if self.extends(shorter, longer):
            with self.contents.read(longer.sha256, shorter.size) as rest:
                return rest.read(1)
        with self.read(shorter) as part, self.read(longer) as whole:
            while chunk := part.read(_COMPARED_BYTES):
                if whole.read(len(chunk)) != chunk:
                    return None
            return whole.read(1)

    def _restore(self, sha256: str) -> bool:
        """Each later version of a growing file stands on this one, and the file itself still has it."""
        with self._open() as database:
            found = database.execute(f"{_SELECT} INDEXED BY by_content WHERE sha256 = ?", [sha256]).fetchall()
        for delivery in (d for d in map(Delivery._make, found) if d.path in self._originals):
            with self._originals[delivery.path]() as source:
                if self.contents.restore(delivery.content, source, self.folder / "incoming"):
                    return True
        return False

    def _flush_names(self, arrivals: Sequence[Arrival]) -> None:
        folders = {self.contents.file(arrival.sha256).parent for arrival in arrivals}
        for folder in folders | {folder.parent for folder in folders}:
            flush_to_disk(folder)

    def _open(self, *, write: bool = False) -> AbstractContextManager[sqlite3.Connection]:
        return transaction(self.folder / "deliveries.sqlite", SCHEMA, MIGRATIONS, write=write)


def _note(database: sqlite3.Connection, collector: str, notes: Mapping[str, Any]) -> None:
    rows = [(collector, name, json.dumps(value)) for name, value in notes.items()]
    database.executemany("REPLACE INTO notes VALUES (?, ?, ?)", rows)


def _revision(database: sqlite3.Connection, collector: str) -> int:
    query = "SELECT max(revision) FROM revisions WHERE collector = ?"
    return database.execute(query, [collector]).fetchone()[0] or 0


def _next_revision(database: sqlite3.Connection, collector: str) -> int:
    """By the clock, so that a file restored from a back-up does not count the same revisions again."""
    revision = max(time.time_ns(), _revision(database, collector) + 1)
    database.execute("INSERT INTO revisions VALUES (?, ?)", [collector, revision])
    return revision


def _latest(database: sqlite3.Connection, collector: str, path: str) -> Delivery | None:
    query = f"{_SELECT} INDEXED BY by_path WHERE collector = ? AND path = ? ORDER BY id DESC"
    row = database.execute(query, [collector, path]).fetchone()
    return Delivery._make(row) if row else None
