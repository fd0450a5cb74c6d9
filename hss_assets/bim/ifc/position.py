"""What an IFC file says about its place on Earth."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import ifcopenshell
import numpy as np

from hss_assets.bim.georeference import Axes, Georeference, MapConversion, SitePosition
from hss_assets.bim.ifc.matrices import Matrices
from hss_assets.bim.ifc.source import MALFORMED, Entity, as_text, instances, label, optional
from hss_assets.bim.ifc.units import size_in_si
from hss_assets.bim.notices import Notice

Values = dict[str, Any]
"""A record's attributes or a set's properties, by their names in lower case."""

_FOOT_M = 0.3048
_UNIT_NAMES = {
    r"m|met(re|er)s?": 1.0,
    r"mm|millimet(re|er)s?": 0.001,
    r"cm|centimet(re|er)s?": 0.01,
    r"(int(l|ernational))?(ft|foot|feet)": _FOOT_M,
    r"(us|ussurvey|survey)(ft|foot|feet)|(ft|foot|feet)us": 1200 / 3937,
    r"in|inch(es)?": 0.0254,
}
# 513,000 could be either number.
_DECIMAL_COMMA = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}$)\d+,\d+")


class _WrongValue(ValueError):
    """Its text is fit for the user."""


def read_georeference(
    file: ifcopenshell.file, matrices: Matrices, unit_m: float
) -> tuple[Georeference, list[Notice]]:
    """A statement that cannot be read is left out and reported, so that another can place the model."""
    found = Georeference(
        unit_m, project_ids=_ids(file, "IfcProject", "IfcSite"), building_ids=_ids(file, "IfcBuilding")
    )
    notices = []

    @contextmanager
    def reading(what: str, record: Entity) -> Iterator[None]:
        try:
            yield
        except MALFORMED as error:
            cause = f": {error}" if isinstance(error, _WrongValue) else ""
            message = f"has {what} that cannot be read, and was ignored ({label(record)}{cause})."
            notices.append(Notice("placement", f"{message} Correct it and export the file again."))

    contexts = file.by_type("IfcGeometricRepresentationContext", include_subtypes=False)
    if context := min(contexts, key=lambda context: not _is_model(context), default=None):
        with reading("a true north", context):
            found = replace(found, true_north_deg=_true_north_deg(context.TrueNorth))
        with reading("a world coordinate system", context):
            found = replace(found, world_axes=_axes(matrices.of(context.WorldCoordinateSystem), unit_m))
    for number, site in enumerate(file.by_type("IfcSite")):
        with reading("a site position", site):
            position = _position(site, unit_m)
            if not number or (position and not found.site):
                axes = _axes(matrices.of(site.ObjectPlacement), unit_m)
                found = replace(found, site=position, site_axes=axes)
    for record, crs in _statements(file):
        with reading("a map conversion", record or crs):
            return replace(found, conversion=_conversion(record, crs)), notices
    return found, notices


def _ids(file: ifcopenshell.file, *classes: str) -> tuple[str, ...]:
    return tuple(filter(None, (as_text(record[0]) for record in instances(file, *classes))))


def _is_model(context: Entity) -> bool:
    return str(optional(context, "ContextType")).lower() == "model"


def _true_north_deg(direction: Entity | None) -> float:
    ratios: tuple[float, ...] = direction.DirectionRatios if direction else (0.0, 1.0)
    # Revit 2013 writes the count before the two values. A real third value is zero, since north is level.
    if len(ratios) == 3 and ratios[0] == 2 and (ratios[2] or abs(ratios[1]) == 1):
        ratios = ratios[1:]
    return math.degrees(math.atan2(-ratios[0], ratios[1]))


def _statements(file: ifcopenshell.file) -> Iterator[tuple[Entity | None, Entity | None]]:
    """Each conversion with its CRS, the likeliest first. Some exporters name a CRS and give no conversion."""
    sets: dict[str, Entity] = {}
    for pset in file.by_type("IfcPropertySet"):
        sets.setdefault(str(pset[2]).lower(), pset)
    crs = sets.get("epset_projectedcrs") or next(iter(instances(file, "IfcProjectedCRS")), None)
    operations = instances(file, "IfcMapConversion", "IfcRigidOperation")
    if operation := min(operations, key=lambda operation: not _is_model(operation[0]), default=None):
        yield operation, operation[1]
    if stand_in := sets.get("epset_mapconversion"):
        yield stand_in, crs
    if crs:
        yield None, crs


def _values(record: Entity | None) -> Values:
    if record is None:
        return {}
    if record.is_a("IfcPropertySet"):
        members = record.HasProperties or ()
        pairs = [(member[0], member[2]) for member in members if member.is_a("IfcPropertySingleValue")]
    else:
        pairs = [(record.attribute_name(index), record[index]) for index in range(len(record))]
    return {str(name).lower(): _plain(value) for name, value in pairs}


def _plain(value: Any) -> Any:
    return value[0] if isinstance(value, ifcopenshell.entity_instance) and not value.id() else value


def _conversion(operation: Entity | None, target: Entity | None) -> MapConversion:
    values, crs = _values(operation), _values(target)
    if "firstcoordinate" in values:
        values |= {"eastings": values["firstcoordinate"], "northings": values["secondcoordinate"]}
        values["orthogonalheight"] = values["height"]

    def number(name: str) -> float:
        return _number(name, values.get(name))

    names = (
        crs.get("name"),
        values.get("targetcrs"),
        *(text.WellKnownText for text in optional(target, "WellKnownText") or ()),
        crs.get("wellknowntext"),
        crs.get("description"),
        crs.get("mapzone")
        and f"{crs.get('geodeticdatum') or crs.get('name')} {crs.get('mapprojection')} {crs['mapzone']}",
    )
    unit = crs.get("mapunit") or None
    return MapConversion(
        crs_names=tuple(dict.fromkeys(str(name) for name in names if isinstance(name, str | int) and name)),
        eastings=number("eastings"),
        northings=number("northings"),
        height=number("orthogonalheight"),
        rotation_deg=math.degrees(math.atan2(number("xaxisordinate"), number("xaxisabscissa"))),
        scale=number("scale") or None,
        axis_factors=(number("factorx") or 1.0, number("factory") or 1.0, number("factorz") or 1.0),
        map_unit_m=_named_unit_m(unit) if isinstance(unit, str) else unit and size_in_si(unit),
        means_any_foot=isinstance(unit, str) and unit.strip().lower() in ("ft", "foot", "feet"),
        vertical_datum=as_text(crs.get("verticaldatum")) or None,
        is_crs_alone=operation is None,
    )


def _named_unit_m(name: str) -> float | None:
    letters = re.sub("[^a-z]", "", name.lower())
    return next((size for pattern, size in _UNIT_NAMES.items() if re.fullmatch(pattern, letters)), None)


def _number(name: str, value: Any) -> float:
    """IFC2x3 has these typed in by hand, often as text."""
    text = (as_text(value) or "").strip() or "0"
    try:
        number = value if isinstance(value, float) else float(_with_point(text))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise _WrongValue(f"{name} is {text[:40]!r}, not a plain number such as 513000.5")
    return number


def _with_point(text: str) -> str:
    return text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text


def _position(site: Entity, unit_m: float) -> SitePosition | None:
    latitude, longitude = _degrees(site.RefLatitude), _degrees(site.RefLongitude)
    if not (latitude or longitude):
        return None
    if abs(latitude) > 90 or abs(longitude) > 360:
        raise _WrongValue(f"latitude {latitude:g} and longitude {longitude:g} are not on Earth")
    elevation_m = _number("its elevation", site.RefElevation) * unit_m
    return SitePosition(latitude, (longitude + 180) % 360 - 180, elevation_m)


def _axes(matrix: np.ndarray, unit_m: float) -> Axes:
    x, y, z = (matrix[:3, 3] * unit_m).tolist()
    return Axes((x, y, z), math.degrees(math.atan2(matrix[1, 0], matrix[0, 0])))


def _degrees(parts: tuple[int, ...] | None) -> float:
    """Every part should carry the sign, but some exporters give it to the first alone."""
    size = sum(abs(part) / per for part, per in zip(parts or (), (1, 60, 3600, 3.6e9), strict=False))
    return -size if any(part < 0 for part in parts or ()) else size
