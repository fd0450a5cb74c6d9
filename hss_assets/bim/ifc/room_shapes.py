"""A room's outline and heights: from its body, or from the plan that some exporters give instead."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import shapely

from hss_assets.bim.data.measures import area_vectors
from hss_assets.bim.footprints import close_cracks, placed_triangles
from hss_assets.bim.ifc.curves import Curves
from hss_assets.bim.ifc.matrices import Matrices
from hss_assets.bim.ifc.source import MALFORMED, Entity
from hss_assets.bim.ifc.units import ProjectUnits
from hss_assets.tiles.meshes import Meshes

_SMALLEST_M2 = 1e-4
_GRID_M = 1e-6


@dataclass(frozen=True)
class RoomShape:
    footprint: bytes | None = None
    area_m2: float = math.nan
    low_z: float = math.nan
    high_z: float = math.nan
    faces: np.ndarray | None = None


def shapes_of(meshes: Meshes) -> dict[int, RoomShape]:
    shapes = {}
    for rows, counts, corners in placed_triangles(meshes, whole=True):
        batch = (corners, area_vectors(corners)[:, 2])
        pieces = (np.split(values, np.cumsum(counts)[:-1]) for values in batch)
        for row, own, plan_m2 in zip(rows.tolist(), *pieces, strict=True):
            with suppress(ValueError, shapely.GEOSException):
                shapes[row] = _from_body(own, plan_m2)
    return shapes


def from_plan(space: Entity, matrices: Matrices, units: ProjectUnits) -> RoomShape:
    """It has no height. A curve within another is a hole."""
    with suppress(*MALFORMED, shapely.GEOSException):
        curves = Curves(matrices, units.length_m, units.angle_rad)
        matrix = matrices.of(space.ObjectPlacement) * units.length_m
        lines = [
            curves.of(curve).points @ matrix[:3, :3].T + matrix[:3, 3]
            for shape in space.Representation.Representations
            if str(shape.RepresentationIdentifier).lower() == "footprint"
            for item in shape.Items
            for curve in (item[0] if item.is_a("IfcGeometricSet") else [item])
        ]
        edges = shapely.union_all([shapely.LineString(line[:, :2]) for line in lines], grid_size=_GRID_M)
        outline = shapely.build_area(edges)
        return RoomShape(_footprint(outline), outline.area, min(line[:, 2].min() for line in lines))
    return RoomShape()


def _from_body(corners: np.ndarray, plan_m2: np.ndarray) -> RoomShape:
    lying, heights = np.abs(plan_m2) > 1e-7, corners[:, :, 2]
    triangles = shapely.polygons(corners[lying, :, :2])
    outline = shapely.convex_hull(shapely.geometrycollections(triangles))
    # Most rooms are convex, with one floor and one ceiling, and need no union.
    floor = lying & (np.ptp(heights, axis=1) < _GRID_M) & (heights[:, 0] < heights.min() + _GRID_M)
    is_convex = all(
        math.isclose(np.abs(plan_m2[side]).sum(), outline.area, rel_tol=1e-6) for side in (floor, ~floor)
    )
    if not is_convex:
        outline = _united(triangles, floor[lying], np.abs(plan_m2[lying]))
    footprint = _footprint(outline)
    return RoomShape(footprint, outline.area, heights.min(), heights.max(), corners[lying].ravel())


def _united(triangles: np.ndarray, is_floor: np.ndarray, plan_m2: np.ndarray) -> shapely.Geometry:
    """A level floor that is as large as all the rest is the whole outline, and is far quicker to unite."""
    if math.isclose(2 * plan_m2[is_floor].sum(), plan_m2.sum(), rel_tol=1e-6):
        with suppress(shapely.GEOSException):
            if (floor := shapely.coverage_union_all(triangles[is_floor])).is_valid:
                return floor
    return close_cracks(shapely.union_all(triangles, grid_size=_GRID_M))


def _footprint(outline: shapely.Geometry) -> bytes:
    if not _SMALLEST_M2 < outline.area < math.inf:
        raise ValueError("the room has no area")
    return shapely.multipolygons(shapely.get_parts(outline)).wkb
