"""Solids that their openings remove wholly.

For these a kernel returns nothing, as it does when it fails, or a leftover face, or the solid uncut.
"""

from collections.abc import Sequence

import numpy as np

from hss_assets.bim.ifc.jobs import Mesh

_TOLERANCE_M = 0.0005
# Where each triangle is probed: its middle, then near its corners and the middles of its sides.
_PROBES = np.array([[1, 1, 1], [98, 1, 1], [1, 98, 1], [1, 1, 98], [49, 49, 1], [49, 1, 49], [1, 49, 49]])
# Along no edge or face that a model is likely to have.
_RAY = np.array([0.5377, 0.3188, 0.7806])
_PAIRS_AT_ONCE = 200_000


def is_swallowed(solid: Mesh, tools: Sequence[Mesh]) -> bool:
    """Whether all of its surface lies in or on the tools, which are closed."""
    reach = np.concatenate([tool.vertices for tool in tools])
    if (solid.vertices.min(axis=0) < reach.min(axis=0) - _TOLERANCE_M).any() or (
        solid.vertices.max(axis=0) > reach.max(axis=0) + _TOLERANCE_M
    ).any():
        return False
    corners = solid.vertices[solid.triangles]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    sizes = np.linalg.norm(normals, axis=1)
    real = sizes > _TOLERANCE_M**2
    corners, nudges = corners[real], normals[real] / sizes[real, None] * _TOLERANCE_M
    for weights in _PROBES:
        points = weights @ corners / weights.sum()
        sides = np.concatenate([points + nudges, points - nudges])
        inside = np.any([_contains(tool, sides) for tool in tools], axis=0)
        if not inside.reshape(2, -1).any(axis=0).all():
            return False
    return bool(real.any())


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
