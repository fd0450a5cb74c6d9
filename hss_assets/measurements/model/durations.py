"""Lengths of time as people write them."""

import re

_MS_PER = {
    name: ms
    for names, ms in {
        "ms milliseconds": 1,
        "s sec second seconds": 1000,
        "m min mins minute minutes": 60_000,
        "h hr hour hours": 3_600_000,
        "d day days": 86_400_000,
    }.items()
    for name in names.split()
}
_AMOUNT = re.compile(r"(\d{1,12}(?:[.,]\d+)?)\s*([a-z]+)", re.ASCII)
_CLOCK = re.compile(r"(\d{1,5}):([0-5]\d):([0-5]\d(?:\.\d+)?)", re.ASCII)
_ISO = re.compile(r"p(?=.*\d)(?:(\d{1,5})d)?(?:t(?:(\d{1,9})h)?(?:(\d{1,9})m)?(?:(\d{1,9})s)?)?", re.ASCII)
_CALENDAR = re.compile(r"([1-9]\d{0,2})\s*(?:(d)(?:ays?)?|(w)(?:eeks?)?|(mo)(?:nths?)?|(y)(?:ears?)?)")


def duration_ms(text: str) -> float | None:
    """A length of time with its unit: `15min`, `0.25 h`, `00:15:00` or `PT15M`."""
    text = text.strip().lower()
    if (amount := _AMOUNT.fullmatch(text)) and amount[2] in _MS_PER:
        return float(amount[1].replace(",", ".")) * _MS_PER[amount[2]]
    if parts := _CLOCK.fullmatch(text) or _ISO.fullmatch(text):
        units = zip(reversed(parts.groups()), ("s", "min", "h", "d"), strict=False)
        return sum(float(part or 0) * _MS_PER[unit] for part, unit in units)
    return None


def calendar_step(text: str) -> str | None:
    """Days, weeks, months or years, whose length depends on the date, as Polars spells them."""
    step = _CALENDAR.fullmatch(text.strip().lower())
    return "".join(part for part in step.groups() if part) if step else None
