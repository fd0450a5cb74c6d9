"""Units of energy, power and volume."""

import re
from dataclasses import dataclass
from typing import Literal

from hss_assets.measurements.model import MEASURE, REGISTER

Quantity = Literal["energy", "volume", "register", "other"]


@dataclass(frozen=True)
class Unit:
    measure: str
    factor: float


def _table(measure: str, factors: dict[str, float]) -> dict[str, Unit]:
    return {name: Unit(measure, float(factor)) for names, factor in factors.items() for name in names.split()}


_KWH_PER_THERM = 29.3071
_M3_PER_CUBIC_FOOT = 0.3048**3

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
            "therm therms thm": _KWH_PER_THERM,
            "btu": _KWH_PER_THERM / 1e5,
            "kbtu": _KWH_PER_THERM / 100,
            "mmbtu dth dekatherm dekatherms": _KWH_PER_THERM * 10,
        },
    ),
    **_table("watts", {"watts watt w wtt": 1, "kw kwt kilowatts": 1e3, "mw": 1e6, "gw": 1e9}),
    **_table(
        "m3",
        {
            "m3 m³ m^3 mtq nm3 nm³ sm3 sm³ cubicmetres cubicmeters": 1,
            "l ltr litre litres liter liters": 1e-3,
            "ft3 ft³ cuft cubicfeet": _M3_PER_CUBIC_FOOT,
            "ccf hcf": 100 * _M3_PER_CUBIC_FOOT,
            "mcf kcf": 1000 * _M3_PER_CUBIC_FOOT,
        },
    ),
}
_MILLI = {"mW": Unit("watts", 1e-3), "mWh": Unit("kwh", 1e-6)}
_NEUTRAL = (
    "energy",
    "power",
    "volume",
    "active",
    "consumption",
    "consumed",
    "usage",
    "used",
    "imported",
    "import",
    "value",
)
"""Words in a measure's name that leave its meaning to its unit."""
UNIT_MEASURES = ("kwh", "watts", "m3")
UNIT_NAMES = (
    "Wh, kWh, MWh, GWh, J, kJ, MJ, GJ, therms, kBtu, MMBtu, mW, W, kW, MW, GW, m3, litres, ft3 and ccf"
)
THERM = _UNITS["therm"]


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
    words = [word for word in re.split(r"[\W_]+", name) if word not in _NEUTRAL]
    unit_name = re.sub(f"^({'|'.join(_NEUTRAL)}|gas|water)+", "", "".join(words))
    unit = find_unit(unit_name)
    # Names are case-folded, so nothing tells mW from MW. `gas_kwh` must not pass for electricity.
    is_misread = unit_name == "mw" or (unit and unit.measure != "m3" and re.search("gas|water", name))
    return None if is_misread else unit


def quantity_of(column: str) -> Quantity:
    """What a column of the table adds to a total."""
    name = column.removeprefix(MEASURE)
    if name.startswith(REGISTER):
        return "register"
    unit = unit_of_measure(name)
    return "other" if unit is None else "volume" if unit.measure == "m3" else "energy"
