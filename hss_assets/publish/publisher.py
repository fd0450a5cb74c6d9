"""The flow's steps for one archive, and their undoing."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import quote

from hss_assets.publish.archive import Archive
from hss_assets.publish.backends.builtin import BuiltinCatalogue
from hss_assets.publish.backends.interface import Outcome, PublicationSpec, ServiceSpec
from hss_assets.publish.backends.registry import catalogue_backend, wfs_backend
from hss_assets.publish.clearing import note_retired
from hss_assets.publish.data_file import DataFile
from hss_assets.publish.items import FeatureInfo
from hss_assets.publish.settings import BUILTIN, PublishSettings, StoreSettings, data_root, tiles_root
from hss_assets.publish.tile_names import ROOT
from hss_assets.publish.tile_store import TileFolder, Upload
from hss_assets.settings import Settings
from hss_assets.storage.locks import hold
from hss_assets.storage.names import slug
from hss_assets.storage.stores.access import S3Connector
from hss_assets.storage.stores.s3_store import S3Store
from hss_assets.storage.stores.store import FolderStore, Store


@dataclass(frozen=True)
class WfsResult:
    uploaded: bool
    outcome: Outcome


class Publisher:
    def __init__(self, settings: Settings, s3: S3Connector, name: str) -> None:
        self._settings = settings
        self._config = settings.section(PublishSettings)
        self._s3 = s3
        self._name = name

    @property
    def tileset_url(self) -> str:
        """It starts with a slash if hss itself serves it."""
        folder = self._config.tiles.url_of(self._name) or f"/files/{quote(self._name, safe='')}"
        return f"{folder.removesuffix(ROOT).rstrip('/')}/{ROOT}"

    @property
    def wfs_url(self) -> str:
        return self._config.data.url_of(self._name) or f"/ogc/wfs/{quote(self._name, safe='')}"

    def publish_tiles(self, archive: Archive) -> Upload:
        with self._tile_folder() as folder:
            upload = folder.publish(
                archive.tileset_folder, archive.tileset_files, time.time, self._config.grace_seconds
            )
            note_retired(self._settings, self._name, upload.oldest_retired_at)
        return upload

    def clear_old_tiles(self) -> int:
        with self._tile_folder() as folder:
            cleared = folder.clear_retired(time.time() - self._config.grace_seconds)
            note_retired(self._settings, self._name, folder.oldest_retired_at)
        return cleared

    def publish_wfs(self, archive: Archive) -> WfsResult:
        """An archive with no GeoPackage takes down the WFS of an earlier version."""
        with self._data_store() as store:
            backend, files = wfs_backend(self._settings, store), self._data_files(store)
            if archive.geopackage is None:
                removed = backend.made_for(self._name)
                if removed:
                    backend.withdraw(self._name)
                for file in files:
                    file.remove()
                return WfsResult(False, Outcome([f"Removed {item}" for item in removed]))
            uploaded = [file.publish(archive.geopackage) for file in files]
            path = self._config.data.path_of(self._name)
            spec = ServiceSpec(self._name, path, self.wfs_url, archive.geopackage.layers)
            return WfsResult(any(uploaded), backend.publish(spec))

    def publish_publication(self, archive: Archive, server_url: str) -> Outcome:
        # Our own catalogue keeps addresses on our own server relative, so that they survive a move.
        base = "" if self._config.catalogue.backend == BUILTIN else server_url
        layer = archive.geopackage.joined_layer if archive.geopackage else None
        feature_info = None
        if layer and layer.feature_id:
            wfs_url = absolute(self.wfs_url, base)
            feature_info = FeatureInfo(
                id_property=layer.feature_id.name, wfs_url=wfs_url, feature_type=layer.name
            )
        spec = PublicationSpec(
            title=self._name,
            tileset_url=absolute(self.tileset_url, base),
            feature_info=feature_info,
            initial_roles=self._config.initial_roles,
            credits=archive.credits,
            version=archive.version,
        )
        with self._data_store() as store:
            return catalogue_backend(self._settings, store).publish(spec)

    def pass_publication_to(self, name: str) -> None:
        """With its roles, and all else that people have edited. A plug-in's catalogue cannot be asked to."""
        with self._data_store() as store:
            if isinstance(backend := catalogue_backend(self._settings, store), BuiltinCatalogue):
                backend.rename(self._name, name)

    def published(self) -> list[str]:
        """In words, what `withdraw` removes."""
        with self._data_store() as store:
            items = [
                *catalogue_backend(self._settings, store).made_for(self._name),
                *wfs_backend(self._settings, store).made_for(self._name),
                *(f"the GeoPackage {file.address}" for file in self._data_files(store) if file.is_ours),
            ]
        with self._tile_store() as store:
            path = self._config.tiles.path_of(self._name)
            if files := TileFolder(store, path).own_files():
                items.append(f"the tileset in {store.address(path)} ({len(files):,} files)")
        return items

    def withdraw(self) -> None:
        """In the reverse order of publishing, so that nothing that is left points at a gap."""
        with self._data_store() as store:
            catalogue_backend(self._settings, store).withdraw(self._name)
            wfs_backend(self._settings, store).withdraw(self._name)
            for file in self._data_files(store):
                file.remove()
        with self._tile_folder() as folder:
            folder.remove()
            note_retired(self._settings, self._name, None)

    @contextmanager
    def _tile_folder(self) -> Iterator[TileFolder]:
        """Under a lock of its own, because clearing runs beside publishing."""
        with hold(self._settings.locks / "tiles" / f"{slug(self._name)}.lock"), self._tile_store() as store:
            yield TileFolder(store, self._config.tiles.path_of(self._name))

    def _data_files(self, store: Store) -> list[DataFile]:
        """The built-in WFS reads a local file, so it gets a copy of what goes to a remote store."""
        stores = [store]
        if self._config.wfs.backend == BUILTIN and not self._config.data.is_local:
            stores.append(FolderStore(data_root(self._settings)))
        return [DataFile(each, self._config.data.path_of(self._name)) for each in stores]

    def _tile_store(self) -> Store:
        return self._remote(self._config.tiles) or FolderStore(tiles_root(self._settings))

    def _data_store(self) -> Store:
        return self._remote(self._config.data) or FolderStore(data_root(self._settings))

    def _remote(self, config: StoreSettings) -> Store | None:
        if config.s3:
            return S3Store(self._s3(config.s3), config.s3.bucket, config.root or "")
        if config.sftp:
            from hss_assets.storage.stores.sftp_store import SftpStore

            return SftpStore(config.sftp, config.root or "", self._settings.path)
        return None


def absolute(url: str, server_url: str) -> str:
    return server_url + url if url.startswith("/") else url
