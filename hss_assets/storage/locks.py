"""Locks that die with their process. They exclude other threads too, and are not re-entrant.

Those of a data folder that has a database are held there, so that they hold across machines.
"""

import os
import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from hss_assets.storage import flocks
from hss_assets.storage.cluster.database import database_url
from hss_assets.storage.cluster.locks import DatabaseLock

_VAR = re.compile(r"(.*/var)/(?:locks|kept|derived)/", re.DOTALL)


def hold(lock: Path, on_wait: Callable[[], object] | None = None) -> AbstractContextManager[None]:
    """Take the lock, waiting for as long as another holds it. A process that loses it is killed."""
    shared = _in_database(lock)
    return shared.hold(on_wait) if shared else flocks.hold(lock, on_wait)


def hold_if_free(lock: Path) -> AbstractContextManager[bool]:
    """Take the lock unless another holds it, and yield whether it was taken."""
    shared = _in_database(lock)
    return shared.hold_if_free() if shared else flocks.hold_if_free(lock)


def claim(lock: Path) -> AbstractContextManager[bool]:
    """As `hold_if_free`, for a lock that guards no data: if it is lost, it is taken again."""
    shared = _in_database(lock)
    return shared.claim() if shared else flocks.hold_if_free(lock)


def is_held(lock: Path) -> bool:
    shared = _in_database(lock)
    return shared.is_held() if shared else flocks.is_held(lock)


def _in_database(lock: Path) -> DatabaseLock | None:
    found = _VAR.match(os.fspath(lock))
    url = found and database_url(found[1])
    return DatabaseLock(url, Path(found[1]), lock) if found and url else None
