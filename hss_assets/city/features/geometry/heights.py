"""Eave, ridge and attic: of each solid, of each stack of solids, and of each building over its stacks."""

from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from hss_assets.city.features import schema
from hss_assets.city.features.geometry.exposed_pieces import Pieces
from hss_assets.city.features.geometry.shells import (
    CEILING,
    GROUND,
    ROOF,
    WALL,
    Planes,
    Shells,
    flattened,
    taken,
)
from hss_assets.city.features.geometry.surfaces import as_lists, as_struct, cents
from hss_assets.city.readers.faces import footprints
from hss_assets.tiles.arrays import ranges

_LEAST_RISE_M = 1
_CONTACT_M = 0.5
_RESTING_SHARE = 0.1
_SUNK_SHARE = 0.5
"""Of the smaller plan, what a solid must share with one that it stands on, or reaches down into."""


def heights(
    buildings: pa.Table, shells: Shells, planes: Planes, pieces: Pieces, areas: np.ndarray
) -> dict[str, Any]:
    """A stack is a solid with all that stands on it, and is measured as if it were one."""
    faces = np.flatnonzero((shells.kind <= GROUND) & planes.has_plane)
    solids, first, solid = np.unique(shells.solid[faces], return_index=True, return_inverse=True)
    building, kind, size = shells.building[faces[first]], shells.kind[faces], len(solids)
    low, high = planes.low[faces, 2], planes.high[faces, 2]
    exposed = np.bincount(pieces.face, areas, len(shells.kind))[faces]
    is_roof = kind == ROOF

    def total(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        return np.bincount(solid[chosen], values[chosen], size)

    bottom = -_greatest(-low, solid, size)
    ridge = _greatest(high[is_roof], solid[is_roof], size)
    ridge = np.where(np.isnan(ridge), _greatest(high[kind == WALL], solid[kind == WALL], size), ridge)
    eave = _mean(low[is_roof], exposed[is_roof], solid[is_roof], size)
    # A roof that another part hides wholly has no weight, and still is where its solid ends.
    eave = np.where(np.isnan(eave), _mean(low[is_roof], 1.0, solid[is_roof], size), eave)
    eave = np.where(np.isnan(eave), ridge, eave)
    base = np.where(np.bincount(solid[~is_roof], minlength=size) > 0, bottom, np.nan)

    def share_above(height_m: float) -> np.ndarray:
        room = high - eave[solid] - height_m
        return np.where(high - low > 1e-9, np.clip(room / np.maximum(high - low, 1e-9), 0, 1), room >= -1e-9)

    plan = exposed * np.abs(planes.normal[faces, 2])
    lowest_roof = np.fmin(-_greatest(-low[is_roof], solid[is_roof], size), eave)
    under, plans = _supports(shells, planes, solids, building, base, lowest_roof, ridge)
    stack, tier = _stacks(under)
    start = np.where((tier > 0) & (base < lowest_roof[under] - _CONTACT_M), eave[under], base)
    ground = cents(total(exposed, kind == GROUND))
    values = {
        "footprint_area": ground,
        "min_height": cents(eave - base),
        "max_height": cents(ridge - base),
        "attic_floor_area": cents(total(plan * (share_above(2) + share_above(1)) / 2, is_roof)),
        "stack": stack - np.searchsorted(building, building),
        "tier": tier,
        "base_height": cents(base - base[stack]),
        "floor_height": cents(start - base[stack]),
        "plan_area": np.where(np.bincount(stack, minlength=size)[stack] > 1, cents(plans), ground),
    }
    count, names = len(buildings), flattened(buildings["parts"])[0].field("id").take(solids)
    columns = {
        "solids": as_lists(as_struct({"owner_object_id": names, **values}, schema.SOLID), building, count),
        "attic_floor_area": cents(np.bincount(building, values["attic_floor_area"], count)),
    }
    ridge = _greatest(ridge, stack, size)
    eave = np.where(np.isin(np.arange(size), under), _mean(eave, total(plan, is_roof), stack, size), eave)
    eave = np.where(np.isnan(eave), ridge, eave)
    for name, top in (("min_height", eave), ("max_height", ridge)):
        own = cents(top - base)[stack]
        mean = _mean(own, ground, building, count)
        columns[name] = cents(np.where(np.isnan(mean), _greatest(own, building, count), mean))
    return columns


def _supports(
    shells: Shells,
    planes: Planes,
    solids: np.ndarray,
    building: np.ndarray,
    base: np.ndarray,
    lowest_roof: np.ndarray,
    ridge: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The solid that each stands on, or -1; and the area of its plan, if it may be in a stack."""
    under, areas = np.full(len(solids), -1), np.zeros(len(solids))
    lowest = -_greatest(-base, building, building.max(initial=0) + 1)[building]
    raised = np.flatnonzero(base >= lowest + _LEAST_RISE_M)
    firsts, ends = (np.searchsorted(building, building[raised], side) for side in ("left", "right"))
    upper, lower = np.repeat(raised, ends - firsts), ranges(firsts, ends - firsts)
    keep = (base[upper] >= base[lower] + _LEAST_RISE_M) & (base[upper] <= ridge[lower] + _CONTACT_M)
    keep &= ridge[upper] > lowest_roof[lower] + _CONTACT_M
    upper, lower = upper[keep], lower[keep]
    if not len(upper):
        return under, areas

    is_near = np.isin(shells.solid, solids[np.union1d(upper, lower)]) & planes.has_plane
    is_floor = is_near & np.isin(shells.kind, (GROUND, CEILING))
    is_top = is_near & (shells.kind == ROOF) & ~np.isin(shells.solid, shells.solid[is_floor])
    faces = np.flatnonzero(is_floor | is_top)
    faces = faces[np.argsort(shells.solid[faces], kind="stable")]
    owner = np.searchsorted(solids, shells.solid[faces])
    plans = footprints(taken(planes.polygons, faces), owner, len(solids))
    areas, shared = shapely.area(plans), shapely.area(shapely.intersection(plans[upper], plans[lower]))
    rests = base[upper] >= lowest_roof[lower] - _CONTACT_M
    keep = shared > np.where(rests, _RESTING_SHARE, _SUNK_SHARE) * np.minimum(areas[upper], areas[lower])
    # Of several, the last to be assigned stays: the highest, and then the one that carries most.
    order = np.lexsort((shared[keep], base[lower[keep]].round()))
    under[upper[keep][order]] = lower[keep][order]
    return under, areas


def _stacks(under: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each solid the lowest of its stack, and how many lie beneath it."""
    stack, tier = np.arange(len(under)), np.zeros(len(under), np.int64)
    while (is_raised := under[stack] >= 0).any():
        stack, tier = np.where(is_raised, under[stack], stack), tier + is_raised
    return stack, tier


def _greatest(values: np.ndarray, group: np.ndarray, count: int) -> np.ndarray:
    found = np.full(count, np.nan)
    np.fmax.at(found, group, values)
    return found


def _mean(values: np.ndarray, weights: np.ndarray | float, group: np.ndarray, count: int) -> np.ndarray:
    """Of the known values. NaN for a group without weight, or with an unknown one."""
    weights = np.where(np.isnan(values), 0, weights)
    totals = np.bincount(group, weights, count)
    return np.bincount(group, np.nan_to_num(values) * weights, count) / np.where(totals > 0, totals, np.nan)
