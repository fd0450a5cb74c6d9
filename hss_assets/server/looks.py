"""A look at the site that many callers share, and for which none waits long."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Generic, TypeVar

from hss_assets.errors import OutageError

T = TypeVar("T")

_WAIT_SECONDS = 3
_FIRST_WAIT_SECONDS = 8
_OLDEST_SECONDS = 60
_LONGEST_REUSE_SECONDS = 300


class SharedLook(Generic[T]):
    """It is reused for `reuse_seconds`, or for longer if it would take more than `core_share` of a core.

    While a new look is slow, as it is when the cluster's database hangs, callers get the one before.
    """

    def __init__(self, look: Callable[[], T], reuse_seconds: float, core_share: float) -> None:
        self._look, self._reuse_seconds, self._core_share = look, reuse_seconds, core_share
        self._lock = threading.Lock()
        self._latest: Future[T] | None = None
        self._coming: Future[T] | None = None
        self._began = self._stale_at = 0.0

    def get(self) -> T:
        with self._lock:
            now, latest = time.monotonic(), self._latest
            if latest and now < self._stale_at:
                return latest.result()
            if self._coming is None:
                self._coming, self._began = Future(), now
                threading.Thread(target=self._take, args=(self._coming,), daemon=True).start()
            coming, former = self._coming, latest if now < self._stale_at + _OLDEST_SECONDS else None
            left = self._began + (_WAIT_SECONDS if former else _FIRST_WAIT_SECONDS) - now
        if wait([coming], max(left, 0)).done:
            return coming.result()
        if former:
            return former.result()
        raise OutageError("The site is still being looked at. Ask again.")

    def _take(self, coming: Future[T]) -> None:
        try:
            coming.set_result(self._look())
        except Exception as error:
            coming.set_exception(error)
        reuse = min(max(self._reuse_seconds, time.thread_time() / self._core_share), _LONGEST_REUSE_SECONDS)
        with self._lock:
            self._latest, self._coming, self._stale_at = coming, None, time.monotonic() + reuse
