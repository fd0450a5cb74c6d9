"""A copy of `var/kept/` that is sound although hss goes on working."""

import os
import shutil
import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path

from hss_assets.errors import InputError, OutageError
from hss_assets.operations.maintenance import walk
from hss_assets.operations.stores import Store
from hss_assets.settings import Settings
from hss_assets.storage.atomic import flush_to_disk
from hss_assets.storage.locks import hold
from hss_assets.storage.stores.store import UNFINISHED_NAME
from hss_assets.storage.tables.delta import table_lock

_BESIDE = (".lock", ".sqlite", ".sqlite-wal", ".sqlite-shm", ".sqlite-journal")


def back_up(settings: Settings, target: Path, watched: Iterable[Path] = ()) -> int:
    """Make `target`, whole or not at all, and return its size in bytes. `watched` are the input folders."""
    target = Path(os.path.abspath(target))
    for folder in (settings.var, *watched):
        if target.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{target} is inside {folder}. Put the back-up elsewhere.")
    if os.path.lexists(target):
        raise InputError(f"{target} is there already. Name a new folder for each back-up.")
    if not settings.kept.is_dir():
        raise InputError(f"There is nothing to back up: {settings.kept} is not there.")
    draft = target.with_name(f".{target.name}.unfinished")
    with hold(settings.locks / "backup.lock"):
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        try:
            _copy_kept(settings.kept, draft)
            paths = [*walk(draft), draft]
            for path in paths:
                flush_to_disk(path)
            size = sum(path.stat().st_size for path in paths if path.is_file())
            draft.rename(target)
            flush_to_disk(target.parent)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    return size


def damage_in(copy: Path, stores: Iterable[Store]) -> list[str]:
    """A true copy of a damaged store must not pass for a back-up, and push out the last good one."""
    return [
        f"{place} is damaged ({damage})."
        for store in stores
        for place in store.places_in_back_up(copy)
        if (damage := store.damage(place))
    ]


def _copy_kept(kept: Path, draft: Path) -> None:
    """Whatever refers to something, or hands it on, is copied before that.

    So a notification that leaves the spool meanwhile is in the table, and each delivery and each
    notification finds its content and its rules.
    """
    for file in [file for file in _contents(kept)[1] if file.suffix == ".sqlite"]:
        _copy_database(file, draft / file.relative_to(kept))
    for table in _contents(kept)[0]:
        with hold(table_lock(table)):
            shutil.copytree(table, draft / table.relative_to(kept))
    for file in _contents(kept)[1]:
        if not (file.name.endswith(_BESIDE) or UNFINISHED_NAME.fullmatch(file.name)):
            _copy_file(file, draft / file.relative_to(kept))
    # A group's head may by now name a later revision, and that its contents. Both are only added to.
    for part in ("groups", "contents"):
        for file in _contents(kept / "revisions" / part)[1]:
            copy = draft / file.relative_to(kept)
            if not (copy.exists() or UNFINISHED_NAME.fullmatch(file.name)):
                _copy_file(file, copy)


def _copy_file(file: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    # These are replaced by renaming, so each is whole. One that is gone was removed on purpose.
    with suppress(FileNotFoundError):
        shutil.copy2(file, copy)


def _contents(root: Path) -> tuple[list[Path], list[Path]]:
    """The tables, and the files outside them."""

    def refuse(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    tables, files = [], []
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        if "_delta_log" in folders:
            tables.append(Path(folder))
            folders.clear()
        else:
            files += [Path(folder, name) for name in names]
            folders[:] = [name for name in folders if not name.startswith(".dropped-")]
    return tables, files


def _copy_database(file: Path, copy: Path) -> None:
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(file, timeout=60)) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
    except sqlite3.Error as error:
        raise OutageError(f"{file} cannot be copied: {error}.") from error
