"""Each country's coordinate system and rules, and where its database is."""

import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from hss_assets.city.settings import CitySettings, CountrySettings, OnChange
from hss_assets.errors import SettingsError
from hss_assets.settings import Settings
from hss_assets.storage.json_store import read_versioned, write_versioned

PINS_FORMAT = 1
_PINS = "pins.json"

KNOWN = {
    "austria": ("AT", 31256),
    "belgium": ("BE", 31370),
    "bulgaria": ("BG", 7801),
    "cyprus": ("CY", 6312),
    "czechia": ("CZ", 5514),
    "denmark": ("DK", 25832),
    "france": ("FR", 2154),
    "germany": ("DE", 25832),
    "greece": ("GR", 2100),
    "hungary": ("HU", 23700),
    "ireland": ("IE", 29902),
    "italy": ("IT", 3003),
    "netherlands": ("NL", 28992),
    "norway": ("NO", 25833),
    "poland": ("PL", 2180),
    "serbia": ("RS", 8682),
    "slovenia": ("SI", 3794),
    "spain": ("ES", 25830),
    "sweden": ("SE", 3006),
    "united_kingdom": ("GB", 27700),
}


@dataclass(frozen=True)
class Country:
    name: str
    iso: str | None
    srid: int
    reproject: bool | None
    on_request: bool
    on_change: OnChange


@dataclass(frozen=True)
class Pins:
    """What commands decided about a country, for the runs that follow."""

    srid: int | None = None
    """From c2t's CITYDB_SRID, which the sensor and `hss sync` do not see."""
    resets: int = 0
    withdrawn: dict[str, str] = field(default_factory=dict)
    """The content of each withdrawn file, by its path."""


def load_country(settings: Settings, name: str, srid: int | None = None) -> Country:
    """`name` is a plain name, as `country_name` gives it. An `srid` stands in for a pinned one."""
    if not re.fullmatch(r"[a-z0-9_]+", name):
        raise SettingsError(
            f"{name} cannot be a country's name. Use plain letters, as in germany or united_kingdom."
        )
    city = settings.section(CitySettings)
    own = city.countries.get(name, CountrySettings())
    iso, usual = KNOWN.get(name, (None, None))
    if srid and own.srid and srid != own.srid:
        raise SettingsError(
            f"CITYDB_SRID is {srid}, and hss.toml gives {name} the srid {own.srid}. Remove one of the two."
        )
    srid = own.srid or srid or read_pins(settings, name).srid or usual
    if srid is None:
        raise SettingsError(
            f"{name} is not a known country. Use one of {', '.join(KNOWN)}; or add it to hss.toml, with its "
            f'ISO code and the EPSG code of its files:\n[city.countries.{name}]\niso = "JP"\nsrid = 6697'
        )
    return Country(
        name,
        (own.iso or iso or "").upper() or None,
        srid,
        city.reproject if own.reproject is None else own.reproject,
        city.on_request if own.on_request is None else own.on_request,
        own.on_change or city.on_change,
    )


def databases_folder(settings: Settings) -> Path:
    """Among what is kept, because buildings outlive the files that they came from."""
    return settings.kept / "city"


def read_pins(settings: Settings, name: str) -> Pins:
    return read_versioned(Pins, databases_folder(settings) / name / _PINS, PINS_FORMAT) or Pins()


def write_pins(settings: Settings, name: str, pins: Pins) -> None:
    write_versioned(databases_folder(settings) / name / _PINS, PINS_FORMAT, asdict(pins))
