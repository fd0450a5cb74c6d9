"""Locks by `flock`, which hold among the processes of one machine."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def hold(lock: Path, on_wait: Callable[[], object] | None = None) -> Iterator[None]:
    """Take the lock, waiting for as long as another holds it."""
    with _opened(lock) as descriptor:
        if not _try(descriptor, fcntl.LOCK_EX):
            if on_wait:
                on_wait()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def hold_if_free(lock: Path) -> Iterator[bool]:
    """Take the lock unless another holds it, and yield whether it was taken."""
    with _opened(lock) as descriptor:
        yield _try(descriptor, fcntl.LOCK_EX)


def is_held(lock: Path) -> bool:
    try:
        with lock.open("rb") as file:
            # Shared, so that two who ask at once do not take each other for the holder.
            return not _try(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


@contextmanager
def _opened(lock: Path) -> Iterator[int]:
    lock.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(lock, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
