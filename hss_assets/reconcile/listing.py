"""What is in a folder or bucket, from names and times alone: no file is opened."""

import hashlib
import marshal
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from hss_assets.errors import OutageError
from hss_assets.wording import first_few

_UNFINISHED = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload", ".download")
_TEMPORARY = (*_UNFINISHED, ".swp", "~")
_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", "lost+found"})
_RSYNC_COPY = re.compile(r"\..+\.\w+\.[A-Za-z0-9]{6}")


class Entry(NamedTuple):
    path: str
    """Relative to the listing's root, with forward slashes."""
    size: int
    mtime_ns: int
    mark: int | str
    """What changes with every write, even when the mtime is put back: the ctime, or S3's ETag."""


@dataclass(frozen=True)
class Changes:
    added: tuple[str, ...]
    changed: tuple[str, ...]
    removed: tuple[str, ...]

    def __str__(self) -> str:
        kinds = {"added": self.added, "changed": self.changed, "removed": self.removed}
        return "; ".join(f"{kind} {first_few(paths)}" for kind, paths in kinds.items() if paths)


@dataclass(frozen=True)
class Listing:
    root: Path | None = None
    """The folder that the paths start from; None for a bucket."""
    entries: tuple[Entry, ...] = ()
    """Sorted by path."""
    arriving: tuple[Entry, ...] = ()
    """Copies under way under a temporary name. They delay settling, and count for nothing else."""

    @cached_property
    def digest(self) -> str:
        # Version 2 has no back-references, so equal values give equal bytes.
        columns = [list(map(itemgetter(index), self.entries)) for index in range(len(Entry._fields))]
        return hashlib.sha256(marshal.dumps(columns, 2)).hexdigest()

    def only(self, keep: Callable[[Entry], bool]) -> "Listing":
        return Listing(self.root, tuple(filter(keep, self.entries)), self.arriving)

    def changes_since(self, earlier: "Listing") -> Changes:
        before = {entry.path: entry for entry in earlier.entries}
        now = {entry.path: entry for entry in self.entries}
        return Changes(
            added=tuple(path for path in now if path not in before),
            changed=tuple(path for path, entry in now.items() if before.get(path, entry) != entry),
            removed=tuple(path for path in before if path not in now),
        )


def is_skipped(name: str) -> bool:
    """Whether a file or folder name is hidden, temporary, or an operating system's litter."""
    lower = name.lower()
    return lower.startswith((".", "~$")) or lower.endswith(_TEMPORARY) or lower in _LITTER


def list_folder(root: Path, keep: Callable[[str], bool] | None = None) -> Listing:
    """Every file below `root` whose relative path passes `keep`. Links are followed.

    A folder that cannot be read is an `OutageError`, never an empty listing.
    """
    walk = _Walk(keep)
    try:
        walk.enter(str(root), "", ())
    except OSError as error:
        raise _unreadable(error, root) from error
    return Listing(root, tuple(sorted(walk.entries, key=itemgetter(0))), tuple(sorted(walk.arriving)))


class _Walk:
    def __init__(self, keep: Callable[[str], bool] | None) -> None:
        self.keep = keep
        self.entries: list[Entry] = []
        self.arriving: list[Entry] = []

    def enter(self, folder: str, prefix: str, ancestors: tuple[tuple[int, int], ...]) -> None:
        # Through a descriptor, so that the kernel does not resolve the whole path again for each file.
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            stat = os.fstat(descriptor)
            identity = (stat.st_dev, stat.st_ino)
            others = [] if identity in ancestors else self._take_files(descriptor, prefix)
        finally:
            os.close(descriptor)
        for name in others:
            path = os.path.join(folder, name)
            try:
                self.enter(path, f"{prefix}{name}/", (*ancestors, identity))
            except NotADirectoryError:
                continue
            except FileNotFoundError as error:
                # A link that leads nowhere may lead into a mount that is down. Else it was just removed.
                if os.path.islink(error.filename):
                    raise

    def _take_files(self, descriptor: int, prefix: str) -> list[str]:
        """Returns the names of what is not a file. This loop is all that an idle hss does, so it is tight."""
        keep, others = self.keep, []
        with os.scandir(descriptor) as items:
            for item in items:
                name, into = item.name, self.entries
                if is_skipped(name):
                    if not (
                        item.is_file() and (name.lower().endswith(_UNFINISHED) or _RSYNC_COPY.fullmatch(name))
                    ):
                        continue
                    into = self.arriving
                elif not item.is_file():
                    others.append(name)
                    continue
                elif keep and not keep(prefix + name):
                    continue
                try:
                    stat = item.stat()
                except FileNotFoundError:
                    continue
                into.append(
                    tuple.__new__(Entry, (prefix + name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
                )
        return others


def list_file(file: Path) -> Listing:
    try:
        return Listing(file.parent, (entry_of(file, file.name),))
    except OSError as error:
        raise _unreadable(error, file) from error


def entry_of(file: Path, path: str) -> Entry:
    stat = file.stat()
    return Entry(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)


def list_names(root: Path, *, folders: bool) -> list[str]:
    """The names of the folders, or else of the files, directly in `root`; none if it does not exist.

    A link that leads nowhere counts, so that listing it reports the outage.
    """
    try:
        with os.scandir(root) as items:
            names = [item.name for item in items if not (item.is_file() if folders else item.is_dir())]
        return sorted(name for name in names if not is_skipped(name))
    except FileNotFoundError:
        return []
    except OSError as error:
        raise _unreadable(error, root) from error


def list_bucket(
    client: Any, bucket: str, prefix: str, on_page: Callable[[], object] = lambda: None
) -> Listing:
    """Every object under `prefix`, from every page. An entry's key is `prefix + entry.path`."""
    from botocore.exceptions import BotoCoreError, ClientError

    entries = []
    try:
        for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
            on_page()
            for item in page.get("Contents", ()):
                path = item["Key"].removeprefix(prefix)
                if item["Key"].endswith("/") or any(map(is_skipped, path.split("/"))):
                    continue
                mtime_ns = round(item["LastModified"].timestamp() * 1000) * 1_000_000
                entries.append(Entry(path, item["Size"], mtime_ns, item["ETag"]))
    except (BotoCoreError, ClientError) as error:
        raise OutageError(
            f"s3://{bucket}/{prefix} cannot be listed: {error}. Check the server, the bucket and the keys."
        ) from error
    return Listing(None, tuple(sorted(entries)))


def _unreadable(error: OSError, root: Path) -> OutageError:
    return OutageError(
        f"{error.filename or root} cannot be read: {error.strerror}. Check its mount, link and permissions."
    )
