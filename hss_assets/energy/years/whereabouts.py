"""Each place's share of a meter's energy and cost, from the providers that say where it is.

An array is by place and hour, or by hour alone. It is NaN where there is no reading, or no share.
"""

from collections.abc import Sequence

import numpy as np

from hss_assets.meter_namesakes import AGREEMENT, HANDOVER_DAYS

_LONGEST_DAY_HOURS = 25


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
        hours = self._is_read.astype(float)
        beside = (hours @ hours.T > 24 * HANDOVER_DAYS) & ~np.eye(len(read), dtype=bool)
        self.is_in_several_at_once = bool(beside.any())
        # A place that was read beside another may lack a bill or a file. After a move it lacks nothing.
        self._is_lacking = (beside @ hours > 0) & ~self._is_read

    def energy_shares(self, kwh: np.ndarray) -> np.ndarray:
        """Of another provider's readings. They hold while the same places are read, and a month at most."""
        starts = _changes(self._is_read)
        starts[self._month_starts] |= ~self._is_lacking[:, self._month_starts].any(axis=0)
        known = np.flatnonzero(self._is_known)
        latest = known[np.maximum(known.searchsorted(np.arange(len(kwh)), "right") - 1, 0)]
        return self._split(starts, kwh)[:, latest]

    def cost_shares(self, kwh: np.ndarray, cost: np.ndarray) -> np.ndarray:
        """A bill lies evenly over its hours, so the hours of a place that used more have a share above 1."""
        starts = _changes(np.stack([cost, self._is_known]))
        starts[self._year_start] = True
        periods = np.cumsum(starts)
        is_bill = (np.bincount(periods)[periods] > _LONGEST_DAY_HOURS) & self._is_known
        return np.where(is_bill, self._split(starts, kwh), self.energy_shares(kwh))

    def _split(self, starts: np.ndarray, whole: np.ndarray) -> np.ndarray:
        """Each place has its part of each period, in the hours in which the meter is there."""
        firsts, period = np.flatnonzero(starts), np.cumsum(starts) - 1

        def summed(hourly: np.ndarray) -> np.ndarray:
            return np.add.reduceat(hourly.astype(float), firsts, axis=-1)

        has_whole = summed(~np.isnan(whole)) > 0
        read = np.maximum(summed(self._kwh * ~(np.isnan(whole) & has_whole[period])), 0)
        usual = _ratio(np.abs(self._kwh).sum(axis=1), self._is_read.sum(axis=1))[:, None]
        # What the whole has beyond the places that were read is of those that were not. With no whole,
        # only a gap between two readings shows that anything lacks.
        is_lacking = self._is_lacking & (has_whole[period] | _is_between(self._is_read))
        guessed, total = summed(is_lacking) * usual, summed(np.nan_to_num(whole))
        rest = total - read.sum(axis=0)
        rest[rest <= AGREEMENT * np.abs(total)] = 0
        added = np.where(has_whole, rest * _ratio(guessed, guessed.sum(axis=0)), guessed)
        is_there = self._is_read | (is_lacking & (added > 0)[:, period])
        hours, amounts = summed(is_there), read + added
        amounts = np.where(amounts.any(axis=0), amounts, hours)
        shares = _ratio(amounts, amounts.sum(axis=0)) * _ratio(np.bincount(period), hours)
        return np.where(is_there, shares[:, period], np.nan)


def stretches(shares: np.ndarray) -> np.ndarray:
    """The hours from which other shares hold."""
    return np.flatnonzero(_changes(shares))


def _changes(rows: np.ndarray) -> np.ndarray:
    is_same = np.isclose(rows[:, 1:], rows[:, :-1], rtol=1e-9, atol=0, equal_nan=True).all(axis=0)
    return np.concatenate([[True], ~is_same])


def _is_between(is_read: np.ndarray) -> np.ndarray:
    so_far = np.cumsum(is_read, axis=1)
    return (so_far > 0) & (so_far < so_far[:, -1:])


def _ratio(parts: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    return parts / np.where(wholes > 0, wholes, np.inf)
