"""The monthly charts, as the numbers that the page draws."""

import math
from collections import defaultdict
from dataclasses import dataclass

from hss_assets.energy.report.annual import Annual

MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")

_WHOLE_MONTH = 0.97


@dataclass(frozen=True)
class Bar:
    kwh: float
    is_whole: bool


@dataclass(frozen=True)
class Chart:
    """Each list has the twelve months, with None for one that has no readings."""

    now: list[Bar | None]
    before: list[Bar | None]

    @property
    def ticks(self) -> list[float]:
        """Round figures from 0 to the highest bar, or just beyond."""
        most = max((bar.kwh for bar in (*self.now, *self.before) if bar), default=0)
        most = most if most > 0 else 1
        power = 10 ** math.floor(math.log10(most / 4))
        step = next(size * power for size in (1, 2, 5, 10) if size * power * 5 >= most)
        return [step * n for n in range(math.ceil(most / step) + 1)]


def by_carrier(annual: Annual) -> dict[str, Chart]:
    own = {line.carrier for line in annual.total.carriers} if annual.total else set()
    return {
        str(name): chart
        for name, chart in sorted(_charts(annual, "carrier", "building").items())
        if name in own
    }


def by_building(annual: Annual) -> dict[str | None, Chart]:
    return _charts(annual, "building", "carrier")


def _charts(annual: Annual, key: str, part: str) -> dict[str | None, Chart]:
    """A month is whole if it is so for every part that its year or the report's has."""
    parts = defaultdict(set)
    for line in (line for building in annual.buildings for line in building.carriers):
        for year in (annual.year - 1, annual.year):
            parts[getattr(line, key), year].add(getattr(line, part))
    months = defaultdict(list)
    for row in annual.months:
        parts[row[key], row["year"]].add(row[part])
        months[row[key], row["year"], row["month"]].append(row)

    def bars(name: str | None, year: int) -> list[Bar | None]:
        return [
            Bar(
                sum(row["energy_kwh"] for row in rows),
                sum(row["coverage"] >= _WHOLE_MONTH and bool(row["is_whole"]) for row in rows)
                == len(parts[name, year]),
            )
            if (rows := months[name, year, month])
            else None
            for month in range(1, len(MONTHS) + 1)
        ]

    return {
        name: Chart(bars(name, annual.year), bars(name, annual.year - 1)) for name in {n for n, _ in parts}
    }
