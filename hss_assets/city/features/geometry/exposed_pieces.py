"""Faces cut in their own planes: what another part hides goes, and what a neighbour covers is shared."""

from dataclasses import dataclass

import numpy as np
import shapely

from hss_assets.city.features.geometry.contacts import Pairs
from hss_assets.city.features.geometry.shells import Planes, as_shapes, taken
from hss_assets.city.readers.faces import Polygons, mended, successors
from hss_assets.tiles.arrays import ranges, starts_of

LEAST_AREA_M2 = 0.01
LEAST_WIDTH_M = 0.04
NOBODY = -1
_GRID_DECIMALS = 3
_GRID_M = 0.001

Covers = tuple[np.ndarray, np.ndarray]
"""Faces, each with a shape in its own plane."""


@dataclass(frozen=True)
class Pieces:
    """The exposed pieces, in the order of their faces. A face that nothing touches is one piece."""

    face: np.ndarray
    neighbour: np.ndarray
    """The building that shares it, or NOBODY."""
    area: np.ndarray
    extents: np.ndarray
    """Along the level and along the fall line."""
    polygons: Polygons


def cut(
    planes: Planes, building: np.ndarray, wanted: np.ndarray, hidden: Covers, inner: Pairs, party: Pairs
) -> Pieces:
    """`inner` and `party` pair a face with one that covers it. `wanted` marks the faces to return."""
    is_whole, sharer = wanted.copy(), np.full(len(wanted), NOBODY)
    shapes = np.full(len(wanted), None, object)

    is_whole[inner[0][_covers(planes, *inner)]] = False
    one, other = _among(inner, is_whole)
    is_open = is_whole[hidden[0]]
    faces, covers = merged(
        np.concatenate([one, hidden[0][is_open]]),
        np.concatenate([outlines_in(planes, other, one), hidden[1][is_open]]),
    )
    outlines = outlines_in(planes, faces, faces)
    left = shapely.difference(outlines, covers)
    is_cut = shapely.area(outlines) - shapely.area(left) >= LEAST_AREA_M2
    is_whole[faces[is_cut]] = False
    pieces, face = _without_slivers(left[is_cut], faces[is_cut])
    if len(face):
        shapely.multipolygons(pieces, indices=face, out=shapes)
    is_trimmed = ~shapely.is_missing(shapes)

    one, other = _among(party, is_whole)
    is_covered = _covers(planes, one, other) & _is_broad(planes, one)
    sharer[one[is_covered]] = building[other[is_covered]]
    one, other = _among(party, (is_whole & (sharer == NOBODY)) | is_trimmed)
    each = outlines_in(planes, other, one)
    faces, covers = merged(one, each)
    untrimmed = faces[~is_trimmed[faces]]
    shapes[untrimmed] = outlines_in(planes, untrimmed, untrimmed)
    shared, shared_face = _without_slivers(shapely.intersection(shapes[faces], covers), faces)
    is_split = np.isin(faces, shared_face)
    split = faces[is_split]
    outer, outer_face = _without_slivers(shapely.difference(shapes[split], covers[is_split]), split)
    is_whole[split] = False
    is_left = ~np.isin(face, split)

    neighbours = _main_neighbours(shared, shared_face, one, each, building[other])
    return _gathered(
        planes,
        np.flatnonzero(is_whole),
        np.concatenate([pieces[is_left], outer, shared]),
        np.concatenate([face[is_left], outer_face, shared_face]),
        np.concatenate([sharer[is_whole], np.full(is_left.sum() + len(outer), NOBODY), neighbours]),
    )


def _among(pairs: Pairs, is_open: np.ndarray) -> Pairs:
    """Those of open faces, sorted by face."""
    rows = np.flatnonzero(is_open[pairs[0]])
    rows = rows[np.argsort(pairs[0][rows], kind="stable")]
    return pairs[0][rows], pairs[1][rows]


def outlines_in(planes: Planes, faces: np.ndarray, hosts: np.ndarray) -> np.ndarray:
    """Each face as a shape in the plane of its host."""
    seen = planes.seen_from(faces, hosts)
    return mended(as_shapes(Polygons(seen.points.round(_GRID_DECIMALS), seen.ring_sizes, seen.ring_counts)))


def _covers(planes: Planes, one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Whether all corners of one lie inside every edge of the other, which spares most pairs an overlay."""
    found = np.zeros(len(one), bool)
    rows = np.flatnonzero(
        (planes.polygons.ring_counts[other] == 1) & (planes.sizes[one] * planes.sizes[other] <= 400)
    )
    rows = rows[planes.area[other[rows]] >= 0.99 * planes.area[one[rows]]]
    if not len(rows):
        return found
    one, other = one[rows], other[rows]
    cover = planes.seen_from(other, one)
    edges = cover.points[successors(cover)] - cover.points
    host = np.repeat(one, cover.ring_sizes)
    turn = np.sign(np.einsum("ij,ij->i", planes.normal[one], planes.normal[other]))
    edges *= (np.repeat(turn, cover.ring_sizes) / np.maximum(np.hypot(*edges.T), 1e-9))[:, None]
    edge = np.repeat(np.arange(len(host)), planes.sizes[host])
    corners = planes.flat.points.take(ranges(planes.flat.face_starts[host], planes.sizes[host]), axis=0)
    corners -= cover.points.take(edge, axis=0)
    depth = edges[edge, 0] * corners[:, 1] - edges[edge, 1] * corners[:, 0]
    found[rows] = np.minimum.reduceat(depth, starts_of(planes.sizes[one] * cover.ring_sizes)[:-1]) >= -_GRID_M
    return found


def _is_broad(planes: Planes, faces: np.ndarray) -> np.ndarray:
    longest = np.hypot(*(planes.flat_high[faces] - planes.flat_low[faces]).T)
    return planes.area[faces] >= np.maximum(LEAST_AREA_M2, LEAST_WIDTH_M * longest)


def merged(face: np.ndarray, shapes: np.ndarray) -> Covers:
    """Each face once and in order, with the union of its shapes."""
    order = np.argsort(face, kind="stable")
    faces, firsts, counts = np.unique(face[order], return_index=True, return_counts=True)
    unions = shapes[order[firsts]]
    for count in np.unique(counts[counts > 1]).tolist():
        rows = np.flatnonzero(counts == count)
        unions[rows] = shapely.union_all(shapes[order[firsts[rows, None] + np.arange(count)]], axis=1)
    return faces, unions


def _without_slivers(shapes: np.ndarray, face: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pieces, index = shapely.get_parts(shapes, return_index=True)
    areas, bounds = shapely.area(pieces), shapely.bounds(pieces)
    keep = (areas >= LEAST_AREA_M2) & (bounds[:, 2:] - bounds[:, :2] >= LEAST_WIDTH_M).all(axis=1)
    thin = np.flatnonzero(keep & (2 * areas < LEAST_WIDTH_M * shapely.length(pieces)))
    keep[thin] = ~shapely.is_empty(shapely.buffer(pieces[thin], -LEAST_WIDTH_M / 2, join_style="mitre"))
    return pieces[keep], face[index[keep]]


def _main_neighbours(
    pieces: np.ndarray, face: np.ndarray, covered: np.ndarray, covers: np.ndarray, owner: np.ndarray
) -> np.ndarray:
    """For each shared piece, the building that covers most of it."""
    firsts, ends = np.searchsorted(covered, face), np.searchsorted(covered, face, "right")
    changes = starts_of(owner[1:] != owner[:-1])
    neighbours = owner[firsts]
    for row in np.flatnonzero(changes[ends - 1] != changes[firsts]).tolist():
        own = slice(firsts[row], ends[row])
        rivals, rival = np.unique(owner[own], return_inverse=True)
        areas = np.bincount(rival, shapely.area(shapely.intersection(pieces[row], covers[own])))
        neighbours[row] = rivals[areas.round(4).argmax()]
    return neighbours


def _as_arrays(shapes: np.ndarray) -> Polygons:
    """With closed rings. `to_ragged_array` would copy every ring, and few shapes have more than one."""
    counts = shapely.get_num_interior_rings(shapes) + 1
    sizes = np.repeat(shapely.get_num_coordinates(shapes), counts)
    sizes[np.repeat(counts > 1, counts)] = shapely.get_num_coordinates(shapely.get_rings(shapes[counts > 1]))
    return Polygons(shapely.get_coordinates(shapes), sizes, counts)


def _gathered(
    planes: Planes, whole: np.ndarray, shapes: np.ndarray, hosts: np.ndarray, neighbour: np.ndarray
) -> Pieces:
    polygons, bounds = planes.polygons, shapely.bounds(shapes)
    if len(shapes):
        flat = _as_arrays(shapely.orient_polygons(shapes))
        host = np.repeat(hosts, np.diff(flat.face_starts))
        points = np.delete(planes.lifted(flat.points, host), flat.ring_offsets[1:] - 1, axis=0)
        polygons = Polygons(
            np.concatenate([polygons.points, points.round(4)]),
            np.concatenate([polygons.ring_sizes, flat.ring_sizes - 1]),
            np.concatenate([polygons.ring_counts, flat.ring_counts]),
        )
    face = np.concatenate([whole, hosts])
    order = np.argsort(face, kind="stable")
    return Pieces(
        face[order],
        neighbour[order],
        np.concatenate([planes.area[whole], shapely.area(shapes)])[order],
        np.concatenate([(planes.flat_high - planes.flat_low)[whole], bounds[:, 2:] - bounds[:, :2]])[order],
        taken(polygons, np.concatenate([whole, len(planes.area) + np.arange(len(hosts))])[order]),
    )
