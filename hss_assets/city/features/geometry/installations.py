"""Which installations belong to a building's shell, as its roof does, and which only stand on or by it."""

from dataclasses import replace

import numpy as np
import shapely

from hss_assets.city.features.geometry.shells import GROUND, ROOF, Planes, Shells, taken
from hss_assets.city.features.geometry.solids import orient
from hss_assets.city.readers.faces import footprints

_OWN_SHARE = 0.25
"""Of its plan, a roof covers more than this of what is open to the sky. The rest may overhang."""


def without_installations(shells: Shells, count: int) -> Shells:
    """Those that an open building needs stay, as faces of their part."""
    if shells.is_volume.all():
        return shells

    def any_face(marked: np.ndarray) -> np.ndarray:
        return np.bincount(shells.building[marked], minlength=count) > 0

    is_spare = np.isin(shells.solid, shells.solid[(shells.kind == ROOF) & ~shells.is_volume])
    joined = replace(
        shells,
        solid=np.where(is_spare, shells.host, shells.solid),
        in_solid=np.where(is_spare, np.isin(shells.host, shells.solid[shells.in_solid]), shells.in_solid),
    )

    def is_open(keep: np.ndarray) -> np.ndarray:
        """For each face: whether its building has such installations, and is open with only these faces."""
        some = joined.only(keep & any_face(is_spare)[shells.building])
        volumes = orient(some, Planes(some.polygons), count).volumes if len(some.kind) else np.nan
        return (any_face(is_spare) & np.isnan(volumes))[shells.building]

    keep = shells.is_volume | np.isin(shells.solid, _roofing(shells, is_open(shells.is_volume)))
    # An oriel closes a hole in a wall, and covers no ground.
    return joined.only(keep | (is_spare & is_open(keep) & ~is_open(shells.is_volume | is_spare)))


def _roofing(shells: Shells, is_tried: np.ndarray) -> list[int]:
    """Those over ground that no roof covers. The largest come first, so a chimney finds none left."""

    def plans(marked: np.ndarray, group: np.ndarray) -> np.ndarray:
        faces = np.flatnonzero(marked & is_tried)
        faces = faces[np.argsort(group[faces], kind="stable")]
        found = footprints(taken(shells.polygons, faces), group[faces], group.max() + 1)
        return np.where(shapely.is_missing(found), shapely.Polygon(), found)

    is_roof = shells.kind == ROOF
    bare = plans(shells.is_volume & (shells.kind == GROUND), shells.building)
    for building in np.unique(shells.building[is_tried & shapely.is_empty(bare)[shells.building]]).tolist():
        own = shells.polygons.only(shells.is_volume & (shells.building == building))
        bare[building] = shapely.MultiPoint(own.points[:, :2]).convex_hull
    has_own = np.bincount(shells.building, shells.is_volume) > 0
    bare = shapely.difference(bare, plans(shells.is_volume & is_roof, shells.building))
    roofs = plans(~shells.is_volume & is_roof, shells.solid)
    owner, areas = np.zeros(len(roofs), np.int64), shapely.area(roofs)
    owner[shells.solid] = shells.building
    found = []
    for solid in np.argsort(-areas, kind="stable")[: np.count_nonzero(areas)].tolist():
        building = owner[solid]
        left = bare[building].difference(roofs[solid])
        if bare[building].area - left.area > _OWN_SHARE * areas[solid] or not has_own[building]:
            bare[building] = left
            found.append(solid)
    return found
