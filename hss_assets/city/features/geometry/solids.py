"""Which side of a face is out, and what the faces enclose.

Over a closed surface, the integral of position times normal is the volume times the unit matrix. That
holds where edges meet in a T, and fails for a missing face or one that is wound the wrong way.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import shapely

from hss_assets.city.features.geometry.shells import (
    CAVITY,
    CEILING,
    FLOOR,
    GROUND,
    ROOF,
    Planes,
    Shells,
    taken,
)
from hss_assets.city.readers.faces import WALL_LEAN, footprints

STEP_M = 0.05
GAP_SHARE = 0.001
VOLUME_SHARE = 0.005


@dataclass(frozen=True)
class Enclosure:
    signs: np.ndarray
    """What turns each face outward."""
    weights: np.ndarray
    """The same, but 0 for a face that bounds no solid."""
    volumes: np.ndarray
    """For each building, NaN if it is open."""
    lacks_walls: np.ndarray


def orient(shells: Shells, planes: Planes, count: int) -> Enclosure:
    solids, solid = np.unique(shells.solid, return_inverse=True)
    has_shell = np.bincount(solid, shells.in_solid)[solid] > 0
    bounding = (shells.in_solid | ~has_shell).astype(float)
    volumes = _enclosed(planes, solid, bounding, len(solids))
    signs = np.where(volumes[solid] < 0, -1.0, 1.0)
    if (is_open := np.isnan(volumes)[solid]).any():
        signs[is_open] = _guessed(shells, planes, solid, is_open)[is_open]
        again = _enclosed(planes, solid, bounding * signs * is_open, len(solids))
        volumes = np.where(np.isnan(volumes), again, volumes)
    owner = np.zeros(len(solids), np.int64)
    owner[solid] = shells.building
    totals, weights = np.bincount(owner, np.abs(volumes), count), bounding * signs
    lacks_walls = np.zeros(count, bool)
    # Parts may be open towards each other, and a solid may leave its doors and windows to close it.
    for volume_of, tried in product((_enclosed, _under_roofs), (weights, signs)):
        if np.isnan(totals).any():
            found = volume_of(planes, shells.building, tried * np.isnan(totals)[shells.building], count)
            is_found = np.isnan(totals) & (found > 0)
            totals[is_found], lacks_walls[is_found] = found[is_found], volume_of is _under_roofs
            weights = np.where(is_found[shells.building], tried, weights)
    return Enclosure(signs, weights, np.where(totals > 0, totals, np.nan), lacks_walls)


def _under_roofs(planes: Planes, group: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Upright faces add nothing to height times normal, so they may be missing if roofs and floors match."""
    origin = np.zeros((count, 3))
    origin[group] = planes.origin
    plan = planes.vector[:, 2] * weights
    moments = planes.moment[:, :, 2] * weights[:, None] + (planes.origin - origin[group]) * plan[:, None]
    east, north, volumes = (np.bincount(group, column, count) for column in moments.T)
    areas = np.bincount(group, np.abs(plan), count) / 2
    has_wall = np.bincount(group, planes.has_plane & (np.abs(planes.normal[:, 2]) < WALL_LEAN), count) > 0
    is_matched = np.abs(np.bincount(group, plan, count)) <= VOLUME_SHARE * areas
    is_matched &= np.hypot(east, north) <= VOLUME_SHARE * areas**1.5
    return np.where(is_matched & has_wall, volumes, np.nan)


def _enclosed(planes: Planes, group: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    faces = slice(None) if weights.all() else np.flatnonzero(weights)
    group, weights, vector = group[faces], weights[faces], planes.vector[faces]

    def total(values: np.ndarray) -> np.ndarray:
        return np.column_stack([np.bincount(group, column * weights, count) for column in values.T])

    origin = np.zeros((count, 3))
    origin[group] = planes.origin[faces]
    arms = planes.origin[faces] - origin[group]
    moments = total((planes.moment[faces] + arms[:, :, None] * vector[:, None, :]).reshape(-1, 9))
    volumes = moments[:, ::4].mean(axis=1)
    misfit = np.abs(moments - volumes[:, None] * np.eye(3).ravel()).max(axis=1)
    gap = np.linalg.norm(total(vector), axis=1)
    areas = np.bincount(group, planes.area[faces] * np.abs(weights), count)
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
