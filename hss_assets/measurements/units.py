"""Units of energy, power, volume and time."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Unit:
    measure: str
    factor: float


def _table(measure: str, factors: dict[str, float]) -> dict[str, Unit]:
    return {name: Unit(measure, float(factor)) for names, factor in factors.items() for name in names.split()}


# WHR, WTT, KWT and MTQ are the UN/CEFACT codes that FIWARE entities carry.
_UNITS = {
    **_table(
        "kwh",
        {
            "kwh kilowatthours": 1,
            "wh whr watthours": 1e-3,
            "mwh": 1e3,
            "gwh": 1e6,
            "j joules": 1 / 3.6e6,
            "kj": 1 / 3600,
            "mj": 1 / 3.6,
            "gj": 1000 / 3.6,
        },
    ),
    **_table("watts", {"watts watt w wtt": 1, "kw kwt kilowatts": 1e3, "mw": 1e6, "gw": 1e9}),
    **_table("m3", {"m3 m³ mtq": 1, "litres liters": 1e-3}),
}
_MILLI = {"mW": Unit("watts", 1e-3), "mWh": Unit("kwh", 1e-6)}
UNIT_MEASURES = ("kwh", "watts", "m3")
UNIT_NAMES = "Wh, kWh, MWh, GWh, J, kJ, MJ, GJ, mW, W, kW, MW, GW, m3 and litres"


def find_unit(text: str) -> Unit | None:
    return _MILLI.get(text.strip()) or _UNITS.get(re.sub(r"[\s_-]", "", text).casefold())


def unit_in_header(name: str) -> Unit | None:
    """The one unit that a column's name mentions, as in `Energy (Wh)` or `Import T1 kWh`."""
    words = re.findall(r"(?:[^\W_]|/)+", name)
    # A lone W may be a phase or a compass point, unless it is in brackets or comes last.
    words = [w for w in words if len(w) > 1 or re.search(rf"[(\[]{w}[)\]]|[\s_]{w}$", name)]
    units = {unit for word in words if (unit := find_unit(word))}
    return units.pop() if len(units) == 1 else None


def unit_of_measure(name: str) -> Unit | None:
    """What a stored measure holds: `watts`, `kwh`, or another unit such as `wh` or `energy_kwh`."""
    bare = re.sub(r"^(energy|power)|[\W_]", "", name)
    # Names are case-folded, so nothing tells mW from MW.
    return None if bare == "mw" else find_unit(bare)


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
