"""The PostgreSQL databases that City2TABULA's variables name."""

from hss_assets.city.countries import Country
from hss_assets.errors import SettingsError
from hss_assets.settings import Settings
from hss_assets.storage.postgres import Address


def own_database(settings: Settings, country: Country) -> Address | None:
    """City2TABULA's database of a country; None without DB_NAME."""
    if not (name := settings.environment.get("DB_NAME")):
        return None
    if not country.iso:
        raise SettingsError(
            f"Its database is named by its ISO code. Set `city.countries.{country.name}.iso`."
        )
    return from_variables(settings, "DB", f"{name}_{country.iso.lower()}")


def from_variables(settings: Settings, prefix: str, database: str) -> Address:
    def given(name: str) -> str | None:
        return settings.environment.get(f"{prefix}_{name}") or None

    port = (given("PORT") or "5432").strip()
    if not (port.isdecimal() and 0 < int(port) < 65536):
        raise SettingsError(f'{prefix}_PORT must be a port number, not "{port}".')
    user, mode = given("USER") or "postgres", given("SSL_MODE") or "prefer"
    return Address(given("HOST") or "localhost", int(port), database, user, given("PASSWORD"), mode)
