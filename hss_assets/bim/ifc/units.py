"""The units of a file: their size in SI, and their symbols."""

import ifcopenshell

from hss_assets.bim.ifc.source import MALFORMED, Entity, as_text, label, optional
from hss_assets.errors import InputError

_PREFIXES = {
    "GIGA": ("G", 1e9),
    "MEGA": ("M", 1e6),
    "KILO": ("k", 1e3),
    "HECTO": ("h", 1e2),
    "DECA": ("da", 1e1),
    "DECI": ("d", 1e-1),
    "CENTI": ("c", 1e-2),
    "MILLI": ("m", 1e-3),
    "MICRO": ("µ", 1e-6),
    "NANO": ("n", 1e-9),
}
_SYMBOLS = {
    "AMPERE": "A",
    "CANDELA": "cd",
    "CUBIC_METRE": "m3",
    "DEGREE_CELSIUS": "°C",
    "GRAM": "g",
    "HERTZ": "Hz",
    "JOULE": "J",
    "KELVIN": "K",
    "LUMEN": "lm",
    "LUX": "lx",
    "METRE": "m",
    "NEWTON": "N",
    "PASCAL": "Pa",
    "RADIAN": "rad",
    "SECOND": "s",
    "SQUARE_METRE": "m2",
    "VOLT": "V",
    "WATT": "W",
}


def size_in_si(unit: Entity) -> float:
    """Of a unit of length, area, volume or angle."""
    factor, seen = 1.0, set()
    while unit.is_a("IfcConversionBasedUnit") and unit.id() not in seen:
        seen.add(unit.id())
        factor *= unit.ConversionFactor.ValueComponent.wrappedValue
        unit = unit.ConversionFactor.UnitComponent
    if not factor > 0:
        raise ValueError("a unit has no size")
    prefix = _PREFIXES.get((optional(unit, "Prefix") or ""), ("", 1.0))[1]
    return factor * prefix ** {"SQUARE_METRE": 2, "CUBIC_METRE": 3}.get(optional(unit, "Name"), 1)


def symbol(unit: Entity) -> str | None:
    if unit.is_a("IfcSIUnit"):
        return _PREFIXES.get(unit.Prefix, ("",))[0] + _SYMBOLS.get(unit.Name, unit.Name.lower())
    if unit.is_a("IfcDerivedUnit"):
        powers = sorted(unit.Elements or (), key=lambda power: -power.Exponent)
        return "·".join(_power(symbol(power.Unit), power.Exponent) for power in powers)
    if unit.is_a("IfcMonetaryUnit"):
        return str(unit.Currency)
    return (as_text(unit.Name) or "").lower() or None


def _power(base: str | None, exponent: int) -> str:
    return f"{base}" if exponent == 1 else f"{base}^{exponent}"


class ProjectUnits:
    def __init__(self, file: ifcopenshell.file) -> None:
        assignments = [project.UnitsInContext for project in file.by_type("IfcProject")]
        assigned = next(filter(None, assignments + list(file.by_type("IfcUnitAssignment"))), None)
        self._symbols: dict[str, str | None] = {}
        try:
            self._units = {
                (optional(unit, "UnitType") or "MONETARYUNIT"): unit
                for unit in reversed(assigned.Units or () if assigned else ())
                if unit
            }
            self.has_length = "LENGTHUNIT" in self._units
            self.length_m = size_in_si(self._units["LENGTHUNIT"]) if self.has_length else 1.0
        except MALFORMED as error:
            raise InputError(
                f"has units that cannot be read ({label(assigned)}). Export it again."
            ) from error

    @property
    def angle_rad(self) -> float:
        try:
            return size_in_si(self._units["PLANEANGLEUNIT"])
        except (KeyError, *MALFORMED):
            return 1.0

    def size_of(self, power: int) -> float | None:
        """Of its unit of length, area or volume, in SI. None where the file leaves that open."""
        try:
            return size_in_si(self._units[("LENGTHUNIT", "AREAUNIT", "VOLUMEUNIT")[power - 1]])
        except (KeyError, *MALFORMED):
            return 1.0 if self.length_m == 1 else None

    def symbol_for(self, measure: str) -> str | None:
        """The unit of a measure or quantity class, such as IfcPositiveLengthMeasure or IfcQuantityArea."""
        if measure not in self._symbols:
            kind = measure.removeprefix("Ifc").removesuffix("Measure")
            for prefix in ("Quantity", "Positive", "NonNegative"):
                kind = kind.removeprefix(prefix)
            unit = self._units.get({"Weight": "Mass"}.get(kind, kind).upper() + "UNIT")
            self._symbols[measure] = symbol(unit) if unit else None
        return self._symbols[measure]
