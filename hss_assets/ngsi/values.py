"""Attribute values and times, as text."""

import json
import re
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

import orjson

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
# Smaller numbers would be dates before 1973: they are seconds, or no time at all.
_EPOCH_MILLISECONDS = range(10**11, 10**13)
_EPOCH_SECONDS = range(10**9, 10**10)
_LAST_MILLISECOND = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MILLISECOND
_LONGEST_TIME = 64
_NUMBER = re.compile(r"[0-9]{10,13}(\.[0-9]+)?")


def as_json(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()
    except TypeError:
        # orjson writes no integer beyond 64 bits.
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_text(value: Any) -> str | None:
    """Text as it is, null as None, and anything else as JSON."""
    return value if value is None or type(value) is str else as_json(value)


def iso_time(epoch_ms: int) -> str:
    return (_EPOCH + epoch_ms * _MILLISECOND).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def epoch_ms(moment: datetime) -> int:
    """A time without a zone is taken as UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND


def read_time(value: Any) -> int | None:
    """Milliseconds since 1970 from ISO 8601 or a count since 1970, or None if the value is no time."""
    text = str(value) if type(value) in (str, int, float) else ""
    return _read_time(text) if len(text) <= _LONGEST_TIME else None


@lru_cache(maxsize=256)
def _read_time(text: str) -> int | None:
    text = text.strip()
    if _NUMBER.fullmatch(text):
        number = float(text)
        if int(number) in _EPOCH_SECONDS:
            return round(number * 1000)
        return int(number) if int(number) in _EPOCH_MILLISECONDS else None
    if text[4:5] != "-" and text[8:9] != "T":
        return None
    try:
        milliseconds = epoch_ms(datetime.fromisoformat(text.upper()))
    except ValueError:
        return None
    # Devices without a clock report the year 1, which other engines cannot hold.
    return milliseconds if -2 * 10**12 < milliseconds <= _LAST_MILLISECOND else None
