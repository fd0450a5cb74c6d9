"""The rows of a file's versions side by side, in the order of series and time."""

from functools import cached_property

import numpy as np
import polars as pl

ROW = np.dtype(
    [
        *((name, np.uint32) for name in ("file", "row", "kind")),
        ("amount", np.float32),
        *((name, np.uint64) for name in ("series", "numbers")),
        *((name, np.int64) for name in ("line", "start", "end", "since")),
    ]
)
"""Lines of one `kind` tell of the same thing: quantity, flow, tariff, and charge or credit."""
_OLDER, _LAST, _NEW = range(3)


class Groups:
    """Runs of sorted rows that agree in some columns. Each method gives a value for every row."""

    def __init__(self, column: np.ndarray, within: "Groups | None" = None) -> None:
        self.begins = np.concatenate([[True], column[1:] != column[:-1]])
        if within:
            self.begins |= within.begins
        self.of = np.cumsum(self.begins, dtype=np.int32) - 1
        self.first = np.flatnonzero(self.begins)

    def count(self, mask: np.ndarray) -> np.ndarray:
        return np.add.reduceat(mask, self.first, dtype=np.int32)[self.of]

    def any(self, mask: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(mask, self.first)[self.of]

    def most(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(np.where(mask, values, -(2**61)), self.first)[self.of]

    def distinct(self, values: np.ndarray, mask: np.ndarray) -> np.ndarray:
        groups = self.of[mask]
        _, firsts = np.unique(mixed(groups, values[mask]), return_index=True)
        return np.bincount(groups[firsts], minlength=len(self.first))[self.of]

    def shares(
        self, values: np.ndarray, asking: np.ndarray, offered: np.ndarray, having: np.ndarray
    ) -> np.ndarray:
        """Those `asking` whose value is `offered` by one of their group."""
        found = np.zeros_like(asking)
        if asking.any():
            having = having & self.any(asking)
            found[asking] = np.isin(
                mixed(self.of[asking], values[asking]), mixed(self.of[having], offered[having])
            )
        return found


class Merged:
    """The older versions, the last and the new one. Every array has a value for each row."""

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
        self.line, self._since, self.kind, self.amount = (
            np.concatenate([part[name] for part in parts])[self._order]
            for name in ("line", "since", "kind", "amount")
        )
        age = np.repeat(np.arange(3, dtype=np.int8), [len(part) for part in parts])[self._order]
        self.is_last, self.is_new, self.is_old = age == _LAST, age == _NEW, age != _NEW

        self.series = Groups(self.key)
        self.instants = Groups(self.start, self.series)
        self.periods = Groups(self.end, self.instants)
        self.equals = Groups(self.numbers, self.periods)
        self.is_met = self.periods.any(self.is_new) & self.periods.any(self.is_old)
        """Both the new version and an earlier one have its period."""
        self.is_missing = self.is_old & ~self.is_met
        self.is_absent = self.is_last & ~self.is_met
        self.is_added = self.is_new & ~self.is_met
        self.is_unchanged = self.is_new & self.equals.any(self.is_last)
        self.shared = self.series.count(self.is_new & self.is_met)

        # The new rows of its series that start by a row's start, and after it.
        reached = np.cumsum(self.is_new, dtype=np.int32)
        self._reached = np.maximum.reduceat(reached, self.instants.first)[self.instants.of]
        self.gaps = Groups(self._reached, self.series)
        self.count_before = self._reached - (reached - self.is_new)[self.series.first][self.series.of]
        self.count_after = self.series.count(self.is_new) - self.count_before
        self.has_before, self.has_after = self.count_before > 0, self.count_after > 0
        self._places = np.flatnonzero(self.is_new)

    def as_given(self, values: np.ndarray) -> np.ndarray:
        given = np.empty_like(values)
        given[self._order] = values
        return given

    def since(self, gone: np.ndarray) -> np.ndarray:
        """A row that takes the place of an equal one is as old."""
        return -self.equals.most(-self._since, gone | self.is_new)

    def new_row(self, offset: int) -> np.ndarray:
        """The place of the new row before each, for 0; of the one after it, for 1."""
        return self._places.take(self._reached - 1 + offset, mode="clip")

    def lines_of(self, mask: np.ndarray) -> int:
        return len(np.unique(self.line[mask]))

    @cached_property
    def is_in_place(self) -> np.ndarray:
        """New rows that are unchanged, on the line where they were."""
        same = self.is_new[1:] & self.is_last[:-1] & (self.line[1:] == self.line[:-1])
        return np.concatenate([[False], same]) & ~self.equals.begins


def mixed(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """A hash of several columns of whole numbers."""
    both = first.astype(np.uint64)
    for other in others:
        both = both * np.uint64(0x9E3779B97F4A7C15) + other.astype(np.uint64)
    return both
