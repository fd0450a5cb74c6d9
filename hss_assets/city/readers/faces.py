"""The polygons of many buildings as arrays: cleaned, typed, and seen from above."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from hss_assets.tiles.arrays import starts_of

WALL_LEAN = 0.1
"""A face is a wall while its unit normal rises less than this, about 6°."""


def owners_of(sizes: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(sizes)), sizes)


@dataclass(frozen=True)
class Polygons:
    points: np.ndarray
    ring_sizes: np.ndarray
    ring_counts: np.ndarray
    """For each face. Its first ring is the outer one."""

    @cached_property
    def ring_offsets(self) -> np.ndarray:
        return starts_of(self.ring_sizes)

    @cached_property
    def face_offsets(self) -> np.ndarray:
        return starts_of(self.ring_counts)

    @cached_property
    def face_starts(self) -> np.ndarray:
        """Where each face's points start, and where the last one's end."""
        return self.ring_offsets[self.face_offsets]

    def only(self, faces: np.ndarray) -> "Polygons":
        rings = np.repeat(faces, self.ring_counts)
        return Polygons(
            self.points.compress(np.repeat(rings, self.ring_sizes), axis=0),
            self.ring_sizes[rings],
            self.ring_counts[faces],
        )

    def turned(self, faces: np.ndarray) -> "Polygons":
        if not faces.any():
            return self
        ring = owners_of(self.ring_sizes)
        order = np.arange(len(self.points))
        mirrored = self.ring_offsets[ring] + self.ring_offsets[ring + 1] - 1 - order
        order = np.where(np.repeat(faces, self.ring_counts)[ring], mirrored, order)
        return Polygons(self.points.take(order, axis=0), self.ring_sizes, self.ring_counts)


def successors(polygons: Polygons) -> np.ndarray:
    following = np.arange(1, len(polygons.points) + 1)
    following[polygons.ring_offsets[1:] - 1] = polygons.ring_offsets[:-1]
    return following


def mended(shapes: np.ndarray) -> np.ndarray:
    is_invalid = ~shapely.is_valid(shapes)
    shapes[is_invalid] = shapely.make_valid(shapes[is_invalid], method="structure", keep_collapsed=False)
    return shapes


def clean(raw: Polygons) -> tuple[Polygons, np.ndarray, np.ndarray]:
    """Drop repeated points, and rings that enclose nothing; a face goes with its outer ring.

    Also returns which faces remain, and how many bad rings each of the original faces had.
    """
    points, ring = raw.points, owners_of(raw.ring_sizes)
    following = np.arange(1, len(points) + 1)
    is_filled = raw.ring_sizes > 0
    following[raw.ring_offsets[1:][is_filled] - 1] = raw.ring_offsets[:-1][is_filled]
    differs = points != points.take(following, axis=0)
    is_new = differs[:, 0] | differs[:, 1] | differs[:, 2]
    sizes = np.bincount(ring[is_new], minlength=len(raw.ring_sizes))
    is_sound = sizes >= 3
    is_sound[ring[np.flatnonzero(~np.isfinite(points)) // 3]] = False
    face = owners_of(raw.ring_counts)
    remains = is_sound[raw.face_offsets[:-1]]
    is_kept = is_sound & remains[face]
    counts = np.bincount(face[is_kept], minlength=len(remains))
    cleaned = Polygons(points.compress(is_new & is_kept[ring], axis=0), sizes[is_kept], counts[remains])
    return cleaned, remains, np.bincount(face[~is_sound], minlength=len(remains))


def classify(polygons: Polygons, solid: np.ndarray, metres: np.ndarray) -> np.ndarray:
    """For each face 0 (wall), 1 (roof), 2 (ground) or 3 (ceiling), by its direction and height.

    Which side is out is trusted only where a solid's faces close up, and so agree with each other.
    """
    starts = polygons.face_starts[:-1]
    _, first, solid = np.unique(solid, return_index=True, return_inverse=True)
    origin = polygons.points[starts[first]][np.repeat(solid, np.diff(polygons.face_starts))]
    local = (polygons.points - origin) * metres
    normals = np.add.reduceat(np.cross(local, local[successors(polygons)]), starts)
    areas = np.linalg.norm(normals, axis=1)
    gap = np.linalg.norm([np.bincount(solid, normals[:, axis]) for axis in range(3)], axis=0)
    is_closed = (gap < 0.001 * np.bincount(solid, areas))[solid]
    is_inside_out = (np.bincount(solid, (normals * local[starts]).sum(axis=1)) < 0)[solid]
    rise = np.where(is_inside_out, -1, 1) * normals[:, 2] / np.maximum(areas, 1e-30)

    low, high = np.minimum.reduceat(local[:, 2], starts), np.maximum.reduceat(local[:, 2], starts)
    base, top = np.full(len(first), np.inf), np.full(len(first), -np.inf)
    np.minimum.at(base, solid, low)
    np.maximum.at(top, solid, high)
    base, top = base[solid], top[solid]
    is_underside = is_closed & (rise < 0)
    has_walls = (np.bincount(solid, np.abs(rise) < WALL_LEAN) > 0)[solid]
    is_ground = (is_underside & (low - base < 2)) | (
        ~is_closed & has_walls & (high - base < 0.1 * (top - base))
    )
    return np.select([np.abs(rise) < WALL_LEAN, is_ground, is_underside], [0, 2, 3], 1)


def footprints(polygons: Polygons, building: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` buildings, the union of its polygons from above as a MultiPolygon, or None."""
    result = np.full(count, None, object)
    if not len(building):
        return result
    rings = shapely.linearrings(_padded(polygons), indices=owners_of(np.maximum(polygons.ring_sizes, 4)))
    shapes = mended(shapely.polygons(rings, indices=owners_of(polygons.ring_counts)))
    owners, starts, sizes = np.unique(building, return_index=True, return_counts=True)
    merged = shapes[starts]
    for size in np.unique(sizes[sizes > 1]):
        alike = sizes == size
        merged[alike] = shapely.union_all(shapes[starts[alike, None] + np.arange(size)], axis=1)
    pieces, index = shapely.get_parts(merged, return_index=True)
    has_area = shapely.area(pieces) > 0
    if has_area.any():
        shapely.multipolygons(
            shapely.orient_polygons(pieces[has_area]), indices=owners[index[has_area]], out=result
        )
    return result


def _padded(polygons: Polygons) -> np.ndarray:
    """x and y, with each triangle closed: from above its ends may coincide, and GEOS wants four points."""
    triangles = np.flatnonzero(polygons.ring_sizes == 3)
    flat = polygons.points[:, :2]
    return np.insert(
        flat, polygons.ring_offsets[triangles + 1], flat[polygons.ring_offsets[triangles]], axis=0
    )
