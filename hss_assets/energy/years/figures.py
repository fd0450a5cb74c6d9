"""A year's rows: for each building and carrier, for the site, and for each meter."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hss_assets.energy.tables import Row
from hss_assets.energy.years.amounts import CARBON, COSTS, KWH, TRACE, WITHOUT_COST, WITHOUT_FACTOR, Amounts
from hss_assets.energy.years.baseload import baseload
from hss_assets.energy.years.calendar import MONTHS, Calendar
from hss_assets.energy.years.days import Days
from hss_assets.energy.years.meters import IMPORT, NOBODY, Estate, Meter
from hss_assets.energy.years.supplies import Supply
from hss_assets.energy.years.weather import Comparison, combined, compare, unusual_days

WHOLE = 0.99
"""A year counts as whole if each of its meters covers this much of it."""

_ABOUT_BUILDING = ("name", "use", "floor_area_m2", "floor_area_source", "country", "object_id", "group_name")
_NEGLIGIBLE = 1e-4

Weighted = Sequence[tuple[float, Supply]]


def is_new(supply: Supply) -> bool:
    """Nothing tells a new meter from one whose files for last year are absent."""
    return supply.read_shares[0] == 0 and bool(supply.kwh.any())


@dataclass(frozen=True)
class Year:
    calendar: Calendar
    estate: Estate
    days: Days
    amounts: Amounts
    supplies: list[Supply]

    @cached_property
    def comparisons(self) -> dict[Supply, Comparison | None]:
        return {s: compare(s, self.calendar, self.days) for s in self.supplies if s.meter.direction == IMPORT}

    @cached_property
    def coverages(self) -> dict[Supply, float]:
        return {s: self.calendar.share_of(s.coverage, self.calendar.now) for s in self.supplies}

    @cached_property
    def buildings(self) -> list[Row]:
        """With one for what is in no building, and for a building whose meters fell silent."""
        return [row for row in self._building_rows if row["kind"] == "building"]

    @cached_property
    def unmetered(self) -> list[Row]:
        """The listed buildings that have no row."""
        known = {row["building"] for row in self.buildings} | self.estate.closed
        return [
            {"kind": "unmetered", "building": building, "name": about["name"]}
            for building, about in self.estate.buildings.items()
            if about["is_listed"] and building not in known
        ]

    @cached_property
    def passed_on(self) -> list[tuple[Meter, Meter]]:
        """A fuel's meter, with that of what it makes for a building that has no share in the fuel."""

        def served(meter: Meter) -> set[str | None]:
            known = self.estate.buildings
            return {each for one, _ in meter.owners for each in known.get(one, {}).get("shared_by") or [one]}

        return [
            (fuel, meter)
            for supply in self.supplies
            if supply.is_in_use and (fuel := (meter := supply.meter).made_from)
            if meter.direction == IMPORT and meter.owners != NOBODY and not served(meter) <= served(fuel)
        ]

    def has_ended(self, supply: Supply) -> bool:
        """Whether it was retired before this year's end."""
        days_left = len(self.calendar.days) - 1 - supply.last_day
        return supply.meter.is_retired and days_left > (1 - WHOLE) * 366

    def rows(self) -> Iterator[Row]:
        yield from self._building_rows
        yield from self.unmetered
        yield from self._site_rows()
        yield from self._meter_rows()

    @cached_property
    def _building_rows(self) -> list[Row]:
        parts: dict[tuple[str | None, str], list[tuple[float, Meter]]] = defaultdict(list)
        for meter in (m for m in self.estate.meters if m.is_counted and m.direction == IMPORT):
            for building, share in meter.owners:
                parts[building, meter.carrier].append((share, meter))
        supplies: dict[tuple[str | None, str], list[tuple[float, Supply]]] = defaultdict(list)
        for supply in (s for s in self.supplies if s.meter.is_counted and s.meter.direction == IMPORT):
            for building, weight in supply.weights.items():
                supplies[building, supply.meter.carrier].append((weight, supply))
        known = self.estate.buildings
        sharing = {
            (each, carrier)
            for (building, carrier), own in supplies.items()
            if any(supply.is_in_use for _, supply in own)
            for each in known.get(building, {}).get("shared_by", ())
        }
        sharing |= {
            (building, fuel.carrier)
            for fuel, made in self.passed_on
            for building, _ in (*fuel.owners, *made.owners)
            if building
        }
        rows = []
        for building, carrier in sorted({*parts, *sharing}, key=str):
            own, members, about = (
                parts[building, carrier],
                supplies[building, carrier],
                known.get(building, {}),
            )
            amount = sum((share * self.amounts.net[m.index] for share, m in own), 0 * self.amounts.net[0])
            lacks_share = (building, carrier) in sharing
            if not (amount.any() or lacks_share or any(supply.is_in_use for _, supply in members)):
                continue
            row: Row = {"kind": "building", "building": building, "carrier": carrier}
            row |= {name: about.get(name) for name in _ABOUT_BUILDING}
            in_use = [supply for weight, supply in members if supply.is_in_use and weight > 0]
            # The site lacks nothing when a building is given up, but that building's year is cut short.
            is_cut_short = bool(building and in_use) and all(map(self.has_ended, in_use))
            is_disputed = any(meter.owners == rival.owners for _, meter in own for rival in meter.rivals)
            lacks = lacks_share or is_cut_short or is_disputed
            row |= self._totals(amount, members, [meter for _, meter in own], lacks)
            if is_cut_short:
                row["coverage"] = np.mean([supply.read_shares[1] for supply in in_use])
            row |= {"is_shared": bool(about.get("shared_by")), "lacks_share": lacks_share}
            if row["is_whole"] and row["floor_area_m2"]:
                row["kwh_per_m2"] = row["energy_kwh"] / row["floor_area_m2"]
            months = self._month_rows(building, carrier, amount, members)
            rows += [row, *(month | {"is_whole": not is_disputed} for month in months)]
        # Beside a carrier that has readings, one that lacks them must show.
        read = {row["building"] for row in rows if row.get("has_readings")}
        return [row | {"has_readings": row["building"] in read} for row in rows]

    def _month_rows(
        self, building: str | None, carrier: str, amount: np.ndarray, members: Weighted
    ) -> list[Row]:
        now = self.calendar.now
        covered = [supply.coverage[now] for _, supply in members if supply.is_in_use] or [
            0 * self.days.kwh[0, now]
        ]
        day_ms = self.calendar.day_ms[now]
        shares = self.calendar.by_month(np.mean(covered, axis=0) * day_ms) / self.calendar.by_month(day_ms)
        names = {"kind": "month", "building": building, "carrier": carrier}
        return [
            names | {"month": month + 1, "coverage": shares[month]} | self._values(values)
            for month, values in zip(range(MONTHS), amount.T.tolist(), strict=True)
            if shares[month] > 0 or values[KWH]
        ]

    def _site_rows(self) -> Iterator[Row]:
        flows: dict[tuple[str, str], list[Meter]] = defaultdict(list)
        for meter in (meter for meter in self.estate.meters if meter.is_counted):
            flows[meter.carrier, meter.direction].append(meter)
        nobodys = {row["carrier"]: row["energy_kwh"] for row in self.buildings if row["building"] is None}
        for (carrier, direction), meters in sorted(flows.items()):
            own = set(meters)
            mains = [(1.0, supply) for supply in self.supplies if supply.meter in own and supply.is_main]
            amount = self.amounts.net[[meter.index for meter in meters]].sum(axis=0)
            if amount.any() or any(supply.is_in_use for _, supply in mains):
                row = {"kind": "site", "carrier": carrier, "direction": direction}
                unassigned = (nobodys.get(carrier) or 0) if direction == IMPORT else None
                lacks = any(meter.rivals for meter in meters) or bool(direction == IMPORT and self.unmetered)
                yield row | self._totals(amount, mains, meters, lacks) | {"unassigned_kwh": unassigned}

    def _meter_rows(self) -> Iterator[Row]:
        """A sub-meter and the one above it each have all that they counted."""
        calendar, days = self.calendar, self.days
        for supply in self.supplies:
            for meter in supply.meters:
                if not (coverage := calendar.share_of(days.coverage[meter.index], calendar.now)):
                    continue
                building = " + ".join(building for building, _ in meter.owners if building) or None
                row: Row = {"provider_id": meter.provider, "meter_id": meter.id, "building": building}
                row |= {"carrier": meter.carrier, "direction": meter.direction}
                values = self._values(self.amounts.gross[meter.index].sum(axis=1).tolist(), meter.direction)
                is_judged = meter is supply.meter and meter.direction == IMPORT
                yield (
                    row
                    | values
                    | {"kind": "meter", "coverage": coverage}
                    | (self._fit(supply) if is_judged else {})
                )
                for day, expected in unusual_days(supply, calendar, days) if is_judged else ():
                    celsius = None if np.isnan(days.celsius[day]) else days.celsius[day]
                    figures = {"energy_kwh": supply.kwh[day], "expected_kwh": expected, "celsius": celsius}
                    yield row | {"kind": "day", "day": calendar.days[day]} | figures

    def _fit(self, supply: Supply) -> Row:
        row = baseload(supply, self.calendar, self.days)
        if comparison := self.comparisons[supply]:
            fit = comparison.fit
            row |= combined([(1, comparison)]) | {"fit_periods": fit.periods}
            if min(supply.read_shares) < WHOLE:
                row |= dict.fromkeys(("expected_kwh", "weather_adjusted_change"))
            row |= {
                "heating_below_c": fit.heating and fit.heating[0],
                "cooling_above_c": fit.cooling and fit.cooling[0],
            }
        return row

    def _totals(self, amount: np.ndarray, members: Weighted, meters: Sequence[Meter], lacks: bool) -> Row:
        """It `lacks` something that its meters' coverage does not show."""
        coverages = [self.coverages[supply] for _, supply in members if supply.is_in_use] or [0.0]
        row = self._values(amount.sum(axis=1).tolist(), meters[0].direction if meters else IMPORT)
        places, now = [meter.index for meter in meters], self.calendar.now
        has_energy = bool(self.days.coverage[places, now].any() or row["energy_kwh"])
        if not has_energy:
            row |= dict.fromkeys(("energy_kwh", "carbon_kg"))
        row["has_readings"] = bool(has_energy or row["known_costs"] or self.days.bare_m3[places, now].any())
        is_taken_off = any(weight < 0 for weight, _ in members)
        is_sound = row["energy_kwh"] is not None and not (is_taken_off and row["energy_kwh"] < -TRACE)
        row |= {"coverage": np.mean(coverages), "supplies": len(coverages)}
        row["is_whole"] = is_sound and min(coverages) >= WHOLE and not lacks
        supplies = [supply for _, supply in members]
        row["lacks_last_year"] = any(is_new(supply) for supply in supplies)
        row["has_same_supplies"] = all(min(s.read_shares) >= WHOLE for s in supplies if s.kwh.any())
        # A meter that used nothing in either year has no fit, and needs none.
        used = [
            (weight, self.comparisons.get(s))
            for weight, s in members
            if s.kwh.any() or self.coverages[s] < WHOLE
        ]
        return row | (combined(used) if row["is_whole"] and row["has_same_supplies"] else {})

    def _values(self, amount: list[float], direction: str = IMPORT) -> Row:
        """A cost or carbon that lacks some of the energy is null. What is known of it is kept for totals."""
        trace = max(TRACE, _NEGLIGIBLE * abs(amount[KWH]))
        without_cost, without_factor = (
            amount[n] if amount[n] > trace else 0.0 for n in (WITHOUT_COST, WITHOUT_FACTOR)
        )
        costs = [
            {"currency": currency or None, "cost": cost}
            for currency, cost in zip(self.amounts.currencies, amount[COSTS:], strict=True)
            if abs(cost) > TRACE
        ]
        row: Row = {"energy_kwh": amount[KWH], "known_costs": costs}
        if direction == IMPORT:
            row |= {"kwh_without_cost": without_cost, "kwh_without_factor": without_factor}
            row |= {
                "known_carbon_kg": amount[CARBON],
                "carbon_kg": None if without_factor else amount[CARBON],
            }
        if len(costs) == 1 and not without_cost:
            row |= costs[0]
        elif not costs and not without_cost and amount[KWH] > TRACE:
            row["cost"] = 0.0
        return row
