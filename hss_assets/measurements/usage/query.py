"""A question about usage, as the command and the route take it: what to group by, and over which time."""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from hss_assets.errors import InputError
from hss_assets.measurements.model.carriers import carrier_named
from hss_assets.measurements.model.fields import DIRECTIONS, HOUR_MS
from hss_assets.measurements.settings import checked_zone
from hss_assets.measurements.usage.series import Series, location_down_to, location_levels

PERIODS = ("hour", "day", "month", "year")
FIELDS = {
    "provider": "provider_id",
    "meter": "meter_id",
    "event": "event_id",
    "purpose": "purpose",
    "location": "location",
    "carrier": "carrier",
    "direction": "direction",
}
QUARTER_MS = 900_000


@dataclass(frozen=True)
class UsageQuery:
    dimensions: tuple[str, ...]
    """Keys of `FIELDS`, and levels such as `location:country`."""
    period: str | None
    zone: ZoneInfo
    start_ms: int | None
    end_ms: int | None
    filters: Mapping[str, Sequence[str]]
    measure: str | None
    implies_provider: bool
    """It is grouped by meter alone, and two providers may give their meters the same id."""

    @property
    def columns(self) -> list[str]:
        return [FIELDS.get(name) or name.replace(":", "_") for name in self.dimensions]

    def choose(self, series: Sequence[Series]) -> list[Series]:
        chosen = list(series)
        for name in (name for name in FIELDS if name in self.filters):
            named = {one.series for value in self.filters[name] for one in _with_value(chosen, name, value)}
            chosen = [one for one in chosen if one.series in named]
        return chosen

    def group_of(self, series: Series) -> tuple[Hashable, ...]:
        return tuple(
            getattr(series, FIELDS[name])
            if name in FIELDS
            else _level(series.location, name.partition(":")[2])
            for name in self.dimensions
        )

    def period_around(self, ms: int) -> tuple[int, int]:
        """The bounds of the local hour, day, month or year that an instant is in."""
        local = datetime.fromtimestamp(ms / 1000, self.zone)
        if self.period == "hour":
            start = ms - local.minute * 60_000
            # On Lord Howe Island the clocks change by half an hour, so that hour begins at half past.
            is_short = datetime.fromtimestamp(start / 1000, self.zone).utcoffset() != local.utcoffset()
            return start + (HOUR_MS // 2 if is_short else 0), start + HOUR_MS
        first = local.replace(hour=0, minute=0, fold=0)
        if self.period == "day":
            after = first + timedelta(days=1)
        elif self.period == "month":
            first = first.replace(day=1)
            after = (first + timedelta(days=31)).replace(day=1)
        else:
            first = first.replace(month=1, day=1)
            after = first.replace(year=first.year + 1)
        return _ms(first), _ms(after)


def ask(
    by: Iterable[str],
    time_zone: str,
    start: str | None = None,
    end: str | None = None,
    filters: Mapping[str, Sequence[str] | None] | None = None,
    measure: str | None = None,
) -> UsageQuery:
    names = [name.strip().casefold() for item in by for name in item.split(",") if name.strip()]
    names = [name.removesuffix("_id") if name in FIELDS.values() else name for name in names]
    for name in names:
        if name not in (*FIELDS, *PERIODS) and not re.fullmatch("location:.+", name):
            raise InputError(
                f"Usage cannot be grouped by {name!r}. Choose among {', '.join((*FIELDS, *PERIODS))} "
                "and a level of the location, such as location:country or location:2."
            )
    periods = [period for period in PERIODS if period in names]
    try:
        zone = ZoneInfo(checked_zone(time_zone))
    except ValueError as cause:
        raise InputError(f"{cause}.") from cause
    start_ms, end_ms = (_bound(text, zone) if text else None for text in (start, end))
    if start_ms is not None and end_ms is not None and end_ms <= start_ms:
        raise InputError(f"The period from {start} to {end} is empty: `to` is the first instant left out.")
    wanted = {name: list(values) for name, values in (filters or {}).items() if values}
    for name in wanted.keys() & {"carrier", "direction"}:
        wanted[name] = [DIRECTIONS.get(value.lower()) or carrier_named(value) for value in wanted[name]]
    implies_provider = "meter" in names and "provider" not in names
    names += ["provider"] if implies_provider else []
    # Whatever is asked, exports and gas stay apart from imported electricity.
    dimensions = dict.fromkeys([*(name for name in names if name not in PERIODS), "carrier", "direction"])
    period = periods[0] if periods else None
    return UsageQuery(
        tuple(dimensions),
        period,
        zone,
        start_ms,
        end_ms,
        wanted,
        measure and measure.casefold(),
        implies_provider,
    )


def _with_value(series: Sequence[Series], name: str, value: str) -> list[Series]:
    """As it is spelt, or else in any letter case. A location admits those that have all of its parts."""

    def spelt(spell: Callable[[str], str]) -> list[Series]:
        if name != "location":
            return [
                one for one in series if (own := getattr(one, FIELDS[name])) and spell(own) == spell(value)
            ]
        parts = set(location_levels(spell(value)))
        return [one for one in series if parts <= set(location_levels(spell(one.location or "")))]

    return spelt(str.strip) or spelt(lambda text: text.strip().casefold())


def _bound(text: str, zone: ZoneInfo) -> int:
    padded = text + "-01-01"[len(text) - 4 :] if re.fullmatch(r"\d{4}(-\d\d)?", text) else text
    try:
        # A plus that was not escaped in an address arrives as a space.
        instant = datetime.fromisoformat(re.sub(r"(?<=:\d\d) (?=\d\d:?\d\d$)", "+", padded))
        ms = _ms(instant if instant.tzinfo else instant.replace(tzinfo=zone))
    except (ValueError, OverflowError):
        raise InputError(
            f"{text!r} is not a time such as 2024, 2024-03, 2024-03-31 or 2024-03-31T06:00."
        ) from None
    if ms % QUARTER_MS:
        raise InputError(f"{text} is not on a quarter of an hour, which is as fine as usage goes.")
    return ms


def _ms(instant: datetime) -> int:
    return round(instant.astimezone(UTC).timestamp() * 1000)


def _level(location: str | None, level: str) -> str | None:
    """A named level's value, or for a depth the path down to it."""
    if level.isascii() and level.isdigit():
        return location_down_to(location, int(level[:9]))
    return dict(location_levels(location)).get(level)
