"""One group's share of a Delta table: Parquet files in a folder of its own, each named by its content."""

import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hss_assets.storage.names import slug
from hss_assets.storage.tables.delta import Table, Writer, table_exists

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class GroupRows:
    path: Path
    table: Callable[[], Table]
    """Called late, since a schema loads Arrow."""
    name: str

    def exist(self) -> bool:
        """Without opening the table, so a sensor can ask."""
        return table_exists(self.path) and any(self._folder.glob("*.parquet"))

    def are_shown(self) -> bool:
        """Exactly: removed rows stay on disk for as long as the table's history."""
        snapshot = self.table().snapshot() if self.exist() else None
        uris = snapshot.file_uris() if snapshot else []
        return any(Path(uri).parent.name == self._folder.name for uri in uris)

    def replace(self, keys: Collection[str], write: Callable[[str, Path, "pa.Schema"], None]) -> None:
        """In one commit. `write` is called for each key, of 32 letters, that has no file yet."""
        table = self.table()
        with table.writer() as writer:
            live = self._live_files(writer)
            kept = {file.name[:32]: file for file in live if file.name[:32] in keys and file.is_file()}
            # A name is never used twice, because Delta remembers the names that it has removed.
            added = {
                key: self._folder / f"{key}-{uuid.uuid4().hex}.parquet" for key in keys if key not in kept
            }
            self._folder.mkdir(exist_ok=True)
            for key, file in added.items():
                write(key, file, table.schema)
            removed = set(live) - set(kept.values())
            if added or removed:
                writer.swap_files(added.values(), removed, statistics=["group_name"])
            if removed:
                writer.vacuum()

    def remove(self) -> None:
        if table_exists(self.path):
            with self.table().writer() as writer:
                if live := self._live_files(writer):
                    writer.swap_files([], live)

    @property
    def _folder(self) -> Path:
        return self.path / slug(self.name)

    def _live_files(self, writer: Writer) -> list[Path]:
        files = map(Path, writer.delta.file_uris())
        return [self._folder / file.name for file in files if file.parent.name == self._folder.name]
