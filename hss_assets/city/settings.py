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
    """A new country's two-letter code."""
    srid: Epsg | None = None
    """The EPSG code in which its coordinates are stored. A change needs `c2t -reset-db`."""
    reproject: bool | None = None
    """Overrides `[city]`."""
    on_request: bool | None = None
    """Overrides `[city]`."""
    on_change: OnChange | None = None
    """Overrides `[city]`."""


class DatasetSettings(Group):
    crs: Epsg | None = None
    """What the files' coordinates are in, whatever they declare."""
    axis_order: AxisOrder | None = None
    """Which coordinate comes first in its files."""
    reproject: bool | None = None
    """Overrides the country's."""
    height_offset: float | None = Field(None, ge=-9000, le=9000)
    """Metres from sea level up to the files' zero. Only the published tiles and GeoPackage are moved."""
    tabula_types: tuple[str, ...] | None = None
    """Overrides `[city]`."""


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
    """A GeoPackage that holds PyLovo's buildings."""
    host: str | None = None
    """The PostGIS server that holds them instead."""
    port: int = Field(5432, gt=0, lt=65536)
    database: str | None = None
    username: str = "postgres"
    password: SecretStr | None = None
    schema_name: str | None = Field(None, alias="schema")


class CitySettings(Section):
    table: ClassVar[str] = "city"

    reproject: bool | None = None
    """Whether files in another CRS are converted. If unset, only those whose coordinates confirm it are."""
    on_request: bool = False
    """Import only what `c2t`, an HTTP request or the Dagster UI asks for."""
    on_change: OnChange = "replace"
    """With "skip", a replaced file only adds buildings."""
    countries: dict[str, CountrySettings] = Field(default_factory=dict)
    """A table for each country that is new or differs."""
    datasets: dict[str, DatasetSettings] = Field(default_factory=dict)
    """A table for each `dataset_id` that needs settings."""
    compute_all: bool = False
    """Compute features and links for every building without being asked."""
    storey_height: float | None = Field(None, ge=1, le=20)
    """In metres. The default is `STOREY_HEIGHT`, or else 2.8."""
    tabula_matching: Literal["stated", "shape"] = "stated"
    """With "shape", every building gets the nearest of all types, as in City2TABULA."""
    match_year: bool = True
    """Choose a type whose age band holds the year of construction."""
    tabula_types: tuple[str, ...] = ()
    """Regional and special types to choose among as well, such as `["East", "HR"]`."""
    postgis: bool = False
    """Keep City2TABULA's tables current in PostGIS."""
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
