"""The stage that measures a country's buildings, once somebody has asked for that."""

from typing import Any

from hss_assets.city.countries import databases_folder, load_country
from hss_assets.city.features.inputs import copies_folder, list_inputs
from hss_assets.city.features.state import commit_of, kept_folder, wishes_in_force
from hss_assets.city.settings import CitySettings
from hss_assets.geo.settings import datum_grids
from hss_assets.reconcile.listing import list_folder, list_names
from hss_assets.reconcile.stage import Observation, Stage
from hss_assets.reconcile.survey import status_of
from hss_assets.settings import Settings
from hss_assets.storage.tables.delta import latest_commit

RECIPE = 2
"""Raise it with any change to what is measured or labelled, and every building is computed again."""


def has_database(settings: Settings, country: str) -> bool:
    return bool(latest_commit(databases_folder(settings) / country / "buildings"))


class CountryStage(Stage):
    """A stage with a partition for each country that has a database."""

    flow = "city"

    def partitions(self) -> list[str]:
        return list_names(databases_folder(self.settings), folders=True)

    def imported(self, partition: str, table: str) -> Any:
        return latest_commit(databases_folder(self.settings) / partition / table)

    def wait_for(self, earlier: type[Stage], partition: str) -> str | None:
        """So that nothing is built from what is about to be replaced. A failing stage holds nothing up."""
        status = status_of(earlier(self.settings, self.s3), partition)
        return f"waiting for {earlier.name}" if status.state in ("waiting", "running") else None


class FeaturesStage(CountryStage):
    name = "city_features"

    def observe(self, partition: str) -> Observation:
        wishes = wishes_in_force(self.settings, partition)
        is_asked = bool(wishes.features or self.output_state(partition))
        country = load_country(self.settings, partition)
        recipe = {
            "recipe": RECIPE,
            "datum_grids": datum_grids(),
            "buildings": self.imported(partition, "buildings"),
            "neighbours": self.imported(partition, "neighbours"),
            "country": (country.iso, country.srid),
            "scope": wishes.features,
            "labels": (wishes.storey_height, self.settings.section(CitySettings).matching),
        }
        idle = None if is_asked else "nobody has asked for its features"
        if not recipe["buildings"]:
            idle = "nothing of it is imported"
        return Observation(list_inputs(self.settings, partition), recipe=recipe, idle=idle)

    def output_state(self, partition: str) -> Any:
        """With what the run keeps beside them, which a restore may take back."""
        if (commit := commit_of(self.settings, partition)) is None:
            return None
        folder = copies_folder(self.settings, partition)
        copies = [entry[:3] for entry in list_folder(folder).entries] if folder.is_dir() else []
        return commit, latest_commit(kept_folder(self.settings, partition) / "ids"), copies
