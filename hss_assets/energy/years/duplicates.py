"""One meter that two providers report, as where an operator's intervals lie beside a supplier's bills."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from hss_assets.energy.years.calendar import Calendar
from hss_assets.energy.years.days import Days
from hss_assets.energy.years.meters import NOBODY, Meter
from hss_assets.energy.years.supplies import HANDOVER_DAYS

AGREEMENT = 0.03

_WHOLE_DAY = 0.99


def merge_duplicates(meters: Sequence[Meter], calendar: Calendar, days: Days) -> None:
    """Where two agree, the one that is read more often takes the other in. Otherwise they are `rivals`."""
    namesakes = defaultdict(list)
    for meter in (meter for meter in meters if meter.series and meter.is_counted):
        namesakes[meter.id.casefold(), meter.carrier, meter.direction].append(meter)

    def fineness(meter: Meter) -> tuple[float, float]:
        read_days = max(days.coverage[meter.index].sum(), 1)
        return days.count_rows(meter) / read_days, -days.billed_share[meter.index].sum()

    for own in (own for own in namesakes.values() if len({meter.provider for meter in own}) > 1):
        for fine, coarse in combinations(sorted(own, key=fineness, reverse=True), 2):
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
    """None where they do not overlap, or only as one supplier hands over to the next."""
    coverage = days.coverage[[fine.index, coarse.index]]
    shortest = (coverage > 0).sum(axis=1).min()
    in_year = np.zeros(len(calendar.days), bool)
    in_year[year] = True
    overlap = (coverage.sum(axis=0) > 1.01) & in_year
    if overlap.sum() <= min(HANDOVER_DAYS, shortest / 2):
        return None
    kwh = days.kwh[[fine.index, coarse.index]] / np.where(coverage > 0, coverage, 1)
    # A bill is spread evenly over its days, so only all of it can be compared with what was read in them.
    rate = kwh[1] / calendar.day_ms
    bills = np.cumsum(np.concatenate([[False], ~np.isclose(rate[1:], rate[:-1], rtol=1e-7, atol=0)]))
    is_known = (coverage.min(axis=0) >= _WHOLE_DAY) & in_year
    for edge in (0, len(calendar.days)):
        if (coarse.index, edge) in days.cut_periods:
            is_known[min(edge, len(is_known) - 1)] = False
    is_whole = (np.bincount(bills, ~is_known) == 0)[bills]
    ours, theirs = kwh[:, is_whole if is_whole.any() else overlap].sum(axis=1)
    return bool(abs(ours - theirs) <= AGREEMENT * max(abs(ours), abs(theirs)))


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
