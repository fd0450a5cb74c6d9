"""The stages that carry a country's features elsewhere."""

import shutil
from pathlib import Path
from typing import Any, ClassVar

from pydantic import ConfigDict

from hss_assets.city.countries import load_country
from hss_assets.city.datasets.folders import LODS
from hss_assets.city.features.inputs import table_credits
from hss_assets.city.features.stages import CountryStage, FeaturesStage
from hss_assets.city.features.state import commit_of, features_folder
from hss_assets.city.links.stages import LinksStage
from hss_assets.city.postgres import own_database
from hss_assets.city.settings import CitySettings
from hss_assets.geo.settings import datum_grids, find_geoid_grid
from hss_assets.reconcile.stage import Observation, Withdrawal
from hss_assets.settings import Section
from hss_assets.storage.outbox import processing_outbox
from hss_assets.tiles.settings import TilesSettings

RECIPE = 3
"""Raise it with any change to the tiles, the GeoPackage or the archive, and each is built again."""


class _Publishing(Section):
    model_config = ConfigDict(extra="ignore")
    table: ClassVar[str] = "publish"

    inbox: str | None = None


class _Output(CountryStage):
    def upstream(self, partition: str) -> dict[str, Any]:
        credits = self.imported(partition, "credits"), table_credits(self.settings, partition)
        return {"features": commit_of(self.settings, partition), "credits": credits}


class ArchiveStage(_Output):
    name = "city_archive"

    def partitions(self) -> list[str]:
        countries = super().partitions()
        return [name for name in countries if commit_of(self.settings, name) or any(self.output_state(name))]

    def observe(self, partition: str) -> Observation:
        upstream, hold = self.upstream(partition), self.wait_for(FeaturesStage, partition)
        recipe = upstream | self.recipe() | {"heights": self.height_settings()}
        return Observation(recipe=recipe, token=str(upstream["features"]), hold=hold)

    def height_settings(self) -> dict[str, tuple[float | None, int | None]]:
        datasets = self.settings.section(CitySettings).datasets
        return {name: (own.height_offset, own.crs) for name, own in datasets.items()}

    def recipe(self) -> dict[str, Any]:
        grid = find_geoid_grid(self.settings)
        tiles = self.settings.section(TilesSettings).model_dump()
        return {
            "recipe": RECIPE,
            "tiles": tiles,
            "geoid_grid": grid and grid.name,
            "datum_grids": datum_grids(),
        }

    def archive(self, partition: str, lod: int) -> Path:
        inbox = self.settings.section(_Publishing).inbox or processing_outbox(self.settings)
        return self.settings.path(inbox) / f"city-{partition}-lod{lod}.zip"

    def cache_folder(self, partition: str, lod: int) -> Path:
        return features_folder(self.settings, partition) / f"lod{lod}"

    def output_files(self, partition: str) -> list[Path]:
        return [self.archive(partition, lod) for lod in LODS.values()]

    def withdrawal(self, partition: str, file: str | None) -> Withdrawal | None:
        is_ours = file is None and partition in self.partitions()
        archives = [archive for archive in self.output_files(partition) if is_ours and archive.exists()]

        def carry_out() -> None:
            for lod in LODS.values():
                self.archive(partition, lod).unlink(missing_ok=True)
                shutil.rmtree(self.cache_folder(partition, lod), ignore_errors=True)

        return Withdrawal(list(map(str, archives)), carry_out) if archives else None


class PostgisStage(_Output):
    name = "city_postgis"

    def partitions(self) -> list[str]:
        return super().partitions() if self.settings.section(CitySettings).postgis else []

    def observe(self, partition: str) -> Observation:
        country = load_country(self.settings, partition)
        address = own_database(self.settings, country)
        recipe = {"address": str(address), "links": commit_of(self.settings, partition, "links")}
        hold = self.wait_for(FeaturesStage, partition)
        if not hold and commit_of(self.settings, partition):
            hold = self.wait_for(LinksStage, partition)
        return Observation(recipe=recipe | self.upstream(partition), hold=hold)
