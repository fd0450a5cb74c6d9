"""Solids of one building that reach into each other: what of their faces lies inside, and counts for nothing.

The winding number of a point is how many solids hold it. It needs neither matching edges nor the knowledge
of which face is of which solid.
"""

from dataclasses import dataclass

import numpy as np
import shapely

from hss_assets.city.features.geometry.contacts import (
    PARALLEL,
    PART_M,
    near_boxes,
    near_faces,
    offsets,
    undersides,
)
from hss_assets.city.features.geometry.exposed_pieces import LEAST_AREA_M2, Covers, merged, outlines_in
from hss_assets.city.features.geometry.shells import Planes, Shells, as_shapes, dot, taken
from hss_assets.city.readers.faces import Polygons, mended, successors
from hss_assets.tiles.arrays import ranges, starts_of

FLUSH_M = 0.02
"""Faces this close to each other lie in one plane."""
MOST_FACES = 5000
"""The work grows with the square of a building's faces."""
_GRID_M = 1e-4
_STEP_M = 0.002
_MOST_PROBES = 200
_ANGLES_AT_ONCE = 200_000


@dataclass(frozen=True)
class Overlaps:
    is_found: np.ndarray
    """For each building, as is `excess`."""
    excess: np.ndarray
    """The volume that was counted more than once. NaN for a building that is too intricate to tell."""
    hidden: Covers


def find_overlaps(shells: Shells, planes: Planes, weights: np.ndarray, footprints_m2: np.ndarray) -> Overlaps:
    """`weights` turn the faces that bound a solid outward, and are 0 for all others."""
    count, weights = len(footprints_m2), weights * planes.has_plane
    is_found, excess = np.zeros(count, bool), np.zeros(count)
    found = [(np.empty(0, np.int64), np.empty(0, object))]
    starts = np.searchsorted(shells.building, np.arange(count + 1))
    tops = _tops(shells, planes)
    points, owner = _probes(shells, planes, weights, tops, footprints_m2)
    for building in np.unique(owner).tolist():
        faces = starts[building] + np.flatnonzero(weights[starts[building] : starts[building + 1]])
        probes = points[owner == building]
        probes = probes[:: len(probes) // _MOST_PROBES + 1]
        # Well above the 1.5 beside a face that is written twice.
        is_found[building] = (_winding(planes, faces, weights, probes) > 1.75).any()
        if is_found[building] and len(faces) > MOST_FACES:
            excess[building] = np.nan
        elif is_found[building]:
            hidden, shapes, shares = _hidden(shells, planes, faces, weights, tops)
            arms = planes.anchor[hidden] - planes.anchor[faces].mean(axis=0)
            excess[building] = (shares * weights[hidden] * dot(arms, planes.vector[hidden])).sum() / 3
            found.append((hidden, shapes))
    hidden, shapes = map(np.concatenate, zip(*found, strict=True))
    return Overlaps(is_found, excess, (hidden, shapes))


def _probes(
    shells: Shells, planes: Planes, weights: np.ndarray, tops: np.ndarray, footprints_m2: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Points to try, and their buildings. Any overlap begins above an underside that lies over another."""
    faces = np.flatnonzero(undersides(shells, planes, weights))
    plan = np.bincount(shells.building[faces], np.abs(planes.vector[faces, 2]), len(footprints_m2))
    faces = faces[(plan > footprints_m2 + LEAST_AREA_M2)[shells.building[faces]]]
    a, b = near_boxes(np.hstack([planes.low[faces, :2], planes.high[faces, :2]]), 0, np.arange(len(faces)))
    is_pair = (a < b) & (shells.building[faces[a]] == shells.building[faces[b]])
    a, b, seen = a[is_pair], b[is_pair], taken(planes.polygons, faces)
    shapes = mended(as_shapes(Polygons(seen.points[:, :2], seen.ring_sizes, seen.ring_counts)))
    shared = shapely.buffer(shapely.intersection(shapes[a], shapes[b]), -PART_M / 2, join_style="mitre")
    points, pair = shapely.get_coordinates([shared, shapely.point_on_surface(shared)], return_index=True)
    one, other = faces[np.tile(a, 2)[pair]], faces[np.tile(b, 2)[pair]]

    def height_of(face: np.ndarray) -> np.ndarray:
        anchor, normal = planes.anchor[face], planes.normal[face]
        return anchor[:, 2] - dot(points - anchor[:, :2], normal[:, :2]) / normal[:, 2]

    heights = np.maximum(height_of(one), height_of(other)) + PART_M
    is_low = heights < np.minimum(tops[one], tops[other])
    return np.column_stack([points, heights])[is_low], shells.building[one[is_low]]


def _tops(shells: Shells, planes: Planes) -> np.ndarray:
    """For each face, how high its part reaches."""
    tops = np.full(shells.solid.max() + 1, -np.inf)
    np.maximum.at(tops, shells.solid, planes.high[:, 2])
    return tops[shells.solid]


def _winding(
    planes: Planes,
    faces: np.ndarray,
    weights: np.ndarray,
    points: np.ndarray,
    hosts: np.ndarray | None = None,
) -> np.ndarray:
    """Each point lies just outside its host, if it has one, however warped that face is."""
    polygons = taken(planes.polygons, faces)
    face = np.repeat(faces, planes.sizes[faces])
    rings = ranges(planes.polygons.face_offsets[faces], polygons.ring_counts)
    turns = weights[face] * np.repeat(planes.ring_signs[rings], polygons.ring_sizes)
    corners = np.array([planes.origin[face].T, polygons.points.T, polygons.points[successors(polygons)].T])
    normals = np.cross(corners[1] - corners[0], corners[2] - corners[0], axis=0)
    has_area = normals.any(axis=0)
    face, turns, corners, normals = (values[..., has_area] for values in (face, turns, corners, normals))
    numbers, step = np.zeros(len(points)), _ANGLES_AT_ONCE // len(face) + 1
    for rows in (slice(start, start + step) for start in range(0, len(points), step)):
        # The solid angle of each triangle, after Van Oosterom and Strackee.
        a, b, c = corners[:, :, None] - points[rows].T[:, :, None]
        aa, bb, cc, ab, bc, ca = (
            np.einsum("ijk,ijk->jk", *two) for two in ((a, a), (b, b), (c, c), (a, b), (b, c), (c, a))
        )
        la, lb, lc = np.sqrt([aa, bb, cc])
        angles = np.arctan2(np.einsum("ijk,ik->jk", a, normals), la * lb * lc + ab * lc + bc * la + ca * lb)
        if hosts is not None:
            angles[face == hosts[rows, None]] = 0
        numbers[rows] = (angles * turns).sum(axis=1) / (2 * np.pi)
    return numbers if hosts is None else numbers - 0.5


def _hidden(
    shells: Shells, planes: Planes, faces: np.ndarray, weights: np.ndarray, tops: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The faces of one building that are partly inside it, each with that shape and its share of the area."""
    one, other = near_faces(planes, faces, shells.building, FLUSH_M)
    outlines = outlines_in(planes, faces, faces)
    crossed, lines = _crossings(planes, one, other)
    owners = np.concatenate([faces, crossed])
    _, nets = merged(owners, np.concatenate([shapely.boundary(outlines), lines]))
    nets = shapely.union_all(nets[:, None], axis=1, grid_size=_GRID_M)
    cells, row = shapely.get_parts(shapely.polygonize(nets[:, None]), return_index=True)
    centres = shapely.bounds(shapely.point_on_surface(cells))[:, :2]
    is_cell = shapely.contains_xy(outlines[row], *centres.T)
    cells, host, centres = cells[is_cell], faces[row[is_cell]], centres[is_cell]
    one, other, is_alike = _flush(planes, weights, one, other)
    # A step that clears a flush face would also clear the thin wedge between two that cross.
    steps = np.where(np.isin(host, one), FLUSH_M, _STEP_M) * weights[host]
    before = planes.lifted(centres, host) + planes.normal[host] * steps[:, None]
    is_inside = _winding(planes, faces, weights, before, host) > 0.5

    # Of flush faces the taller solid keeps its own, so that the ground counts towards its height.
    is_second = is_alike & ((tops[other] > tops[one]) | ((tops[other] == tops[one]) & (other < one)))
    one, other = one[is_second], other[is_second]
    hidden, shapes = merged(
        np.concatenate([host[is_inside], one]),
        np.concatenate([cells[is_inside], outlines_in(planes, other, one)]),
    )
    whole = outlines[np.searchsorted(faces, hidden)]
    shares = shapely.area(shapely.intersection(shapes, whole)) / np.maximum(shapely.area(whole), 1e-9)
    return hidden, shapes, shares


def _flush(
    planes: Planes, weights: np.ndarray, one: np.ndarray, other: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs that lie in one plane, and whether each looks the same way."""
    cosines = dot(planes.normal[one], planes.normal[other])
    # Faces that cross at a slight angle are as near in the middle, and part towards their ends.
    spans = np.minimum(planes.high[one], planes.high[other]) - np.maximum(planes.low[one], planes.low[other])
    tilts = np.abs(planes.normal[one] - planes.normal[other] * np.sign(cosines)[:, None])
    rows = np.flatnonzero((np.abs(cosines) >= PARALLEL) & (dot(spans, tilts) <= 4 * FLUSH_M))
    rows = rows[np.abs(offsets(planes, one[rows], other[rows])) <= FLUSH_M]
    return one[rows], other[rows], (cosines * weights[one] * weights[other])[rows] > 0


def _crossings(planes: Planes, one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the other face meets the plane of the one, as a line a little longer than need be."""
    seen, solid = planes.seen_from(other, one), taken(planes.polygons, other)
    pair = np.repeat(np.arange(len(one)), planes.sizes[other])
    depth = dot(solid.points - planes.anchor[one[pair]], planes.normal[one[pair]])
    depth[np.abs(depth) <= FLUSH_M] = 0
    ahead = successors(solid)
    edges = np.flatnonzero(np.sign(depth) != np.sign(depth[ahead]))
    if not len(edges):
        return one[:0], np.empty(0, object)
    share = depth[edges] / (depth[edges] - depth[ahead[edges]])
    points = seen.points[edges] + share[:, None] * (seen.points[ahead[edges]] - seen.points[edges])
    pairs, row, counts = np.unique(pair[edges], return_inverse=True, return_counts=True)
    host = one[pairs]
    direction = np.cross(planes.normal[host], planes.normal[other[pairs]])
    direction = np.column_stack([dot(direction, planes.along[host]), dot(direction, planes.up[host])])
    direction /= np.maximum(np.hypot(*direction.T), 1e-12)[:, None]
    points = points[np.lexsort((dot(points, direction[row]), row))]
    ends, reach = starts_of(counts), direction * PART_M
    lines = np.stack([points[ends[:-1]] - reach, points[ends[1:] - 1] + reach], axis=1)
    return host, shapely.linestrings(lines)
