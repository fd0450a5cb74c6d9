"""One archive's GeoPackage under the map server's data root."""

import posixpath
from contextlib import suppress

from hss_assets.publish.archive import GeoPackage
from hss_assets.storage.formats import DamagedStore
from hss_assets.storage.json_store import decode, encode
from hss_assets.storage.stores.store import Store

FORMAT_VERSION = 1


class DataFile:
    """A hidden mark beside the file says that it is the flow's, and what it was made from."""

    def __init__(self, store: Store, path: str) -> None:
        self._store = store
        self._path = path
        folder, name = posixpath.split(path)
        self._mark = posixpath.join(folder, f".{name}.hss")

    @property
    def address(self) -> str:
        return self._store.address(self._path)

    @property
    def is_ours(self) -> bool:
        return self._read_mark() is not None

    def publish(self, geopackage: GeoPackage) -> bool:
        """Upload it unless it is there already, and say whether it was uploaded."""
        mark = _mark(geopackage.sha256)
        if self._read_mark() == mark and self._store.size(self._path) == geopackage.file.stat().st_size:
            return False
        self._store.put(self._mark, _mark(None))
        self._store.put(self._path, geopackage.file)
        self._store.put(self._mark, mark)
        return True

    def remove(self) -> None:
        if self.is_ours:
            self._store.delete([self._path, self._mark])

    def _read_mark(self) -> bytes | None:
        mark = self._store.read(self._mark)
        # A damaged mark matches no file, and so is written again.
        with suppress(DamagedStore):
            decode(dict, mark or b"", self._store.address(self._mark), FORMAT_VERSION)
        return mark


def _mark(sha256: str | None) -> bytes:
    return encode(FORMAT_VERSION, {"sha256": sha256})
