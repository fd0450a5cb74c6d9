"""Solids that their openings or boolean operations remove wholly.

For these a kernel returns nothing, as it does when it fails, or a leftover face, or the solid uncut.
"""

from collections.abc import Sequence

import numpy as np

from hss_assets.bim.ifc.booleans import HalfSpace
from hss_assets.bim.ifc.jobs import Mesh

_TOLERANCE_M = 0.0005
# Where each triangle is probed: its middle, then near its corners and the middles of its sides.
_PROBES = np.array([[1, 1, 1], [98, 1, 1], [1, 98, 1], [1, 1, 98], [49, 49, 1], [49, 1, 49], [1, 49, 49]])
# Along no edge or face that a model is likely to have.
_RAY = np.array([0.5377, 0.3188, 0.7806])
_PAIRS_AT_ONCE = 200_000


def is_swallowed(solid: Mesh, tools: Sequence[Mesh], half_spaces: Sequence[HalfSpace] = ()) -> bool:
    """Whether all of it, just under its surface, lies in the half-spaces or the tools, which are closed."""
    beyond = solid.vertices
    for half_space in half_spaces:
        beyond = beyond[half_space.depths_m(beyond) < -_TOLERANCE_M]
    if tools:
        reach = np.concatenate([tool.vertices for tool in tools])
        low, high = reach.min(axis=0) - _TOLERANCE_M, reach.max(axis=0) + _TOLERANCE_M
        beyond = beyond[((beyond < low) | (beyond > high)).any(axis=1)]
    if len(beyond):
        return False
    corners = solid.vertices[solid.triangles]
    normals = _normals(corners)
    sizes = np.linalg.norm(normals, axis=1)
    real = sizes > _TOLERANCE_M**2
    volume = np.linalg.det(corners - solid.vertices.mean(axis=0)).sum() / 6
    is_closed = np.linalg.norm(normals.sum(axis=0)) < 1e-4 * sizes.sum() < abs(volume)
    # A leftover face has no inside, so a tool on either side of it will do.
    sides = [-np.sign(volume)] if is_closed else [-1, 1]
    corners, nudges = corners[real], normals[real] / sizes[real, None] * _TOLERANCE_M
    for weights in _PROBES:
        points = np.concatenate([weights @ corners / weights.sum() + side * nudges for side in sides])
        inside = [_contains(tool, points) for tool in tools] + [one.contains(points) for one in half_spaces]
        if not np.any(inside, axis=0).reshape(len(sides), -1).any(axis=0).all():
            return False
    return bool(real.any())


def are_disjoint(a: Mesh, b: Mesh) -> bool:
    """Whether a plane parts them that is parallel to a face of either."""
    normals = np.concatenate([_normals(one.vertices[one.triangles]) for one in (a, b)])
    sizes = np.linalg.norm(normals, axis=1, keepdims=True)
    axes = np.unique(np.round(normals / np.maximum(sizes, 1e-12), 6), axis=0)
    axes = axes[axes.any(axis=1)][: _PAIRS_AT_ONCE // (len(a.vertices) + len(b.vertices)) + 1]
    ours, theirs = (one.vertices @ np.vstack([np.eye(3), axes]).T for one in (a, b))
    gaps = np.maximum(ours.min(axis=0) - theirs.max(axis=0), theirs.min(axis=0) - ours.max(axis=0))
    return bool((gaps > -_TOLERANCE_M).any())


def _normals(corners: np.ndarray) -> np.ndarray:
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def _contains(tool: Mesh, points: np.ndarray) -> np.ndarray:
    """By how often a ray from each point leaves or enters it, so that its faces may be wound either way."""
    a, b, c = tool.vertices[tool.triangles].transpose(1, 0, 2)
    bases = np.stack([b - a, c - a, np.broadcast_to(-_RAY, a.shape)], axis=2)
    facing = np.abs(np.linalg.det(bases)) > 1e-14
    inverses, origins = np.linalg.inv(bases[facing]), a[facing]
    inside = np.zeros(len(points), bool)
    near = np.flatnonzero(
        ((points > tool.vertices.min(axis=0)) & (points < tool.vertices.max(axis=0))).all(axis=1)
    )
    for rows in np.array_split(near, len(near) * len(origins) // _PAIRS_AT_ONCE + 1):
        u, v, distance = np.einsum("tij,ptj->ipt", inverses, points[rows, None] - origins)
        inside[rows] = ((u >= 0) & (v >= 0) & (u + v <= 1) & (distance > 0)).sum(axis=1) % 2 == 1
    return inside
