"""Buildings with a marker for no value, such as 0 or -99.99, in place of a height."""

import numpy as np
import shapely

from hss_assets.city.readers.model import LAND_M
from hss_assets.city.readers.reproject import metres_per_unit, transformer
from hss_assets.geo.terrain.lowland import deepest_ground_m, lowland_m

_DROP_M = 15
"""No base lies this far under all of its neighbours'."""
_NEAR_M = 200
_TOWER_M = 50


def has_marker(bounds: dict[str, np.ndarray], srid: int) -> np.ndarray:
    """A height that no land has, or a base far under the ground with a roof above it."""
    x, y = ((bounds[f"{axis}min"] + bounds[f"{axis}max"]) / 2 for axis in "xy")
    is_placed = np.isfinite(x) & np.isfinite(y)
    metres = metres_per_unit(srid, float(np.median(y[is_placed])) if is_placed.any() else 0)
    base, top = bounds["zmin"] * metres[2], bounds["zmax"] * metres[2]
    found = (base < LAND_M[0]) | (top > LAND_M[1])
    is_usable = is_placed & np.isfinite(base) & ~found
    looks_set = (base <= -9) | ((base <= 0) & (base == base.round()))
    is_suspect = is_usable & looks_set & (top > base + _DROP_M)
    if not is_suspect.any():
        return found
    suspects, others = np.flatnonzero(is_suspect), np.flatnonzero(is_usable & ~is_suspect)
    places = shapely.points(x * metres[0], y * metres[1])
    suspect, other = shapely.STRtree(places[others]).query(places[suspects], "dwithin", _NEAR_M)
    ground = np.full(len(suspects), np.nan)
    np.fmin.at(ground, suspect, base[others[other]])

    base, top, lowest = base[suspects], top[suspects], base[others].min(initial=np.inf)
    found[suspects] = (base + _DROP_M < ground) & (ground < top)
    # Where others stand as low, all count from a local zero, and this one is a tower.
    is_lone = np.isnan(ground) & (base + _DROP_M < lowest) & (top > base + _TOWER_M)
    if is_lone.any():
        land = lowland_m(*transformer(srid, 4326).transform(x[suspects], y[suspects]))
        is_above = top > np.minimum(land * 2 / 3, land - _DROP_M)
        found[suspects] |= is_lone & (base < deepest_ground_m(land)) & is_above
    return found
