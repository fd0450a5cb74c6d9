"""One meter that two providers report, as where an operator's intervals lie beside a supplier's bills."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np

from hss_assets.energy.years.calendar import Calendar
from hss_assets.energy.years.days import Days
from hss_assets.energy.years.meters import NOBODY, Meter
from hss_assets.meter_namesakes import MOST_PROVIDERS, chained, namesakes_agree

Ranks = Mapping[tuple[int, int], int]
"""By a series and a year, its place among its namesakes as usage has it. The finest has 0."""


def merge_duplicates(meters: Sequence[Meter], calendar: Calendar, days: Days, ranks: Ranks) -> None:
    """Where two agree, the one that is read more often takes the other in. Otherwise they are `rivals`."""
    namesakes = defaultdict(list)
    for meter in (meter for meter in meters if meter.series and meter.is_counted):
        namesakes[meter.id.casefold(), meter.carrier, meter.direction].append(meter)

    def finest_first(own: Iterable[Meter], year: int) -> list[Meter]:
        return sorted(own, key=lambda meter: ranks.get((meter.series[0].number, year), 0))

    def are_one(*pair: Meter) -> bool | None:
        now, before = (
            _agree(finest_first(pair, number), calendar, days, year)
            for number, year in ((calendar.year, calendar.now), (calendar.year - 1, calendar.before))
        )
        return True if now is None and before else now

    for own in (own for own in namesakes.values() if 1 < len({m.provider for m in own}) <= MOST_PROVIDERS):
        same = chained(pair for pair in combinations(own, 2) if _may_be_one(*pair) and are_one(*pair))
        meet_now = ((days.coverage[[m.index for m in own], calendar.now] > 0).sum(axis=0) > 1).any()
        for fine, coarse in combinations(
            finest_first(own, calendar.year if meet_now else calendar.year - 1), 2
        ):
            if not _may_be_one(fine, coarse):
                continue
            if coarse in same.get(fine, ()):
                _merge(fine, coarse, meters, days)
            elif are_one(fine, coarse) is False:
                fine.rivals.append(coarse)
                coarse.rivals.append(fine)


def _may_be_one(one: Meter, other: Meter) -> bool:
    """One that was taken in has no series left."""
    shares_owners = one.owners == other.owners or NOBODY in (one.owners, other.owners)
    return bool(one.series and other.series) and one.provider != other.provider and shares_owners


def _agree(pair: Sequence[Meter], calendar: Calendar, days: Days, year: slice) -> bool | None:
    fine, coarse = pair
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
    """The part of each day's `offered` share beyond the share that is `taken`.

    Where both have only a part of a day, it is the same part: they began together, or it is today.
    """
    return np.clip(np.divide(offered - taken, offered, out=np.zeros(len(taken)), where=offered > 0), 0, 1)
