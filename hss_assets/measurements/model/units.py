"""Units of energy, power and volume."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

from hss_assets.measurements.model.carriers import known_carrier
from hss_assets.measurements.model.fields import DEFAULT_DIRECTION, DIRECTIONS, MEASURE, REGISTER

Quantity = Literal["energy", "volume", "register", "other"]


@dataclass(frozen=True)
class Unit:
    measure: str
    factor: float


def _table(measure: str, factors: dict[str, float]) -> dict[str, Unit]:
    return {name: Unit(measure, float(factor)) for names, factor in factors.items() for name in names.split()}


_KWH_PER_THERM = 29.3071
_KWH_PER_KBTU = 0.29307107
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
            "btu": _KWH_PER_KBTU / 1000,
            "kbtu": _KWH_PER_KBTU,
            "mmbtu": _KWH_PER_KBTU * 1000,
            "dth dekatherm dekatherms": _KWH_PER_THERM * 10,
        },
    ),
    **_table("watts", {"watts watt w wtt": 1, "kw kwt kilowatts": 1e3, "mw": 1e6, "gw": 1e9}),
    **_table(
        "m3",
        {
            "kl m3 m³ m^3 mtq nm3 nm³ sm3 sm³ cubicmetres cubicmeters": 1,
            "l ltr litre litres liter liters": 1e-3,
            "usgal usgallons gallonsus": 3.785411784e-3,
            "ukgal ukgallons gallonsuk": 4.54609e-3,
            "ft3 ft³ cuft scf cubicfeet": _M3_PER_CUBIC_FOOT,
            "ccf hcf": 100 * _M3_PER_CUBIC_FOOT,
            "mcf kcf": 1000 * _M3_PER_CUBIC_FOOT,
        },
    ),
}
_MILLI = {"mW": Unit("watts", 1e-3), "mWh": Unit("kwh", 1e-6)}
_SPACED_UNIT = re.compile(r"(?i)(?<![^\W_])(?:[kmg][ _-]?)?w(?:[ _·⋅-]?h)?(?![^\W_])")
_NEUTRAL = ("energy", "power", "volume", "active", "consumption", "usage", "used", "value")
"""Words in a measure's name that leave its meaning to its unit."""
UNIT_MEASURES = ("kwh", "watts", "m3")
UNIT_NAMES = (
    "Wh, kWh, MWh, GWh, J, kJ, MJ, GJ, therms, kBtu, MMBtu, mW, W, kW, MW, GW, m3, litres, ft3 and ccf"
)
THERM = _UNITS["therm"]


def find_unit(text: str) -> Unit | None:
    """Also where it is spelt out in brackets, as in `kBtu (thousand Btu)` or `cf (cubic feet)`."""
    parts = (re.sub(r"[\s_)-]", "", part) for part in (text.replace("(", ""), *text.split("(", 1)))
    return next(filter(None, (_MILLI.get(part) or _UNITS.get(part.casefold()) for part in parts)), None)


def with_units_joined(name: str) -> str:
    """`k Wh` is not Wh, and `kW h` is not kW."""
    return _SPACED_UNIT.sub(lambda found: re.sub(r"[\W_]", "", found[0]), name)


def unit_in_header(name: str) -> Unit | None:
    """The one unit that a column's name mentions, as in `Energy (Wh)` or `Import T1 kWh`."""
    name = with_units_joined(name)
    words = re.findall(r"(?:[^\W_]|/)+", name)
    # A lone W may be a phase or a compass point, unless it is in brackets or comes last.
    words = [w for w in words if len(w) > 1 or re.search(rf"[(\[]{w}[)\]]|[\s_]{w}$", name)]
    units = {unit for word in words if (unit := find_unit(word))}
    return units.pop() if len(units) == 1 else None


class Meaning(NamedTuple):
    unit: Unit
    carrier: str | None
    direction: str | None


@lru_cache(maxsize=4096)
def meaning_of(measure: str) -> Meaning | None:
    """What a name such as `wh`, `consumption_kwh`, `gas_m3` or `kwh_export` says."""
    words = [word for word in re.split(r"[\W_]+", measure) if word not in _NEUTRAL]
    directions = {DIRECTIONS[word] for word in words if word in DIRECTIONS}
    words = [word for word in words if word not in DIRECTIONS]
    direction = None if directions <= {DEFAULT_DIRECTION} else directions.pop()
    for place in range(len(words) if not (direction and directions) else 0):
        for spelt, rest in ((words[place:], words[:place]), (words[: place + 1], words[place + 1 :])):
            name = re.sub(f"^({'|'.join(_NEUTRAL)})+", "", "".join(spelt))
            carrier = known_carrier(" ".join(rest))
            # Names are case-folded, so nothing tells mW from MW.
            if name != "mw" and (unit := find_unit(name)) and (carrier or not rest):
                return Meaning(unit, carrier, direction)
    return None


def unit_of_measure(name: str) -> Unit | None:
    """That of a measure which is of its row's carrier and direction."""
    meaning = meaning_of(name)
    return meaning.unit if meaning and not (meaning.carrier or meaning.direction) else None


def quantity_of(column: str) -> Quantity:
    """What a column of the table adds to a total."""
    name = column.removeprefix(MEASURE)
    if name.startswith(REGISTER):
        return "register"
    meaning = meaning_of(name)
    return "other" if meaning is None else "volume" if meaning.unit.measure == "m3" else "energy"
