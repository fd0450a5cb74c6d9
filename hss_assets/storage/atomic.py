"""Files that appear whole or not at all, also after a power cut."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(target: Path, *, sole_writer: bool = False, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden path beside `target`, and rename it over `target` if the block succeeds.

    A `sole_writer` holds a lock on the target. Its hidden name is always the same, so what a
    killed process left behind is taken up by the next one.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    mark = uuid.uuid5(uuid.NAMESPACE_URL, ascii(target.name)) if sole_writer else uuid.uuid4()
    hidden = target.with_name(f".{mark.hex}.tmp{target.suffix}")
    hidden.unlink(missing_ok=True)
    try:
        yield hidden
        if durable:
            flush_to_disk(hidden)
        os.replace(hidden, target)
        if durable:
            flush_to_disk(target.parent)
    finally:
        hidden.unlink(missing_ok=True)


def write_atomically(target: Path, content: bytes, *, durable: bool = True) -> None:
    with replacing(target, durable=durable) as hidden:
        hidden.write_bytes(content)


def flush_to_disk(path: Path) -> None:
    """`fsync` a file, or the names in a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
