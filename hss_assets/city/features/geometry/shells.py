"""The faces of a batch of buildings as arrays in metres, each with its plane."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from hss_assets.city.readers import model
from hss_assets.city.readers.faces import Polygons, mended, owners_of, successors
from hss_assets.city.readers.reproject import metres_per_unit, system
from hss_assets.tiles.arrays import ranges, starts_of

TYPES = (model.WALL, model.ROOF, model.GROUND, model.CEILING, "OuterFloorSurface", model.CAVITY)
WALL, ROOF, GROUND, CEILING, FLOOR, CAVITY, OTHER = range(len(TYPES) + 1)

NO_AREA_M2 = 0.5e-10
PLANAR_M = 0.01


@dataclass(frozen=True)
class Shells:
    """Each array has one value for each face. Faces stand in the order of their buildings."""

    polygons: Polygons
    building: np.ndarray
    solid: np.ndarray
    """The part that owns the face, counted through the whole batch."""
    kind: np.ndarray
    position: np.ndarray
    """Among its building's stored faces."""
    in_solid: np.ndarray
    is_volume: np.ndarray
    """False for the face of an installation, such as a chimney."""
    host: np.ndarray
    """The parent of `solid`."""

    def only(self, keep: np.ndarray) -> "Shells":
        arrays = self.building, self.solid, self.kind, self.position, self.in_solid, self.is_volume, self.host
        return Shells(self.polygons.only(keep), *(array[keep] for array in arrays))


def unpack(buildings: pa.Table, scale: np.ndarray) -> Shells:
    """From stored rows. `scale` takes their coordinates to metres."""
    faces, face_counts = flattened(buildings["faces"])
    parts, part_counts = flattened(buildings["parts"])
    rings, ring_counts = flattened(faces.field("rings"))
    numbers, number_counts = flattened(rings)
    building = owners_of(face_counts)
    first_part = starts_of(part_counts)[building]
    solid = faces.field("part").to_numpy() + first_part
    is_volume = pc.is_in(parts.field("type"), pa.array(model.VOLUMES)).to_numpy(zero_copy_only=False)
    return Shells(
        Polygons(numbers.to_numpy().reshape(-1, 3) * scale, number_counts // 3, ring_counts),
        building,
        solid,
        pc.index_in(faces.field("type"), pa.array(TYPES)).fill_null(OTHER).to_numpy(),
        np.arange(len(building)) - starts_of(face_counts)[building],
        faces.field("in_solid").to_numpy(zero_copy_only=False),
        is_volume[solid],
        parts.field("parent").fill_null(0).to_numpy()[solid] + first_part,
    )


def flattened(lists: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The items of all lists, and how many each has."""
    whole = lists.combine_chunks() if isinstance(lists, pa.ChunkedArray) else lists
    return whole.flatten(), whole.value_lengths().to_numpy().astype(np.int64)


def scale_at(srid: int, north: float) -> np.ndarray:
    """Metres per unit of x, y and z. For degrees, those of the ellipsoid at this latitude."""
    crs = system(srid)
    if not crs.is_geographic:
        return metres_per_unit(srid, north)
    geod, latitude = crs.get_geod(), np.radians(north)
    assert geod
    root = np.sqrt(1 - geod.es * np.sin(latitude) ** 2)
    radii = geod.a * np.cos(latitude) / root, geod.a * (1 - geod.es) / root**3
    return np.array([*np.radians(radii), 1.0])


def taken(polygons: Polygons, faces: np.ndarray) -> Polygons:
    """These faces, in this order and as often as they are named."""
    rings = ranges(polygons.face_offsets[faces], polygons.ring_counts[faces])
    sizes = polygons.ring_sizes[rings]
    points = polygons.points.take(ranges(polygons.ring_offsets[rings], sizes), axis=0)
    return Polygons(points, sizes, polygons.ring_counts[faces])


def closed(polygons: Polygons) -> np.ndarray:
    """The points, with each ring's first repeated at its end."""
    order = ranges(polygons.ring_offsets[:-1], polygons.ring_sizes + 1)
    order[starts_of(polygons.ring_sizes + 1)[1:] - 1] = polygons.ring_offsets[:-1]
    return polygons.points.take(order, axis=0)


def as_shapes(polygons: Polygons) -> np.ndarray:
    offsets = starts_of(polygons.ring_sizes + 1), polygons.face_offsets
    if not len(polygons.points):
        return np.empty(0, object)
    return shapely.from_ragged_array(shapely.GeometryType.POLYGON, closed(polygons), offsets)


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """With each axis contiguous, as is the result: NumPy is slow over rows of three."""
    (ax, ay, az), (bx, by, bz) = np.ascontiguousarray(a.T), np.ascontiguousarray(b.T)
    return np.stack([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx]).T


class Planes:
    """Each face's plane, as it is wound. `along` is level, and `up` follows the fall line."""

    def __init__(self, polygons: Polygons) -> None:
        self.polygons = polygons
        starts, self.sizes = polygons.face_starts[:-1], np.diff(polygons.face_starts)
        self.origin = polygons.points.take(starts, axis=0)
        self.low = np.minimum.reduceat(polygons.points, starts)
        self.high = np.maximum.reduceat(polygons.points, starts)
        local = polygons.points - np.repeat(self.origin, self.sizes, axis=0)
        ahead = local.take(successors(polygons), axis=0)
        fan = _cross(local, ahead) / 2
        self.ring_signs = self._turn_holes(fan)
        self.vector = np.ascontiguousarray(np.add.reduceat(fan, starts))
        """Newell's sum, whose length is the area."""
        self.area = np.linalg.norm(self.vector, axis=1)
        centres = np.asfortranarray(local + ahead) / 3
        self.moment = np.stack(
            [np.add.reduceat(fan * centres[:, axis, None], starts) for axis in range(3)], 1
        )
        """The integral of position times normal, from `origin`."""
        self.normal = self._normals(fan)
        self.has_plane = self.normal.any(axis=1)
        level = np.hypot(self.normal[:, 0], self.normal[:, 1])
        self.along = np.column_stack([-self.normal[:, 1], self.normal[:, 0], np.zeros(len(level))])
        self.along /= np.maximum(level, 1e-9)[:, None]
        self.along[level < 1e-9] = (1, 0, 0)
        self.up = np.cross(self.normal, self.along)
        depth = dot(local, np.repeat(self.normal, self.sizes, axis=0))
        near, far = np.minimum.reduceat(depth, starts), np.maximum.reduceat(depth, starts)
        self.is_planar = far - near <= 2 * PLANAR_M + 1e-9
        self.anchor = self.origin + self.normal * ((near + far) / 2)[:, None]
        """A point of the mid-plane."""
        flat = [dot(local, np.repeat(axis, self.sizes, axis=0)) for axis in (self.along, self.up)]
        self.flat = Polygons(np.column_stack(flat), polygons.ring_sizes, polygons.ring_counts)
        self.flat_low = np.minimum.reduceat(self.flat.points, starts)
        self.flat_high = np.maximum.reduceat(self.flat.points, starts)

    def seen_from(self, faces: np.ndarray, hosts: np.ndarray) -> Polygons:
        """Each face, projected into the plane of its host."""
        seen = taken(self.polygons, faces)
        origin, along, up = (
            np.repeat(values.take(hosts, axis=0), self.sizes[faces], axis=0)
            for values in (self.origin, self.along, self.up)
        )
        local = seen.points - origin
        points = np.column_stack([dot(local, along), dot(local, up)])
        return Polygons(points, seen.ring_sizes, seen.ring_counts)

    def lifted(self, flat: np.ndarray, hosts: np.ndarray) -> np.ndarray:
        return self.anchor[hosts] + flat[:, :1] * self.along[hosts] + flat[:, 1:] * self.up[hosts]

    def validity(self) -> tuple[np.ndarray, np.ndarray]:
        """Which faces are valid, and which have one clear area: a ring that only touches itself has."""
        flat, following = self.flat, successors(self.flat)
        edges = flat.points.take(following, axis=0) - flat.points
        ahead = edges.take(following, axis=0)
        turns = edges[:, 0] * ahead[:, 1] - edges[:, 1] * ahead[:, 0]
        is_convex = np.minimum.reduceat(turns, flat.face_starts[:-1]) > 0
        # Five corners that all turn left can be a star.
        is_valid = is_convex & (self.sizes <= 4)
        is_clear = np.ones(len(is_valid), bool)
        doubtful = np.flatnonzero(~is_valid & self.has_plane)
        shapes = as_shapes(taken(flat, doubtful))
        is_valid[doubtful] = shapely.is_valid(shapes)
        invalid = doubtful[~is_valid[doubtful]]
        covered = shapely.area(mended(shapes[~is_valid[doubtful]]))
        is_clear[invalid] = np.abs(covered - self.area[invalid]) <= np.maximum(0.01, 0.01 * covered)
        return is_valid, is_clear

    def _turn_holes(self, fan: np.ndarray) -> np.ndarray:
        """A hole takes area away whichever way it is wound. Gives -1 for each ring that was turned."""
        polygons = self.polygons
        rings = np.add.reduceat(fan, polygons.ring_offsets[:-1])
        outer = np.repeat(polygons.face_offsets[:-1], polygons.ring_counts)
        is_wrong = (dot(rings, rings[outer]) > 0) & (outer != np.arange(len(outer)))
        if is_wrong.any():
            fan[np.repeat(is_wrong, polygons.ring_sizes)] *= -1
        return np.where(is_wrong, -1, 1)

    def _normals(self, fan: np.ndarray) -> np.ndarray:
        """The two halves of a bow tie cancel out, so its largest triangle gives its plane."""
        vectors, starts = self.vector.copy(), self.polygons.face_starts
        spans = np.add.reduceat(np.abs(fan).sum(axis=1), starts[:-1])
        for face in np.flatnonzero((self.area < 1e-3 * spans) & (spans > 0.01)).tolist():
            own = fan[starts[face] : starts[face + 1]]
            vectors[face] = own[np.abs(own).sum(axis=1).argmax()]
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > NO_AREA_M2)
