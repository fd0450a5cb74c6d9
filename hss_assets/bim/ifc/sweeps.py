"""Pipes and extruded curves, which hss meshes itself.

ifclite narrows a pipe towards a corner. Neither kernel knows fillets, or stops where a sweep ends, and an
extruded curve hangs IfcOpenShell.
"""

import math

import numpy as np

from hss_assets.bim.ifc.curves import ARC_STEP_RAD, Curves
from hss_assets.bim.ifc.directrices import Directrices
from hss_assets.bim.ifc.matrices import Matrices
from hss_assets.bim.ifc.source import Entity, optional

Arrays = tuple[np.ndarray, np.ndarray]
"""Vertices in the file's unit, and triangles."""

_LEAST_SIDES, _MOST_SIDES = 24, 256
_DEFLECTION_M = 0.004
# The mitre of a pipe that doubles back would reach out without end.
_LONGEST_MITRE = 4.0


def mesh_pipe(pipe: Entity, directrices: Directrices, curves: Curves, unit_m: float) -> Arrays:
    radius, inner = pipe.Radius, pipe.InnerRadius
    path = _without_repeats(directrices.of(pipe)[0], radius / 1000)
    if not radius > 0 or len(path) < 2:
        raise ValueError("a pipe has no size")
    if fillet := optional(pipe, "FilletRadius"):
        path = _without_repeats(_with_fillets(path, fillet, curves), radius / 1000)
    sides = 4 * math.ceil(math.pi / 4 * math.sqrt(radius * unit_m / (2 * _DEFLECTION_M)))
    sides = min(max(sides, _LEAST_SIDES), _MOST_SIDES)
    is_ring = len(path) > 3 and math.dist(path[0], path[-1]) < radius / 1000
    spokes = _spokes(path, sides, is_ring)
    outside = path[:, None] + radius * spokes
    if inner and 0 < inner < radius:
        inside = (path[:, None] + inner * spokes)[::-1]
        return _tubes([outside, inside] if is_ring else [np.concatenate([outside, inside, outside[:1]])])
    vertices, triangles = _tubes([outside])
    if is_ring:
        return vertices, triangles
    fan = np.column_stack([np.zeros(sides - 2, int), np.arange(1, sides - 1), np.arange(2, sides)])
    return vertices, np.concatenate([triangles, fan[:, ::-1], fan + len(vertices) - sides])


def mesh_extruded_curve(surface: Entity, curves: Curves, matrices: Matrices) -> Arrays:
    profile = surface.SweptCurve
    bottom = curves.of(profile[2]).points
    direction = np.array(surface.ExtrudedDirection[0])
    vertices = np.concatenate([bottom, bottom + direction * surface.Depth / np.linalg.norm(direction)])
    low = np.arange(len(bottom) - 1)
    matrix = matrices.of(surface.Position)
    return vertices @ matrix[:3, :3].T + matrix[:3, 3], _quads(low, low + 1, len(bottom))


def _without_repeats(path: np.ndarray, tolerance: float) -> np.ndarray:
    return path[np.append(True, np.linalg.norm(np.diff(path, axis=0), axis=1) > tolerance)]


def _with_fillets(path: np.ndarray, radius: float, curves: Curves) -> np.ndarray:
    """Where two fillets would overlap on a leg, both are made smaller."""
    is_ring = len(path) > 3 and np.allclose(path[0], path[-1], rtol=0, atol=radius / 1000)
    if is_ring:
        middle = (path[:1] + path[1:2]) / 2
        path = np.concatenate([middle, path[1:], middle])
    legs = np.diff(path, axis=0)
    lengths = np.linalg.norm(legs, axis=1)
    legs /= lengths[:, None]
    turns = np.arccos(np.clip((legs[:-1] * legs[1:]).sum(axis=1), -1, 1))
    wanted = np.pad(radius * np.tan(np.minimum(turns, 3.1) / 2), 1)
    room = np.minimum(lengths / np.maximum(wanted[:-1] + wanted[1:], 1e-30), 1)
    reaches = wanted[1:-1] * np.minimum(room[:-1], room[1:])
    pieces = [path[:1]]
    for corner, before, after, turn, reach in zip(path[1:], legs, legs[1:], turns, reaches, strict=False):
        if turn < 1e-3:
            pieces.append(corner[None])
        else:
            inwards = (after - before) / np.linalg.norm(after - before)
            middle = corner + inwards * reach * math.tan(turn / 4)
            pieces.append(curves.arc(corner - reach * before, middle, corner + reach * after))
    return np.concatenate([*pieces, path[-1:]])


def _spokes(path: np.ndarray, sides: int, is_ring: bool) -> np.ndarray:
    """For each point, the way to the wall of a pipe of radius 1, in the plane that halves the bend."""
    steps = np.diff(path, axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    legs = steps / lengths[:, None]
    before = legs[-1] if is_ring else _leg_beyond(legs, lengths)
    after = legs[0] if is_ring else _leg_beyond(legs[::-1], lengths[::-1])
    halves = np.vstack([before, legs]) + np.vstack([legs, after])
    arriving = np.vstack([legs[0], legs])
    sizes = np.linalg.norm(halves, axis=1, keepdims=True)
    planes = np.where(sizes > 1e-6, halves / np.maximum(sizes, 1e-6), arriving)

    across = np.eye(3)[np.abs(legs[0]).argmin()]
    across = across - (across @ legs[0]) * legs[0]
    acrosses = [across / np.linalg.norm(across)] * 2
    # Mirrored in each mitre, the section does not twist.
    for plane in planes[1:-1]:
        acrosses.append(acrosses[-1] - 2 * (acrosses[-1] @ plane) * plane)
    x = np.array(acrosses)
    angles = np.linspace(0, math.tau, sides, endpoint=False)[:, None]
    square = x[:, None] * np.cos(angles) + np.cross(arriving, x)[:, None] * np.sin(angles)
    slopes = np.maximum((arriving * planes).sum(axis=1), 1 / _LONGEST_MITRE)
    return square - (square @ planes[:, :, None]) / slopes[:, None, None] * arriving[:, None]


def _leg_beyond(legs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """How the path would go on past its first leg: on round its arc, if that leg is a chord of one."""
    is_chord = (
        len(legs) > 1
        and math.isclose(lengths[0], lengths[1], rel_tol=1e-3)
        and legs[0] @ legs[1] > math.cos(1.01 * ARC_STEP_RAD)
    )
    return 2 * (legs[0] @ legs[1]) * legs[0] - legs[1] if is_chord else legs[0]


def _tubes(tubes: list[np.ndarray]) -> Arrays:
    """Each is (rings, sides, 3), and each ring is joined to the next."""
    triangles, first = [], 0
    for rings, sides, _ in (tube.shape for tube in tubes):
        corners = first + np.arange((rings - 1) * sides).reshape(-1, sides)
        triangles.append(_quads(corners.ravel(), np.roll(corners, -1, axis=1).ravel(), sides))
        first += rings * sides
    return np.concatenate(tubes).reshape(-1, 3), np.concatenate(triangles)


def _quads(left: np.ndarray, right: np.ndarray, up: int) -> np.ndarray:
    return np.column_stack([left, right, right + up, left, right + up, left + up]).reshape(-1, 3)
