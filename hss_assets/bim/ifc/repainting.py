"""The colours of a solid's faces, carried over to what is left of them once its openings are cut."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from hss_assets.bim.ifc.jobs import Mesh

_TOLERANCE_M = 0.0005


def repaint(cut: Mesh, patches: Sequence[Mesh]) -> dict[int | None, Mesh]:
    """The cut solid's faces by the patch that they lie on. The sides of its openings lie on none."""
    sources = np.concatenate([patch.vertices[patch.triangles] for patch in patches])
    owners = np.repeat(np.arange(len(patches)), [len(patch.triangles) for patch in patches])
    lows, highs = sources.min(axis=1) - _TOLERANCE_M, sources.max(axis=1) + _TOLERANCE_M
    pieces: dict[int | None, list[np.ndarray]] = defaultdict(list)
    for triangle in cut.vertices[cut.triangles]:
        near = np.flatnonzero(((lows <= triangle.max(axis=0)) & (highs >= triangle.min(axis=0))).all(axis=1))
        for owner, piece in _share_out(triangle, sources[near], owners[near]):
            pieces[owner].append(piece)
    return {
        owner: Mesh(np.concatenate(own), np.arange(3 * len(own), dtype=np.uint32).reshape(-1, 3))
        for owner, own in pieces.items()
    }


def _share_out(
    triangle: np.ndarray, sources: np.ndarray, owners: np.ndarray
) -> Iterator[tuple[int | None, np.ndarray]]:
    """A kernel joins faces that lie in one plane, so one triangle may span several colours."""
    origin, along = triangle[0], triangle[1] - triangle[0]
    normal = np.cross(along, triangle[2] - origin)
    if not normal.any():
        return
    x, z = along / np.linalg.norm(along), normal / np.linalg.norm(normal)
    plane = np.array([x, np.cross(z, x)])
    level = np.abs((sources - origin) @ z).max(axis=1) < _TOLERANCE_M
    whole = shapely.Polygon((triangle - origin) @ plane.T)
    shares = shapely.intersection(whole, shapely.polygons((sources[level] - origin) @ plane.T))
    covering = shapely.area(shares) > whole.area * 1e-4
    shares, owners = shares[covering], owners[level][covering]
    if len(set(owners)) < 2:
        yield (int(owners[0]) if len(owners) else None), triangle
        return
    for owner, share in zip(owners.tolist(), shapely.orient_polygons(shares), strict=True):
        ring = origin + shapely.get_coordinates(share)[:-1] @ plane
        yield from ((owner, ring[[0, index, index + 1]]) for index in range(1, len(ring) - 1))
