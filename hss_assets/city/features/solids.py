"""Which side of a face is out, and what the faces enclose.

Over a closed surface, the integral of position times normal is the volume times the unit matrix. That
holds where edges meet in a T, and fails for a missing face or one that is wound the wrong way.
"""

import numpy as np
import shapely

from hss_assets.city.faces import footprints
from hss_assets.city.features.shells import CAVITY, CEILING, FLOOR, GROUND, ROOF, Planes, Shells, taken

STEP_M = 0.05
GAP_SHARE = 0.001
VOLUME_SHARE = 0.005


def orient(shells: Shells, planes: Planes, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The sign that turns each face outward, and the volume of each of `count` buildings: NaN if open."""
    solids, solid = np.unique(shells.solid, return_inverse=True)
    has_shell = np.bincount(solid, shells.in_solid)[solid] > 0
    bounding = (shells.in_solid | ~has_shell).astype(float)
    volumes = _enclosed(planes, solid, bounding, len(solids))
    signs = np.where(volumes[solid] < 0, -1.0, 1.0)
    if (is_open := np.isnan(volumes)[solid]).any():
        signs[is_open] = _guessed(shells, planes, solid, is_open)[is_open]
        volumes = _enclosed(planes, solid, bounding * signs, len(solids))
    owner = np.zeros(len(solids), np.int64)
    owner[solid] = shells.building
    totals = np.bincount(owner, np.abs(volumes), count)
    if np.isnan(totals).any():
        # Parts may be open towards each other, and a solid may leave its doors and windows to close it.
        for weights in (bounding * signs, signs):
            totals = np.where(np.isnan(totals), _enclosed(planes, shells.building, weights, count), totals)
    return signs, np.where(totals > 0, totals, np.nan)


def _enclosed(planes: Planes, group: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    def total(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(group, column * weights, count) for column in values.T])

    origin = np.zeros((count, 3))
    origin[group] = planes.origin
    arms = planes.origin - origin[group]
    moments = total((planes.moment + arms[:, :, None] * planes.vector[:, None, :]).reshape(-1, 9))
    volumes = moments[:, ::4].mean(axis=1)
    misfit = np.abs(moments - volumes[:, None] * np.eye(3).ravel()).max(axis=1)
    gap = np.linalg.norm(total(planes.vector), axis=1)
    areas = np.bincount(group, planes.area * np.abs(weights), count)
    is_closed = (gap <= GAP_SHARE * areas) & (misfit < VOLUME_SHARE * np.abs(volumes))
    return np.where(is_closed, volumes, np.nan)


def _guessed(shells: Shells, planes: Planes, solid: np.ndarray, is_open: np.ndarray) -> np.ndarray:
    """Roofs look up and floors down. A wall looks out if a step behind it, and none before it, is inside."""
    kind, rise, count = shells.kind, planes.normal[:, 2], solid.max() + 1
    is_top, is_bottom = np.isin(kind, (ROOF, FLOOR)), np.isin(kind, (GROUND, CEILING))
    votes = np.sign(rise) * (is_top.astype(float) - is_bottom)

    is_ground = kind == GROUND
    has_ground = np.bincount(solid, is_ground)[solid] > 0
    outlining = np.flatnonzero(is_open & (is_ground | ((kind == ROOF) & ~has_ground)))
    outlining = outlining[np.argsort(solid[outlining], kind="stable")]
    outlines = footprints(taken(shells.polygons, outlining), solid[outlining], count)
    shapely.prepare(outlines)
    walls = np.flatnonzero(is_open & ~is_top & ~is_bottom & (kind != CAVITY) & (np.abs(rise) < 0.5))
    centres = (planes.low[walls, :2] + planes.high[walls, :2]) / 2
    step = planes.normal[walls, :2] * STEP_M
    behind, before = (shapely.contains_xy(outlines[solid[walls]], centres + way) for way in (-step, step))
    votes[walls] = behind.astype(float) - before

    # A wall that rises from a roof has the footprint on both sides, and is taken to be wound like the rest.
    habit = np.bincount(solid[walls], votes[walls] * planes.area[walls], count)
    return np.where(np.where(votes == 0, habit[solid], votes) < 0, -1.0, 1.0)
