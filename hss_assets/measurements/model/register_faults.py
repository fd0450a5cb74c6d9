"""What one register counted, where its readings do not simply rise.

A fall is a dropout if the readings jump back, and a false high if it undercuts only a little. Otherwise the
count goes on from a new level: after a rollover, a restart, or the exchange of the meter.
"""

import math
from typing import NamedTuple

import numpy as np

from hss_assets.measurements.model.fields import DAY_MS, HOUR_MS

SLIGHT = 0.02
"""A step of at most this share of the reading is another meter only if it is `STARK` too."""
STARK = 100
"""So many times the steps around it, where these are short enough to show a load's peaks."""
ANOTHER_METER = 0.1
"""Two readings of one instant that differ by more than this share are the old meter's and the new one's."""
AROUND = 10
"""How many steps on each side show a register's usual rate."""

_MOST_ESTIMATES = 6
_RAN_AHEAD = 1.25
"""More estimates than that are told from another meter by a rate so much above the true one."""
_FLICKER = 0.001
_LEAP_RATIO = 10
_RECURRING = 4
_SHARE_OF_DAYS = 0.2
"""On how many of its days a daily counter has something to start again from."""
# A car, a kiln or a boiler may draw this much after weeks on standby.
_BURST_KWH, _BURST_KW = 200, 50
_LARGE_BURST_KWH, _LARGE_BURST_KW, _LARGE_BURST_SHARE = 1000, 250, 0.25
_CAR_KWH = 100
"""Also after zeros, which a logger may write before it has reached the meter."""
_STEADY_KW = 3


class Steps(NamedTuple):
    """From each reading that counts to the next."""

    first: np.ndarray
    last: np.ndarray
    amount: np.ndarray
    """NaN where it cannot be known."""


def steps_of(at: np.ndarray, value: np.ndarray, is_thinned: np.ndarray, kwh_per_unit: float) -> Steps:
    """`at` rises. A reading `is_thinned` if unremarkable ones before it were left out."""
    register = _Register(at, value)
    register.follow_falls()
    kept = np.flatnonzero(register.counts)
    amount = np.diff(value[kept])
    for place, counted in register.breaks.items():
        if register.counts[place]:
            amount[kept.searchsorted(place) - 1] = counted
    if not register.daily:
        leaps = _leaps(at[kept], value[kept], amount, kwh_per_unit)
        amount[leaps[~is_thinned[kept[leaps + 1]]]] = np.nan
    return Steps(kept[:-1], kept[1:], amount)


class _Register:
    def __init__(self, at: np.ndarray, value: np.ndarray) -> None:
        self.at, self.value = at, value
        self.counts = np.ones(len(at), bool)
        self.breaks: dict[int, float] = {}
        """By the first reading of a new level, what was counted since the one before."""
        self._falls = np.flatnonzero(np.diff(value) < 0) + 1
        self._previous = np.arange(-1, len(at) - 1)
        self._level_start = 0
        self._highest_from = np.maximum.accumulate(value[::-1])[::-1]
        self.daily = self._daily_restarts()

    def follow_falls(self) -> None:
        restarts, end, reached = set(self.daily), len(self.at), 0
        stops = np.array([*self.daily, end])
        for fall in self._falls.tolist():
            if fall in restarts and self.counts[fall]:
                self._begin_level(fall, self.value[fall])
            elif fall > reached:
                reached = fall
                while (
                    self.value[reached] < self.value[self._previous[reached]] and reached not in self.breaks
                ):
                    reached = self._follow(reached, stops[stops.searchsorted(reached, "right")])

    def _follow(self, fall: int, stop: int) -> int:
        """Explain one fall, and return the reading from which the count goes on."""
        value, top = self.value, self._previous[fall]
        high, low = value[top], value[fall]
        base, undercut = self._below(fall)
        back = self._return_after(top, fall, stop)
        if base is not None:
            is_estimate = self._is_estimate(base, fall, undercut)
            # Of two explanations, the one that doubts fewer readings; but a meter that counts is no dropout.
            is_likelier = back is None or undercut <= back - fall or self._is_stuck(base, top, fall, back)
            if is_likelier and (is_estimate or self._jumped_from(base, fall)):
                return self._bridge(base, fall)
        if back is not None:
            return self._bridge(top, back)
        if high - low <= _FLICKER * high and self._level_start == 0 and undercut <= _MOST_ESTIMATES:
            self._bridge(0, fall)
            return self._begin_level(fall, 0)
        # The meter may have rolled over while the logger wrote zeros.
        for after in dict.fromkeys((fall, self._first(fall, stop, math.ulp(0)) or fall)):
            if (counted := self._rollover(top, after)) is not None:
                return self._begin_level(self._bridge(top, after), counted)
        most = self._most_between(top, fall)
        is_restart = 0 <= low < high / 2 and (low < high / 100 if most is None else low <= most)
        return self._begin_level(fall, low if is_restart else np.nan)

    def _bridge(self, first: int, last: int) -> int:
        self.counts[first + 1 : last] = False
        self._previous[last] = first
        return last

    def _begin_level(self, place: int, counted: float) -> int:
        self.breaks[place] = counted
        self._level_start = place
        return place

    def _below(self, fall: int) -> tuple[int | None, int]:
        """The last reading of this level that a fall does not undercut, and how many it does."""
        end, length, count = self._previous[fall] + 1, 16, 0
        while end > self._level_start:
            start = max(end - length, self._level_start)
            places = start + np.flatnonzero(self.counts[start:end])
            if len(below := np.flatnonzero(self.value[places] <= self.value[fall])):
                return int(places[below[-1]]), count + len(places) - int(below[-1]) - 1
            end, length, count = start, 4 * length, count + len(places)
        return None, count

    def _is_estimate(self, base: int, fall: int, undercut: int) -> bool:
        """Whether the readings between these two ran ahead of the meter, or only flickered."""
        at, value, top = self.at, self.value, self._previous[fall]
        high, low = value[top], value[fall]
        if undercut <= _MOST_ESTIMATES:
            if low > high / 2:
                return True
            # A young meter, which has counted at its usual rate since the last true reading.
            rate, rates = (low - value[base]) / (at[fall] - at[base]), self._rates(base, fall)
            return bool(len(rates) > 1 and 0.5 <= rate / np.median(rates) <= 2 and low > high / 10)
        if high - low > SLIGHT * high:
            return False
        ahead = np.unique(value[base + 1 : fall][self.counts[base + 1 : fall]])
        if len(ahead) <= _MOST_ESTIMATES:
            return True
        after = min(fall + AROUND, len(at) - 1)
        later = (value[after] - low) / (at[after] - at[fall]) if after > fall else np.inf
        return bool(0 <= _RAN_AHEAD * later < (high - value[base]) / (at[top] - at[base]))

    def _is_stuck(self, base: int, top: int, fall: int, back: int) -> bool:
        """Whether the high readings before a fall stand still, while the low ones after it rise."""
        high, low = self.value[base + 1 : top + 1], self.value[fall:back]
        return bool(
            high.min() == high.max() > 2 * low[-1] and low[-1] > low[0] > 0 and (np.diff(low) >= 0).all()
        )

    def _jumped_from(self, base: int, fall: int) -> bool:
        """Whether the readings between these two are a false high: a leap, and no meter that counts."""
        value, top = self.value, self._previous[fall]
        first = base + 1 + int(self.counts[base + 1 : fall].argmax())
        is_jump = value[first] - value[base] >= (value[top] - value[fall]) / 2
        return bool(
            is_jump and value[base] > value[fall] / 2 and not self._is_another(base, first, top, fall)
        )

    def _return_after(self, top: int, fall: int, stop: int) -> int | None:
        """Where the readings jump back after a dropout."""
        value = self.value
        high, low = value[top], value[fall]
        back = self._first(fall, stop, high if low >= high / 2 else (high + low) / 2)
        if back is None or value[back] < 0.9 * high or value[back] - value[back - 1] < (high - low) / 2:
            return None
        return None if self._is_another(top, fall, back - 1, back) else back

    def _first(self, start: int, stop: int, least: float) -> int | None:
        length = 16
        while start < stop and self._highest_from[start] >= least:
            if (found := self.value[start : min(start + length, stop)] >= least).any():
                return start + int(found.argmax())
            start, length = start + length, 4 * length
        return None

    def _is_another(self, before: int, first: int, last: int, after: int) -> bool:
        """Whether the readings from `first` to `last` count as a meter does, and not as this one did."""
        at, value = self.at, self.value
        rates = self._rates(before, None)
        if last - first < 2 or not len(rates):
            return False
        usual, counted = np.median(rates), value[last] - value[first]
        # Later ones may be of yet another meter.
        end = min(last, first + AROUND)
        rises = np.diff(value[first : end + 1])
        if (
            max(rises.sum() / (at[end] - at[first]), counted / (at[last] - at[first])) < usual / 4
            or (rises < 0).mean() > 0.2
        ):
            return False
        unseen = at[first] - at[before] + at[after] - at[last]
        return not counted <= value[after] - value[before] <= counted + 4 * usual * unseen

    def _rollover(self, top: int, after: int) -> float | None:
        high, low = self.value[top], self.value[after]
        if high < 100 or not 0 <= low < high / 2:
            return None
        most = self._most_between(top, after)
        for full in (10.0 ** (math.floor(math.log10(high)) + 1), 2.0**16, 2.0**32, 2.0**32 / 1000):
            counted = float(full - high + low)
            is_near = high >= 0.8 * full and counted <= (full / 100 if most is None else 2 * most)
            # Where readings are rare, one step is a good part of the dial.
            is_usual = most is not None and high > full / 2 and 4 * low < most and 0.4 < counted / most < 0.6
            if high < full and (is_near or is_usual):
                return counted
        return None

    def _most_between(self, first: int, last: int) -> float | None:
        """What the register may well have counted in that time."""
        rates = self._rates(first, last)
        return (
            2 * np.quantile(rates, 0.75, method="lower") * (self.at[last] - self.at[first])
            if len(rates)
            else None
        )

    def _rates(self, before: int, after: int | None) -> np.ndarray:
        """Those of the rising steps up to one reading, and from another."""
        places = [before]
        while len(places) <= AROUND and places[-1] > self._level_start:
            places.append(self._previous[places[-1]])
        sides = (
            [places[::-1]]
            if after is None
            else [places[::-1], range(after, min(after + AROUND + 1, len(self.at)))]
        )
        rates = np.concatenate([np.diff(self.value[side]) / np.diff(self.at[side]) for side in sides])
        return rates[rates > 0]

    def _daily_restarts(self) -> list[int]:
        """The falls of a counter that starts again at the same time each day; none for any other."""
        at, value = self.at, self.value
        highs = value[self._falls - 1]
        is_deep = value[self._falls] < 2 / 3 * highs
        falls = self._falls[is_deep & (highs > _FLICKER * np.quantile(value, 0.9))]
        if not len(falls) or np.median(np.diff(at)) > DAY_MS / 2:
            return []
        usual = int(np.bincount(at[falls] % DAY_MS // HOUR_MS).argmax()) * HOUR_MS
        # The clocks change by an hour, and readings may be missing around the restart.
        early, late = at[falls - 1] - usual - HOUR_MS, at[falls] - usual + HOUR_MS
        falls = falls[late // DAY_MS > early // DAY_MS] if len(falls) > 1 else falls
        if len(np.unique(at[falls] // DAY_MS)) < _SHARE_OF_DAYS * len(np.unique(at // DAY_MS)):
            return []
        from_zero = value[0] < value[falls[0] - 1] / 50
        if len(falls) == 1:
            return falls.tolist() if from_zero and at[falls[0] - 1] < at[0] + DAY_MS <= at[falls[0]] else []
        stops = [*falls[1:], len(at)]
        votes = [
            vote for pair in zip(falls, stops, strict=True) if (vote := self._resumes(*pair)) is not None
        ]
        is_daily = np.mean(votes) < 0.5 if votes else from_zero
        return falls.tolist() if is_daily else []

    def _resumes(self, fall: int, stop: int) -> bool | None:
        """Whether the count goes on where it was, as an inverter's does that reports zero all night."""
        high, following = self.value[fall - 1], self.value[fall:stop]
        back, peak = int((following >= high / 2).argmax()), following.max()
        if (
            not back
            or following[back] - following[back - 1] < high / 2
            or following[back] < (1 - SLIGHT) * high
        ):
            return False
        if peak == high:
            return None
        return bool(following[back] - high < peak - following[back] or peak - high < SLIGHT * high)


def _leaps(at: np.ndarray, value: np.ndarray, amount: np.ndarray, kwh_per_unit: float) -> np.ndarray:
    """The steps that are no use of energy, but a meter that has counted more."""
    rise, before, hours = np.diff(value), value[:-1], np.diff(at) / HOUR_MS
    kwh = rise * kwh_per_unit
    is_slight = rise <= SLIGHT * np.abs(before)
    is_burst = (before > 0) & (
        kwh <= np.maximum(np.minimum(_BURST_KWH, _BURST_KW * hours), _STEADY_KW * hours)
    )
    is_burst |= (kwh <= _LARGE_BURST_KWH) & (rise <= _LARGE_BURST_SHARE * before)
    is_burst |= (is_slight | (kwh <= _CAR_KWH)) & (kwh <= _LARGE_BURST_KW * hours)
    doubtful = np.flatnonzero((amount == rise) & ~is_burst)
    if not len(doubtful):
        return doubtful
    # A logger that was stuck catches up with all that was used since its value last moved.
    has_moved = np.concatenate([[True], rise != 0]) | (value == 0)
    moved = np.maximum.accumulate(np.where(has_moved, np.arange(len(at)), 0))
    ratio = np.where(is_slight & (hours < 12), STARK, _LEAP_RATIO)
    rates = np.where(amount > 0, amount / (at[1:] - at[moved[:-1]]), np.nan)
    beside = np.fmax(np.concatenate([[np.nan], rates[:-1]]), np.concatenate([rates[1:], [np.nan]]))
    leaps = []
    for step in doubtful[~(rates[doubtful] <= ratio[doubtful] * beside[doubtful])]:
        sides = rates[max(step - AROUND, 0) : step], rates[step + 1 : step + AROUND + 1]
        usual = [np.median(side[side > 0]) for side in sides if (side > 0).any()]
        if usual:
            is_leap = rates[step] > ratio[step] * max(usual)
        else:
            is_leap = len(rates) > 1 and rise[step] > before[step] / 2
        if is_leap:
            leaps.append(step)
    found = np.array(leaps, int)
    # What happens again and again is how this load behaves.
    sizes = np.sort(rise[found])
    return found[sizes.searchsorted(1.5 * rise[found]) - sizes.searchsorted(rise[found] / 1.5) < _RECURRING]
