"""Which version of each file of a dataset may enter the database.

That is kept, because it is a decision: the parse cache also has versions that are held, and after a restore,
versions that were asked for only later.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from hss_assets.city.countries import databases_folder
from hss_assets.city.datasets.folders import country_of
from hss_assets.settings import Settings
from hss_assets.storage.json_store import read_versioned, write_versioned
from hss_assets.storage.names import slug

FORMAT = 1


class Admission(msgspec.Struct, frozen=True, omit_defaults=True):
    version: str
    is_whole: bool = True
    """False while only a box or a limit has asked for the file."""
    ending: tuple[str, ...] = ()
    """The ids of its last buildings, in their order."""


class Admissions:
    def __init__(self, settings: Settings, dataset: str) -> None:
        self.file = admissions_folder(settings, country_of(dataset)) / f"{slug(dataset)}.json"

    def read(self) -> dict[str, Admission]:
        """By printable paths within the dataset."""
        return read_versioned(_decoded, self.file, FORMAT) or {}

    def write(self, files: Mapping[str, Admission]) -> None:
        write_versioned(self.file, FORMAT, {"files": msgspec.to_builtins(files)})

    def state(self) -> tuple[int, int] | None:
        """Changes with the file, and costs no reading."""
        try:
            stat = self.file.stat()
        except FileNotFoundError:
            return None
        return stat.st_size, stat.st_mtime_ns


def admissions_folder(settings: Settings, country: str) -> Path:
    return databases_folder(settings) / country / "admitted"


def _decoded(files: Any) -> dict[str, Admission]:
    try:
        return msgspec.convert(files, dict[str, Admission])
    except msgspec.ValidationError as error:
        raise ValueError(error) from error
