"""Months in UTC, by their names, such as 2024-03."""

from collections.abc import Iterator
from datetime import UTC, datetime


def month_of(ms: int) -> str:
    return f"{moment(ms):%Y-%m}"


def month_bounds_ms(month: str) -> tuple[int, int]:
    year, number = map(int, month.split("-"))
    start, end = (datetime(year + n // 12, n % 12 + 1, 1, tzinfo=UTC) for n in (number - 1, number))
    return int(start.timestamp()) * 1000, int(end.timestamp()) * 1000


def months_between(first_ms: int, last_ms: int) -> Iterator[str]:
    """From the month of one instant to that of another."""
    while first_ms <= last_ms:
        month = month_of(first_ms)
        yield month
        first_ms = month_bounds_ms(month)[1]


def moment(ms: float) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)
