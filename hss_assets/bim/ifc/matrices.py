"""IFC placements and transformation operators as 4 x 4 matrices, in float64 and the file's own unit."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import ifcopenshell.geom
import numpy as np

from hss_assets.bim.ifc.source import Entity, optional

IDENTITY = np.eye(4)

Vector = tuple[float, float, float]


class Matrices:
    """Each is worked out once: thousands of elements share a storey's placement."""

    def __init__(self, length_unit_m: float) -> None:
        self._length_unit_m = length_unit_m
        self._known: dict[int, np.ndarray] = {}

    def of(self, entity: Entity | None) -> np.ndarray:
        if entity is None:
            return IDENTITY
        matrix = self._known.get(entity.id())
        if matrix is None:
            matrix = self._known[entity.id()] = self._work_out(entity)
        return matrix

    def _work_out(self, entity: Entity) -> np.ndarray:
        kind = entity.is_a()
        if kind == "IfcLocalPlacement":
            relative_to, placement = entity[0], entity[1]
            return self.of(relative_to) @ self.of(placement)
        if kind == "IfcAxis2Placement3D":
            return _matrix(_axes(entity[1], entity[2]), entity[0])
        if kind == "IfcAxis2Placement2D":
            return _matrix(_axes(None, entity[1]), entity[0])
        if kind.startswith("IfcCartesianTransformationOperator"):
            return _operator(entity)
        if kind == "IfcGridPlacement":
            return self.of(grid_of(entity).ObjectPlacement) @ place_on_grid(entity)
        if kind in ("IfcLinearPlacement", "IfcAxis2PlacementLinear"):
            return self._along_curve(entity)
        raise ValueError(f"{kind} is no placement")

    def _along_curve(self, placement: Entity) -> np.ndarray:
        try:
            with _output_dropped():
                mapped: Entity = ifcopenshell.geom.map_shape(ifcopenshell.geom.settings(), placement)
            matrix = np.array(mapped.components)
        except (RuntimeError, AttributeError):
            if stated := optional(placement, "CartesianPosition"):
                return self.of(placement.PlacementRelTo) @ self.of(stated)
            raise
        matrix[:3, 3] /= self._length_unit_m
        return matrix


@contextmanager
def _output_dropped() -> Iterator[None]:
    """IfcOpenShell's C++ prints a debugging line for each placement along a curve, past its own logger."""
    with open(os.dup(1), "wb") as saved, open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        try:
            yield
        finally:
            os.dup2(saved.fileno(), 1)


def is_rigid(matrix: np.ndarray) -> bool:
    linear = matrix[:3, :3]
    return bool(np.abs(linear.T @ linear - IDENTITY[:3, :3]).max() < 1e-6 and np.linalg.det(linear) > 0)


def _operator(operator: Entity) -> np.ndarray:
    x, y, z = _axes(optional(operator, "Axis3"), operator.Axis1)
    mirrored = operator.Axis2 is not None and _dot(_triple(operator.Axis2[0]), y) < 0
    scale = operator.Scale or 1.0
    scale_y = optional(operator, "Scale2") or scale
    scale_z = (optional(operator, "Scale3") or scale) if "3D" in operator.is_a() else 1.0
    return _matrix((x, y, z), operator.LocalOrigin) * (scale, -scale_y if mirrored else scale_y, scale_z, 1.0)


def _axes(axis: Entity | None, reference: Entity | None) -> tuple[Vector, Vector, Vector]:
    """IfcBuildAxes: z as given, and x as near to the reference direction as z allows."""
    z = (axis and _unit(_triple(axis[0]))) or (0.0, 0.0, 1.0)
    wanted = [_triple(reference[0])] if reference else []
    y = next(filter(None, (_unit(_cross(z, x)) for x in [*wanted, (1.0, 0.0, 0.0), (0.0, 1.0, 0.0)])))
    return _cross(y, z), y, z


def _matrix(axes: tuple[Vector, Vector, Vector], origin: Entity) -> np.ndarray:
    return np.array([*zip(*axes, _triple(origin[0]), strict=True), (0.0, 0.0, 0.0, 1.0)])


def _triple(values: Sequence[float]) -> Vector:
    return values[0], values[1], values[2] if len(values) > 2 else 0.0


def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


def _unit(vector: Vector) -> Vector | None:
    length = math.hypot(*vector)
    return (vector[0] / length, vector[1] / length, vector[2] / length) if length > 1e-9 else None


def grid_of(placement: Entity) -> Entity:
    axis = placement.PlacementLocation.IntersectingAxes[0]
    return (axis.PartOfU or axis.PartOfV or axis.PartOfW)[0]


def place_on_grid(placement: Entity) -> np.ndarray:
    """At the crossing of two straight axes, in the grid's coordinates. IfcOpenShell does not work it out."""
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
