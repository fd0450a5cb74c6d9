"""Carbon intensities that the user supplies, in grams per kWh, by country and year."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from hss_assets.errors import InputError, SettingsError
from hss_assets.measurements.settings import MeasurementsSettings, carbon_file
from hss_assets.settings import Settings

if TYPE_CHECKING:
    from hss_assets.storage.blocks import Block

ANY_YEAR = 0
_MAX_BYTES = 32 << 20
_COUNTRY_COLUMNS = ("code", "isocode", "iso3", "countrycode", "country", "entity")
_GRAMS = {
    "kg": 1e3,
    "kilogram": 1e3,
    "g": 1,
    "gram": 1,
    "t": 1e6,
    "tonne": 1e6,
    "lb": 453.59237,
    "pound": 453.59237,
}
_KWH = {
    "kwh": 1,
    "kilowatthour": 1,
    "mwh": 1e3,
    "megawatthour": 1e3,
    "gwh": 1e6,
    "mj": 1 / 3.6,
    "gj": 1e3 / 3.6,
}
_MASS = re.compile(rf"(?<![a-z])({'|'.join(_GRAMS)})s?(?=co2|per|kwh|[^a-z])")
_LEAST_GRAMS = 2
_ALIASES = {"uk": "GBR", "el": "GRC", "xk": "OWID_KOS", "great britain": "GBR"}

Intensities = dict[str, dict[int, float]]


def load_intensities(settings: Settings) -> Intensities:
    """By `country_key` and year. A value in the settings stands for every year of its country."""
    file = carbon_file(settings)
    table = _read_table(file) if file else {}
    given = settings.section(MeasurementsSettings).carbon.countries
    return table | {country_key(country): {ANY_YEAR: grams} for country, grams in given.items()}


def factors(intensities: Intensities, countries: Iterable[str], years: range) -> list[tuple[str, int, float]]:
    """Each year takes the latest value that is not after it."""
    found = []
    for country in countries if intensities else ():
        known = intensities.get(country_key(country), {})
        for year in years:
            if (latest := max((y for y in known if y <= year), default=None)) is not None:
                found.append((country, year, known[latest]))
    return found


def source_of(settings: Settings, intensities: Intensities, country: str, year: int) -> str:
    """Where the value comes from that `factors` gives."""
    key, file = country_key(country), carbon_file(settings)
    if not file or key in map(country_key, settings.section(MeasurementsSettings).carbon.countries):
        return f"the setting measurements.carbon.countries, for {key}"
    latest = max(known for known in intensities[key] if known <= year)
    return f"{file.name}, for {key}" + ("" if latest == ANY_YEAR else f" in {latest}")


@cache
def country_key(name: str) -> str:
    """One key for `uk`, `GB`, `GBR` and `United Kingdom`. A name that is no country is its own key."""
    import pycountry

    name = " ".join(name.casefold().split())
    if name in _ALIASES:
        return _ALIASES[name]
    for field in ("alpha_3", "alpha_2", "name", "common_name", "official_name"):
        if country := pycountry.countries.get(default=None, **{field: name}):
            return country.alpha_3
    return name.upper()


def _read_table(file: Path) -> Intensities:
    from hss_assets.storage.delimited import read_whole

    def missing_in(header: Sequence[str]) -> list[str]:
        return [] if _find_columns(header) else ["Code or Country, or one of grams per kWh"]

    def least_fields(header: Sequence[str]) -> int:
        countries, year_at, value_at, _ = _find_columns(header) or ([], 0, 0, None)
        return max(*countries, year_at or 0, value_at) + 1

    mend = "Year is optional. Among other columns, the grams need 'intensity' or their unit in their name."
    try:
        if file.stat().st_size > _MAX_BYTES:
            raise InputError(f"{file} is over {_MAX_BYTES >> 20} MiB, which no carbon table is.")
        return _intensities(file, read_whole(file, str(file), missing_in, mend, least_fields, "strict"))
    except OSError as cause:
        raise SettingsError(f"The carbon table {file} cannot be read: {cause.strerror}.") from cause


def _grams_per_kwh(name: str) -> float | None:
    """The unit that a column's name states, as in `gCO2e/kWh` or `t per MWh`."""
    name = unicodedata.normalize("NFKC", re.sub("(?<=[a-z])(?=Kg|Per)", " ", name)).casefold()
    mass, energy = _MASS.search(name), re.search("|".join(_KWH), re.sub(r"[\W_]", "", name))
    return _GRAMS[mass[1]] / _KWH[energy[0]] if mass and energy else None


def _find_columns(header: Sequence[str]) -> tuple[list[int], int | None, int, float | None] | None:
    """Where the country, the year and the value are, and the factor to grams per kWh if it is stated."""
    keys = [re.sub(r"[\W_]", "", name).casefold() for name in header]
    countries = [keys.index(name) for name in _COUNTRY_COLUMNS if name in keys]
    rest = [index for index, key in enumerate(keys) if key and key not in (*_COUNTRY_COLUMNS, "year")]
    values = rest if len(rest) == 1 else [index for index in rest if "intensity" in keys[index]]
    values = values or [index for index in rest if _grams_per_kwh(header[index])]
    if not countries or len(values) != 1:
        return None
    return (
        countries,
        keys.index("year") if "year" in keys else None,
        values[0],
        _grams_per_kwh(header[values[0]]),
    )


def _intensities(file: Path, block: "Block") -> Intensities:
    import polars as pl

    from hss_assets.measurements.reading.numbers import read_numbers

    countries, year_at, value_at, to_grams = _find_columns(block.header) or ([], 0, 0, None)
    numbers = read_numbers(block.cells.to_series(value_at), block.points_expected)
    # Intensities are not written with a mark between thousands, so 1.234 and 1,234 are fractions.
    values = (
        numbers.first
        if numbers.second is None
        else pl.select(pl.min_horizontal(numbers.first, numbers.second)).to_series()
    )
    if to_grams is None and values.count() and (values < _LEAST_GRAMS).all() and (values > 0).any():
        raise InputError(
            f"{file}: its values are too small to be grams per kWh. "
            "Put their unit in the column's name, such as kgCO2e/kWh."
        )
    table: Intensities = defaultdict(dict)
    rows = zip(block.lines.tolist(), block.cells.iter_rows(), numbers.text, values, strict=True)
    for line, cells, text, value in rows:
        country = next((cells[index] for index in countries if cells[index]), None)
        year = re.fullmatch(r"([0-9]{4})(?:[.,]0+)?", "0000" if year_at is None else cells[year_at] or "")
        if text is None:
            continue
        if value is None or value < 0 or not year or not country:
            raise InputError(
                f"{file}, line {line}: {block.raw([line])[0][:200]!r} is not a country, "
                "a year and grams per kWh."
            )
        grams = value * (to_grams or 1)
        if table[country_key(country)].setdefault(int(year[1]), grams) != grams:
            raise InputError(
                f"{file}, line {line}: {country} has a value already. Give one for each country and Year."
            )
    return dict(table)
