"""Units of energy, power and volume."""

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
