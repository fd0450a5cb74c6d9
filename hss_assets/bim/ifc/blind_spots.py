"""Geometry that ifclite gets wrong or leaves out, even from within a solid that it does return.

The tests hold it against IfcOpenShell, kind by kind.
"""

from collections.abc import Callable

import ifcopenshell

from hss_assets.bim.ifc.source import Entity, instances

_ALWAYS = (
    "IfcBoxedHalfSpace",
    "IfcCenterLineProfileDef",
    "IfcEllipseProfileDef",
    "IfcExtrudedAreaSolidTapered",
    "IfcFacetedBrepWithVoids",
    "IfcFixedReferenceSweptAreaSolid",
    "IfcRectangularPyramid",
    "IfcRevolvedAreaSolidTapered",
    "IfcRightCircularCone",
    "IfcSectionedSolid",
    "IfcSectionedSpine",
    "IfcSectionedSurface",
    "IfcSurfaceCurveSweptAreaSolid",
    "IfcTrapeziumProfileDef",
    "IfcZShapeProfileDef",
)
_SOMETIMES: dict[str, Callable[[Entity], bool]] = {
    "IfcCompositeCurveSegment": lambda segment: _is_spline(segment[2]),
    "IfcLShapeProfileDef": lambda profile: profile.Width is None,
    "IfcRevolvedAreaSolid": lambda solid: _has_holes(solid.SweptArea),
    "IfcTriangulatedFaceSet": lambda faces: bool(faces.PnIndex),
}


def find_blind_spots(file: ifcopenshell.file) -> set[int]:
    """The STEP ids of that geometry, and of all that is built from it."""
    waiting = instances(file, *_ALWAYS)
    for kind, is_affected in _SOMETIMES.items():
        waiting += filter(is_affected, instances(file, kind))
    found: set[int] = set()
    while waiting:
        entity = waiting.pop()
        if entity.id() not in found and not entity.is_a("IfcProductRepresentation"):
            found.add(entity.id())
            waiting += [user for user in file.get_inverse(entity) if not user.is_a("IfcRoot")]
    return found


def _is_spline(curve: Entity | None) -> bool:
    if curve and curve.is_a("IfcTrimmedCurve"):
        curve = curve.BasisCurve
    return curve is not None and curve.is_a("IfcBSplineCurve")


def _has_holes(profile: Entity | None) -> bool:
    return profile is not None and profile.is_a().endswith(("HollowProfileDef", "WithVoids"))
