"""Buildings as the tile writer's meshes: one part for each building and colour."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from hss_assets.city.features.geometry import shells as kinds
from hss_assets.city.features.geometry.shells import Planes, as_shapes, dot, flattened, taken, unpack
from hss_assets.city.readers.faces import Polygons, mended
from hss_assets.tiles.arrays import ranges, starts_of
from hss_assets.tiles.meshes import Meshes

# Linear RGBA, as glTF has it.
_WALL, _ROOF, _OPENING = (0.78, 0.72, 0.62, 1), (0.42, 0.11, 0.06, 1), (0.1, 0.16, 0.22, 1)
_COLOURS = np.array([_WALL, _ROOF, _OPENING])
_OPENINGS = ("Window", "Door", "WindowSurface", "DoorSurface")


def to_meshes(
    buildings: pa.Table,
    scale: np.ndarray,
    lifts_m: np.ndarray,
    feature_ids: np.ndarray,
    properties: Mapping[str, Sequence[Any]],
) -> Meshes:
    shells = unpack(buildings, scale)
    is_opening = np.isin(
        flattened(buildings["faces"])[0].field("type").to_numpy(zero_copy_only=False), _OPENINGS
    )
    colour = np.select([np.isin(shells.kind, (kinds.ROOF, kinds.FLOOR)), is_opening], [1, 2], 0)
    corners, face = _triangles(Planes(shells.polygons))
    corners[:, :, 2] += lifts_m[shells.building[face], None]
    part = (shells.building * len(_COLOURS) + colour)[face]
    parts, counts = np.unique(part, return_counts=True)
    positions = corners[np.argsort(part, kind="stable")].reshape(-1, 3)
    return Meshes(
        positions=positions,
        triangles=np.arange(len(positions)).reshape(-1, 3),
        shape_starts=starts_of(counts),
        part_features=parts // len(_COLOURS),
        part_colours=_COLOURS[parts % len(_COLOURS)],
        feature_ids=feature_ids,
        properties=properties,
    )


def _triangles(planes: Planes) -> tuple[np.ndarray, np.ndarray]:
    """Their corners, and each one's face."""
    polygons = planes.polygons
    face = np.repeat(np.arange(len(planes.sizes)), planes.sizes - 2)
    firsts = polygons.face_starts[:-1]
    seconds = ranges(firsts + 1, planes.sizes - 2)
    fans = polygons.points[np.column_stack([firsts[face], seconds, seconds + 1])]
    is_folded = dot(np.cross(fans[:, 1] - fans[:, 0], fans[:, 2] - fans[:, 0]), planes.normal[face]) < -1e-9
    is_hard = (np.bincount(face, is_folded) > 0) | (polygons.ring_counts > 1)
    hard = np.flatnonzero(is_hard & planes.has_plane)

    flat, solid = taken(planes.flat, hard), taken(polygons, hard)
    host = np.repeat(hard, planes.sizes[hard])
    # Each corner's distance from the plane rides along as its height, so that neighbouring faces still meet.
    points = np.column_stack([flat.points, dot(solid.points - planes.anchor[host], planes.normal[host])])
    shapes = mended(as_shapes(Polygons(points, flat.ring_sizes, flat.ring_counts)))
    pieces, index = shapely.get_parts(_delaunay(shapes), return_index=True)
    points = (
        np.nan_to_num(shapely.get_coordinates(pieces, include_z=True))
        .reshape(-1, 4, 3)[:, 2::-1]
        .reshape(-1, 3)
    )
    host = np.repeat(hard[index], 3)
    cut = (planes.lifted(points[:, :2], host) + points[:, 2:] * planes.normal[host]).reshape(-1, 3, 3)
    is_fan = (~is_hard & planes.has_plane)[face]
    return np.concatenate([fans[is_fan], cut]), np.concatenate([face[is_fan], hard[index]])


def _delaunay(shapes: np.ndarray) -> np.ndarray:
    """A face that GEOS cannot cut is left out of the picture, and the others are not."""
    with suppress(shapely.errors.GEOSException):
        return shapely.constrained_delaunay_triangles(shapes)
    if len(shapes) == 1:
        return np.array([None])
    return np.concatenate([_delaunay(half) for half in np.array_split(shapes, 2)])
