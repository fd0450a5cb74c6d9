"""The bytes of kept deliveries, each as zstd under its SHA-256.

One that goes on from another has only the rest, after a skippable frame that names that other.
"""

import hashlib
import io
import os
import struct
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from hss_assets.errors import InputError
from hss_assets.measurements.prefetch import prefetch_if_many
from hss_assets.storage.atomic import flush_to_disk

HEAD_BYTES = 256 << 10

_CHUNK_BYTES = 4 << 20
_LINK = struct.Struct("<Q32s32s")
_LINK_FRAME = struct.pack("<II", 0x184D2A50, _LINK.size)


class Content(NamedTuple):
    sha256: str
    size: int


class _Link(NamedTuple):
    base: Content
    anchor: str
    """An early content with the same first `HEAD_BYTES`, so that a header takes no long search."""


class Contents:
    """`mend` is called for a content whose file is gone or damaged, and says whether it has put it back."""

    def __init__(self, folder: Path, mend: Callable[[str], bool] = lambda sha256: False) -> None:
        self._folder, self._mend = folder, mend

    def file(self, sha256: str) -> Path:
        return self._folder / sha256[:2] / f"{sha256}.zst"

    def put(self, source: BinaryIO, incoming: Path, earlier: Content | None = None) -> Content:
        """If it begins with the `earlier` content, only the rest is written."""
        link = self._link_to(earlier) if earlier and earlier.size else None
        digest = hashlib.sha256()
        with _draft(incoming) as draft:
            size, can_return = 0, link is not None and _is_seekable(source)
            if link:
                size = _copy(source, None if can_return else draft, digest, link.base.size)
                if Content(digest.hexdigest(), size) == link.base:
                    _start_with(draft, link)
                elif can_return:
                    source.seek(0)
                    size, digest = 0, hashlib.sha256()
            size += _copy(source, draft, digest)
            content = Content(digest.hexdigest(), size)
            if not (link and content == link.base):
                self._enter(draft, content)
        return content

    def restore(self, content: Content, source: BinaryIO, incoming: Path) -> bool:
        """Keep it anew, if `source` begins with it."""
        digest = hashlib.sha256()
        with _draft(incoming) as draft:
            size = _copy(source, draft, digest, content.size)
            if is_it := Content(digest.hexdigest(), size) == content:
                self._enter(draft, content)
        return is_it

    def shrink(self, content: Content, earlier: Content, incoming: Path) -> bool:
        """Keep only the rest of a whole content that begins with an `earlier` one, which must be sound."""
        link = self._link_to(earlier) if 0 < earlier.size < content.size else None
        if not link or self.base_of(content.sha256):
            return False
        digest = hashlib.sha256()
        with self.read(content.sha256) as source, _draft(incoming) as draft:
            size = _copy(source, None, digest, earlier.size)
            if digest.hexdigest() != earlier.sha256 or not self._is_sound(earlier):
                return False
            _start_with(draft, link)
            size += _copy(source, draft, digest)
            if Content(digest.hexdigest(), size) != content:
                return False
            self._enter(draft, content)
        return True

    def read(self, sha256: str, start: int = 0) -> BinaryIO:
        self.base_of(sha256)
        return io.BufferedReader(_Stream(self._chunks(sha256, start)))

    def head(self, sha256: str) -> bytes:
        """Its first `HEAD_BYTES`."""
        while (link := self._link_of(sha256)) and link.base.size >= HEAD_BYTES:
            sha256 = link.anchor
        with self.read(sha256) as stream:
            return stream.read(HEAD_BYTES)

    def base_of(self, sha256: str) -> str | None:
        """The content that it goes on from, if it is kept so."""
        link = self._link_of(sha256)
        return link.base.sha256 if link else None

    def _chunks(self, sha256: str, position: int) -> Iterator[bytes]:
        """Each file is judged as it is when it is opened, since `shrink` may be at work."""
        waiting, finished, mended = [sha256], None, set()

        def mend(piece: str) -> None:
            if piece in mended or not self._mend(piece):
                raise _lost(self.file(piece), "damaged")
            mended.add(piece)
            waiting.append(piece)

        while waiting:
            with self._open(waiting[-1]) as file:
                link = _read_link(file)
                at = link.base.size if link else 0
                if link and at > position:
                    if link.base.sha256 == finished:
                        mend(link.base.sha256)
                    else:
                        waiting.append(link.base.sha256)
                    continue
                finished = waiting.pop()
                try:
                    for chunk in _decompressed(file):
                        at += len(chunk)
                        if at > position:
                            yield chunk[position - at :]
                            position = at
                except OSError as error:
                    # Arrow's own have no number.
                    if error.errno:
                        raise
                    mend(finished)

    def _is_sound(self, content: Content) -> bool:
        digest = hashlib.sha256()
        try:
            with self.read(content.sha256) as stream:
                _copy(stream, None, digest)
        except (InputError, OSError):
            return False
        return digest.hexdigest() == content.sha256

    def _link_to(self, base: Content) -> _Link | None:
        """None where a kept copy is gone. The next version is then kept whole."""
        try:
            earlier = self._link_of(base.sha256)
        except InputError:
            return None
        link = _Link(base, earlier.anchor if earlier and earlier.base.size >= HEAD_BYTES else base.sha256)
        return link if self.file(link.anchor).exists() else None

    def _link_of(self, sha256: str) -> _Link | None:
        with self._open(sha256) as file:
            return _read_link(file)

    def _open(self, sha256: str) -> BinaryIO:
        file = self.file(sha256)
        if not (file.exists() or self._mend(sha256)):
            raise _lost(file, "gone")
        return file.open("rb")

    def _enter(self, draft: BinaryIO, content: Content) -> None:
        draft.flush()
        flush_to_disk(Path(draft.name))
        target = self.file(content.sha256)
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(draft.name, target)


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Any) -> None:
        self._chunks, self._rest = chunks, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size

    def close(self) -> None:
        self._chunks.close()
        super().close()


@contextmanager
def _draft(incoming: Path) -> Iterator[BinaryIO]:
    incoming.mkdir(parents=True, exist_ok=True)
    hidden = incoming / uuid.uuid4().hex
    try:
        with hidden.open("wb") as file:
            yield file
    finally:
        hidden.unlink(missing_ok=True)


def _copy(source: BinaryIO, target: BinaryIO | None, digest: Any, most: int = 1 << 62) -> int:
    """Hash the next bytes, compress them into `target` if there is one, and count them."""
    import pyarrow as pa

    def hashed_chunks(left: int) -> Iterator[bytes]:
        while left and (chunk := source.read(min(_CHUNK_BYTES, left))):
            left -= len(chunk)
            digest.update(chunk)
            yield chunk

    size = 0
    for chunk in prefetch_if_many(hashed_chunks(most)) if target else hashed_chunks(most):
        size += len(chunk)
        if target:
            # A frame for each chunk is quicker than one stream, and reads as one.
            target.write(pa.compress(chunk, "zstd"))
    return size


def _decompressed(file: BinaryIO) -> Iterator[bytes]:
    import pyarrow as pa

    with pa.CompressedInputStream(file, "zstd") as stream:
        while chunk := stream.read(_CHUNK_BYTES // 4):
            yield chunk


def _is_seekable(source: BinaryIO) -> bool:
    return hasattr(source, "seekable") and source.seekable()


def _start_with(draft: BinaryIO, link: _Link) -> None:
    draft.seek(0)
    draft.truncate()
    hashes = map(bytes.fromhex, (link.base.sha256, link.anchor))
    draft.write(_LINK_FRAME + _LINK.pack(link.base.size, *hashes))


def _read_link(file: BinaryIO) -> _Link | None:
    """Leaves the file at its first frame of data."""
    head = file.read(len(_LINK_FRAME) + _LINK.size)
    if not head.startswith(_LINK_FRAME) or len(head) < len(_LINK_FRAME) + _LINK.size:
        file.seek(0)
        return None
    size, base, anchor = _LINK.unpack_from(head, len(_LINK_FRAME))
    return _Link(Content(base.hex(), size), anchor.hex())


def _lost(file: Path, how: str) -> InputError:
    return InputError(f"its kept copy, {file}, is {how}. Restore it from a back-up.")
