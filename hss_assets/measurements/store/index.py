"""What the table of rows holds, month by month, in a file that a sensor can read without Delta Lake."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from hss_assets.measurements.model.fields import DAY_MS
from hss_assets.settings import Settings
from hss_assets.storage.json_store import read_versioned, write_versioned

FORMAT = 1
RECIPE = 2


def rows_folder(settings: Settings) -> Path:
    return settings.derived / "measurements" / "rows"


def usage_folder(settings: Settings) -> Path:
    return settings.derived / "measurements" / "usage"


@dataclass(frozen=True)
class Index:
    table_id: str = ""
    """Changes when the table is made anew."""
    files: Sequence[str] = ()
    """Every data file, from the table's folder."""
    month_digests: dict[str, str] = field(default_factory=dict)
    """Each changes when that month's usage may have."""
    month_files: dict[str, list[str]] = field(default_factory=dict)
    """Those with rows in each month, or with rows that overlap these."""
    last_seen: Sequence[tuple[str, str, int, float]] = ()
    """Each meter's provider and id, the end of its last row, and the mean time between its rows, in ms."""
    live: bool = False
    """The newest row was recent when it arrived, so silence counts by the clock."""
    recipe: int = 1
    names_buildings: bool = True
    """Rows may say what their meter's building is called."""

    @property
    def meter_files(self) -> list[str]:
        """Those with the current meter records."""
        return [name for name in self.files if name.startswith("kind=meters/state=current/")]

    @cached_property
    def newest_ms(self) -> int:
        """A row that ends in the future says nothing of how far the others should have come."""
        tomorrow = time.time() * 1000 + DAY_MS
        return max((end for _, _, end, _ in self.last_seen if end < tomorrow), default=0)


def read_index(settings: Settings) -> Index:
    file = rows_folder(settings) / "_index.json"
    try:
        stat = file.stat()
        return _load(file, (stat.st_ino, stat.st_ctime_ns, stat.st_size))
    except FileNotFoundError:
        return Index()


def write_index(settings: Settings, index: Index) -> None:
    fields = {name: getattr(index, name) for name in index.__dataclass_fields__}
    write_versioned(rows_folder(settings) / "_index.json", FORMAT, fields)


def all_exist(folder: Path, files: Sequence[str]) -> bool:
    return all(os.path.exists(f"{folder}/{file}") for file in files)


@lru_cache(maxsize=1)
def _load(file: Path, version: object) -> Index:
    return read_versioned(Index, file, FORMAT) or Index()
