"""A new version of a file beside its earlier ones, series by series: which of their rows it replaces.

An edit corrects, a rolling window adds, and an export of another period replaces nothing.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from hss_assets.measurements.model import DAY_MS

FEW = 5
"""As many lines as someone deletes by hand."""
_MOST_STRAYS = 2
_LEAST_MISDATING_MS = 20 * DAY_MS
_ISOLATION_MS = 180 * DAY_MS
_VARIED = 3

ROW = np.dtype(
    [
        *((name, np.uint32) for name in ("file", "row")),
        *((name, np.uint64) for name in ("series", "numbers")),
        *((name, np.int64) for name in ("line", "start", "end", "since")),
    ]
)
_OLDER, _LAST, _NEW = range(3)


def would_cost_much(lost: int, left: int) -> bool:
    return lost > FEW or lost > max(left, 2)


@dataclass(frozen=True)
class Replacement:
    gone: np.ndarray
    """For the older rows and then the last version's, in the order given."""
    since: np.ndarray
    """For each new row, the delivery since which it has had these numbers."""
    cut_lines: int
    """If the new version is only a beginning of the last, how many lines it lacks."""
    adds: bool


def compare(
    older: np.ndarray, last: np.ndarray, new: np.ndarray, *, is_window: bool, is_sound: bool
) -> Replacement:
    """`is_window`: the file has left rows behind before. `is_sound`: it has no more bad lines than it had."""
    both = _Merged(older, last, new)
    gone = both.is_restated | both.is_skipped() | both.is_covered()
    moved, arrived = both.moves(both.is_absent & ~gone)
    gone |= moved
    adds = bool((both.is_added & ~arrived).any())
    cut_lines = both.cut_lines()
    if cut_lines and is_sound:
        gone |= both.is_absent & ~(is_window & ~both.has_before & both.has_after)
    elif is_sound:
        gone |= both.deleted_at_ends(both.is_absent & ~gone, adds=adds, is_window=is_window)
    count = len(older) + len(last)
    return Replacement(both.as_given(gone)[:count], both.as_given(both.since())[count:], cut_lines, adds)


class _Groups:
    """Runs of sorted rows that agree in some columns."""

    def __init__(self, column: np.ndarray, within: "_Groups | None" = None) -> None:
        self.begins = np.concatenate([[True], column[1:] != column[:-1]])
        if within:
            self.begins |= within.begins
        self.of = np.cumsum(self.begins, dtype=np.int32) - 1
        self.first = np.flatnonzero(self.begins)

    def count(self, mask: np.ndarray) -> np.ndarray:
        """For each row, how many of its group are in the mask."""
        return np.add.reduceat(mask, self.first, dtype=np.int32)[self.of]

    def any(self, mask: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(mask, self.first)[self.of]

    def distinct(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """For each row, how many different values those of its group have that are in the mask."""
        groups = self.of[mask]
        _, firsts = np.unique(_mixed(groups, values[mask]), return_index=True)
        return np.bincount(groups[firsts], minlength=len(self.first))[self.of]


class _Merged:
    """The rows of all versions in the order of series and time. Every array has a value for each."""

    def __init__(self, *parts: np.ndarray) -> None:
        columns = {
            name: np.concatenate([part[name] for part in parts])
            for name in ("series", "start", "end", "numbers")
        }
        self._order = (
            pl.DataFrame(columns)
            .select(pl.arg_sort_by(list(columns), maintain_order=True))
            .to_series()
            .to_numpy()
        )
        self.key, self.start, self.end, self.numbers = (
            columns.pop(name)[self._order] for name in list(columns)
        )
        self.line, self._since = (
            np.concatenate([part[name] for part in parts])[self._order] for name in ("line", "since")
        )
        age = np.repeat(np.arange(3, dtype=np.int8), [len(part) for part in parts])[self._order]
        self.is_last, self.is_new, self.is_old = age == _LAST, age == _NEW, age != _NEW

        self.series = _Groups(self.key)
        self.instants = _Groups(self.start, self.series)
        periods = _Groups(self.end, self.instants)
        self.equals = _Groups(self.numbers, periods)
        self.is_restated = self.is_old & periods.any(self.is_new)
        self.is_absent = self.is_last & ~self.is_restated
        self.is_added = self.is_new & ~periods.any(self.is_old)
        self.shared = self.series.count(self.is_new & self.instants.any(self.is_old))

        # The new rows of its series that start by a row's start, and after it.
        reached = np.maximum.reduceat(np.cumsum(self.is_new, dtype=np.int32), self.instants.first)[
            self.instants.of
        ]
        self.gaps = _Groups(reached, self.series)
        earlier = np.cumsum(self.is_new, dtype=np.int32) - self.is_new
        self.count_before = reached - earlier[self.series.first][self.series.of]
        self.count_after = self.series.count(self.is_new) - self.count_before
        self.has_before, self.has_after = self.count_before > 0, self.count_after > 0
        self._reached, self._places = reached, np.flatnonzero(self.is_new)

    def as_given(self, values: np.ndarray) -> np.ndarray:
        given = np.empty_like(values)
        given[self._order] = values
        return given

    def since(self) -> np.ndarray:
        return np.minimum.reduceat(self._since, self.equals.first)[self.equals.of]

    def new_row(self, offset: int) -> np.ndarray:
        """The place of the new row before each, for 0; of the one after it, for 1."""
        return self._places.take(self._reached - 1 + offset, mode="clip")

    def is_skipped(self) -> np.ndarray:
        """Rows that are missing between new ones. A stray date, alone on its side, marks no such stretch."""
        missing = self.is_old & ~self.is_restated
        if not missing.any():
            return missing
        before, after, size = self.new_row(0), self.new_row(1), self.gaps.count(missing)
        needed = size if self.is_added.any() else np.minimum(size, _MOST_STRAYS + 1)
        in_last = self.instants.any(self.is_last)
        return (
            missing
            & (self.shared > 0)
            & (np.minimum(self.count_before, self.count_after) >= np.maximum(needed, 1))
            & (self.end <= self.start[after])
            & ((size <= FEW) | (self.is_last & in_last[before] & in_last[after]))
        )

    def is_covered(self) -> np.ndarray:
        """Rows within a new one that is as long as its neighbour, which a closing total is not."""
        length, before = self.end - self.start, self.new_row(0)
        inside = self.is_old & ~self.is_restated & self.has_before & (self.end <= self.end[before])
        if not inside.any():
            return inside
        beside = np.maximum(
            length[self.new_row(-1)] * (self.count_before > 1), length[self.new_row(1)] * self.has_after
        )
        return inside & (length[before] <= 1.5 * beside)

    def moves(self, absent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows whose date or meter was corrected, and the new rows that they became."""
        moved, arrived = np.zeros_like(absent), np.zeros_like(absent)
        if not (absent.any() and self.is_added.any()):
            return moved, arrived

        def enter(old: np.ndarray, new: np.ndarray, holds: np.ndarray) -> None:
            moved[old[holds]], arrived[new[holds]] = True, True

        old, new = self._pairs(absent, self.line, self.numbers, self.key)
        is_misdated = (np.abs(self.start[new] - self.start[old]) >= _LEAST_MISDATING_MS) & (
            self.start[new] != self.end[old]
        )
        enter(old, new, (self.start[new] == self.start[old]) | (is_misdated & (self._in_place >= len(old))))

        old, new = self._pairs(
            absent & ~self.has_before & ~self.has_after, self.line, self.numbers, self.start
        )
        if len(old):
            paired = np.zeros_like(absent)
            paired[old] = True
            is_whole = self.series.count(paired) == self.series.count(absent)
            is_varied = self.series.distinct(self.numbers, absent) >= _VARIED
            is_slip = (self.series.distinct(self.line, absent) == 1) & (self._in_place > 0)
            enter(old, new, (is_whole & (is_varied | is_slip))[old])

        for column in (self.numbers, self.line):
            old, new = self._pairs(absent & self._is_isolated & (self.shared > 0), column, self.key)
            enter(old, new, np.ones(len(old), bool))
        return moved, arrived

    def cut_lines(self) -> int:
        is_unchanged = self.equals.any(self.is_last)[self.is_new].all()
        if not (is_unchanged and self.is_absent.any()):
            return 0
        lost = self.line[self.is_absent]
        return len(np.unique(lost)) if lost.min() > self.line[self.is_last & self.is_restated].max() else 0

    def deleted_at_ends(self, absent: np.ndarray, *, adds: bool, is_window: bool) -> np.ndarray:
        """A few first or last lines that someone deleted. A window loses its first ones as it moves on."""
        if not absent.any():
            return absent
        lines = self.series.distinct(self.line, absent)
        is_few = (lines <= FEW) & (self.series.count(absent) <= self.shared)
        head, tail = absent & ~self.has_before & self.has_after, absent & self.has_before & ~self.has_after
        opens_earlier = self.series.any(self.is_added & self.series.begins)
        gone = tail & is_few & ~self.series.any(head) & ~opens_earlier
        if not adds:
            gone |= absent & is_few & self.has_before & self.has_after
            gone |= absent & (lines == 1) & ~self.has_before & ~self.has_after & bool(self._in_place)
            if not is_window and len(np.unique(self.line[head])) <= FEW:
                gone |= head & is_few & ~self.series.any(tail)
        return gone

    @cached_property
    def _in_place(self) -> int:
        """How many rows are unchanged, on the line where they were."""
        same = (
            ~self.equals.begins[1:] & self.is_new[1:] & self.is_last[:-1] & (self.line[1:] == self.line[:-1])
        )
        return int(same.sum())

    @cached_property
    def _is_isolated(self) -> np.ndarray:
        """Far from all others of its series, which are close together, as a row with a wrong year is."""
        far = np.concatenate([[True], np.diff(self.start) > _ISOLATION_MS]) | self.series.begins
        is_dense = self.series.any(~far & self.instants.begins)
        return far & np.concatenate([far[1:], [True]]) & is_dense

    def _pairs(self, absent: np.ndarray, *columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places of absent rows, and of added ones that agree with them in these columns."""
        old, new = np.flatnonzero(absent), np.flatnonzero(self.is_added)
        if not len(old):
            return old, old
        wanted, offered = (_mixed(*(column[places] for column in columns)) for places in (old, new))
        order = offered.argsort()
        found = order.take(offered.searchsorted(wanted, sorter=order), mode="clip")
        agrees = offered[found] == wanted
        return old[agrees], new[found[agrees]]


def _mixed(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    mixed = first.astype(np.uint64)
    for other in others:
        mixed = mixed * np.uint64(0x9E3779B97F4A7C15) + other.astype(np.uint64)
    return mixed
