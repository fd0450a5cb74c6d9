"""The stores under `var/`, each with the format that this release writes."""

import json
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hss_assets.errors import OutageError
from hss_assets.settings import Settings
from hss_assets.storage.formats import refuse_newer
from hss_assets.storage.tables.delta import live_files, stored_format, table_exists


def json_format(file: Path) -> int:
    """Of a JSON file, or of one that begins with JSON."""
    document, _ = json.JSONDecoder().raw_decode(file.read_text(encoding="utf-8", errors="replace"))
    return int(document["format"]) if document else 0


def sqlite_format(file: Path) -> int:
    return ask_sqlite(file, "PRAGMA user_version")


def ask_sqlite(file: Path, query: str) -> int:
    return first_column(file, query)[0] or 0


def first_column(file: Path, query: str) -> list[Any]:
    # A read-only connection would leave a write-ahead log behind, which it may make and not remove.
    with closing(sqlite3.connect(f"{file.as_uri()}?mode=rw", uri=True, timeout=30)) as database:
        return [row[0] for row in database.execute(query)]


def unusable_history(home: Path, cause: object) -> OutageError:
    return OutageError(
        f"Dagster's history cannot be opened: {cause}. If it is damaged, stop hss and remove {home}. "
        "Nothing depends on it."
    )


@dataclass(frozen=True)
class Store:
    name: str
    pattern: str
    """A glob, from `var/`."""
    format: int
    read_format: Callable[[Path], int] = json_format
    named_files: Callable[[Path], Iterable[Path]] | None = None
    """Those that it refers to, and is not whole without."""

    @classmethod
    def table(cls, name: str, pattern: str, format_version: int) -> "Store":
        return cls(name, pattern, format_version, stored_format, live_files)

    @property
    def is_table(self) -> bool:
        return self.read_format is stored_format

    def places(self, settings: Settings) -> list[Path]:
        return self._found(settings.var, self.pattern)

    def places_in_back_up(self, copy: Path) -> list[Path]:
        top, _, pattern = self.pattern.partition("/")
        return self._found(copy, pattern) if top == "kept" else []

    def damage(self, place: Path) -> str | None:
        """What is wrong with it, if anything. Raises for a store of a newer release."""
        try:
            refuse_newer(place, self.read_format(place), self.format)
            lost = [file for file in self.named_files(place) if not file.exists()] if self.named_files else []
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError, sqlite3.Error) as error:
            return str(error)
        return f"{len(lost):,} of its files are gone, such as {lost[0].name}" if lost else None

    def _found(self, root: Path, pattern: str) -> list[Path]:
        found = sorted(root.glob(pattern))
        return list(filter(table_exists, found)) if self.is_table else found
