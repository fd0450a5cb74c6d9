"""Energy, carbon and cost by month, and each meter's own part of them: without what its sub-meters count."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hss_assets.energy.years.calendar import MONTHS, Calendar
from hss_assets.energy.years.days import Days
from hss_assets.energy.years.meters import IMPORT, Meter
from hss_assets.energy.years.tariffs import Pricing

KWH, CARBON, WITHOUT_FACTOR, WITHOUT_COST, COSTS = range(5)
"""The rows of an amount. From `COSTS` on, there is one for each currency."""

TRACE = 1e-6


@dataclass(frozen=True)
class Amounts:
    """Each array is by meter, row and month."""

    currencies: list[str]
    gross: np.ndarray
    net: np.ndarray


def value_meters(
    meters: Sequence[Meter], calendar: Calendar, days: Days, pricing: Pricing, factors: Mapping[int, float]
) -> Amounts:
    """`factors` are kg for a kWh, by series."""
    priced = [
        pricing.costs(meter) if meter.is_counted else ({}, np.abs(days.kwh[meter.index, calendar.now]))
        for meter in meters
    ]
    currencies = sorted({currency for costs, _ in priced for currency in costs})
    gross = np.zeros((len(meters), COSTS + len(currencies), MONTHS))
    for meter, own, (costs, unpriced) in zip(meters, gross, priced, strict=True):
        for series in meter.series:
            kwh = calendar.by_month(days.by_series[series.number][calendar.now])
            own[KWH] += kwh
            if series.stored in factors:
                own[CARBON] += kwh * factors[series.stored]
            elif meter.direction == IMPORT:
                own[WITHOUT_FACTOR] += np.abs(kwh)
        own[WITHOUT_COST] = calendar.by_month(unpriced)
        for currency, cost in costs.items():
            own[COSTS + currencies.index(currency)] = calendar.by_month(cost)

    under = defaultdict(list)
    for (sub, upper), kwh in days.under.items():
        under[sub].append((upper, calendar.by_month(kwh[calendar.now])))
    handed_down = np.zeros_like(gross)
    for meter in sorted((meter for meter in meters if meter.index in under), key=lambda m: len(m.above)):
        own = gross[meter.index].copy()
        for upper, kwh in under[meter.index]:
            theirs, mine = _part(gross[upper], kwh), _part(own, kwh)
            handed_down[upper] += theirs
            gross[meter.index] += _as_valued_above(theirs, mine) - mine
    return Amounts(currencies, gross, gross - handed_down)


def _part(amount: np.ndarray, kwh: np.ndarray) -> np.ndarray:
    """So many kWh of it, at each month's mean factor and price."""
    is_used = np.abs(amount[KWH]) > TRACE
    part = amount * np.divide(kwh, amount[KWH], out=np.zeros(MONTHS), where=is_used)
    part[KWH] = kwh
    return part


def _as_valued_above(theirs: np.ndarray, mine: np.ndarray) -> np.ndarray:
    """The main meter is what is paid for, so its price and factor hold. Where it has none, one's own do."""
    part = theirs.copy()
    for without, rows in ((WITHOUT_FACTOR, [CARBON]), (WITHOUT_COST, list(range(COSTS, len(part))))):
        has_none = theirs[without] >= np.abs(theirs[KWH]) - TRACE
        part[[without, *rows]] = np.where(has_none, mine[[without, *rows]], theirs[[without, *rows]])
    return part
