"""Works out one local year."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from hss_assets.energy.tables import Row
from hss_assets.energy.years.amounts import value_meters
from hss_assets.energy.years.calendar import Calendar
from hss_assets.energy.years.days import read_days
from hss_assets.energy.years.duplicates import find_duplicates, merge_duplicates
from hss_assets.energy.years.figures import Year
from hss_assets.energy.years.meters import Records, read_estate
from hss_assets.energy.years.notes import Note, notes_on
from hss_assets.energy.years.supplies import find_supplies
from hss_assets.energy.years.tariffs import Pricing, Tariff
from hss_assets.storage.tables.views import View, connect

HEATING_BASE_CELSIUS = 15.5

_READ = (
    "_allotted _energy_series _energy_hours _billed_hours _outside_hours _carbon_factors "
    "_row_counts _row_periods _namesakes _namesake_ranks"
)


@dataclass(frozen=True)
class Figures:
    rows: list[Row]
    notes: list[Note]

    def count(self, kind: str) -> int:
        return sum(row["kind"] == kind for row in self.rows)


def build_year(
    views: Iterable[View],
    number: int,
    zone: ZoneInfo,
    tariffs: Sequence[Tariff],
    weather_meter: str | None,
    records: Records | None = None,
) -> Figures:
    calendar = Calendar(number, zone)
    rows: list[Row] = [{"kind": "year", "time_zone": zone.key}]
    notes: list[Note] = []
    with connect(views, _READ) as connection:
        estate = read_estate(connection, calendar.utc_months, records or Records())
        duplicates = find_duplicates(connection, estate.meters, calendar)
        days = read_days(connection, calendar, estate.meters, duplicates.twins, duplicates.cuts)
        if (
            days.coverage[:, calendar.now].any()
            or days.bare_m3[:, calendar.now].any()
            or days.billed_share[:, calendar.now].any()
        ):
            merge_duplicates(duplicates.by_place, estate.meters, days)
            query = "SELECT series, kg_per_kwh, source FROM _carbon_factors WHERE year = ?"
            factors = {row[0]: row[1:] for row in connection.execute(query, [number]).fetchall()}
            pricing = Pricing(tariffs, estate.meters, calendar, days)
            kg = {series: factor[0] for series, factor in factors.items()}
            amounts = value_meters(estate.meters, calendar, days, pricing, kg)
            year = Year(calendar, estate, days, amounts, find_supplies(estate.meters, calendar, days))
            notes = notes_on(year, pricing, factors, weather_meter)
            rows += [*year.rows(), *({"kind": "note", "topic": n.topic, "note": n.text} for n in notes)]
    celsius = days.celsius[calendar.now]
    if np.isnan(celsius).mean() < 0.03:
        rows[0]["heating_degree_days"] = np.nanmean(np.maximum(HEATING_BASE_CELSIUS - celsius, 0)) * len(
            celsius
        )
    return Figures([_rounded(row) | {"year": number} for row in rows], notes)


def _rounded(value: Any) -> Any:
    """Sums in parallel differ in their last bits from one time to the next."""
    if isinstance(value, float):
        return float(f"{value:.11g}") if abs(value) > 1e-9 else 0.0
    if isinstance(value, dict):
        return {name: _rounded(inner) for name, inner in value.items()}
    return [_rounded(inner) for inner in value] if isinstance(value, list) else value
