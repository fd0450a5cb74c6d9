"""psycopg2 connections on which every wait has an end. libpq has no limit once it has signed in."""

import os
import re
import socket
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import psycopg2
from psycopg2 import extensions

from hss_assets.storage.silence import STILL_SILENT, is_silent, no_answer, note_silence

_LOOK_SECONDS = 0.5
_LONGEST_WORK_SECONDS = 3600
# As in "FATAL:  too many connections", in any language. A server that says so is alive.
_REFUSAL = re.compile(r"\w:  \S")
# Behind a pooler the session's number is made up, so any other of hss's sessions stands for it.
_AT_WORK = """
SELECT count(*) FROM pg_stat_activity
WHERE (pid = %(pid)s OR NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = %(pid)s))
    AND pid <> pg_backend_pid() AND application_name = current_setting('application_name')
    AND state = 'active' AND coalesce(wait_event_type, '') NOT IN ('Client', 'Lock', 'Timeout')
    AND wait_event IS DISTINCT FROM 'SyncRep'
"""


class _Cursor(extensions.cursor):
    def execute(self, *arguments: Any, **options: Any) -> None:
        with self.connection.waiting():
            super().execute(*arguments, **options)

    def executemany(self, *arguments: Any, **options: Any) -> None:
        with self.connection.waiting():
            super().executemany(*arguments, **options)

    def copy_expert(self, *arguments: Any, **options: Any) -> None:
        with self.connection.waiting():
            super().copy_expert(*arguments, **options)


class BriskConnection(extensions.connection):
    """For small statements. It is cut when no byte has moved for `patience_seconds`."""

    patience_seconds: float = 10

    def __init__(self, dsn: str, *more: Any) -> None:
        place = extensions.parse_dsn(dsn)
        self._whole_dsn, self._server = dsn, tuple(map(place.get, ("host", "port", "dbname")))
        if is_silent(self._server):
            raise psycopg2.OperationalError(STILL_SILENT)
        try:
            super().__init__(dsn, *more)
        except psycopg2.OperationalError as error:
            if "timeout expired" in str(error):
                note_silence(self._server, BriskConnection.patience_seconds)
            raise
        self._lock = threading.Lock()
        self._began: float | None = None
        self._is_watched = self._was_cut = False

    def cursor(self, *arguments: Any, **options: Any) -> Any:
        """Also where a library asks for a plain cursor, as SQLAlchemy does when it connects."""
        if options.get("cursor_factory") in (None, extensions.cursor):
            options["cursor_factory"] = _Cursor
        return super().cursor(*arguments, **options)

    def commit(self) -> None:
        with self.waiting():
            super().commit()

    def rollback(self) -> None:
        with self.waiting():
            super().rollback()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        with self._lock:
            self._began = time.monotonic()
            if not (self._is_watched or self.closed):
                self._is_watched = True
                watched = (self.fileno(), self.get_backend_pid())
                threading.Thread(target=self._watch, args=watched, daemon=True).start()
        try:
            yield
        except psycopg2.Error:
            if self._was_cut:
                raise psycopg2.OperationalError(no_answer(self.patience_seconds)) from None
            raise
        finally:
            with self._lock:
                self._began = None

    def _is_at_work(self, session: int) -> bool:
        note_silence(self._server, self.patience_seconds)
        return False

    def _watch(self, descriptor: int, session: int) -> None:
        """Ends when it finds nobody waiting. The socket is touched under the lock, while a call holds it."""
        seen, moved_at = None, time.monotonic()
        while True:
            time.sleep(_LOOK_SECONDS)
            with self._lock:
                if (began := self._began) is None:
                    self._is_watched = False
                    return
                state = began, _bytes_moved(descriptor)
            now = time.monotonic()
            if state != seen:
                seen, moved_at = state, now
            elif now - moved_at >= self.patience_seconds:
                is_at_work = now - began < _LONGEST_WORK_SECONDS and self._is_at_work(session)
                moved_at = time.monotonic()
                with self._lock, suppress(OSError):
                    if not is_at_work and self._began == began:
                        self._was_cut = True
                        with socket.socket(fileno=os.dup(descriptor)) as line:
                            line.shutdown(socket.SHUT_RDWR)


class PatientConnection(BriskConnection):
    """For statements that may take long, as an index does. A second session asks whether it is at work."""

    patience_seconds = 20

    def _is_at_work(self, session: int) -> bool:
        try:
            with closing(BriskConnection(self._whole_dsn)) as other, other.cursor() as cursor:
                cursor.execute(_AT_WORK, {"pid": session})
                return bool(cursor.fetchone()[0])
        except psycopg2.Error as error:
            return bool(_REFUSAL.search(str(error))) or super()._is_at_work(session)


def _bytes_moved(descriptor: int) -> tuple[int, ...]:
    """Those that the other side has acknowledged and sent, from Linux's `tcp_info`."""
    with suppress(OSError, AttributeError, struct.error), socket.socket(fileno=os.dup(descriptor)) as line:
        return struct.unpack_from("QQ", line.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 136), 120)
    return ()
