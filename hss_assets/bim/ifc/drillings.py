"""Solids with many round holes, such as bolted steel, which IfcOpenShell cuts far better than ifclite.

ifclite's time grows with the square of their number, and from about sixteen it leaves spikes.
"""

from collections.abc import Sequence
from contextlib import suppress

import ifcopenshell

from hss_assets.bim.ifc.jobs import Job
from hss_assets.bim.ifc.source import MALFORMED, Entity

_HOLES_AT_LEAST = 3
# As a sum of squares: what costs ifclite as long as IfcOpenShell takes to start.
_WORTH_A_SECOND_KERNEL = 100
_SIDES_OF_A_ROUND_TOOL = 12


def find_drilled(file: ifcopenshell.file, jobs: Sequence[Job]) -> set[int]:
    """The numbers of those jobs."""
    holes = {}
    for number, job in enumerate(jobs):
        with suppress(*MALFORMED):
            tools = [file.by_id(item) for opening in job.openings for item in opening.items]
            tools += _operands(job.source)
            if len(tools) >= _HOLES_AT_LEAST and (count := sum(map(_is_round, tools))) >= _HOLES_AT_LEAST:
                holes[number] = count
    return set(holes) if sum(count**2 for count in holes.values()) > _WORTH_A_SECOND_KERNEL else set()


def _operands(solid: Entity) -> list[Entity]:
    tools = {}
    while solid.is_a("IfcBooleanResult") and solid.id() not in tools:
        tools[solid.id()], solid = solid[2], solid[1]
    return list(tools.values())


def _is_round(tool: Entity) -> bool:
    if tool.is_a("IfcManifoldSolidBrep"):
        return len(tool.Outer.CfsFaces) > _SIDES_OF_A_ROUND_TOOL
    if tool.is_a("IfcMappedItem"):
        return any(map(_is_round, tool.MappingSource.MappedRepresentation.Items))
    if not tool.is_a("IfcExtrudedAreaSolid"):
        return tool.is_a("IfcRightCircularCylinder")
    profile = tool[0]
    if not profile.is_a("IfcArbitraryClosedProfileDef"):
        return profile.is_a("IfcCircleProfileDef") or profile.is_a("IfcRoundedRectangleProfileDef")
    curve = profile[2]
    if curve.is_a("IfcPolyline"):
        return len(curve[0]) > _SIDES_OF_A_ROUND_TOOL
    if curve.is_a("IfcIndexedPolyCurve"):
        has_arcs = any(segment.is_a() == "IfcArcIndex" for segment in curve[1] or ())
        return has_arcs or len(curve[0][0]) > _SIDES_OF_A_ROUND_TOOL
    return not curve.is_a("IfcCompositeCurve") or not all(part[2].is_a("IfcPolyline") for part in curve[0])
