"""Places that hold files under keys. The folder store is here; SFTP and S3 have their own modules."""

import os
import re
import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from types import TracebackType
from typing import ClassVar, Self

from hss_assets.errors import InputError, OutageError
from hss_assets.storage.atomic import replacing

UNFINISHED_NAME = re.compile(r"\.[0-9a-f]{32}\.tmp(\..*)?")
"""The name that a file has while it is being put."""


class Store(ABC):
    """Keys are relative paths with forward slashes. A store that fails raises `OutageError`."""

    parallel_puts: ClassVar[int] = 1
    """How many threads may usefully call `put` at once."""

    @abstractmethod
    def put(self, key: str, content: Path | bytes) -> None:
        """Readers see the old file or the whole new one, never a part. A key has one writer at a time."""

    @abstractmethod
    def size(self, key: str) -> int | None:
        """The file's size in bytes, or None if there is no such file."""

    @abstractmethod
    def read(self, key: str) -> bytes | None:
        """The file's content, or None if there is no such file."""

    @abstractmethod
    def list(self, folder: str = "") -> dict[str, int]:
        """The size of every file below a folder, hidden ones too, by its path from that folder."""

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None:
        """Remove those of the files that exist, and the folders that this leaves empty."""

    @abstractmethod
    def address(self, key: str = "") -> str:
        """Where a key is, for people."""

    def close(self) -> None:  # noqa: B027
        """Release the connection, if there is one."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    @contextmanager
    def _outage_on(self, faults: tuple[type[Exception], ...], action: str, key: str) -> Iterator[None]:
        try:
            yield
        except faults as cause:
            reason = getattr(cause, "strerror", None) or str(cause) or "the connection was lost"
            raise OutageError(f"Cannot {action} {self.address(key)}: {reason}") from cause


def checked_key(key: str) -> str:
    if key.startswith("/") or ".." in key.split("/") or "\0" in key:
        raise InputError(f"The path {key!r} leaves its store.")
    return key


def folders_of(keys: Iterable[str]) -> list[str]:
    """The folders that hold these keys, at any depth, the deepest first."""
    folders = {str(parent) for key in keys for parent in PurePosixPath(key).parents[:-1]}
    return sorted(folders, key=len, reverse=True)


class FolderStore(Store):
    # Waiting for the disk to confirm each file is most of the time.
    parallel_puts = 4

    def __init__(self, root: Path) -> None:
        self.root = root

    def put(self, key: str, content: Path | bytes) -> None:
        with (
            self._outage_on((OSError,), "write", key),
            replacing(self._path(key), sole_writer=True) as hidden,
        ):
            if isinstance(content, bytes):
                hidden.write_bytes(content)
            else:
                shutil.copyfile(content, hidden)

    def size(self, key: str) -> int | None:
        with self._outage_on((OSError,), "look at", key), suppress(FileNotFoundError):
            return self._path(key).stat().st_size
        return None

    def read(self, key: str) -> bytes | None:
        with self._outage_on((OSError,), "read", key), suppress(FileNotFoundError):
            return self._path(key).read_bytes()
        return None

    def list(self, folder: str = "") -> dict[str, int]:
        with self._outage_on((OSError,), "list", folder):
            return dict(_walk(str(self._path(folder)), ""))

    def delete(self, keys: Iterable[str]) -> None:
        keys = tuple(keys)
        for key in keys:
            with self._outage_on((OSError,), "remove", key):
                self._path(key).unlink(missing_ok=True)
        for folder in folders_of(keys):
            with suppress(OSError):
                self._path(folder).rmdir()

    def address(self, key: str = "") -> str:
        return str(self.root / key)

    def _path(self, key: str) -> Path:
        return self.root / checked_key(key)


def _walk(folder: str, prefix: str) -> Iterator[tuple[str, int]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _walk(entry.path, f"{prefix}{entry.name}/")
                continue
            with suppress(FileNotFoundError):
                yield prefix + entry.name, entry.stat().st_size
