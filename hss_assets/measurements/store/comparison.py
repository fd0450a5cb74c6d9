"""A new version of a file beside its earlier ones, series by series: which of their rows it replaces.

An edit corrects, a rolling window adds, and an export of another period replaces nothing.
"""

from dataclasses import dataclass

import numpy as np

from hss_assets.measurements.model.fields import SHORTEST_BILL_MS
from hss_assets.measurements.store.merged_versions import Groups, Merged
from hss_assets.measurements.store.moved_rows import ISOLATION_MS, moves

FEW = 5
"""As many lines as someone deletes by hand."""
_MOST_STRAYS = 2
_GUTTED = 4
"""A version that drops this many times the lines that it has is no edit."""


def would_cost_much(lost: int, left: int) -> bool:
    return lost > FEW or lost > max(left, 2)


@dataclass(frozen=True)
class Replacement:
    gone: np.ndarray
    """For the older rows and then the last version's, in the order given."""
    since: np.ndarray
    """For each new row, the delivery since which it has had these numbers."""
    corrects: np.ndarray
    """For each new row, whether it gives other numbers for a known period."""
    is_doubtful: bool
    """It would cost much, and looks like an accident."""
    adds: bool
    left_behind: int
    """The rows of the last version that stay, though this one has nothing for their time."""


def compare(
    older: np.ndarray, last: np.ndarray, new: np.ndarray, *, is_window: bool, is_sound: bool
) -> Replacement:
    """`is_window`: the file has left rows behind before. `is_sound`: it has no more bad lines than it had."""
    rows = Merged(older, last, new)
    covered = _covered(rows)
    moved, arrived = moves(rows, rows.is_absent & ~covered)
    adds = bool((rows.is_added & ~arrived).any())
    skipped = _skipped(rows, adds=adds, is_sound=is_sound)
    gone = _restated(rows, adds=adds) | covered | moved | skipped
    absent = rows.is_absent & ~gone

    lost, is_idle = _lost_end(rows, absent), bool(rows.is_unchanged[rows.is_new].all())
    is_doubtful = bool(lost) and is_idle and would_cost_much(lost, rows.lines_of(rows.is_new))
    if skipped.sum() > FEW:
        is_doubtful |= rows.lines_of(skipped) > max(FEW, _GUTTED * rows.lines_of(rows.is_new))
    if is_sound and lost and is_idle:
        gone |= absent & ~(is_window & ~rows.has_before & rows.has_after)
    elif is_sound and lost <= FEW:
        gone |= _deleted_at_ends(rows, absent, arrived, adds=adds, is_window=is_window)

    count = len(older) + len(last)
    return Replacement(
        rows.as_given(gone)[:count],
        rows.as_given(rows.since(gone))[count:],
        rows.as_given(rows.is_met & ~rows.equals.any(rows.is_old))[count:],
        is_doubtful,
        adds,
        int((absent & ~gone).sum()),
    )


def _restated(rows: Merged, *, adds: bool) -> np.ndarray:
    """Old lines for a period that the new version has too. It may bring only their credit note, or another
    tariff or direction, and then they stay.
    """
    periods, series, amount = rows.periods, rows.series, rows.amount
    met = rows.is_old & rows.is_met
    asking = met & periods.any(rows.kind != rows.kind[periods.first][periods.of])
    if not asking.any():
        return met
    size, opposite = amount.view(np.uint32), (-amount).view(np.uint32)
    is_credit = _is_credit(rows)
    is_repeated = periods.shares(size, asking, size, rows.is_new)
    # A charge above its credit note is the old one again. Below it, it may be billed anew.
    above = rows.is_new & (rows.line < periods.most(rows.line, rows.is_new & is_credit))
    credited = periods.shares(size, asking, opposite, rows.is_new & is_credit)
    credited &= ~periods.shares(size, credited, size, above)
    credited &= ~periods.shares(size, credited & rows.is_last, opposite, rows.is_last & is_credit)
    other = asking & ~periods.shares(rows.kind, asking, rows.kind, rows.is_new) & ~credited

    # Its figures under another unit, carrier or tariff are a correction of that.
    telling = other & (amount != 0)
    is_relabelled = 2 * series.count(telling & is_repeated) >= np.maximum(series.count(telling), 1)
    is_blanked = ~periods.any(rows.is_new & ~np.isnan(amount)) & series.any(rows.is_unchanged) & (not adds)
    is_first = rows.count_before == rows.instants.count(rows.is_new)
    is_deleted = periods.any(rows.is_unchanged & ~is_credit) & ~(is_first & adds)
    is_edited = rows.is_last & (series.count(other & rows.is_last) <= FEW) & (is_blanked | is_deleted)
    return met & ~credited & (~other | is_relabelled | is_edited)


def _is_credit(rows: Merged) -> np.ndarray:
    return (rows.amount < 0) & (rows.end - rows.start >= SHORTEST_BILL_MS)


def _covered(rows: Merged) -> np.ndarray:
    """Rows whose time new ones take, unless those are a closing total or a credit note."""
    covered = np.zeros_like(rows.is_missing)
    if not (rows.is_missing.any() and rows.is_added.any()):
        return covered
    length, middle = rows.end - rows.start, (rows.start + rows.end) // 2
    is_charge = ~rows.periods.any(rows.is_new & _is_credit(rows))
    before, after = rows.new_row(0), rows.new_row(1)
    # A closing total has rows of its own version within it, and so is in no run.
    new_rows = np.flatnonzero(rows.is_new)
    start, end, series = (column[new_rows] for column in (rows.start, rows.end, rows.series.of))
    step = np.where(series[1:] == series[:-1], start[1:] - end[:-1], 1)
    is_clear = np.concatenate([step >= 0, [True]]) & np.concatenate([[True], step >= 0]) & is_charge[new_rows]
    goes_on = (step == 0) & is_clear[1:] & is_clear[:-1]
    runs = Groups(np.concatenate([[0], np.cumsum(~goes_on)]))
    run_end = np.zeros_like(rows.end)
    run_end[new_rows] = runs.most(end, is_clear)
    covered |= (
        rows.has_before & (rows.end <= run_end[before]) & (length > 0) & (rows.kind == rows.kind[before])
    )
    for exists, new in ((rows.has_before, before), (rows.has_after, after)):
        is_peer = (length < 1.5 * length[new]) & (length[new] < 1.5 * length) & is_charge[new]
        covered |= exists & is_peer & (rows.start[new] < middle) & (middle < rows.end[new])
    return covered & rows.is_missing


def _skipped(rows: Merged, *, adds: bool, is_sound: bool) -> np.ndarray:
    """Rows that are missing between new ones. A stray date, alone on its side, marks no such stretch."""
    between = rows.is_missing & rows.has_before & rows.has_after
    if not between.any():
        return between
    before, after, size = rows.new_row(0), rows.new_row(1), rows.gaps.count(rows.is_missing)
    in_last = rows.instants.any(rows.is_last)
    is_framed = rows.is_last & in_last[before] & in_last[after]
    is_stray = (rows.shared == 0) | ((rows.shared == 1) & (rows.count_before + rows.count_after > 2))
    between &= ~is_stray & (rows.end <= rows.start[after]) & ((size <= FEW) | is_framed)
    # Only the corrected lines were sent again, or only some days of each week.
    lacks_ends = rows.series.any(rows.is_absent & ~(rows.has_before & rows.has_after))
    is_sparse, is_changed = rows.series.count(between) > rows.shared, ~rows.series.any(rows.is_unchanged)
    between &= ~(is_changed & (lacks_ends | is_sparse)) & ~(lacks_ends & is_sparse)
    if adds or not is_sound:
        # A line that is still there, and whose value is unreadable or missing now, was not deleted.
        lines = np.unique(rows.line[rows.is_new])
        voids = rows.line - lines.searchsorted(rows.line)
        between &= voids[before] == voids[after]
    least = np.minimum(rows.count_before, rows.count_after)
    if not adds:
        return between & (least >= np.minimum(size, _MOST_STRAYS + 1))
    has_moved_on = rows.series.any(rows.is_absent & ~rows.has_before)
    return between & ((least >= size) | (is_framed & ~has_moved_on & (rows.count_before > _MOST_STRAYS)))


def _lost_end(rows: Merged, absent: np.ndarray) -> int:
    """If the new version is only a beginning of the last, by its lines or in time, how many it lacks."""
    kept = rows.is_last & rows.is_met
    if not (absent.any() and kept.any()):
        return 0
    if rows.line[absent].min() > rows.line[kept].max():
        return rows.lines_of(absent)
    if (rows.has_before & ~rows.has_after)[absent].all():
        # One bad day, deleted for each meter, is one edit.
        return 1 if rows.series.distinct(rows.line, absent).max() == 1 else rows.lines_of(absent)
    return 0


def _deleted_at_ends(
    rows: Merged, absent: np.ndarray, arrived: np.ndarray, *, adds: bool, is_window: bool
) -> np.ndarray:
    """A few first or last lines that someone deleted. A window loses its first ones as it moves on."""
    if not absent.any():
        return absent
    series, added = rows.series, rows.is_added & ~arrived
    lines = series.distinct(rows.line, absent)
    is_few = absent & (lines <= FEW) & (series.count(absent) <= rows.shared)
    is_few &= (lines == 1) | series.any(rows.is_unchanged)
    head, tail = absent & ~rows.has_before & rows.has_after, absent & rows.has_before & ~rows.has_after
    if adds:
        if (added & series.begins & series.any(rows.is_old)).any():
            return np.zeros_like(absent)
        # A copy of the next export may have stalled within this series.
        ends_file = series.any(rows.is_new & (rows.line == rows.line[rows.is_new].max()))
        is_stray = (
            head
            & (lines == 1)
            & (rows.shared >= FEW)
            & (rows.start[rows.new_row(1)] - rows.end > ISOLATION_MS)
        )
        return (is_stray & (not is_window)) | (
            tail & is_few & ~series.any(head) & ~(ends_file & ~series.any(added))
        )
    gone = is_few & rows.has_before & (rows.has_after | ~series.any(head))
    gone |= absent & (lines == 1) & ~rows.has_before & ~rows.has_after & bool(rows.is_in_place.any())
    if not is_window and rows.lines_of(head) <= FEW:
        is_trimmed = (lines == 2) & (series.count(rows.is_unchanged) >= 2)
        gone |= is_few & series.any(head) & (~series.any(tail) | is_trimmed)
    return gone
