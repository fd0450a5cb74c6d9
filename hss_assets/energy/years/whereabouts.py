"""Each place's share of a meter's energy and cost, from the providers that say where it is.

An array is by place and hour, or by hour alone. It is NaN where there is no reading, or no share.
"""

from collections.abc import Sequence

import numpy as np

from hss_assets.meter_namesakes import AGREEMENT, are_side_by_side

_LONGEST_DAY_HOURS = 25
_MUCH = 0.5


class _Periods:
    def __init__(self, starts: np.ndarray) -> None:
        self._firsts, self.of_hour = np.flatnonzero(starts), np.cumsum(starts) - 1
        self.hours = np.bincount(self.of_hour)

    def sum(self, hourly: np.ndarray) -> np.ndarray:
        return np.add.reduceat(hourly.astype(float), self._firsts, axis=-1)


class Whereabouts:
    def __init__(self, guides: Sequence[np.ndarray], month_starts: np.ndarray, year_start: int) -> None:
        """`guides` are their kWh. Each hour is as the first that read it has it."""
        read = guides[0]
        for other in guides[1:]:
            read = np.where(np.isnan(read).all(axis=0), other, read)
        self._kwh, self._is_read = np.nan_to_num(read), ~np.isnan(read)
        self._month_starts, self._year_start = month_starts, year_start
        self._is_known = self._is_read.any(axis=0)
        self.is_known = bool(self._is_known.any())
        days = self._is_read.astype(float) @ self._is_read.T / 24
        beside = are_side_by_side(days, np.minimum.outer(days.diagonal(), days.diagonal()))
        np.fill_diagonal(beside, False)
        self.is_in_several_at_once = bool(beside.any())
        self._is_absent = (beside @ self._is_read) & ~self._is_read
        self._usual = _ratio(np.abs(self._kwh).sum(axis=1), self._is_read.sum(axis=1))[:, None]

    def energy_shares(self, kwh: np.ndarray) -> np.ndarray:
        """Of another provider's readings. They hold while the same places are read, and a month at most."""
        starts, is_lacking = _changes(self._is_read), self._lacking(kwh)
        starts[self._month_starts] |= ~is_lacking[:, self._month_starts].any(axis=0)
        known = np.flatnonzero(self._is_known)
        latest = known[np.maximum(known.searchsorted(np.arange(len(kwh)), "right") - 1, 0)]
        return self._split(_Periods(starts), kwh, is_lacking)[:, latest]

    def cost_shares(self, kwh: np.ndarray, cost: np.ndarray) -> np.ndarray:
        """A bill lies evenly over its hours, so the hours of a place that used more have a share above 1."""
        starts = _changes(np.stack([cost, self._is_known]))
        starts[self._year_start] = True
        periods, by_energy = _Periods(starts), self.energy_shares(kwh)
        is_bill = (periods.hours > _LONGEST_DAY_HOURS)[periods.of_hour] & self._is_known & ~np.isnan(cost)
        # Where midnight cuts an hour, a provider's first or last bill has a part of one more.
        for step in (1, -1):
            is_edge = ~is_bill & np.roll(is_bill, step) & np.isnan(np.roll(cost, -step))
            by_energy = np.where(is_edge, np.roll(by_energy, step, axis=1), by_energy)
        return np.where(is_bill, self._split(periods, kwh, self._lacking(kwh)), by_energy)

    def _lacking(self, whole: np.ndarray) -> np.ndarray:
        """Where a place that is absent lacks a bill or a file, and is not closed.

        The whole shows it, by having much of that place's usual energy to spare. With no whole, only a gap
        between two readings does.
        """
        so_far = np.cumsum(self._is_read, axis=1)
        is_lacking = self._is_absent & (so_far > 0) & (so_far < so_far[:, -1:])
        for place in np.flatnonzero(self._is_absent.any(axis=1)):
            absences = _Periods(_changes(self._is_absent[[place]]))
            spare = absences.sum(np.nan_to_num(whole - self._kwh.sum(axis=0)))
            hours = absences.sum(~np.isnan(whole))
            is_shown = (spare > _MUCH * self._usual[place] * hours)[absences.of_hour] & self._is_absent[place]
            is_lacking[place] = np.where(hours[absences.of_hour] > 0, is_shown, is_lacking[place])
        return is_lacking

    def _split(self, periods: _Periods, whole: np.ndarray, is_lacking: np.ndarray) -> np.ndarray:
        """Each place has its part of each period, in the hours in which the meter is there."""
        has_whole = periods.sum(~np.isnan(whole)) > 0
        read = np.maximum(periods.sum(self._kwh * ~(np.isnan(whole) & has_whole[periods.of_hour])), 0)
        guessed, total = periods.sum(is_lacking) * self._usual, periods.sum(np.nan_to_num(whole))
        spare = total - read.sum(axis=0)
        spare[spare <= AGREEMENT * np.abs(total)] = 0
        unread = np.where(has_whole, spare * _ratio(guessed, guessed.sum(axis=0)), guessed)
        is_there = self._is_read | (is_lacking & (unread > 0)[:, periods.of_hour])
        hours, amounts = periods.sum(is_there), read + unread
        amounts = np.where(amounts.any(axis=0), amounts, hours)
        shares = _ratio(amounts, amounts.sum(axis=0)) * _ratio(periods.hours, hours)
        return np.where(is_there, shares[:, periods.of_hour], np.nan)


def stretches(shares: np.ndarray) -> np.ndarray:
    """The hours from which other shares hold."""
    return np.flatnonzero(_changes(shares))


def _changes(rows: np.ndarray) -> np.ndarray:
    is_same = np.isclose(rows[:, 1:], rows[:, :-1], rtol=1e-9, atol=0, equal_nan=True).all(axis=0)
    return np.concatenate([[True], ~is_same])


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.where(wholes > 0, wholes, np.inf)
