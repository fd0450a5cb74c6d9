"""The stage that links a country's footprints to PyLovo, and where PyLovo is."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hss_assets.city.countries import Country, load_country
from hss_assets.city.features.stages import CountryStage, FeaturesStage
from hss_assets.city.features.state import commit_of, wishes_in_force
from hss_assets.city.postgres import from_variables, own_database
from hss_assets.city.settings import CitySettings
from hss_assets.errors import SettingsError
from hss_assets.reconcile.listing import Listing, list_file
from hss_assets.reconcile.stage import Observation
from hss_assets.settings import Settings
from hss_assets.storage.postgres import Address

RECIPE = 2
NOT_CONFIGURED = (
    "No PyLovo is configured, so nothing is linked. Set `city.pylovo`, or c2t's PYLOVO_FDW_* variables."
)


@dataclass(frozen=True)
class Pylovo:
    place: Path | Address
    schema: str = "public"
    is_guess: bool = False
    """Nothing names PyLovo, and City2TABULA would look for it in its own database."""

    def __str__(self) -> str:
        return str(self.place) if isinstance(self.place, Path) else f"{self.place}, schema {self.schema}"


def find_pylovo(settings: Settings, country: Country) -> Pylovo | None:
    config, variables = settings.section(CitySettings).pylovo, settings.environment
    schema = config.schema_name or variables.get("PYLOVO_SCHEMA") or "public"
    if config.geopackage and config.host:
        raise SettingsError("`city.pylovo` has both a geopackage and a host. Remove one.")
    if config.geopackage:
        return Pylovo(settings.path(config.geopackage))
    if config.host:
        if not config.database:
            raise SettingsError("`city.pylovo.host` needs `city.pylovo.database`.")
        password = config.password.get_secret_value() if config.password else None
        return Pylovo(Address(config.host, config.port, config.database, config.username, password), schema)
    if variables.get("PYLOVO_FDW_HOST"):
        if not variables.get("PYLOVO_FDW_DBNAME"):
            raise SettingsError("PYLOVO_FDW_HOST needs PYLOVO_FDW_DBNAME.")
        return Pylovo(from_variables(settings, "PYLOVO_FDW", variables["PYLOVO_FDW_DBNAME"]), schema)
    own = own_database(settings, country) if country.iso else None
    return Pylovo(own, schema, is_guess=True) if own else None


class LinksStage(CountryStage):
    name = "city_links"

    def partitions(self) -> list[str]:
        return [country for country in super().partitions() if commit_of(self.settings, country)]

    def observe(self, partition: str) -> Observation:
        scope, features = wishes_in_force(self.settings, partition).links, commit_of(self.settings, partition)
        has_links = bool(self.output_state(partition))
        if not (has_links or scope):
            return Observation(idle="nobody has asked for its links")
        pylovo = find_pylovo(self.settings, load_country(self.settings, partition))
        return Observation(
            list_file(pylovo.place) if pylovo and isinstance(pylovo.place, Path) else Listing(),
            recipe={"recipe": RECIPE, "features": features, "scope": scope, "pylovo": str(pylovo)},
            idle=None if pylovo or has_links else "no PyLovo is configured",
            hold=self.wait_for(FeaturesStage, partition),
        )

    def output_state(self, partition: str) -> Any:
        return commit_of(self.settings, partition, "links")
