"""A supply against the weather: what last year's would have used in this year's, and its unusual days."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hss_assets.energy.years.calendar import Calendar
from hss_assets.energy.years.days import Days
from hss_assets.energy.years.degree_days import Fit, fit, is_good
from hss_assets.energy.years.supplies import Supply

ENOUGH = 0.9
"""The share of each year's days that must have both readings and weather."""

_WHOLE_DAY = 0.9
_BILL_DAYS, _BILLED_SHARE = 5, 0.8
_LEAST_BILLS = 6
_LEAST_DAYS_TO_JUDGE = 56
_FAR = 4
_LEAST_PART = 0.25
_MAD_TO_DEVIATION = 1.4826


@dataclass(frozen=True)
class Comparison:
    fit: Fit
    """Of the year before."""
    actual_kwh: float
    expected_kwh: float


def compare(supply: Supply, calendar: Calendar, days: Days) -> Comparison | None:
    """None where a year lacks readings or weather, or the bills are too few."""
    is_known = (supply.coverage >= _WHOLE_DAY) & ~np.isnan(days.celsius)
    if min(is_known[calendar.before].mean(), is_known[calendar.now].mean()) < ENOUGH:
        return None
    before = np.flatnonzero(is_known[calendar.before])
    bills = _bills(supply, calendar, days, before)
    if bills is not None:
        # A bill that the year's edge cuts short has the use of other weather than its few days had.
        lengths = np.bincount(bills)
        is_whole = (lengths >= np.median(lengths) / 2)[bills]
        before, bills = before[is_whole], bills[is_whole]
        if len(set(bills)) < _LEAST_BILLS:
            return None
    model = fit(_daily(supply, before), days.celsius[before], calendar.weekdays[before], bills)
    if model is None:
        return None
    now = calendar.now.start + np.flatnonzero(is_known[calendar.now])
    expected = model.expected(days.celsius[now], calendar.weekdays[now]) @ supply.coverage[now]
    actual = supply.kwh[now].sum()
    # Both are scaled to all the readings, so that a few days without weather do not lower what was expected.
    whole = supply.kwh[calendar.now].sum() / actual if actual > 0 else 1
    return Comparison(model, actual * whole, expected * whole)


def combined(parts: Sequence[tuple[float, Comparison | None]]) -> dict[str, Any]:
    """Of supplies with these weights. The change is left out where their fits are poor together."""
    known = [(weight, comparison) for weight, comparison in parts if comparison]
    if not known or len(known) < len(parts):
        return {}
    mean = sum(weight * each.fit.mean for weight, each in known)
    expected = sum(weight * each.expected_kwh for weight, each in known)
    if min(mean, expected) <= 0:
        return {}
    # As if all erred the same way on the same days.
    cv_rmse = sum(abs(weight) * each.fit.rmse for weight, each in known) / mean
    r2 = np.average(
        [each.fit.r2 for _, each in known], weights=[abs(w) * (c.fit.rmse + 1e-12) for w, c in known]
    )
    quality = {"fit_cv_rmse": cv_rmse, "fit_r2": r2}
    _, worst = max(known, key=lambda part: abs(part[0]) * part[1].fit.rmse)
    if not is_good(cv_rmse, r2, worst.fit.periods):
        return quality
    actual = sum(weight * each.actual_kwh for weight, each in known)
    return quality | {"expected_kwh": expected, "weather_adjusted_change": actual / expected - 1}


def unusual_days(supply: Supply, calendar: Calendar, days: Days) -> list[tuple[int, float]]:
    """Each with what a fit of this year's own days expects. With no weather at all, the weekday decides."""
    has_weather = not np.isnan(days.celsius[calendar.now]).all()
    is_known = (supply.coverage > 0.999) & (~np.isnan(days.celsius) | (not has_weather))
    is_known &= np.any([days.coverage[meter.index] > 0 for meter in supply.meters], axis=0)
    own = calendar.now.start + np.flatnonzero(is_known[calendar.now])
    if len(own) < _LEAST_DAYS_TO_JUDGE or _bills(supply, calendar, days, own) is not None:
        return []
    kwh, celsius, weekdays = supply.kwh[own], np.nan_to_num(days.celsius[own]), calendar.weekdays[own]
    is_far, expected = np.zeros(len(own), bool), kwh
    # The second fit leaves out what the first found, which would otherwise pull it along.
    for _ in range(2):
        if not (model := fit(kwh[~is_far], celsius[~is_far], weekdays[~is_far], None)):
            return []
        expected = _with_weekday_slopes(model.expected(celsius, weekdays), kwh, weekdays, ~is_far)
        error, size = np.abs(kwh - expected), np.maximum(expected, model.mean / 2)
        spread = _MAD_TO_DEVIATION * np.maximum(np.median(error), np.median(error / size) * size)
        is_far = error > np.maximum(_FAR * spread, _LEAST_PART * size)
        if not is_far.any():
            break
    return list(zip(own[is_far].tolist(), expected[is_far].tolist(), strict=True))


def _with_weekday_slopes(
    expected: np.ndarray, kwh: np.ndarray, weekdays: np.ndarray, is_usual: np.ndarray
) -> np.ndarray:
    """A building that is turned down at weekends also answers the cold less then."""

    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(weekdays, values * is_usual)[weekdays]

    swing = expected - sums(expected) / sums(np.ones(len(kwh)))
    slope = sums(swing * (kwh - expected)) / (sums(swing**2) + 1e-9 * expected.mean() ** 2 + 1e-30)
    return np.maximum(expected + slope * swing, 0)


def _daily(supply: Supply, days: np.ndarray) -> np.ndarray:
    return supply.kwh[days] / supply.coverage[days]


def _bills(supply: Supply, calendar: Calendar, days: Days, own: np.ndarray) -> np.ndarray | None:
    """Each day's billing period; None for a meter that is read daily.

    A bill or a register's step is spread evenly over its time, so its days all have the same rate.
    """
    rate = _daily(supply, own) / calendar.day_ms[own]
    runs = np.cumsum(np.concatenate([[False], ~np.isclose(rate[1:], rate[:-1], rtol=1e-7, atol=0)]))
    is_long = np.bincount(runs) >= _BILL_DAYS
    if is_long[runs].mean() < _BILLED_SHARE:
        return None
    if is_long.sum() < _LEAST_BILLS:
        # Use that never changes looks like one long bill, but has more rows.
        rows = sum(map(days.count_rows, supply.meters))
        read_days = np.count_nonzero(supply.coverage)
        if rows >= _BILLED_SHARE * read_days:
            return None
        if rows * 366 >= _LEAST_BILLS * read_days:
            return np.unique(calendar.months[own], return_inverse=True)[1]
    # A day on which the meter was read is of two bills, and goes with the earlier.
    return np.maximum(np.cumsum(is_long) - 1, 0)[runs]
