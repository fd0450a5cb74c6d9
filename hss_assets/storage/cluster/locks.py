"""PostgreSQL's advisory locks, each on a connection of its own, so that it dies with its process."""

import fcntl
import hashlib
import os
import select
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hss_assets.errors import HssError, OutageError
from hss_assets.storage.cluster.database import as_outage, ask, connect
from hss_assets.storage.cluster.settings import place_of

_LONGEST_PAUSE_SECONDS = 0.25
_HELD = """
SELECT 1 FROM pg_locks JOIN pg_database ON database = oid AND datname = current_database()
WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = %s
"""


@dataclass(frozen=True)
class DatabaseLock:
    """Its file is there only while it is held, or after a kill. So an idle look asks the database nothing."""

    url: str
    var: Path
    file: Path

    @contextmanager
    def hold(self, on_wait: Callable[[], object] | None) -> Iterator[None]:
        with closing(connect(self.url, self.var)) as connection:
            pause = 0.0
            # Polled, since a query that waits would not hear Ctrl-C.
            while not self._take(connection):
                if on_wait and not pause:
                    on_wait()
                pause = min(2 * pause + 0.005, _LONGEST_PAUSE_SECONDS)
                time.sleep(pause)
            with self._held(connection):
                yield

    @contextmanager
    def hold_if_free(self) -> Iterator[bool]:
        with closing(connect(self.url, self.var)) as connection:
            if self._take(connection):
                with self._held(connection):
                    yield True
            else:
                yield False

    @contextmanager
    def claim(self) -> Iterator[bool]:
        connection = connect(self.url, self.var)
        if not self._take(connection):
            connection.close()
            yield False
            return
        ended = threading.Event()
        keeper = threading.Thread(target=self._keep, args=(connection, ended), daemon=True)
        keeper.start()
        try:
            self._show()
            yield True
        finally:
            self.file.unlink(missing_ok=True)
            ended.set()
            keeper.join()

    def is_held(self) -> bool:
        if not self.file.exists():
            return False
        with as_outage(self.url), closing(connect(self.url, self.var)) as connection:
            return ask(connection, _HELD, self._key) is not None

    @property
    def _key(self) -> int:
        """The same on every machine, wherever each mounts the data folder."""
        name = os.fsencode(self.file.relative_to(self.var))
        return int.from_bytes(hashlib.sha256(name).digest()[:8]) >> 1

    def _take(self, connection: Any) -> bool:
        with as_outage(self.url):
            return bool(ask(connection, "SELECT pg_try_advisory_lock(%s)", self._key)[0])

    def _release(self, connection: Any) -> None:
        """Closing would free it too, but only a moment after the caller has gone on."""
        with suppress(OutageError), as_outage(self.url):
            ask(connection, "SELECT pg_advisory_unlock_all()")

    def _show(self) -> None:
        self.file.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(self.file, os.O_RDONLY | os.O_CREAT, 0o666))

    @contextmanager
    def _held(self, connection: Any) -> Iterator[None]:
        try:
            with _fatal_to_lose(connection.fileno()):
                if _has_ended(connection):
                    raise OutageError(f"PostgreSQL at {place_of(self.url)} closed the connection.")
                self._show()
                try:
                    yield
                finally:
                    self.file.unlink(missing_ok=True)
        finally:
            self._release(connection)

    def _keep(self, connection: Any, ended: threading.Event) -> None:
        held = True
        while not ended.wait(1):
            if not held or _has_ended(connection):
                connection.close()
                held = False
                with suppress(HssError, OSError):
                    connection = connect(self.url, self.var)
                    held = self._take(connection)
        self._release(connection)
        connection.close()


@contextmanager
def _fatal_to_lose(socket: int) -> Iterator[None]:
    """Have the kernel kill this process when anything happens on the socket.

    An idle connection hears only of its end, and from then on another may hold the lock. A watching
    thread would come too late while native code writes with the interpreter's lock in hand.
    """
    flags = fcntl.fcntl(socket, fcntl.F_GETFL)
    fcntl.fcntl(socket, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(socket, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(socket, fcntl.F_SETFL, flags | os.O_ASYNC)
    try:
        yield
    finally:
        fcntl.fcntl(socket, fcntl.F_SETFL, flags)


def _has_ended(connection: Any) -> bool:
    poll = select.poll()
    poll.register(connection, select.POLLIN)
    return bool(poll.poll(0))
