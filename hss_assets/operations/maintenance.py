"""A flow's `maintenance.py` offers: `STORES`, `chores(settings, s3, now)` and `checks(settings, s3)`."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hss_assets.errors import HssError, OutageError
from hss_assets.operations.settings import RetentionSettings
from hss_assets.reconcile.ledger import Ledger, recorded_partitions
from hss_assets.reconcile.stage import Stage
from hss_assets.storage.locks import hold_if_free
from hss_assets.storage.stores.access import S3Connector, S3Settings
from hss_assets.storage.stores.s3_store import S3Store
from hss_assets.storage.stores.store import UNFINISHED_NAME

DAY_SECONDS = 86_400


@dataclass(frozen=True)
class Chore:
    name: str
    """What it removes, such as "unused caches"."""
    run: Callable[[], int]
    """Returns how many it removed. It must be safe beside any run."""


@dataclass(frozen=True)
class Check:
    subject: str
    run: Callable[[], str]
    """Changes nothing. Returns what it found, or raises: `Caution` for what may be meant, else a fault."""
    mend: str = ""
    """For an error that does not give its own."""


class Caution(HssError):
    """hss works, but perhaps not as its user expects."""


def remove_orphaned_caches(stage: Stage, cache_of: Callable[[str], Path], now: float) -> int:
    """The caches of partitions whose input has been gone for `retention.cache_days`."""
    settings = stage.settings
    try:
        present = set(stage.partitions())
    except OutageError:
        # The stage reports that itself.
        return 0
    patience = settings.section(RetentionSettings).cache_days * DAY_SECONDS
    removed = 0
    for partition in recorded_partitions(settings, stage.name):
        ledger, cache = Ledger(settings, stage.name, partition), cache_of(partition)
        gone_since = ledger.recall("gone")
        if partition in present or not cache.exists():
            if gone_since:
                ledger.remember("gone", None)
        elif gone_since is None:
            ledger.remember("gone", now)
        elif now - gone_since >= patience:
            with hold_if_free(ledger.lock) as free:
                if free:
                    # Renamed first, so that a kill leaves no half of a cache under its own name.
                    shutil.rmtree(cache.rename(cache.with_name(f".dropped-{cache.name}-{now:.0f}")))
                    removed += 1
    return removed


def remove_stale(paths: Iterable[Path], now: float) -> int:
    """Temporary files and folders in which nothing has changed for a day, so that their process is dead."""
    removed = 0
    for path in paths:
        try:
            inside = list(path.rglob("*")) if path.is_dir() else []
            if now - max(each.lstat().st_mtime for each in (path, *inside)) < DAY_SECONDS:
                continue
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
            removed += 1
        except FileNotFoundError:
            continue
    return removed


def temporary_files_in(folder: Path, now: float) -> Chore:
    """For a folder that is the user's, in which only what bears hss's own hidden name may go."""
    own = [file for file in folder.glob(".*") if is_unfinished(file.name)]
    return Chore("temporary files", partial(remove_stale, own, now))


def is_unfinished(name: str) -> bool:
    return bool(UNFINISHED_NAME.fullmatch(re.sub(r"-(wal|shm|journal)$", "", name)))


def walk(root: Path) -> Iterator[Path]:
    """Every file and folder below `root`. Those that vanish meanwhile are no error."""
    for folder, folders, files in os.walk(root):
        yield from (Path(folder, name) for name in (*folders, *files))


def folder_check(subject: str, folder: Path, *, writes: bool, is_named: bool = False) -> Check:
    """`is_named`: a setting names it. An input folder that nobody named need not be there."""

    def run() -> str:
        nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        if not nearest.exists():
            raise OutageError(f"{nearest} is a link that leads nowhere. Mount what it leads to.")
        if not nearest.is_dir():
            raise OutageError(f"{nearest} is a file. Move it away, or name another folder.")
        if nearest != folder and not writes:
            if is_named:
                raise OutageError(f"There is no folder at {folder}. Make or mount it, or mend the setting.")
            return f"{folder} is not there, so it has nothing to read."
        if not os.access(nearest, os.R_OK | os.X_OK | (os.W_OK if writes else 0)):
            raise OutageError(
                f"This user cannot {'write to' if writes else 'read'} {nearest}. Mend its owner, "
                "permissions or mount options."
            )
        return str(folder) if nearest == folder else f"{folder} is made when it is needed."

    return Check(subject, run)


def bucket_check(subject: str, connect: S3Connector, config: S3Settings, prefix: str) -> Check:
    def run() -> str:
        store = S3Store(connect(config), config.bucket, prefix)
        store.size("")
        return f"{store.address()} can be listed."

    return Check(
        subject, run, "Check `endpoint_url`, `bucket`, and the keys in this table's HSS_* variables."
    )
