"""What a meter's days cost: its bills' amounts, and for the rest the narrowest tariff that is in force."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from hss_assets.energy.years.calendar import Calendar
from hss_assets.energy.years.days import Days
from hss_assets.energy.years.meters import IMPORT, Meter

Tariff = Mapping[str, Any]

_SCOPES = ("meter", "building", "provider", "event", "carrier")
"""The narrowest first."""


class Pricing:
    def __init__(
        self, tariffs: Sequence[Tariff], meters: Sequence[Meter], calendar: Calendar, days: Days
    ) -> None:
        self._calendar, self._days = calendar, days
        self._dates = np.array(calendar.days[calendar.now], "datetime64[D]")
        self._by_meter: dict[str | None, list[Tariff]] = defaultdict(list)
        spellings: dict[str, set[str]] = defaultdict(set)
        for meter in meters:
            spellings[meter.id.casefold()].add(meter.id)
        for tariff in tariffs:
            name = tariff["meter"]
            alike = spellings[name.casefold()] if name else set()
            for each in alike if name and name not in alike else [name]:
                self._by_meter[each].append(tariff)
        fitting = {
            tariff["source"]
            for meter in meters
            for event in {series.event for series in meter.series} or {""}
            for tariff in self._fitting(meter, event)
        }
        first, last = calendar.days[calendar.now.start], calendar.days[-1]
        self.unmatched = [
            tariff
            for tariff in tariffs
            if tariff["source"] not in fitting
            and (tariff["first_day"] or first) <= last
            and (tariff["last_day"] or last) >= first
        ]
        """Those of this year that fit no meter."""
        month_days = np.bincount(calendar.months[calendar.now])[calendar.months[calendar.now]]
        self._days_per = {"day": 1, "month": month_days, "year": len(self._dates)}
        self.used: dict[str, Tariff] = {}
        """By their source."""

    def costs(self, meter: Meter) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """For each of this year's days: the cost by currency, and the kWh that have none."""
        now, days = self._calendar.now, self._days
        costs: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(self._dates)))
        for currency, billed in days.billed.get(meter.index, {}).items():
            if billed[now].any() or days.billed_share[meter.index, now].any():
                costs[currency] += billed[now]
        covered, billed_share = days.coverage[meter.index], days.billed_share[meter.index, now]
        unbilled = 1 - np.minimum(
            np.divide(billed_share, covered[now], where=covered[now] > 0, out=0 * billed_share), 1
        )
        unbilled[unbilled < 1e-9] = 0
        unpriced = np.zeros(len(self._dates))
        standing: dict[str, np.ndarray] = {}
        for series in meter.series:
            kwh = days.by_series[series.number][now] * unbilled
            is_open = np.ones(len(kwh), bool)
            for tariff, applies in self._in_force(meter, series.event):
                is_open &= ~applies
                if (kwh * applies).any():
                    costs[tariff["currency"] or ""] += kwh * applies * tariff["unit_rate"]
                    self.used[tariff["source"]] = tariff
                charge = applies * tariff["standing_charge"] / self._days_per[tariff["charged_per"]]
                currency = tariff["currency"] or ""
                # A meter has one standing charge, however many rates it has.
                standing[currency] = np.maximum(standing.get(currency, 0), charge)
            unpriced += np.abs(kwh) * is_open
        supplied = np.maximum(_supplied(covered)[now] - billed_share, 0) * (not meter.above)
        for currency, charge in standing.items():
            if (charge * supplied > 1e-9).any():
                costs[currency] += charge * supplied
        return dict(costs), unpriced

    def _fitting(self, meter: Meter, event: str) -> list[Tariff]:
        own = {
            "carrier": [meter.carrier],
            "provider": [provider.casefold() for provider in (meter.provider, *meter.other_providers)],
            "event": [event.casefold()],
            "building": [building.casefold() for building, _ in meter.owners if building],
        }
        return [
            tariff
            for tariff in (*self._by_meter.get(meter.id, ()), *self._by_meter.get(None, ()))
            if meter.direction == IMPORT and all(not tariff[n] or tariff[n].casefold() in own[n] for n in own)
        ]

    def _in_force(self, meter: Meter, event: str) -> list[tuple[Tariff, np.ndarray]]:
        """Each with its days. One with no last day ends where the next for the same begins."""
        fitting = self._fitting(meter, event)
        fitting.sort(
            key=lambda t: ([bool(t[scope]) for scope in _SCOPES], t["first_day"] or date.min), reverse=True
        )
        found, is_free, ends = [], np.ones(len(self._dates), bool), dict[tuple[object, ...], np.datetime64]()
        for tariff in fitting:
            scope, first = (
                tuple((tariff[name] or "").casefold() for name in _SCOPES),
                np.datetime64(tariff["first_day"] or date.min),
            )
            last = (
                np.datetime64(tariff["last_day"]) if tariff["last_day"] else ends.get(scope, self._dates[-1])
            )
            ends[scope] = first - 1
            applies = is_free & (first <= self._dates) & (self._dates <= last)
            if applies.any():
                found.append((tariff, applies))
                is_free = is_free & ~applies
        return found


def _supplied(coverage: np.ndarray) -> np.ndarray:
    """A standing charge is due from a meter's first reading to its last, in its gaps too."""
    supplied, read = coverage.copy(), np.flatnonzero(coverage)
    if len(read):
        supplied[read[0] + 1 : read[-1]] = 1
    return supplied
