"""One archive's folder in the file store: uploading what changed, and clearing what is no longer named."""

import hashlib
import posixpath
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from hss_assets import progress
from hss_assets.publish.tile_names import ROOT, IsFree, PlannedFile, plan_names
from hss_assets.storage.archives import UnpackedFile
from hss_assets.storage.json_store import decode, encode
from hss_assets.storage.stores.store import UNFINISHED_NAME, Store, folders_of

INDEX = ".hss-tiles.json"
FORMAT_VERSION = 1


class _Record(NamedTuple):
    original: str
    sha256: str
    retired_at: float | None


@dataclass(frozen=True)
class Upload:
    uploaded: tuple[str, ...]
    uploaded_bytes: int
    unchanged: int
    cleared: int
    oldest_retired_at: float | None
    """When the oldest file that is still kept for open viewers went out of use."""


class TileFolder:
    """The folder's index lives in the store, so it is true whatever becomes of the data folder.

    A file enters the index before it is uploaded, and leaves it after it is removed. A key never changes
    its content, so an indexed file that is there at its full size is the right one.
    """

    def __init__(self, store: Store, folder: str) -> None:
        self._store = store
        self._folder = folder
        self._saved = store.read(self._key(INDEX))
        self._base, self._records = self._parse(self._saved) if self._saved else ("", {})

    def publish(
        self, source: Path, files: Mapping[str, UnpackedFile], clock: Callable[[], float], grace_s: float
    ) -> Upload:
        present = self._store.list(self._folder)
        plan = plan_names(source, files, self._base, self._freedom(present))
        missing = {key: file for key, file in sorted(plan.files.items()) if present.get(key) != file.size}
        self._records |= {key: _Record(file.original, file.sha256, None) for key, file in plan.files.items()}
        self._base = plan.base
        self._save()
        self._upload(missing)
        uploaded = {key: file.size for key, file in missing.items()}
        if self._store.read(self._key(ROOT)) != plan.root:
            self._store.put(self._key(ROOT), plan.root)
            uploaded[ROOT] = len(plan.root)
        # Viewers could open the last version until this moment, however long the upload took.
        now = clock()
        for key, record in self._records.items():
            if key not in plan.files and record.retired_at is None:
                self._records[key] = record._replace(retired_at=now)
        self._delete(_unfinished(present))
        cleared = self.clear_retired(now - grace_s)
        unchanged = len(plan.files) + 1 - len(uploaded)
        return Upload(tuple(uploaded), sum(uploaded.values()), unchanged, cleared, self.oldest_retired_at)

    def clear_retired(self, before: float) -> int:
        """Remove the files that went out of use at or before a time, and count them."""
        old = [key for key, r in self._records.items() if r.retired_at is not None and r.retired_at <= before]
        self._delete(old)
        for key in old:
            del self._records[key]
        if old or self._saved:
            self._save()
        return len(old)

    @property
    def oldest_retired_at(self) -> float | None:
        return min((r.retired_at for r in self._records.values() if r.retired_at is not None), default=None)

    def lost_files(self) -> list[str]:
        """The files in use that are no longer in the store."""
        needed = {ROOT, INDEX, *(key for key, record in self._records.items() if record.retired_at is None)}
        return sorted(needed - self._store.list(self._folder).keys())

    def own_files(self) -> list[str]:
        """The files that the flow put here, the root first."""
        return [ROOT, *self._records] if self._saved else []

    def remove(self) -> None:
        if self._saved:
            self._delete([*self.own_files(), *_unfinished(self._store.list(self._folder))])
            self._delete([INDEX])

    def _freedom(self, present: Mapping[str, int]) -> IsFree:
        # A name whose content once changed is not used again: a browser may still have it cached.
        spent = {record.original for record in self._records.values()}
        folders = set(folders_of(present))

        def is_free(key: str, sha256: str) -> bool:
            if record := self._records.get(key):
                return record.sha256 == sha256
            if key in present:
                return hashlib.sha256(self._store.read(self._key(key)) or b"").hexdigest() == sha256
            in_the_way = key in folders or any(folder in present for folder in folders_of([key]))
            return key not in spent and not in_the_way

        return is_free

    def _upload(self, files: Mapping[str, PlannedFile]) -> None:
        def put(key: str) -> int:
            self._store.put(self._key(key), files[key].content)
            return files[key].size

        total = sum(file.size for file in files.values())
        with (
            ThreadPoolExecutor(self._store.parallel_puts) as pool,
            progress.bar("Uploading", total, "B") as bar,
        ):
            # `map` cancels the uploads that have not begun once one fails.
            for size in pool.map(put, files):
                bar.update(size)

    def _delete(self, keys: Iterable[str]) -> None:
        self._store.delete([self._key(key) for key in keys])

    def _save(self) -> None:
        files = {key: tuple(record) for key, record in self._records.items()}
        content = encode(FORMAT_VERSION, {"base": self._base, "files": files})
        if content != self._saved:
            self._store.put(self._key(INDEX), content)
            self._saved = content

    def _parse(self, content: bytes) -> tuple[str, dict[str, _Record]]:
        return decode(
            lambda base, files: (base, {key: _Record(*record) for key, record in files.items()}),
            content,
            self._store.address(self._key(INDEX)),
            FORMAT_VERSION,
            "Delete it, and it is made anew.",
        )

    def _key(self, path: str) -> str:
        return f"{self._folder}/{path}"


def _unfinished(keys: Iterable[str]) -> list[str]:
    return [key for key in keys if UNFINISHED_NAME.fullmatch(posixpath.basename(key))]
