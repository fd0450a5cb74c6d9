"""The usage table at one moment, open for questions."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

from hss_assets.measurements.store.index import read_index, usage_folder
from hss_assets.measurements.store.schema import usage_table
from hss_assets.measurements.usage.catalogue import Catalogue
from hss_assets.settings import Settings
from hss_assets.site_buildings import buildings_folder
from hss_assets.storage.tables.delta import latest_commit
from hss_assets.storage.tables.views import attach, connect


class Snapshot:
    """Its connection has the table as `_usage`."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.connection = settings, connect([])
        attach(self.connection, "_usage", usage_table(settings))

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.connection, self.settings)


class KeptSnapshot:
    """Opening one takes as long as a small question, so a server keeps it while it is current."""

    def __init__(self) -> None:
        self._idle: deque[tuple[object, Snapshot]] = deque(maxlen=1)

    @contextmanager
    def borrowed(self, settings: Settings) -> Iterator[Snapshot]:
        """For one thread alone. Another that asks meanwhile opens its own."""
        commits = [latest_commit(folder(settings)) for folder in (usage_folder, buildings_folder)]
        version = settings, commits, read_index(settings).files
        try:
            kept_version, snapshot = self._idle.pop()
        except IndexError:
            kept_version = None
        if kept_version != version:
            snapshot = Snapshot(settings)
        snapshot.connection.begin()
        yield snapshot
        # This drops the question's tables. After a failure the snapshot is not kept.
        snapshot.connection.rollback()
        self._idle.append((version, snapshot))
