"""What a boolean solid is made of: a first solid, and all that cuts it in turn."""

from dataclasses import dataclass, field

import numpy as np
import shapely

from hss_assets.bim.ifc.curves import Curves
from hss_assets.bim.ifc.matrices import Matrices
from hss_assets.bim.ifc.source import Entity


@dataclass(frozen=True)
class HalfSpace:
    """In metres."""

    origin: np.ndarray
    inwards: np.ndarray
    outline: tuple[np.ndarray, shapely.Polygon] | None = None  # its own axes, and its plan in them

    def depths_m(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.inwards

    def contains(self, points: np.ndarray) -> np.ndarray:
        inside = self.depths_m(points) > 0
        if self.outline:
            axes, plan = self.outline
            inside &= shapely.contains_xy(plan, (points - axes[:3, 3]) @ axes[:3, :2])
        return inside


@dataclass
class Operands:
    first: Entity
    half_spaces: list[HalfSpace] = field(default_factory=list)  # taken away
    subtracted: list[Entity] = field(default_factory=list)
    intersected: list[Entity] = field(default_factory=list)


def operands_of(solid: Entity, matrices: Matrices, curves: Curves, unit_m: float) -> Operands:
    """A union is not taken apart."""

    def axes_of(placement: Entity) -> np.ndarray:
        axes = matrices.of(placement).copy()
        axes[:3, 3] *= unit_m
        return axes

    found, seen = Operands(solid), set()
    while solid.is_a("IfcBooleanResult") and solid[0] != "UNION" and solid.id() not in seen:
        seen.add(solid.id())
        subtracts, solid, tool = solid[0] == "DIFFERENCE", solid[1], solid[2]
        found.first = solid = solid[0] if solid.is_a("IfcCsgSolid") else solid
        if not tool.is_a("IfcHalfSpaceSolid"):
            (found.subtracted if subtracts else found.intersected).append(tool)
        elif tool[0].is_a("IfcPlane"):
            plane, outline = axes_of(tool[0][0]), None
            if subtracts and tool.is_a("IfcPolygonalBoundedHalfSpace"):
                outline = axes_of(tool[2]), shapely.Polygon(curves.of(tool[3]).points[:, :2] * unit_m)
            # With AgreementFlag, the plane's normal points away from the half-space.
            side = -1 if bool(tool[1]) == subtracts else 1
            found.half_spaces.append(HalfSpace(plane[:3, 3], side * plane[:3, 2], outline))
    return found
