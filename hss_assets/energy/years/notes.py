"""What a year's figures lack or assume, and where their factors come from, in plain sentences."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from hss_assets.energy.tables import Row
from hss_assets.energy.years.figures import Year, is_new
from hss_assets.energy.years.meters import IMPORT, Meter
from hss_assets.energy.years.tariffs import Pricing, Tariff
from hss_assets.energy.years.weather import ENOUGH
from hss_assets.meter_namesakes import AGREEMENT
from hss_assets.wording import first_few

_MOST_NAMED = 25
_NO_GAP = 0.9995


class Note(NamedTuple):
    topic: str
    """`missing`, `assumed` or `source`."""
    text: str
    check: str | None = None
    """The check that it fails, if it shows a mistake and not just a lack."""


def notes_on(
    year: Year,
    pricing: Pricing,
    factors: Mapping[int, tuple[float, str]],
    weather_meter: str | None,
) -> list[Note]:
    """`factors` has each series' kg for a kWh and its source."""
    return [
        *_gaps(year),
        *_of_supplies(year),
        *_of_duplicates(year),
        *_of_buildings(year),
        *_listed(
            "missing",
            "These tariffs fit no meter, so other tariffs may have priced their energy: {}. Check their ids.",
            (f"{_scope(tariff)} ({tariff['source']})" for tariff in pricing.unmatched),
        ),
        *_of_weather(year, weather_meter),
        *_sources(year, pricing.used, factors),
    ]


def _listed(topic: str, sentence: str, names: Iterable[str], check: str | None = None) -> Iterator[Note]:
    if own := list(dict.fromkeys(names)):
        yield Note(topic, sentence.replace("{}", first_few(own, _MOST_NAMED)), check)


def _percent(share: float) -> str:
    """Rounded down, so that a gap never shows as 100 %."""
    return f"{math.floor(share * 1000 + 1e-6) / 10:g} %"


def _gaps(year: Year) -> Iterator[Note]:
    now, meters = year.calendar.now, year.estate.meters
    bare = {meter: m3 for meter in meters if (m3 := year.days.bare_m3[meter.index, now].sum())}
    gaps = sorted(
        (year.coverages[s], str(s.meter))
        for s in year.supplies
        if s.is_in_use
        and s.weights
        and s.meter.is_counted
        and s.meter.direction == IMPORT
        and s.meter not in bare
        and not s.meter.is_silent
    )
    yield from _listed(
        "missing",
        "These meters have readings for only a part of the year, and nothing was added for the rest: {}.",
        (f"{meter} has {_percent(share)}" for share, meter in gaps if 0 < share < _NO_GAP),
    )
    yield from _listed(
        "missing",
        "These meters had readings last year, and have none in this: {}. If one is gone, name it in "
        "measurements.retired_meters.",
        (meter for share, meter in gaps if share == 0),
    )
    yield from _listed(
        "missing",
        "These meters have a record or a line in shares.csv, and no readings at all: {}. Add their files, "
        "correct their ids, or name them in measurements.retired_meters.",
        sorted(str(meter) for meter in meters if meter.is_silent),
    )
    yield from _listed(
        "missing",
        "These volumes are in no figure: {}. "
        "Give each a carrier, and set measurements.calorific_values for it.",
        (
            f"{m3:,.0f} m³ of {meter.carrier} at {meter}"
            for meter, m3 in bare.items()
            if meter.carrier != "water"
        ),
    )
    yield from _listed(
        "assumed",
        "These meters are taken for one supply, since one began as the other ended: {}.",
        (
            " and then ".join(map(str, supply.meters))
            for supply in year.supplies
            if len(supply.meters) > 1 and supply.meter.is_counted
        ),
    )
    yield from _listed(
        "assumed",
        "These sub-meters are in no total, since a meter above them counts what their energy is made "
        "from: {}.",
        (str(meter) for meter in meters if meter.is_made_on_site and meter.carrier != "water"),
    )


def _named(year: Year, building: str | None) -> str:
    return year.estate.buildings.get(building, {}).get("name") or "no building"


def _with_providers(meter: Meter) -> str:
    return f"{meter.id} ({' and '.join([meter.provider, *meter.other_providers])})"


def _buildings_of(year: Year, meter: Meter) -> str:
    return " and ".join(_named(year, building) for building, _ in meter.owners)


def _of_supplies(year: Year) -> Iterator[Note]:
    calendar = year.calendar
    supplies = [s for s in year.supplies if s.weights and s.meter.is_counted and s.meter.direction == IMPORT]
    if any(supply.read_shares[0] for supply in supplies):
        yield from _listed(
            "missing",
            "These meters are new, or their files for last year are absent, so no total that has them is "
            "compared with last year: {}.",
            (f"{s.meter} in {_buildings_of(year, s.meter)}" for s in supplies if is_new(s)),
        )
    yield from _listed(
        "missing",
        "These buildings' figures are too high by what a sub-meter elsewhere used while it had no "
        "readings: {}.",
        (
            f"{_named(year, building)} by {supply.meter}"
            for supply in supplies
            if supply.is_in_use and year.coverages[supply] < _NO_GAP
            for building, weight in supply.weights.items()
            if building and weight < 0
        ),
    )
    yield from _listed(
        "missing",
        "One building's meter counts the fuel for another's energy, so neither has a whole figure: {}. "
        "Give each building its share of the fuel's meter in shares.csv.",
        (
            f"{fuel} in {_buildings_of(year, fuel)} for {made} in {_buildings_of(year, made)}"
            for fuel, made in year.passed_on
        ),
    )
    yield from _listed(
        "assumed",
        "These meters are retired, and taken to have used nothing after their last reading: {}. No total "
        "that had them is compared with last year, and a building that is left without their carrier in the "
        "course of the year has a part year.",
        (f"{s.meter} after {calendar.days[s.last_day]}" for s in supplies if year.has_ended(s)),
    )
    yield from _listed(
        "assumed",
        "These meters have readings only in other years, and are taken not to have been in use: {}.",
        year.estate.absent,
    )
    yield from _listed(
        "assumed",
        "These bills or readings reach over New Year, and are split evenly by their days, whatever the "
        "weather was: {}.",
        (
            f"{meter} from {period[0]} to {period[1]}"
            for supply in supplies
            for meter in supply.meters
            for edge in (calendar.now.start, calendar.now.stop)
            if (period := year.days.cut_periods.get((meter.index, edge)))
        ),
    )


def _of_duplicates(year: Year) -> Iterator[Note]:
    meters = year.estate.meters
    yield from _listed(
        "assumed",
        "Several providers report these meters and agree, so their energy counts once: {}.",
        (_with_providers(m) for m in meters if m.other_providers and not m.providers_differ),
    )
    yield from _listed(
        "assumed",
        "Several providers report these meters and agree in another year, so their energy counts once, from "
        f"the one that is read most often. In this year they differ by over {_percent(AGREEMENT)}: {{}}.",
        (_with_providers(m) for m in meters if m.providers_differ),
    )
    yield from _listed(
        "missing",
        f"These have one id, and figures for the same days that differ by over {_percent(AGREEMENT)}, so "
        "their sum may count energy twice: {}. If they are one meter, correct or withdraw one provider's "
        "files. If they are two, give each its own building, or its own id by its collector's `meter`.",
        (f"{meter} and {rival}" for meter in meters for rival in meter.rivals if meter.index < rival.index),
    )


def _scope(tariff: Tariff) -> str:
    names = ("carrier", "provider", "building", "meter", "event")
    return ", ".join(filter(None, (tariff[name] for name in names)))


def _of_buildings(year: Year) -> Iterator[Note]:
    def named(holds: Callable[[Row], object], what: str = "") -> Iterator[str]:
        """With its carrier, and the kWh in the column `what`."""
        for row in filter(holds, year.buildings):
            amount = f"{row[what]:,.0f} kWh of " if what else ""
            yield f"{row['name'] or 'meters in no building'} ({amount}{row['carrier']})"

    real = [row for row in year.buildings if row["building"] and not row["is_shared"]]
    passing = {
        (one, fuel.carrier) for fuel, made in year.passed_on for one, _ in (*fuel.owners, *made.owners)
    }
    yield from _listed(
        "missing",
        "These listed buildings have no readings: {}. The site's totals lack them until they have a meter or "
        "leave buildings.csv.",
        (row["name"] for row in year.unmetered),
    )
    yield from _listed(
        "missing",
        "No meter says which building this energy is for, so it is only in the site's totals: {}. "
        "Give such a "
        "meter the location building:<id>, or shares in shares.csv.",
        (
            f"{row['energy_kwh']:,.0f} kWh of {row['carrier']}"
            for row in year.buildings
            if row["building"] is None and abs(row["energy_kwh"] or 0) >= 0.5
        ),
    )
    yield from _listed(
        "missing",
        "These have a part of a shared meter that nobody has stated, so it is shown apart: {}. "
        "State it in shares.csv.",
        named(lambda row: row["lacks_share"] and (row["building"], row["carrier"]) not in passing),
    )
    yield from _listed(
        "missing",
        "Sub-meters in other buildings count more than the main meter does here: {}. "
        "Check their `parent` and units.",
        named(lambda row: (row["energy_kwh"] or 0) < -0.5 and not row["is_whole"], "energy_kwh"),
        "sub_meters_add_up",
    )
    yield from _listed(
        "missing",
        "Neither a bill nor a tariff gives the cost of this energy: {}. Add its tariff to tariffs.csv.",
        named(lambda row: row["kwh_without_cost"], "kwh_without_cost"),
    )
    yield from _listed(
        "missing",
        "These have costs in several currencies, which are not added: {}. "
        "If a bill or a tariff names none, set "
        "measurements.currency.",
        named(lambda row: len(row["known_costs"]) > 1),
        "one_currency_each",
    )
    without: dict[str, float] = defaultdict(float)
    for row in year.buildings:
        without[row["carrier"]] += row["kwh_without_factor"]
    yield from _listed(
        "missing",
        "This energy has no carbon factor: {}. Set one under measurements.carbon.",
        (f"{kwh:,.0f} kWh of {carrier}" for carrier, kwh in without.items() if kwh),
    )
    for source, topic, sentence in (
        (
            None,
            "missing",
            "These have no floor area, and so no figure per m²: {}. State it in buildings.csv.",
        ),
        ("rooms", "assumed", "The floor area of these is the sum of their model's rooms: {}."),
        ("city model", "assumed", "The floor area of these is estimated from the city model: {}."),
    ):
        yield from _listed(
            topic, sentence, (row["name"] for row in real if row["floor_area_source"] == source)
        )
    yield from _listed(
        "assumed",
        "These meters are split by their stated shares: {}.",
        (
            f"{meter}: "
            + " and ".join(
                f"{share:.0%} {building}".replace("%", " %", 1) for building, share in meter.owners
            )
            for meter in year.estate.meters
            if len(meter.owners) > 1
        ),
    )


def _of_weather(year: Year, meter: str | None) -> Iterator[Note]:
    calendar, is_known = year.calendar, ~np.isnan(year.days.celsius)
    if not meter:
        yield Note(
            "missing", "No change is adjusted for the weather, since measurements.weather_meter is not set."
        )
        return
    if not is_known.any():
        text = (
            f"The weather meter {meter} has no outside temperature as `celsius` or `fahrenheit` in "
            f"{calendar.year}."
        )
        yield Note("missing", text, "weather_is_known")
        return
    shares = {
        calendar.year - 1: is_known[calendar.before].mean(),
        calendar.year: is_known[calendar.now].mean(),
    }
    if min(shares.values()) < ENOUGH:
        known = " and ".join(f"{_percent(share)} of {number}" for number, share in shares.items())
        yield Note("missing", f"No change is adjusted for the weather, which is known for only {known}.")
        return
    yield Note("source", f"The outside temperature comes from the meter “{meter}”.")
    lacking = [row for row in year.buildings if row["building"] and "weather_adjusted_change" not in row]
    yield from _listed(
        "missing",
        "Last year's use follows the weather too poorly to adjust these: {}.",
        (f"{row['name']} ({row['carrier']})" for row in lacking if "fit_cv_rmse" in row),
    )
    yield from _listed(
        "missing",
        "These have too few readings, or no two whole years of the same meters, to adjust for the "
        "weather: {}.",
        (f"{row['name']} ({row['carrier']})" for row in lacking if "fit_cv_rmse" not in row),
    )


def _sources(
    year: Year, tariffs: Mapping[str, Tariff], factors: Mapping[int, tuple[float, str]]
) -> Iterator[Note]:
    days, now = year.days, year.calendar.now
    yield Note("source", f"Years, months and days are those of the time zone {year.calendar.zone.key}.")
    used = [(m, s) for m in year.estate.meters for s in m.series if days.by_series[s.number][now].any()]
    for carrier, kg, source in sorted(
        {(m.carrier, *factors[s.stored]) for m, s in used if s.stored in factors}
    ):
        yield Note("source", f"A kWh of {carrier} counts as {kg * 1000:.4g} g CO₂e, from {source}.")
    for carrier, kwh in sorted(
        {(m.carrier, s.kwh_per_m3) for m, s in used if s.number in days.series_from_volume}
    ):
        yield Note(
            "source",
            f"A m³ of {carrier} counts as {kwh:g} kWh, from the setting measurements.calorific_values.",
        )
    billed = (_with_providers(m) for m in year.estate.meters if days.billed_share[m.index, now].any())
    yield from _listed("source", "The costs of these meters are as their bills state them: {}.", billed)
    for source, tariff in list(tariffs.items())[:_MOST_NAMED]:
        scope = _scope(tariff)
        currency = f" {tariff['currency']}" if tariff["currency"] else ""
        since = f" from {tariff['first_day']}" if tariff["first_day"] else ""
        terms = f"{tariff['unit_rate']:.6g}{currency} a kWh and {tariff['standing_charge']:.6g}{currency}"
        yield Note(
            "source", f"The tariff for {scope}{since} is {terms} a {tariff['charged_per']} ({source})."
        )
    yield from _listed("source", "Further tariffs are in {}.", list(tariffs)[_MOST_NAMED:])
