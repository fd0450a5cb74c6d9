"""The local days of a year and of the one before it."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

HOUR_MS = 3_600_000
MONTHS = 12


class Calendar:
    def __init__(self, year: int, zone: ZoneInfo) -> None:
        self.year, self.zone = year, zone
        first, count = date(year - 1, 1, 1), (date(year + 1, 1, 1) - date(year - 1, 1, 1)).days
        *self.days, _ = days = [first + timedelta(n) for n in range(count + 1)]
        self._edges_ms = np.array(
            [int(datetime(d.year, d.month, d.day, tzinfo=zone).timestamp()) * 1000 for d in days]
        )
        # Samoa left out a day.
        self.day_ms = np.maximum(np.diff(self._edges_ms), 1)
        new_year = self.days.index(date(year, 1, 1))
        self.before, self.now = slice(0, new_year), slice(new_year, count)
        self.weekdays = np.array([day.weekday() for day in self.days])
        self.months = np.array([day.month - 1 for day in self.days])

    def start_ms(self, day: int) -> int:
        """Also of the day after the last."""
        return int(self._edges_ms[day])

    def by_month(self, daily: np.ndarray) -> np.ndarray:
        """Sums over the last axis, which has this year's days."""
        return np.add.reduceat(daily, np.flatnonzero(np.diff(self.months[self.now], prepend=-1)), axis=-1)

    def share_of(self, coverage: np.ndarray, days: slice) -> float:
        return float(np.average(coverage[days], weights=self.day_ms[days]))

    @property
    def utc_months(self) -> tuple[str, str]:
        first, last = (
            datetime.fromtimestamp(ms / 1000, UTC) for ms in (self._edges_ms[0], self._edges_ms[-1] - 1)
        )
        return f"{first:%Y-%m}", f"{last:%Y-%m}"

    def hours(self) -> pa.Table:
        """The `day` of each hour in UTC. One that midnight cuts, as in India, has a `share` in each."""
        whole = np.arange(-(-self._edges_ms[0] // HOUR_MS) * HOUR_MS, self._edges_ms[-1], HOUR_MS)
        edges = np.union1d(whole, self._edges_ms)
        starts = pa.array(edges[:-1] // HOUR_MS * HOUR_MS * 1000, pa.timestamp("us", "UTC"))
        days = self._edges_ms.searchsorted(edges[:-1], "right") - 1
        return pa.table({"period_start": starts, "day": days, "share": np.diff(edges) / HOUR_MS})
