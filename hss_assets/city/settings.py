"""The `[city]` table of `hss.toml`."""

import re
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, SecretStr, field_validator

from hss_assets.geo.crs_names import epsg_code
from hss_assets.settings import Group, Section

OnChange = Literal["replace", "skip"]
AxisOrder = Literal["east_first", "north_first"]


def country_name(typed: str) -> str:
    """`United Kingdom` and `united-kingdom` are both `united_kingdom`."""
    return re.sub(r"[\s_-]+", "_", typed.strip().lower())


def _code(value: object) -> object:
    if isinstance(value, str):
        if code := epsg_code(value):
            return code
        raise ValueError(f'"{value}" names no EPSG code; write it as in "EPSG:25832"')
    return value


Epsg = Annotated[int, BeforeValidator(_code), Field(gt=0, strict=True)]


class CountrySettings(Group):
    """A key that is left out comes from `[city]`, or from the table of known countries."""

    iso: str | None = Field(None, pattern=r"^[A-Za-z]{2}$")
    srid: Epsg | None = None
    reproject: bool | None = None
    on_request: bool | None = None
    on_change: OnChange | None = None


class DatasetSettings(Group):
    crs: Epsg | None = None
    """What the files' coordinates are in, whatever they declare."""
    axis_order: AxisOrder | None = None
    reproject: bool | None = None
    height_offset: float | None = Field(None, ge=-9000, le=9000)
    """Metres from sea level up to the files' zero. Only the published tiles and GeoPackage are moved."""
    tabula_types: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Matching:
    """How TABULA types are chosen."""

    by_shape: bool
    within_year: bool
    asked: tuple[str, ...]
    asked_by_dataset: dict[str, tuple[str, ...]]

    def asked_for(self, dataset_id: str) -> set[str]:
        return {word.lower() for word in self.asked_by_dataset.get(dataset_id, self.asked)}


class PylovoSettings(Group):
    """Where PyLovo's `res` and `oth` are: in a GeoPackage, or in the PostGIS at `host`."""

    geopackage: str | None = None
    host: str | None = None
    port: int = Field(5432, gt=0, lt=65536)
    database: str | None = None
    username: str = "postgres"
    password: SecretStr | None = None
    schema_name: str | None = Field(None, alias="schema")


class CitySettings(Section):
    table: ClassVar[str] = "city"

    reproject: bool | None = None
    """Unless it is set, only files whose coordinates bear out their CRS are converted."""
    on_request: bool = False
    on_change: OnChange = "replace"
    countries: dict[str, CountrySettings] = Field(default_factory=dict)
    datasets: dict[str, DatasetSettings] = Field(default_factory=dict)
    """By `dataset_id`."""
    compute_all: bool = False
    """Features and links for every building, without waiting to be asked."""
    storey_height: float | None = Field(None, ge=1, le=20)
    tabula_matching: Literal["stated", "shape"] = "stated"
    """With "shape", as in City2TABULA, every building gets the nearest of all types, whatever is stated."""
    match_year: bool = True
    """Choose a TABULA type among those whose age band holds the known year of construction."""
    tabula_types: tuple[str, ...] = ()
    """Regions and special constructions to choose among besides the general types, as in East or HR."""
    postgis: bool = False
    """Keep City2TABULA's tables current at the address in its `DB_*` variables."""
    pylovo: PylovoSettings = PylovoSettings()

    @property
    def matching(self) -> Matching:
        own = {name: one.tabula_types for name, one in self.datasets.items() if one.tabula_types is not None}
        return Matching(self.tabula_matching == "shape", self.match_year, self.tabula_types, own)

    @field_validator("countries")
    @classmethod
    def _by_plain_name(cls, countries: dict[str, CountrySettings]) -> dict[str, CountrySettings]:
        plain = {country_name(name): country for name, country in countries.items()}
        if len(plain) < len(countries):
            raise ValueError("one country is given twice, in two spellings")
        return plain
