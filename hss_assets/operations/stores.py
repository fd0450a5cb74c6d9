"""The stores under `var/`, each with the format that this release writes."""

import json
import sqlite3
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from hss_assets.lake.table import stored_format, table_exists
from hss_assets.settings import Settings


def json_format(file: Path) -> int:
    """Of a JSON file, or of one that begins with JSON."""
    document, _ = json.JSONDecoder().raw_decode(file.read_text(encoding="utf-8", errors="replace"))
    return int(document["format"]) if document else 0


def sqlite_format(file: Path) -> int:
    return ask_sqlite(file, "PRAGMA user_version")


def ask_sqlite(file: Path, query: str) -> int:
    # A read-only connection would leave a write-ahead log behind, which it may make and not remove.
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True, timeout=30)) as database:
        return database.execute(query).fetchone()[0] or 0


@dataclass(frozen=True)
class Store:
    name: str
    pattern: str
    """A glob, from `var/`."""
    format: int
    read_format: Callable[[Path], int] = json_format

    @classmethod
    def table(cls, name: str, pattern: str, format_version: int) -> "Store":
        return cls(name, pattern, format_version, stored_format)

    @property
    def is_table(self) -> bool:
        return self.read_format is stored_format

    def places(self, settings: Settings) -> list[Path]:
        found = sorted(settings.var.glob(self.pattern))
        return list(filter(table_exists, found)) if self.is_table else found
