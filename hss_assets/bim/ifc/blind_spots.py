"""Geometry that ifclite gets wrong or leaves out, even from within a solid that it does return.

The tests hold it against IfcOpenShell, kind by kind.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from hss_assets.bim.ifc.source import MALFORMED, Entity, Source, instances

# At this radius, a circle of 36 sides is a centimetre off.
_COARSE_FROM_M = 2.6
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
    "IfcSweptDiskSolid",
    "IfcToroidalSurface",
    "IfcTrapeziumProfileDef",
    "IfcZShapeProfileDef",
)

_FACE_WITH_HOLES = re.compile(rb"IFCFACE\s*\(\s*\(\s*#(\d+)\s*,")

Test = Callable[[Entity, float], bool]
"""Takes an entity, and `_COARSE_FROM_M` in the file's unit."""

_SOMETIMES: dict[str, Test] = {
    "IfcCircle": lambda circle, size: _is_large_circle(circle, size),
    "IfcCircleProfileDef": lambda profile, size: profile.Radius > size,
    "IfcCompositeCurveSegment": lambda segment, _: _is_spline(segment[2]),
    "IfcIndexedPolyCurve": lambda curve, size: _has_large_arc(curve, size),
    "IfcLShapeProfileDef": lambda profile, _: profile.Width is None,
    "IfcRevolvedAreaSolid": lambda solid, _: _has_holes(solid.SweptArea),
    "IfcSurfaceOfLinearExtrusion": lambda surface, _: _is_curved_face(surface),
    "IfcTriangulatedFaceSet": lambda faces, _: bool(faces.PnIndex),
}


def find_blind_spots(source: Source, unit_m: float, mended: set[int]) -> set[int]:
    """The STEP ids of that geometry, and of all that is built from it and has not been mended."""
    file = source.file
    waiting = [*instances(file, *_ALWAYS), *_faces_with_a_hole_first(source)]
    for kind, test in _SOMETIMES.items():
        waiting += [one for one in instances(file, kind) if _is_affected(one, test, _COARSE_FROM_M / unit_m)]
    found = set(mended)
    while waiting:
        entity = waiting.pop()
        if entity.id() not in found and not entity.is_a("IfcProductRepresentation"):
            found.add(entity.id())
            waiting += [user for user in file.get_inverse(entity) if not user.is_a("IfcRoot")]
    return found - mended


def _is_affected(entity: Entity, test: Test, coarse_from: float) -> bool:
    try:
        return test(entity, coarse_from)
    except MALFORMED:
        return True


def _faces_with_a_hole_first(source: Source) -> Iterator[Entity]:
    """Where no bound of a face is marked as the outer one, ifclite takes the first. Yields that bound."""
    for found in _FACE_WITH_HOLES.finditer(source.text):
        with suppress(*MALFORMED):
            first = source.file.by_id(int(found[1]))
            if not first.is_a("IfcFaceOuterBound"):
                bounds = next(iter(source.file.get_inverse(first)))[0]
                is_marked = any(bound.is_a("IfcFaceOuterBound") for bound in bounds)
                if not is_marked and max(bounds, key=_span).id() != first.id():
                    yield first


def _span(bound: Entity) -> float:
    return float(np.ptp([point[0] for point in bound[0][0]], axis=0).sum())


def _is_curved_face(surface: Entity) -> bool:
    """Of a solid, and swept from anything but a straight line: the side of an oval duct, say."""
    curve = surface.SweptCurve.Curve
    is_line = (curve.BasisCurve if curve.is_a("IfcTrimmedCurve") else curve).is_a("IfcLine") or (
        curve.is_a("IfcPolyline") and len(curve.Points) == 2
    )
    return not is_line and any(user.is_a("IfcFace") for user in surface.file.get_inverse(surface))


def _is_large_circle(circle: Entity, coarse_from: float) -> bool:
    """ifclite gives a whole circle 36 sides, whatever its size."""
    if circle.Radius <= coarse_from:
        return False
    return not any(user.is_a("IfcTrimmedCurve") for user in circle.file.get_inverse(circle))


def _has_large_arc(curve: Entity, coarse_from: float) -> bool:
    """And an arc through three points even fewer."""
    arcs = [segment[0] for segment in curve[1] or () if segment.is_a() == "IfcArcIndex"]
    points = curve[0][0] if arcs else ()
    return any(math.dist(points[start - 1], points[end - 1]) > coarse_from for start, _, end in arcs)


def _is_spline(curve: Entity | None) -> bool:
    if curve and curve.is_a("IfcTrimmedCurve"):
        curve = curve.BasisCurve
    return curve is not None and curve.is_a("IfcBSplineCurve")


def _has_holes(profile: Entity | None) -> bool:
    return profile is not None and profile.is_a().endswith(("HollowProfileDef", "WithVoids"))
