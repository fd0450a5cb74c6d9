"""How much of its path a sweep covers. Exporters disagree on what StartParam and EndParam count."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import ifcopenshell
import numpy as np

from hss_assets.bim.ifc.curves import Curve, Curves
from hss_assets.bim.ifc.source import MALFORMED, Entity, instances

SWEEPS_OF_A_PROFILE = ("IfcSurfaceCurveSweptAreaSolid", "IfcFixedReferenceSweptAreaSolid")


class Directrices:
    def __init__(self, file: ifcopenshell.file, curves: Curves) -> None:
        self._file = file
        self._curves = curves

    def of(self, sweep: Entity) -> tuple[np.ndarray, bool]:
        """The points of the stretch that is swept, and whether that is the whole path.

        The standard's count holds, unless the numbers are some other count's for the whole path.
        """
        path, (start, end) = sweep.Directrix, _limits(sweep)
        if path.is_a("IfcLine") or (path.is_a("IfcConic") and end is not None):
            return self._curves.between(path, start or 0.0, end or 0.0).points, False
        curve = self._curves.of(path)
        if path.is_a("IfcTrimmedCurve") and not _within(curve, start, end):
            # It may count as the curve that it is trimmed from does.
            offset = start or 0.0
            curve = replace(curve, parameters=curve.parameters - curve.parameters[0] + offset)
        first, last = curve.parameters[[0, -1]]
        if (start is None or start <= first) and (end is None or self._means_all(path, curve, end)):
            return curve.points, True
        by_length = any(_is_length(limit) for limit in (sweep.StartParam, sweep.EndParam))
        if by_length or (path.is_a() != "IfcCompositeCurve" and not _within(curve, start, end)):
            curve = replace(curve, parameters=curve.distances)
            first, last = curve.parameters[[0, -1]]
        start, end = max(first, start or first), last if end is None else min(last, end)
        if start >= last or start == end or (start == first and end == last):
            return curve.points, True
        return curve.between(start, end).points, False

    def _means_all(self, path: Entity, curve: Curve, end: float) -> bool:
        last, length = curve.parameters[-1], curve.distances[-1]
        straight = last - curve.turn_rad / self._curves.angle_unit_rad
        counts = last, length, straight + curve.turn_rad, straight + math.degrees(curve.turn_rad)
        if end == curve.segments or any(math.isclose(end, count, rel_tol=2e-3) for count in counts):
            return True
        # On a polyline, 0 to 1 is its first leg. Other curves seldom have a point of note at 1.
        return end == 1 and (
            path.is_a() not in ("IfcPolyline", "IfcIndexedPolyCurve") or self._all_end_at_one
        )

    @cached_property
    def _all_end_at_one(self) -> bool:
        """Several paths, each with legs that would be there for nothing: the exporter counts from 0 to 1."""
        longer = 0
        for sweep in instances(self._file, "IfcSweptDiskSolid", *SWEEPS_OF_A_PROFILE):
            with suppress(*MALFORMED):
                if _limits(sweep) != (0, 1):
                    return False
                longer += longer < 2 and self._curves.of(sweep.Directrix).segments > 1
        return longer > 1


def _limits(sweep: Entity) -> tuple[float | None, float | None]:
    start, end = (
        limit if limit is None or isinstance(limit, int | float) else limit[0]
        for limit in (sweep.StartParam, sweep.EndParam)
    )
    return start, end


def _is_length(limit: Entity) -> bool:
    """IFC4.3 can say so."""
    return isinstance(limit, ifcopenshell.entity_instance) and limit.is_a().endswith("LengthMeasure")


def _within(curve: Curve, *limits: float | None) -> bool:
    first, last = curve.parameters[[0, -1]]
    slack = (last - first) * 2e-3
    return all(first - slack <= limit <= last + slack for limit in limits if limit is not None)
