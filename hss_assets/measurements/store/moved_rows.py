"""Rows whose date or meter was corrected. The new version has their figures at another time or id."""

import numpy as np

from hss_assets.measurements.model.fields import DAY_MS, HOUR_MS
from hss_assets.measurements.store.merged_versions import Merged, mixed

_LEAST_MISDATING_MS = 20 * DAY_MS
_MOST_ZONE_SHIFT_MS = 14 * HOUR_MS
ISOLATION_MS = 180 * DAY_MS
_VARIED = 3
"""With this many different figures, two series do not agree by chance."""

Pairs = tuple[np.ndarray, np.ndarray]
"""The places of old rows, and of the new rows that they became."""


def moves(rows: Merged, absent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the absent rows that moved, and of the added ones that they became."""
    moved, arrived = np.zeros_like(absent), np.zeros_like(absent)
    if absent.any() and rows.is_added.any():
        for rule in (_redated, _rezoned, _renamed, _misdated_by_years):
            old, new = rule(rows, absent)
            moved[old], arrived[new] = True, True
    return moved, arrived


def _redated(rows: Merged, absent: np.ndarray) -> Pairs:
    """The same figure on the same line. The next export has that too, where the load is steady."""
    old, new = _pairs(absent, rows.is_added, rows.line, rows.numbers, rows.key)
    if not len(old):
        return old, new
    series, shift = rows.series, np.abs(rows.start[new] - rows.start[old])
    count, in_place = (series.count(mask)[old] for mask in (_mask(absent, old), rows.is_in_place))
    is_far = (shift >= _LEAST_MISDATING_MS) & (
        (in_place > 0) | _is_whole_and_varied(rows, absent, old) | (rows.is_in_place.sum() >= len(old))
    )
    holds = (shift == 0) | (((in_place >= count) | is_far) & ~_follows_on(rows, old, shift))
    return old[holds], new[holds]


def _follows_on(rows: Merged, old: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Whether rows moved by the length of the last version, which had no stray date to make it so long."""
    last = np.flatnonzero(rows.is_last)
    step = np.zeros_like(rows.start)
    step[last[1:]] = np.diff(rows.start[last]) * (np.diff(rows.series.of[last]) == 0)
    widest, end, start, latest = (
        rows.series.most(values, rows.is_last)[old] for values in (step, rows.end, -rows.start, rows.start)
    )
    span = np.maximum(end, latest + widest) + start
    is_even = (3 * widest <= shift) | (widest <= (rows.end - rows.start)[old])
    return (np.abs(shift - span) <= 0.12 * span) & is_even


def _rezoned(rows: Merged, absent: np.ndarray) -> Pairs:
    """Every line has its figure still, some hours earlier or later, which changes those of known hours."""
    changed = rows.series.any(rows.is_new & rows.is_met & ~rows.is_unchanged) | (rows.shared == 0)
    last = rows.is_last & changed & ~rows.series.any(rows.is_in_place)
    old, new = _pairs(last, rows.is_new, rows.line, rows.numbers, rows.key)
    if not len(old):
        return old, new
    shift = np.abs(rows.start[new] - rows.start[old])
    near = (shift <= _MOST_ZONE_SHIFT_MS) & ~_follows_on(rows, old, shift)
    old, new = old[near], new[near]
    holds = _is_whole_and_varied(rows, last, old)
    return old[holds], new[holds]


def _renamed(rows: Merged, absent: np.ndarray) -> Pairs:
    """A series is gone, and another has its figures for the same times."""
    gone = absent & ~rows.has_before & ~rows.has_after
    old, new = _pairs(gone, rows.is_added, rows.numbers, rows.start)
    if not len(old):
        return old, new
    lines = rows.series.distinct(rows.line, gone)[old]
    is_slip = (lines == 1) | ((lines < _VARIED) & (rows.line[old] == rows.line[new]))
    holds = (is_slip & rows.is_unchanged.any()) | _is_whole_and_varied(rows, gone, old)
    return old[holds], new[holds]


def _misdated_by_years(rows: Merged, absent: np.ndarray) -> Pairs:
    """A row far from all others of its series, and an added one on the same day of another year."""
    far = np.concatenate([[True], np.diff(rows.start) > ISOLATION_MS]) | rows.series.begins
    stray = absent & far & np.concatenate([far[1:], [True]]) & (rows.shared > 0)
    stray &= rows.series.any(~far & rows.instants.begins)
    if not stray.any():
        return np.empty(0, int), np.empty(0, int)
    months = rows.start.astype("datetime64[ms]").astype("datetime64[M]")
    in_month = rows.start - months.astype("datetime64[ms]").astype(np.int64)
    return _pairs(stray, rows.is_added, months.astype(np.int64) % 12, in_month, rows.key)


def _is_whole_and_varied(rows: Merged, among: np.ndarray, paired: np.ndarray) -> np.ndarray:
    is_whole = ~rows.series.any(among & ~_mask(among, paired))
    return (is_whole & (rows.series.distinct(rows.numbers, among & is_whole) >= _VARIED))[paired]


def _mask(like: np.ndarray, places: np.ndarray) -> np.ndarray:
    mask = np.zeros_like(like)
    mask[places] = True
    return mask


def _pairs(olds: np.ndarray, news: np.ndarray, *columns: np.ndarray) -> Pairs:
    """Those of each mask that agree in these columns."""
    old, new = np.flatnonzero(olds), np.flatnonzero(news)
    if not len(old):
        return old, old
    wanted, offered = (mixed(*(column[places] for column in columns)) for places in (old, new))
    order = offered.argsort()
    found = order.take(offered.searchsorted(wanted, sorter=order), mode="clip")
    agrees = offered[found] == wanted
    return old[agrees], new[found[agrees]]
