"""Whether the walls that a shell lacks are party walls, so that those it has are all of its exterior."""

import numpy as np
import shapely

from hss_assets.city.features.geometry.contacts import Pairs
from hss_assets.city.features.geometry.shells import ROOF, WALL, Planes, Shells, taken

_STEP_M = 1.0
_REACH_M = 0.4


def lacks_outer_walls(
    shells: Shells, planes: Planes, outlines: np.ndarray, neighbours: Pairs, is_open: np.ndarray
) -> np.ndarray:
    """For each building, whether a stretch of its outline has neither a wall nor a neighbour as high.

    `outlines` are in metres. A canopy has no wall at all, and lacks none.
    """
    count = len(outlines)
    walls = np.flatnonzero((shells.kind == WALL) & is_open[shells.building])
    tried = np.unique(shells.building[walls])
    if not len(tried):
        return np.zeros(count, bool)
    lines = shapely.segmentize(shapely.boundary(outlines[tried]), _STEP_M)
    rings, outline = shapely.get_parts(lines, return_index=True)
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    is_edge = ring[1:] == ring[:-1]
    points = shapely.points((corners[1:] + corners[:-1])[is_edge] / 2)
    owner = tried[outline[ring[1:][is_edge]]]

    traces = shapely.linestrings(
        taken(planes.polygons, walls).points[:, :2],
        indices=np.repeat(np.arange(len(walls)), planes.sizes[walls]),
    )
    is_bare = np.ones(len(points), bool)
    point, wall = shapely.STRtree(traces).query(points, "dwithin", _REACH_M)
    is_bare[point[owner[point] == shells.building[walls[wall]]]] = False

    tops, eaves, roofs = np.full(count, -np.inf), np.full(count, np.inf), shells.kind == ROOF
    np.maximum.at(tops, shells.building, planes.high[:, 2])
    np.minimum.at(eaves, shells.building[roofs], planes.low[roofs, 2])
    one, other = neighbours
    is_high = tops[other] >= np.minimum(eaves, tops)[one] - _REACH_M
    bare = np.flatnonzero(is_bare)
    point, beside = shapely.STRtree(outlines).query(points[bare], "dwithin", _REACH_M)
    is_bare[bare[point[np.isin(owner[bare[point]] * count + beside, (one * count + other)[is_high])]]] = False
    return np.bincount(owner[is_bare], minlength=count) > 0


def has_hole(owner: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """Of a closed surface, the outward areas cancel out. `vectors` are those of the exposed pieces."""
    east, north = (np.bincount(owner, vectors[:, axis], count) for axis in range(2))
    return np.hypot(east, north) > _STEP_M**2
