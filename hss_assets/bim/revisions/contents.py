"""The files of all revisions: compressed, and stored once under the hash of their content."""

import hashlib
import io
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from hss_assets.storage.atomic import flush_to_disk
from hss_assets.storage.formats import RESTORE, DamagedStore

_CHUNK_BYTES = 4 << 20


class Contents:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, sha256: str) -> Path:
        return self.folder / f"{sha256}.zst"

    def claim(self, sha256: str) -> bool:
        """Whether it is there. If so, it counts as new, and the housekeeping leaves it alone."""
        try:
            os.utime(self.path(sha256))
        except (FileNotFoundError, PermissionError):
            return False
        return True

    def put(self, source: IO[bytes]) -> str:
        import pyarrow as pa

        self.folder.mkdir(parents=True, exist_ok=True)
        hidden, digest = self.folder / f".{uuid.uuid4().hex}.tmp", hashlib.sha256()
        try:
            with hidden.open("wb") as compressed:
                while chunk := source.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    compressed.write(pa.compress(chunk, "zstd"))
            flush_to_disk(hidden)
            os.replace(hidden, self.path(digest.hexdigest()))
            flush_to_disk(self.folder)
        finally:
            hidden.unlink(missing_ok=True)
        return digest.hexdigest()

    def put_bytes(self, content: bytes) -> str:
        sha256 = hashlib.sha256(content).hexdigest()
        return sha256 if self.claim(sha256) else self.put(io.BytesIO(content))

    def read(self, sha256: str) -> bytes:
        return b"".join(self._chunks(sha256))

    def extract(self, sha256: str, target: Path) -> None:
        with target.open("wb") as file:
            file.writelines(self._chunks(sha256))

    def _chunks(self, sha256: str) -> Iterator[bytes]:
        import pyarrow as pa

        digest, file = hashlib.sha256(), self.path(sha256)
        try:
            with pa.CompressedInputStream(file.open("rb"), "zstd") as stream:
                while chunk := stream.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    yield chunk
        except OSError as error:
            raise DamagedStore(f"{file} is gone or damaged. {RESTORE}") from error
        if digest.hexdigest() != sha256:
            raise DamagedStore(f"{file} is damaged. {RESTORE}")
