"""Listing buckets in the background, so that a look at all partitions waits for no server."""

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from hss_assets.reconcile.listing import Listing

GRACE_SECONDS = 2
"""How long a look waits for a new scan, before it makes do with the one before."""

Lister = Callable[[Callable[[], None]], Listing]
"""Lists a bucket, and calls its argument for each page."""


@dataclass
class Scan:
    began: float = field(default_factory=time.time)
    answered_at: float = field(default_factory=time.time)
    ended: threading.Event = field(default_factory=threading.Event)
    outcome: Listing | Exception = field(default_factory=Listing)
    is_used: bool = False
    before: "Scan | None" = None

    def listing(self) -> Listing:
        """Waits for it, for as long as the client's deadlines allow."""
        self.ended.wait()
        self.is_used = True
        if isinstance(self.outcome, Exception):
            raise self.outcome.with_traceback(None)
        return self.outcome

    def ends_within(self, seconds: float) -> bool:
        """Waits until that long after it began."""
        return self.ended.wait(min(seconds, self.began + seconds - time.time()))

    def or_former(self, after: float) -> "Scan":
        """The one before stands in for a slow one, unless a run has seen the bucket since."""
        before = self.before
        is_slow = not self.ended.is_set() and time.time() - self.began >= GRACE_SECONDS
        return before if is_slow and before and (before.began > after or before.has_failed) else self

    @property
    def has_failed(self) -> bool:
        return isinstance(self.outcome, Exception)

    def _carry_out(self, lister: Lister) -> None:
        try:
            self.outcome = lister(lambda: setattr(self, "answered_at", time.time()))
        except Exception as error:
            self.outcome = error
        self.before, self.answered_at = None, time.time()
        self.ended.set()


_UNUSED_SECONDS = 30

_latest: dict[Hashable, Scan] = {}
_lock = threading.Lock()


def scan_bucket(key: Hashable, lister: Lister, *, after: float, every_seconds: float) -> Scan:
    """One that began `after` a time, and recently. It may still be under way."""
    with _lock:
        last = _latest.get(key)
        if last and _serves(last, after, every_seconds):
            return last
        _latest[key] = scan = Scan(before=last if last and last.ended.is_set() else None)
    threading.Thread(target=scan._carry_out, args=(lister,), daemon=True).start()
    return scan


def _serves(scan: Scan, after: float, every_seconds: float) -> bool:
    now = time.time()
    if not min(after, now) < scan.began <= now:
        return False
    if not scan.ended.is_set() or (not scan.is_used and now - scan.answered_at < _UNUSED_SECONDS):
        return True
    return not scan.has_failed and now - scan.began < every_seconds
