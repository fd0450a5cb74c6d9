"""Which buildings are attached, and which faces lie against each other."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import shapely

from hss_assets.city.features.geometry.shells import CEILING, FLOOR, GROUND, ROOF, WALL, Planes, Shells, dot
from hss_assets.city.features.geometry.solids import Enclosure
from hss_assets.city.readers.faces import WALL_LEAN
from hss_assets.tiles.arrays import ranges, starts_of

NEIGHBOUR_M = 0.1
SHARED_BOUNDARY_M = 1.0
PART_M = 0.05
PARALLEL = 0.999
_SLACK_M = 1e-6
_ROUNDING_M = 0.005
_LEAST_UNDERSIDE_M2 = 2
_LONGEST_EDGES = 12
_PAIRS_AT_ONCE = 100_000
_CAN_TOUCH = np.zeros((CEILING + 1, CEILING + 1), bool)
_CAN_TOUCH[[WALL, ROOF, GROUND, ROOF], [WALL, GROUND, ROOF, CEILING]] = True

Pairs = tuple[np.ndarray, np.ndarray]


def near_boxes(bounds: np.ndarray, margin: float | np.ndarray, asking: np.ndarray) -> Pairs:
    """Each row of `asking`, with every other row whose box (xmin, ymin, xmax, ymax) comes within `margin`."""
    grown = np.hstack([bounds[:, :2] - margin, bounds[:, 2:] + margin])[asking]
    found, other = shapely.STRtree(shapely.box(*bounds.T)).query(shapely.box(*grown.T))
    is_other = asking[found] != other
    return asking[found][is_other], other[is_other]


def attached(footprints: np.ndarray, is_own: np.ndarray) -> Pairs:
    """Both ways round, for every pair with an own building. A footprint may be None."""
    a, b = near_boxes(shapely.bounds(footprints), NEIGHBOUR_M + _SLACK_M, np.flatnonzero(is_own))
    is_first = (a < b) | ~is_own[b]
    a, b = a[is_first], b[is_first]
    is_attached = _share_an_edge(footprints, a, b)
    doubtful = np.flatnonzero(~is_attached)
    doubtful = doubtful[
        shapely.dwithin(footprints[a[doubtful]], footprints[b[doubtful]], NEIGHBOUR_M + _SLACK_M)
    ]
    for one, other in ((a, b), (b, a)):
        reach = shapely.buffer(footprints[other[doubtful]], NEIGHBOUR_M + _SLACK_M, quad_segs=4)
        inside = shapely.length(shapely.intersection(shapely.boundary(footprints[one[doubtful]]), reach))
        is_attached[doubtful] = inside >= SHARED_BOUNDARY_M
        doubtful = doubtful[~is_attached[doubtful]]
    a, b = a[is_attached], b[is_attached]
    return np.concatenate([a, b]), np.concatenate([b, a])


def _share_an_edge(footprints: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The usual case, which needs no buffer: two straight edges run side by side for long enough."""
    polygons, owner = shapely.get_parts(footprints, return_index=True)
    points, ring = shapely.get_coordinates(shapely.get_exterior_ring(polygons), return_index=True)
    vectors = np.diff(points, axis=0)
    lengths = np.hypot(*vectors.T)
    edges = np.flatnonzero((ring[1:] == ring[:-1]) & (lengths >= SHARED_BOUNDARY_M))
    counts = np.bincount(owner[ring[edges]], minlength=len(footprints))
    # Each footprint's longest edges settle nearly every pair, and bound the work for the most ornate.
    edges = edges[np.lexsort((-lengths[edges], owner[ring[edges]]))]
    firsts, counts = starts_of(counts), np.minimum(counts, _LONGEST_EDGES)
    pair, own = np.repeat(np.arange(len(a)), counts[a]), edges[ranges(firsts[a], counts[a])]
    found = np.zeros(len(a), bool)
    for row, column in _products(firsts[b[pair]], counts[b[pair]]):
        mine, theirs = own[row], edges[column]
        east, north = (vectors.take(mine, axis=0) / lengths[mine, None]).T
        ends = [(points.take(theirs + end, axis=0) - points.take(mine, axis=0)).T for end in (0, 1)]
        along = [x * east + y * north for x, y in ends]
        aside = np.maximum(*(np.abs(y * east - x * north) for x, y in ends))
        shared = np.minimum(np.maximum(*along), lengths[mine]) - np.maximum(np.minimum(*along), 0)
        found[pair[row[(aside <= NEIGHBOUR_M) & (shared >= SHARED_BOUNDARY_M)]]] = True
    return found


def facing(
    shells: Shells, planes: Planes, enclosure: Enclosure, is_own: np.ndarray, neighbours: Pairs
) -> tuple[Pairs, Pairs]:
    """Own faces, each with one that may cover some of it: of another solid, and of an attached building."""
    faces = np.flatnonzero(np.isin(shells.kind, (WALL, ROOF, GROUND, CEILING)) & planes.has_plane)
    if not len(faces):
        return (faces, faces), (faces, faces)
    faces = faces[np.argsort(shells.solid[faces], kind="stable")]
    _, firsts, counts = np.unique(shells.solid[faces], return_index=True, return_counts=True)
    building = shells.building[faces[firsts]]
    low = np.minimum.reduceat(planes.low[faces], firsts)
    high = np.maximum.reduceat(planes.high[faces], firsts)
    a, b = near_boxes(
        np.hstack([low[:, :2], high[:, :2]]), NEIGHBOUR_M + _SLACK_M, np.flatnonzero(is_own[building])
    )

    normals = np.ascontiguousarray(planes.normal.T)
    face_boxes, solid_boxes = np.array([planes.low.T, planes.high.T]), np.array([low.T, high.T])

    def close_to(one: np.ndarray, other: np.ndarray, reach_m: float, walls_only: bool) -> Pairs:
        """The faces of each solid that come near the other's box, and the pair that each is for."""
        pair, near = np.repeat(np.arange(len(one)), counts[one]), faces[ranges(firsts[one], counts[one])]
        if walls_only:
            pair, near = pair[shells.kind[near] == WALL], near[shells.kind[near] == WALL]
        keep = _meet(face_boxes, near, solid_boxes, other[pair], reach_m)
        return near[keep], pair[keep]

    def between(chosen: np.ndarray, reach_m: float, walls_only: bool) -> Pairs:
        mine, pair = close_to(a[chosen], b[chosen], reach_m, walls_only)
        theirs, their_pair = close_to(b[chosen], a[chosen], reach_m, walls_only)
        sizes = np.bincount(their_pair, minlength=chosen.sum())
        found = [np.empty((2, 0), np.int64)]
        for row, column in _products(starts_of(sizes)[pair], sizes[pair]):
            one, other = mine[row], theirs[column]
            keep = np.abs(sum(axis[one] * axis[other] for axis in normals)) >= PARALLEL
            one, other = one[keep], other[keep]
            keep = _CAN_TOUCH[shells.kind[one], shells.kind[other]]
            keep &= _meet(face_boxes, one, face_boxes, other, reach_m)
            found.append(np.stack([one[keep], other[keep]]))
        one, other = np.concatenate(found, axis=1)
        keep = np.abs(offsets(planes, one, other)) <= reach_m
        return one[keep], other[keep]

    is_attached = np.isin(
        building[a] * len(is_own) + building[b], neighbours[0] * len(is_own) + neighbours[1]
    )
    of_parts = between(building[a] == building[b], PART_M + _SLACK_M, walls_only=False)
    is_closed = is_own & ~np.isnan(enclosure.volumes)
    one, other = np.hstack(
        [of_parts, _within_parts(shells, planes, enclosure.weights * is_closed[shells.building])]
    )
    return (one, other), between(is_attached, NEIGHBOUR_M + _SLACK_M, walls_only=True)


def _within_parts(shells: Shells, planes: Planes, weights: np.ndarray) -> Pairs:
    """Where the solids of a composite meet. Each has an underside, so a part with just one is spared."""
    is_composite = np.bincount(shells.solid, undersides(shells, planes, weights))[shells.solid] > 1
    faces = np.flatnonzero(is_composite & (shells.kind <= FLOOR) & (weights != 0) & planes.has_plane)
    one, other = near_faces(planes, faces, shells.solid, PART_M + _SLACK_M)
    keep = dot(planes.normal[one], planes.normal[other]) * weights[one] * weights[other] <= -PARALLEL
    one, other = one[keep], other[keep]
    # The two sides of a thin slab look away from each other, and hide nothing.
    gaps = offsets(planes, one, other) * weights[other]
    keep = (gaps >= -_ROUNDING_M) & (gaps <= PART_M + _SLACK_M)
    return one[keep], other[keep]


def undersides(shells: Shells, planes: Planes, weights: np.ndarray) -> np.ndarray:
    """The faces that a solid may stand on. The frames of windows and doors have thousands of small ones."""
    is_floor = (shells.kind == GROUND) | (shells.kind == CEILING) | (planes.area >= _LEAST_UNDERSIDE_M2)
    return is_floor & (planes.normal[:, 2] * weights < -WALL_LEAN)


def near_faces(planes: Planes, faces: np.ndarray, group: np.ndarray, gap_m: float) -> Pairs:
    """Both ways round, those of these faces that are of one group and whose boxes come that near."""
    low, high = planes.low[faces], planes.high[faces]
    a, b = near_boxes(np.hstack([low[:, :2], high[:, :2]]), gap_m, np.arange(len(faces)))
    keep = np.maximum(low[a, 2] - high[b, 2], low[b, 2] - high[a, 2]) <= gap_m
    keep &= group[faces[a]] == group[faces[b]]
    return faces[a[keep]], faces[b[keep]]


def _meet(
    boxes: np.ndarray, one: np.ndarray, others: np.ndarray, other: np.ndarray, gap: float
) -> np.ndarray:
    """Boxes are indexed by their low or high corner, then by axis, then by number."""
    (low, high), (lower, higher) = boxes.take(one, axis=2), others.take(other, axis=2)
    return (np.maximum(low - higher, lower - high) <= gap).all(axis=0)


def offsets(planes: Planes, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """How far the one lies before the other, in the middle of where their extents overlap; else NaN."""
    if not len(one):
        return np.zeros(0)
    seen = planes.seen_from(other, one)
    low = np.maximum(np.minimum.reduceat(seen.points, seen.face_starts[:-1]), planes.flat_low[one])
    high = np.minimum(np.maximum.reduceat(seen.points, seen.face_starts[:-1]), planes.flat_high[one])
    offset = dot(planes.lifted((low + high) / 2, one) - planes.anchor[other], planes.normal[other])
    return np.where((high - low > 0.002).all(axis=1), offset, np.nan)


def _products(firsts: np.ndarray, counts: np.ndarray) -> Iterator[Pairs]:
    """Each row with every number of its range, in helpings that bound the memory."""
    cuts = np.flatnonzero(np.diff(starts_of(counts)[:-1] // _PAIRS_AT_ONCE)) + 1
    for start, end in pairwise([0, *cuts.tolist(), len(counts)]):
        yield (
            np.repeat(np.arange(start, end), counts[start:end]),
            ranges(firsts[start:end], counts[start:end]),
        )
