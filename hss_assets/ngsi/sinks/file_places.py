"""Files that grow, in a folder or in S3. Every change is a splice, which can be repeated without harm."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from hss_assets.storage.atomic import flush_to_disk
from hss_assets.storage.stores.store import FolderStore, Store, folders_of

PART_BYTES = 4 << 20

TakeOut = Callable[[list[bytes]], list[bool]]
"""Says of each of a file's next lines whether it goes."""


class Splice(NamedTuple):
    """Make `content` all that follows the first `keep` bytes of a file."""

    key: str
    keep: int
    content: bytes


class Place(ABC):
    def __init__(self, store: Store) -> None:
        self.store = store

    def plan(self, key: str, added: Iterable[bytes], take_out: TakeOut | None = None) -> Iterator[Splice]:
        """The splices, in order, that take some lines out of a file and append the `added` ones."""
        parts = self._parts(key)
        if take_out:
            for splice in (one for part in parts for one in _without(part, self._lines(part), take_out)):
                parts[splice.key] = splice.keep + len(splice.content)
                yield splice
        parts = {part: size for part, size in parts.items() if size}
        for content in _joined(added):
            last = self._part_to_extend(key, parts)
            yield Splice(last, parts.get(last, 0), content)
            parts[last] = parts.get(last, 0) + len(content)

    @abstractmethod
    def apply(self, splice: Splice) -> None: ...

    @abstractmethod
    def _parts(self, key: str) -> dict[str, int]:
        """The size of each stored file that makes up `key`, in order."""

    @abstractmethod
    def _lines(self, part: str) -> Iterable[list[bytes]]:
        """In batches."""

    def _part_to_extend(self, key: str, parts: dict[str, int]) -> str:
        return key


def _without(key: str, batches: Iterable[list[bytes]], take_out: TakeOut) -> Iterator[Splice]:
    """Nothing is written before the first line that goes."""
    keep, rest = 0, None
    for lines in batches:
        for line, is_gone in zip(lines, take_out(lines), strict=True):
            if is_gone:
                rest = bytearray() if rest is None else rest
            elif rest is None:
                keep += len(line)
            else:
                rest += line
        if rest and len(rest) >= PART_BYTES:
            yield Splice(key, keep, bytes(rest))
            keep, rest = keep + len(rest), bytearray()
    if rest is not None:
        yield Splice(key, keep, bytes(rest))


def _joined(pieces: Iterable[bytes]) -> Iterator[bytes]:
    waiting = bytearray()
    for piece in pieces:
        waiting += piece
        if len(waiting) >= PART_BYTES:
            yield bytes(waiting)
            waiting.clear()
    if waiting:
        yield bytes(waiting)


class FolderPlace(Place):
    def __init__(self, root: Path) -> None:
        super().__init__(FolderStore(root))
        self._root = root

    def apply(self, splice: Splice) -> None:
        if not (splice.keep or splice.content):
            self.store.delete([splice.key])
            return
        path = self._root / splice.key
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            if file.tell() > splice.keep:
                file.truncate(splice.keep)
            file.write(splice.content)
            file.flush()
            os.fsync(file.fileno())
        if not splice.keep:
            for folder in (*folders_of([splice.key]), ""):
                flush_to_disk(self._root / folder)

    def _parts(self, key: str) -> dict[str, int]:
        with suppress(FileNotFoundError):
            return {key: (self._root / key).stat().st_size}
        return {}

    def _lines(self, part: str) -> Iterator[list[bytes]]:
        with (self._root / part).open("rb") as file:
            while lines := file.readlines(PART_BYTES):
                yield lines


class BucketPlace(Place):
    """An object can only be written anew, so a large `name.txt` goes on in `name.1.txt`."""

    def apply(self, splice: Splice) -> None:
        kept = (self.store.read(splice.key) or b"")[: splice.keep] if splice.keep else b""
        if kept or splice.content:
            self.store.put(splice.key, kept + splice.content)
        else:
            self.store.delete([splice.key])

    def _parts(self, key: str) -> dict[str, int]:
        path = PurePosixPath(key)
        files = self.store.list(str(path.parent))
        own = [name for name in files if re.fullmatch(rf"{re.escape(path.stem)}(\.[0-9]+)?\.txt", name)]
        return {f"{path.parent}/{name}": files[name] for name in sorted(own, key=lambda n: (len(n), n))}

    def _lines(self, part: str) -> list[list[bytes]]:
        return [(self.store.read(part) or b"").splitlines(keepends=True)]

    def _part_to_extend(self, key: str, parts: dict[str, int]) -> str:
        last = next(reversed(parts), key)
        if parts.get(last, 0) < PART_BYTES:
            return last
        stem = key.removesuffix(".txt")
        return f"{stem}.{int(last.removeprefix(stem).removesuffix('.txt').lstrip('.') or 0) + 1}.txt"
