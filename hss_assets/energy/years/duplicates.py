"""One meter that two providers report, as where an operator's intervals lie beside a supplier's bills."""

from collections import defaultdict
from collections.abc import Sequence, Set
from functools import partial
from itertools import combinations, product

import numpy as np

from hss_assets.energy.years.calendar import Calendar
from hss_assets.energy.years.days import Days
from hss_assets.energy.years.meters import NOBODY, Meter
from hss_assets.meter_namesakes import MOST_PROVIDERS, namesakes_agree


def merge_duplicates(
    meters: Sequence[Meter], calendar: Calendar, days: Days, twins: Set[tuple[int, int]]
) -> None:
    """Where two agree, the one that is read more often takes the other in. Otherwise they are `rivals`.

    `twins` are the series that usage counts as one, the finer first. That order holds here too.
    """
    namesakes = defaultdict(list)
    for meter in (meter for meter in meters if meter.series and meter.is_counted):
        namesakes[meter.id.casefold(), meter.carrier, meter.direction].append(meter)

    def is_finer(one: Meter, other: Meter) -> bool:
        return any((a.number, b.number) in twins for a, b in product(one.series, other.series))

    def fineness(own: Sequence[Meter], meter: Meter) -> tuple[float, ...]:
        read_days = max(days.coverage[meter.index].sum(), 1)
        finer_twins = sum(is_finer(other, meter) for other in own)
        return -finer_twins, days.count_rows(meter) / read_days, -days.billed_share[meter.index].sum()

    for own in (own for own in namesakes.values() if 1 < len({m.provider for m in own}) <= MOST_PROVIDERS):
        for fine, coarse in combinations(sorted(own, key=partial(fineness, own), reverse=True), 2):
            may_be_one = fine.owners == coarse.owners or NOBODY in (fine.owners, coarse.owners)
            if fine.provider == coarse.provider or not may_be_one:
                continue
            now, before = (_agree(fine, coarse, calendar, days, y) for y in (calendar.now, calendar.before))
            if now or (now is None and before):
                _merge(fine, coarse, meters, days)
            elif now is not None:
                fine.rivals.append(coarse)
                coarse.rivals.append(fine)


def _agree(fine: Meter, coarse: Meter, calendar: Calendar, days: Days, year: slice) -> bool | None:
    both, end = [fine.index, coarse.index], len(calendar.days)
    cut = [min(edge, end - 1) for edge in (0, end) if (coarse.index, edge) in days.cut_periods]
    return namesakes_agree(days.kwh[both], days.coverage[both], calendar.day_ms, year, cut)


def _merge(fine: Meter, coarse: Meter, meters: Sequence[Meter], days: Days) -> None:
    """The coarse one's energy fills the other's gaps, and its cost wins."""
    kept, gone = fine.index, coarse.index
    filling = _room(days.coverage[kept], days.coverage[gone])
    for series in coarse.series:
        days.by_series[series.number] = days.by_series[series.number] * filling
    for array in (days.kwh, days.coverage, days.bare_m3):
        array[kept] += array[gone] * filling
        array[gone] = 0
    unbilled = _room(days.billed_share[gone], days.billed_share[kept])
    costs = {currency: cost * unbilled for currency, cost in days.billed.get(kept, {}).items()}
    for currency, cost in days.billed.pop(gone, {}).items():
        costs[currency] = costs.get(currency, 0) + cost
    days.billed[kept] = {currency: cost for currency, cost in costs.items() if cost.any()}
    days.billed_share[kept] = days.billed_share[kept] * unbilled + days.billed_share[gone]
    days.billed_share[gone] = 0
    for sub, upper in [pair for pair in days.under if gone in pair]:
        kwh = days.under.pop((sub, upper)) * (filling if sub == gone else 1)
        pair = (kept, upper) if sub == gone else (sub, kept)
        if pair[0] != pair[1]:
            days.under[pair] = days.under.get(pair, 0) + kwh
    for meter in meters:
        uppers = dict.fromkeys(fine if upper is coarse else upper for upper in meter.above)
        meter.above = [upper for upper in uppers if upper is not meter]
        meter.made_from = fine if meter.made_from is coarse else meter.made_from
    fine.series, coarse.series = [*fine.series, *coarse.series], []
    fine.other_providers.append(coarse.provider)
    if fine.owners == NOBODY:
        fine.owners = coarse.owners


def _room(taken: np.ndarray, offered: np.ndarray) -> np.ndarray:
    """The part of each day's `offered` share that fits beside the share that is `taken`."""
    return np.clip(np.divide(1 - taken, offered, out=np.zeros(len(taken)), where=offered > 0), 0, 1)
