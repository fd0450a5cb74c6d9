"""What an IFC file says about its place on Earth."""

import math
from typing import Any

import ifcopenshell
import numpy as np

from hss_assets.bim.georeference import Axes, Georeference, MapConversion, SitePosition
from hss_assets.bim.ifc.matrices import Matrices
from hss_assets.bim.ifc.source import Entity, instances
from hss_assets.bim.ifc.units import size_in_si

_UNIT_NAMES = {"metre": 1.0, "meter": 1.0, "m": 1.0, "millimetre": 0.001, "millimeter": 0.001, "mm": 0.001}


def read_georeference(file: ifcopenshell.file, matrices: Matrices, unit_m: float) -> Georeference:
    contexts = file.by_type("IfcGeometricRepresentationContext", include_subtypes=False)
    context = min(contexts, key=lambda context: not _is_model(context), default=None)
    north = context.TrueNorth.DirectionRatios if context and context.TrueNorth else (0.0, 1.0)
    world = matrices.of(context.WorldCoordinateSystem if context else None)
    sites = file.by_type("IfcSite")
    site = next((site for site in sites if _position(site, unit_m)), sites[0] if sites else None)
    return Georeference(
        length_unit_m=unit_m,
        conversion=_stated_conversion(file) or _conversion_in_property_sets(file),
        site=_position(site, unit_m) if site else None,
        site_axes=_axes(matrices.of(site.ObjectPlacement if site else None), unit_m),
        true_north_deg=math.degrees(math.atan2(-north[0], north[1])),
        world_axes=_axes(world, unit_m),
    )


def _is_model(context: Entity) -> bool:
    return (getattr(context, "ContextType", None) or "").lower() == "model"


def _stated_conversion(file: ifcopenshell.file) -> MapConversion | None:
    operations = instances(file, "IfcMapConversion", "IfcRigidOperation")
    operation = min(operations, key=lambda operation: not _is_model(operation.SourceCRS), default=None)
    if operation is None:
        # Some exporters name the CRS of their coordinates and leave the conversion out.
        systems = instances(file, "IfcProjectedCRS")
        return _conversion({}, _attributes(systems[0])) if systems else None
    values = _attributes(operation)
    if operation.is_a("IfcRigidOperation"):
        values |= {"eastings": values["firstcoordinate"], "northings": values["secondcoordinate"]}
        values["orthogonalheight"] = values["height"]
    crs = _attributes(operation.TargetCRS) if operation.TargetCRS else {}
    for text in getattr(operation.TargetCRS, "WellKnownText", ()):
        crs["wellknowntext"] = text.WellKnownText
    return _conversion(values, crs)


def _conversion_in_property_sets(file: ifcopenshell.file) -> MapConversion | None:
    sets: dict[str, dict[str, Any]] = {}
    for pset in file.by_type("IfcPropertySet"):
        name = (pset[2] or "").lower()
        if name in ("epset_mapconversion", "epset_projectedcrs"):
            single = [member for member in pset.HasProperties if member.is_a("IfcPropertySingleValue")]
            sets.setdefault(name, {member.Name.lower(): _plain(member.NominalValue) for member in single})
    if not sets:
        return None
    return _conversion(sets.get("epset_mapconversion", {}), sets.get("epset_projectedcrs", {}))


def _attributes(entity: Entity) -> dict[str, Any]:
    return {name.lower(): _plain(value) for name, value in entity.get_info().items()}


def _plain(value: Any) -> Any:
    return value[0] if isinstance(value, ifcopenshell.entity_instance) and not value.id() else value


def _conversion(values: dict[str, Any], crs: dict[str, Any]) -> MapConversion:
    def number(name: str, default: float = 0.0) -> float:
        return default if values.get(name) in (None, "") else float(values[name])

    unit = crs.get("mapunit")
    names = (crs.get("name"), values.get("targetcrs"), crs.get("wellknowntext"), crs.get("description"))
    return MapConversion(
        crs_names=tuple(dict.fromkeys(str(name) for name in names if isinstance(name, str | int) and name)),
        eastings=number("eastings"),
        northings=number("northings"),
        height=number("orthogonalheight"),
        rotation_deg=math.degrees(math.atan2(number("xaxisordinate"), number("xaxisabscissa"))),
        scale=number("scale") or None,
        axis_factors=(number("factorx") or 1.0, number("factory") or 1.0, number("factorz") or 1.0),
        map_unit_m=_UNIT_NAMES.get(unit.lower()) if isinstance(unit, str) else unit and size_in_si(unit),
        vertical_datum=crs.get("verticaldatum") or None,
    )


def _position(site: Entity, unit_m: float) -> SitePosition | None:
    latitude, longitude = _degrees(site.RefLatitude), _degrees(site.RefLongitude)
    if (latitude or longitude) and abs(latitude) <= 90 and abs(longitude) <= 360:
        return SitePosition(latitude, (longitude + 180) % 360 - 180, (site.RefElevation or 0.0) * unit_m)
    return None


def _axes(matrix: np.ndarray, unit_m: float) -> Axes:
    x, y, z = (matrix[:3, 3] * unit_m).tolist()
    return Axes((x, y, z), math.degrees(math.atan2(matrix[1, 0], matrix[0, 0])))


def _degrees(parts: tuple[int, ...] | None) -> float:
    """Every part should carry the sign, but some exporters give it to the first alone."""
    size = sum(abs(part) / per for part, per in zip(parts or (), (1, 60, 3600, 3.6e9), strict=False))
    return -size if any(part < 0 for part in parts or ()) else size
