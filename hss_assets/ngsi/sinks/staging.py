"""What a re-route takes out of files and adds to them, gathered on disk so that each is rewritten once."""

import hashlib
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from hss_assets.ngsi.sinks.sink import Records

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA cache_size = -65536;
CREATE TABLE files (key TEXT PRIMARY KEY, loses INTEGER) WITHOUT ROWID;
CREATE TABLE removed (hash BLOB PRIMARY KEY, copies INTEGER) WITHOUT ROWID;
CREATE TABLE added (key TEXT, lines BLOB);
CREATE INDEX by_key ON added (key);
"""
_KEYS_AT_ONCE = 10_000
_LINES_AT_ONCE = 900


class Staging:
    """Several threads may read it."""

    def __init__(self, folder: Path) -> None:
        self._database = sqlite3.connect(folder / "staging.sqlite", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._lock = threading.Lock()

    def enter(self, removed: Records, added: Records) -> None:
        hashes = sorted(_hash(key, line) for key, lines in removed.items() for line in lines)
        run = self._database.executemany
        run("INSERT INTO removed VALUES (?, 1) ON CONFLICT DO UPDATE SET copies = copies + 1", zip(hashes))
        run("INSERT INTO added VALUES (?, ?)", ((key, b"".join(lines)) for key, lines in added.items()))
        run("REPLACE INTO files VALUES (?, 1)", zip(removed))
        run("INSERT OR IGNORE INTO files VALUES (?, 0)", zip(added))

    def files(self) -> Iterator[list[tuple[str, bool]]]:
        """In batches, each with whether it loses lines."""
        query, last = f"SELECT * FROM files WHERE key > ? ORDER BY key LIMIT {_KEYS_AT_ONCE}", ""
        while batch := self._database.execute(query, [last]).fetchall():
            yield batch
            last = batch[-1][0]

    def take_out(self, key: str, lines: list[bytes]) -> list[bool]:
        """Whether each of a file's next lines goes. One copy goes for each time that it was removed."""
        gone = []
        for start in range(0, len(lines), _LINES_AT_ONCE):
            hashes = [_hash(key, line) for line in lines[start : start + _LINES_AT_ONCE]]
            query = f"SELECT * FROM removed WHERE hash IN ({','.join('?' * len(hashes))})"
            with self._lock:
                left = dict(self._database.execute(query, hashes))
                taken = Counter[bytes]()
                for one in hashes:
                    gone.append(taken[one] < left.get(one, 0))
                    taken[one] += gone[-1]
                update = "UPDATE removed SET copies = copies - ? WHERE hash = ?"
                self._database.executemany(update, [(count, one) for one, count in taken.items() if count])
        return gone

    def added(self, key: str) -> Iterator[bytes]:
        query, last = "SELECT rowid, lines FROM added WHERE key = ? AND rowid > ? ORDER BY rowid LIMIT 1", 0
        while True:
            with self._lock:
                row = self._database.execute(query, [key, last]).fetchone()
            if row is None:
                return
            last, lines = row
            yield lines

    def close(self) -> None:
        self._database.close()


def _hash(key: str, line: bytes) -> bytes:
    return hashlib.blake2b(b"%b\n%b" % (key.encode(), line), digest_size=16).digest()
