"""Placement at the crossing of two straight grid axes, which IfcOpenShell does not work out."""

import numpy as np

from hss_assets.bim.ifc.source import Entity


def grid_of(placement: Entity) -> Entity:
    axis = placement.PlacementLocation.IntersectingAxes[0]
    return (axis.PartOfU or axis.PartOfV or axis.PartOfW)[0]


def place_on_grid(placement: Entity) -> np.ndarray:
    """In the coordinates of the grid."""
    origin, towards = _crossing(placement.PlacementLocation), placement.PlacementRefDirection
    if towards is None:
        x = _line(placement.PlacementLocation.IntersectingAxes[0])[1]
    elif towards.is_a("IfcDirection"):
        x = np.array(towards.DirectionRatios[:2])
    else:
        x = (_crossing(towards) - origin)[:2]
    cos, sin = x / np.linalg.norm(x)
    matrix = np.eye(4)
    matrix[:2, :2], matrix[:3, 3] = [[cos, -sin], [sin, cos]], origin
    return matrix


def _crossing(intersection: Entity) -> np.ndarray:
    """Each axis is first moved to its left by its offset."""
    *sideways, up = (*(intersection.OffsetDistances or (0.0, 0.0)), 0.0)[:3]
    points, directions = np.array([_line(axis) for axis in intersection.IntersectingAxes]).transpose(1, 0, 2)
    normals = directions[:, ::-1] * (-1, 1)
    return np.append(np.linalg.solve(normals, (normals * points).sum(axis=1) + sideways), up)


def _line(axis: Entity) -> tuple[np.ndarray, np.ndarray]:
    """A point and a unit direction. Any curve but a line of two points raises an error."""
    curve = axis.AxisCurve
    points = curve.Points[0] if curve.is_a("IfcIndexedPolyCurve") else [point[0] for point in curve.Points]
    start, end = np.array(points)[:, :2]
    return start, (end - start) / np.linalg.norm(end - start) * (1 if axis.SameSense else -1)
