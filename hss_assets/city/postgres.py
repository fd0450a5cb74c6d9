"""The PostgreSQL databases that City2TABULA's variables name."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any

from hss_assets.city.countries import Country
from hss_assets.errors import OutageError, SettingsError
from hss_assets.settings import Settings


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    database: str
    user: str
    password: str | None = field(repr=False)
    sslmode: str = "prefer"

    def __str__(self) -> str:
        return f"postgresql://{self.user}@{self.host}:{self.port}/{self.database}"

    @contextmanager
    def connect(self) -> Iterator[Any]:
        """Nothing is committed unless the caller does it. Any fault of the database is an outage."""
        import psycopg2

        try:
            connection = psycopg2.connect(
                host=self.host,
                port=self.port,
                dbname=self.database,
                user=self.user,
                password=self.password,
                sslmode=self.sslmode,
                application_name="hss",
                client_encoding="UTF8",
                connect_timeout=10,
                keepalives_idle=30,
                tcp_user_timeout=60_000,
            )
            with closing(connection):
                yield connection
        except psycopg2.Error as error:
            raise OutageError(f"{self}: {' '.join(str(error).split())}") from error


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
