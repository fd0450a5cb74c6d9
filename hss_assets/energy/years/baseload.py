"""A supply's baseload: the power that it draws in a usual day's quietest hour."""

from typing import Any

import numpy as np

from hss_assets.energy.years.calendar import MONTHS, Calendar
from hss_assets.energy.years.days import Days
from hss_assets.energy.years.supplies import Supply

_LEAST_DAYS = 7
_LEAST_DAYS_IN_COMMON = 28
_LEAST_MONTHS = 6
_ROWS_OF_AN_HOURLY_DAY = 12


def baseload(supply: Supply, calendar: Calendar, days: Days) -> dict[str, Any]:
    """Nothing for a meter that is read once a day or less."""
    places = [meter.index for meter in supply.meters]
    is_read, is_even = days.coverage[places] > 0.999, days.is_even[places]
    if not (is_read & ~is_even).any() and _is_constant(supply, days, is_read):
        is_even = ~is_read
    least = np.fmax.reduce(np.where(is_read & ~is_even, days.least_kw[places], np.nan))
    now, before = least[calendar.now], least[calendar.before]
    is_known = ~np.isnan(now)
    if is_known.sum() < _LEAST_DAYS:
        return {}
    found = {"baseload_kw": np.median(now[is_known])}
    # By the same days of both years, since a baseload has its seasons.
    in_common = np.flatnonzero(~np.isnan(now[:365] + before[:365]))
    if len(in_common) >= _LEAST_DAYS_IN_COMMON and (earlier := np.median(before[in_common])) > 0:
        found["baseload_change"] = np.median(now[in_common]) / earlier - 1
    month_of = calendar.months[calendar.now][is_known]
    months = np.flatnonzero(np.bincount(month_of) >= _LEAST_DAYS)
    if len(months) >= _LEAST_MONTHS:
        # Theil and Sen's slope, which one odd month does not move.
        medians = np.array([np.sort(own := now[is_known][month_of == m])[len(own) // 2] for m in months])
        first, second = np.triu_indices(len(months), 1)
        slopes = (medians[second] - medians[first]) / (months[second] - months[first])
        found["baseload_trend_kw"] = MONTHS * np.median(slopes)
    return found


def _is_constant(supply: Supply, days: Days, is_read: np.ndarray) -> bool:
    """Hours that are all alike were either spread from longer readings, or really read so."""
    return (
        bool(is_read.any())
        and sum(map(days.count_rows, supply.meters)) >= _ROWS_OF_AN_HOURLY_DAY * is_read.sum()
    )
