"""What was parsed from a dataset's files: their rows, and an index of what each gave."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from hss_assets.city.datasets.folders import country_of
from hss_assets.settings import Settings
from hss_assets.storage.atomic import write_atomically
from hss_assets.storage.json_store import encode, read_versioned
from hss_assets.storage.locks import hold, hold_if_free
from hss_assets.storage.names import slug

FORMAT = 1
RECIPE = 2
"""Raise it when the readers give other rows for the same file."""


@dataclass(frozen=True)
class Parsed:
    version: str = ""
    """A hash of the file's content, a hyphen, and a hash of all else that decides the rows."""
    srid: int = 0
    buildings: int = 0
    flawed_buildings: int = 0
    faces: int = 0
    other_objects: int = 0
    bounds: tuple[float, float, float, float] | None = None
    crs: str | None = None
    notes: tuple[str, ...] = ()
    error: str | None = None


def content_of(version: str) -> str:
    return version.partition("-")[0]


class FileState(msgspec.Struct, frozen=True, omit_defaults=True):
    stamp: str
    """The listing entry and the rules under which the rest was found."""
    parsed: Parsed | None = None
    extent: tuple[float, float, float, float] | None = None
    """Of the coordinates of a file that was not parsed."""


class ParseCache:
    def __init__(self, settings: Settings, dataset: str) -> None:
        self.folder = caches_folder(settings, country_of(dataset)) / slug(dataset)
        self.index = self.folder / "index.json"
        self.rows = self.folder / "rows"
        self._lock = settings.locks / "city" / f"{slug(dataset)}.lock"

    def read(self) -> dict[str, FileState]:
        """By printable paths within the dataset."""
        return (
            read_versioned(lambda files: msgspec.convert(files, dict[str, FileState]), self.index, FORMAT)
            or {}
        )

    def write(self, files: Mapping[str, FileState]) -> None:
        """The index is left alone if nothing changed, because the country's stage watches it."""
        text = encode(FORMAT, {"files": msgspec.to_builtins(dict(sorted(files.items())))})
        if not (self.index.exists() and self.index.read_bytes() == text):
            write_atomically(self.index, text)

    def rows_of(self, parsed: Parsed) -> Path:
        return self.rows / f"{parsed.version}.arrow"

    def lost(self) -> set[str]:
        """The files whose rows were deleted behind our back."""
        present = set(os.listdir(self.rows)) if self.rows.is_dir() else set()
        parsed = {path: state.parsed for path, state in self.read().items() if state.parsed}
        return {path for path, own in parsed.items() if not (own.error or f"{own.version}.arrow" in present)}

    def state(self) -> Any:
        """Changes with the index, and costs no reading."""
        try:
            stat = self.index.stat()
        except FileNotFoundError:
            return None
        return stat.st_size, stat.st_mtime_ns, stat.st_ino

    @contextmanager
    def writing(self) -> Iterator["ParseCache"]:
        with hold(self._lock):
            self.rows.mkdir(parents=True, exist_ok=True)
            yield self

    def sweep(self) -> None:
        """Delete rows that the index no longer names. Only their reader, the import, may call this."""
        with hold_if_free(self._lock) as is_free:
            if is_free and self.rows.is_dir():
                used = {f"{state.parsed.version}.arrow" for state in self.read().values() if state.parsed}
                for name in set(os.listdir(self.rows)) - used:
                    (self.rows / name).unlink()


def caches_folder(settings: Settings, country: str) -> Path:
    return settings.derived / "city" / country / "parsed"
