"""A meter that its providers have in several buildings, in turn or at once.

The finest that says so is believed. What the others report is cut into a part for each building.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from hss_assets.energy.years.calendar import HOUR_MS, Calendar
from hss_assets.energy.years.meters import NOBODY, Meter, Owners
from hss_assets.energy.years.whereabouts import Whereabouts, stretches
from hss_assets.storage.tables.views import Connection

_FIGURES = f"""
    CREATE TEMP TABLE _spread_hours AS
    SELECT * EXCLUDE (month, period_start), epoch_ms(period_start) // {HOUR_MS} - $1 AS hour FROM (
        SELECT series, month, period_start, coalesce(kwh, bare_m3) AS kwh FROM _energy_hours
        UNION ALL BY NAME
        SELECT series, month, period_start, cost, if(is_loose, cost, NULL) AS loose_cost FROM _billed_hours
    ) WHERE series IN (SELECT unnest($2)) AND month BETWEEN $3 AND $4 AND hour BETWEEN 0 AND $5 - 1
    ORDER BY series"""


class Spread(NamedTuple):
    """One meter, as each of its providers has it in each place."""

    guides: Sequence[str]
    """The providers that say where it is, the finest first."""
    meters: Sequence[Meter]

    def placed(self, provider: str) -> list[Meter]:
        return [meter for meter in self.meters if meter.provider == provider and meter.owners != NOBODY]

    def without(self, believed: Sequence[Meter]) -> list[list[Meter]]:
        """The others, by provider."""
        others = defaultdict(list)
        for meter in (meter for meter in self.meters if meter not in believed):
            others[meter.provider].append(meter)
        return [others[provider] for provider in sorted(others)]


class Cut(NamedTuple):
    """From that time on, `part` has this share of the hours of `whole`, a series in usage."""

    whole: int
    from_ms: int
    part: int
    share: float


@dataclass(frozen=True)
class Cuts:
    of_energy: list[Cut] = field(default_factory=list)
    of_costs: list[Cut] = field(default_factory=list)
    of_loose_costs: list[Cut] = field(default_factory=list)
    """For bills that have no energy, and do not say which building they are for."""


def cut_by_building(
    connection: Connection, meters: list[Meter], twins: Sequence[Spread], calendar: Calendar
) -> Cuts:
    """Changes and adds to `meters`, so that each provider of these `twins` has one in each building."""
    cuts, numbers, homes = Cuts(), count(-1, -1), _with_loose_costs(connection, meters)
    if not (twins or homes):
        return cuts
    hours, uncut = _Hours(connection, calendar, [*(own.meters for own in twins), *homes]), set(meters)
    for own, places, where in (found for spread in twins for found in _to_cut(hours, spread)):
        uncut.difference_update(own)
        kwh, stored = hours.sum("kwh", own), [one for meter in own for one in meter.series]
        energy, costs = where.energy_shares(kwh), where.cost_shares(kwh, hours.sum("cost", own))
        used = np.flatnonzero(~(np.isnan(energy) & np.isnan(costs)).all(axis=1))
        parts = _parts(own, [places[nth] for nth in used], meters)
        for part in parts:
            part.series = [replace(one, number=next(numbers), cut_from=one.number) for one in stored]
        for nth, one in enumerate(stored):
            targets = [part.series[nth].number for part in parts]
            cuts.of_energy.extend(hours.cuts(one.number, targets, energy[used]))
            cuts.of_costs.extend(hours.cuts(one.number, targets, costs[used]))
    for own in homes:
        cuts.of_loose_costs.extend(_loose_costs(hours, [meter for meter in own if meter in uncut]))
    return cuts


def _with_loose_costs(connection: Connection, meters: Sequence[Meter]) -> list[list[Meter]]:
    """Each is one provider's meter in its several homes."""
    homes = defaultdict(list)
    for meter in (meter for meter in meters if meter.has_several_homes):
        homes[meter.provider, meter.supply].append(meter)
    query = "SELECT DISTINCT series FROM _billed_hours WHERE is_loose"
    loose = {number for (number,) in connection.sql(query).fetchall()} if homes else set()
    return [own for own in homes.values() if any(s.number in loose for m in own for s in m.series)]


class _Hours:
    """The figures of some meters in each hour of the calendar."""

    def __init__(self, connection: Connection, calendar: Calendar, sets: Iterable[Sequence[Meter]]) -> None:
        self._connection, self._first = connection, calendar.start_ms(0) // HOUR_MS
        self.count = -(-calendar.start_ms(len(calendar.days)) // HOUR_MS) - self._first
        starts = np.array([calendar.start_ms(n) for n in range(len(calendar.days))]) // HOUR_MS - self._first
        self._month_starts = starts[[day.day == 1 for day in calendar.days]]
        self._year_start = int(starts[calendar.now.start])
        series = sorted({one.number for own in sets for meter in own for one in meter.series})
        connection.execute(_FIGURES, [self._first, series, *calendar.utc_months, self.count])

    def sum(self, column: str, meters: Sequence[Meter]) -> np.ndarray:
        """NaN where they have none."""
        summed = np.full(self.count, np.nan)
        if series := ", ".join(str(one.number) for meter in meters for one in meter.series):
            query = f"""SELECT hour, sum({column}) FROM _spread_hours
                WHERE series IN ({series}) AND {column} IS NOT NULL GROUP BY 1"""
            hours, amounts = self._connection.sql(query).fetchnumpy().values()
            summed[hours] = amounts
        return summed

    def whereabouts(self, guides: Sequence[Sequence[Meter]]) -> tuple[list[Owners], Whereabouts]:
        """With its places. Each guide is one provider's meters."""
        places = list(dict.fromkeys(meter.owners for own in guides for meter in own))
        read = [
            np.stack([self.sum("kwh", [meter for meter in own if meter.owners == place]) for place in places])
            for own in guides
        ]
        return places, Whereabouts(read, self._month_starts, self._year_start)

    def cuts(self, whole: int, parts: Sequence[int], shares: np.ndarray) -> Iterator[Cut]:
        for hour in stretches(shares).tolist():
            for part, share in zip(parts, shares[:, hour].tolist(), strict=True):
                if not np.isnan(share):
                    yield Cut(whole, (self._first + hour) * HOUR_MS, part, share)


def _to_cut(hours: _Hours, spread: Spread) -> Iterator[tuple[list[Meter], list[Owners], Whereabouts]]:
    """Each other provider's meters, unless it tells the buildings apart by reading them side by side."""
    if guides := [own for provider in spread.guides if (own := spread.placed(provider))]:
        places, where = hours.whereabouts(guides)
        for own in spread.without(guides[0]) if where.is_known else ():
            if not hours.whereabouts([own])[1].is_in_several_at_once:
                yield own, places, where


def _loose_costs(hours: _Hours, own: Sequence[Meter]) -> Iterator[Cut]:
    cost = hours.sum("loose_cost", own)
    if np.isnan(cost).all():
        return
    places, where = hours.whereabouts([own])
    if where.is_known:
        shares = where.cost_shares(np.full(hours.count, np.nan), cost)
        targets = [next(m for m in own if m.owners == place).series[0].number for place in places]
        for whole in (one.number for meter in own for one in meter.series):
            yield from hours.cuts(whole, targets, shares)


def _parts(own: Sequence[Meter], places: Sequence[Owners], meters: list[Meter]) -> list[Meter]:
    """One provider's meters, emptied, and one of them or a new one in each place."""
    for meter in own:
        meter.series = []
    parts = [*own[: len(places)], *(_another(own[0], meters) for _ in places[len(own) :])]
    for part, place in zip(parts, places, strict=True):
        part.owners = place
    return parts


def _another(meter: Meter, meters: list[Meter]) -> Meter:
    part = replace(meter, index=len(meters), other_providers=[], rivals=[])
    for sub in (sub for sub in meters if meter in sub.above):
        sub.above = [*sub.above, part]
    meters.append(part)
    return part
