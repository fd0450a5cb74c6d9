"""The `[bim]` table of `hss.toml`, and all else outside a group that decides its archive."""

from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field

from hss_assets.bim.formats import BINZ, FORMATS, ZIP, Format
from hss_assets.bim.plant.converters import Converters
from hss_assets.geo.settings import datum_grids, find_geoid_grid
from hss_assets.settings import Section, Settings
from hss_assets.storage.archives import Limits
from hss_assets.storage.outbox import DEFAULT_OUTBOX
from hss_assets.storage.stores.access import S3Settings
from hss_assets.tiles.settings import TilesSettings

RECIPE = 5
"""Raise it with any change to placing, footprints, tiles or the archive, and every group is built again."""


class InboxBucket(S3Settings):
    prefix: str = ""
    """The folder in the bucket that holds the groups."""


class BimSettings(Section):
    table: ClassVar[str] = "bim"

    inbox: Path = Field(Path("inbox"), description="Each folder in it is a group of models.")
    outbox: Path = Field(Path(DEFAULT_OUTBOX), description="Where each group's archive is put.")
    s3: InboxBucket | None = Field(None, description="A bucket that is the inbox, in place of the folder.")
    max_files: int = Field(10_000, ge=1, description="How many files a group's zips may hold in all.")
    max_unpacked_gb: float = Field(10, gt=0, description="How large they may be when unpacked.")
    keep_revisions: int | None = Field(
        None, ge=1, description="How many revisions keep their files, if not all."
    )


@dataclass(frozen=True)
class Options:
    tiles: TilesSettings
    geoid_grid: Path | None
    workers: int
    converters: Converters
    limits: Limits

    @classmethod
    def of(cls, settings: Settings) -> "Options":
        own = settings.section(BimSettings)
        limits = Limits(own.max_files, round(own.max_unpacked_gb * 1e9))
        tiles, grid = settings.section(TilesSettings), find_geoid_grid(settings)
        return cls(tiles, grid, settings.workers, Converters(settings), limits)

    def recipe(self, suffixes: set[str]) -> dict[str, Any]:
        """Only the readers that these suffixes need count, so a new format builds no other group again."""
        versions: dict[str, Any] = {"recipe": RECIPE}
        if ZIP in suffixes:
            # Only a run sees what is in it.
            versions[ZIP] = [self.limits.files, self.limits.unpacked_bytes]
            suffixes = {*suffixes, *FORMATS, *([BINZ] if self.converters.binz else [])}
        if BINZ in suffixes:
            versions[BINZ] = self.converters.recipe()
        for suffix in sorted(suffixes & FORMATS.keys()):
            versions[suffix] = reader_versions(FORMATS[suffix])
        return {"versions": versions, **self._settings}

    @cached_property
    def _settings(self) -> dict[str, Any]:
        grid = self.geoid_grid and f"{self.geoid_grid.name} ({self.geoid_grid.stat().st_size} bytes)"
        return {"tiles": self.tiles.model_dump(), "geoid_grid": grid, "datum_grids": datum_grids()}


@cache
def reader_versions(known: Format) -> dict[str, Any]:
    return {"recipe": known.recipe, **{library: version(library) for library in known.libraries}}
