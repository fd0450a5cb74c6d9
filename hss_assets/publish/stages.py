"""The publish flow's stages."""

import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hss_assets.errors import InputError
from hss_assets.publish.catalogue_file import catalogue_identity
from hss_assets.publish.clearing import due_for_clearing
from hss_assets.publish.settings import BUILTIN, PublishSettings, data_root, inbox_of, tiles_root
from hss_assets.publish.tile_store import TileFolder
from hss_assets.reconcile.ledger import recorded_partitions
from hss_assets.reconcile.listing import list_file, list_names
from hss_assets.reconcile.stage import Observation, Stage, Withdrawal
from hss_assets.settings import Settings
from hss_assets.storage.outbox import processing_outbox
from hss_assets.storage.stores.access import S3Connector
from hss_assets.storage.stores.store import FolderStore

if TYPE_CHECKING:
    from hss_assets.publish.publisher import Publisher

RECIPE_VERSION = 2
OLD_TILES = "old tiles"


class _Publishing(Stage):
    flow = "publish"

    def publisher(self, name: str) -> "Publisher":
        from hss_assets.publish.publisher import Publisher

        return Publisher(self.settings, self.s3, name)


class PublishStage(_Publishing):
    """A partition is an archive in the flow's INBOX, named without `.zip`."""

    name = "publish"

    def __init__(self, settings: Settings, s3: S3Connector) -> None:
        super().__init__(settings, s3)
        self._files: dict[str, list[str]] = {}

    @cached_property
    def config(self) -> PublishSettings:
        return self.settings.section(PublishSettings)

    def input_folder(self) -> Path:
        return inbox_of(self.settings)

    def input_setting(self) -> str | None:
        is_outbox = self.input_folder() == self.settings.path(processing_outbox(self.settings))
        return None if is_outbox else "publish.inbox"

    def partitions(self) -> list[str]:
        self._files = {}
        for file in list_names(self.input_folder(), folders=False):
            if file.lower().endswith(".zip"):
                self._files.setdefault(file[:-4], []).append(file)
        return list(self._files)

    def archive(self, partition: str) -> Path:
        if partition not in self._files:
            self.partitions()
        files = self._files.get(partition, [f"{partition}.zip"])
        if len(files) > 1:
            raise InputError(f"{' and '.join(files)} would be published under one name. Remove one.")
        return self.once_a_look(self.input_folder) / files[0]

    def observe(self, partition: str) -> Observation:
        return Observation(list_file(self.archive(partition)), recipe=self._recipe)

    @cached_property
    def _recipe(self) -> dict[str, Any]:
        settings = self.config.model_dump(mode="json", exclude={"inbox", "initial_roles", "grace_seconds"})
        database = self.config.database_url
        return {
            "version": RECIPE_VERSION,
            "settings": settings,
            # Its host and name, without the password.
            "database": database and database.get_secret_value().rpartition("@")[2],
        }

    def output_state(self, partition: str) -> Any:
        """Only what is on this machine: remote stores are not polled."""
        config = self.config
        state: dict[str, Any] = {}
        if config.tiles.is_local:
            folder = TileFolder(FolderStore(tiles_root(self.settings)), config.tiles.path_of(partition))
            state["lost tiles"] = len(folder.lost_files())
        if config.data.is_local or config.wfs.backend == BUILTIN:
            state["data"] = FolderStore(data_root(self.settings)).size(config.data.path_of(partition)) or 0
        if BUILTIN in (config.wfs.backend, config.catalogue.backend) and not config.database_url:
            state["catalogue"] = self.once_a_look(self._catalogue_identity)
        return state

    def _catalogue_identity(self) -> str | None:
        return catalogue_identity(self.settings)

    def rename(self, old: str, new: str) -> None:
        self.publisher(old).pass_publication_to(new)

    def withdrawal(self, partition: str, file: str | None) -> Withdrawal | None:
        if file is not None or not partition or "/" in partition or partition.startswith("."):
            return None
        publisher = self.publisher(partition)
        items = publisher.published()
        return Withdrawal(items, publisher.withdraw) if items else None


class ClearingStage(_Publishing):
    """Clears tiles whose grace period is over, also for archives that have left the INBOX."""

    name = "publish_clearing"

    def partitions(self) -> list[str]:
        in_use = self.due() or recorded_partitions(self.settings, self.name)
        return [OLD_TILES] if in_use else []

    def observe(self, partition: str) -> Observation:
        due = self.due()
        return Observation(recipe=due, idle=None if due else "none is past its grace period")

    def due(self) -> dict[str, float]:
        return due_for_clearing(self.settings, time.time())
