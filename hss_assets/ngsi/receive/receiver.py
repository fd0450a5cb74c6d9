"""Commits notifications in groups: those that arrive during one disk flush share the next."""

import asyncio
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from hss_assets.errors import HssError, OutageError
from hss_assets.ngsi.entities import MalformedNotification
from hss_assets.ngsi.receive.notification import Notification
from hss_assets.ngsi.receive.spool import MAX_GROUP, Spool, SpoolWriter
from hss_assets.ngsi.rules.rule_book import RuleBook
from hss_assets.ngsi.settings import NgsiSettings
from hss_assets.settings import Settings

log = logging.getLogger(__name__)

_MOST_PENDING_BYTES = 128 << 20
_RULE_POLL_SECONDS = 1


class Receiver:
    def __init__(self, settings: Settings, config: NgsiSettings) -> None:
        self._spool = Spool(settings)
        self._writer = SpoolWriter(self._spool, config.spool_mb)
        self._book = RuleBook(settings)
        self._max_services = config.max_services
        self._services: set[str] = set()
        self._pending: list[tuple[Notification, asyncio.Future[None]]] = []
        self._pending_bytes = 0
        self._committer: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._loop = asyncio.get_running_loop()
        self._services = set(self._spool.services())
        with ThreadPoolExecutor(1, "ngsi-spool") as self._thread:
            watcher = asyncio.create_task(self._watch_rules())
            try:
                yield
            finally:
                watcher.cancel()
                if self._committer:
                    await self._committer
                self._thread.submit(self._writer.close)

    def store(self, notification: Notification) -> asyncio.Future[None]:
        """The future is done when the notification is on disk."""
        if notification.service not in self._services:
            if len(self._services) >= self._max_services:
                raise MalformedNotification(
                    f"hss already holds {self._max_services} services. Raise `ngsi.max_services` for more."
                )
            self._services.add(notification.service)
        if self._pending_bytes > _MOST_PENDING_BYTES:
            raise OutageError("Notifications arrive faster than the disk takes them.")
        stored = self._loop.create_future()
        self._pending.append((notification, stored))
        self._pending_bytes += len(notification.body)
        self._committer = self._committer or self._loop.create_task(self._commit_pending())
        return stored

    async def _commit_pending(self) -> None:
        while self._pending:
            group, self._pending = self._pending[:MAX_GROUP], self._pending[MAX_GROUP:]
            failure = None
            try:
                await self._loop.run_in_executor(self._thread, self._commit, [item for item, _ in group])
            except Exception as error:
                if not isinstance(error, HssError | OSError):
                    log.exception("Notifications could not be spooled.")
                failure = str(error)
            for item, stored in group:
                self._pending_bytes -= len(item.body)
                if stored.cancelled():
                    continue
                if failure is None:
                    stored.set_result(None)
                else:
                    stored.set_exception(OutageError(failure))
        self._committer = None

    def _commit(self, group: list[Notification]) -> None:
        self._writer.append(group, self._book.current().version)

    async def _watch_rules(self) -> None:
        """Read each edit even while nothing arrives, so that a broken one has it to fall back on."""
        reported: tuple[str, ...] = ()
        while True:
            try:
                state = await self._loop.run_in_executor(self._thread, self._book.current)
                problems = (*state.errors, *state.warnings)
            except (HssError, OSError) as error:
                problems = (str(error),)
            for problem in problems:
                if problem not in reported:
                    log.warning("%s", problem)
            reported = problems
            await asyncio.sleep(_RULE_POLL_SECONDS)
