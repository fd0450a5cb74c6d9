"""Lengths, areas and volumes from triangles. What a mesh does not settle is NaN."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise

import numpy as np
import shapely

from hss_assets.bim.data.winding import wind_alike
from hss_assets.bim.footprints import placed_triangles
from hss_assets.tiles.arrays import ranges, starts_of
from hss_assets.tiles.meshes import Meshes

_TRIANGLES_AT_ONCE = 100_000
# What a closed surface may leak through its kernel's rounding, as a share of its area or volume.
_GAP, _DOUBT = 1e-4, 0.02
_THINNEST_M = 1e-6
# The least that a flat sheet or straight bar fills of the prism around it.
_FLAT, _STRAIGHT = 0.7, 0.4
_UNITED_AT_MOST = 2_000
# How many times as long as wide a bar must be to show its axis, and to overrule the way its class stands.
_OBLONG, _SLENDER = 1.9, 5


class Form(IntEnum):
    """Which length and area are meant."""

    BODY = 0  # no length; the whole surface
    BAR = 1  # along its axis; the whole surface
    BEAM = 2  # a bar that lies
    POST = 3  # a bar that stands
    WALL = 4  # along its foot; one side
    SHEET = 5  # no length; one side


@dataclass(frozen=True)
class _Moments:
    """Integrals over surfaces. A closed one has no `gap`, and its `tensor` is its volume on each axis.

    Unlike matching edges, this needs no sorting, and holds where a kernel leaves a vertex on an edge.
    """

    area: np.ndarray
    gap: np.ndarray  # of the normal
    tensor: np.ndarray  # of the position times the normal

    size: np.ndarray  # along each axis

    def estimates(self) -> np.ndarray:
        return np.abs(np.einsum("nii->n", self.tensor) / 3)

    def skews(self) -> np.ndarray:
        mean = np.einsum("nii->n", self.tensor)[:, None, None] / 3 * np.eye(3)
        return np.abs(self.tensor - mean).max(axis=(1, 2), initial=0)

    def doubts(self) -> np.ndarray:
        """About how far the estimates depend on how the holes would be closed."""
        return self.skews() + (np.abs(self.gap) * self.size).sum(axis=1)

    def volumes(self) -> np.ndarray:
        volumes = self.estimates()
        is_closed = (np.linalg.norm(self.gap, axis=1) <= _GAP * self.area) & (
            self.doubts() <= _DOUBT * volumes
        )
        return np.where(is_closed & (volumes > _THINNEST_M * self.area), volumes, np.nan)


def measure(meshes: Meshes, forms: np.ndarray) -> np.ndarray:
    """(features, 3): length, area and volume. The parts must have shapes and matrices."""
    assert meshes.part_shapes is not None and meshes.part_matrices is not None
    found = np.full((len(forms), 3), np.nan)
    owners, linear = meshes.part_features, meshes.part_matrices[:, :3, :3]
    if not len(owners):
        return found
    shapes = _shape_moments(meshes)
    scales = np.abs(np.linalg.det(linear))
    drawn = np.unique(owners)
    found[drawn, 1] = np.bincount(owners, shapes.area[meshes.part_shapes] * scales ** (2 / 3))[drawn]
    found[drawn, 2] = _volumes(meshes, shapes, scales)[drawn]

    squares = linear.transpose(0, 2, 1) @ linear
    is_stretched = np.abs(squares - squares[:, :1, :1] * np.eye(3)).max(axis=(1, 2)) > 1e-6 * squares[:, 0, 0]
    wanted = (forms != Form.BODY) | (np.bincount(owners, is_stretched, len(forms)) > 0)
    parts = np.bincount(owners)
    for rows, counts, corners in placed_triangles(_only(meshes, wanted[owners]), whole=True):
        found[rows, :2] = _lengths_and_areas(corners, counts, forms[rows], found[rows, 2], parts[rows])
    return found


def with_unions(meshes: Meshes, unions: Sequence[Sequence[int]]) -> Meshes:
    """With one more feature for each of `unions`, which has the parts of the features that it lists."""
    if not unions:
        return meshes
    count, members = len(meshes.feature_ids), np.concatenate(unions)
    sizes = np.bincount(meshes.part_features, minlength=count)
    order = np.argsort(meshes.part_features, kind="stable")
    again = order[ranges(starts_of(sizes)[members], sizes[members])]
    owners = np.repeat(count + np.arange(len(unions)), list(map(len, unions)))
    return replace(
        _only(meshes, np.concatenate([np.arange(len(order)), again])),
        part_features=np.concatenate([meshes.part_features, np.repeat(owners, sizes[members])]),
    )


def area_vectors(corners: np.ndarray) -> np.ndarray:
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def _only(meshes: Meshes, parts: np.ndarray) -> Meshes:
    assert meshes.part_shapes is not None and meshes.part_matrices is not None
    return replace(
        meshes,
        part_features=meshes.part_features[parts],
        part_shapes=meshes.part_shapes[parts],
        part_matrices=meshes.part_matrices[parts],
    )


def _shape_moments(meshes: Meshes) -> _Moments:
    starts = meshes.shape_starts
    cuts = np.unique(
        [*np.searchsorted(starts, np.arange(0, starts[-1], _TRIANGLES_AT_ONCE)), len(starts) - 1]
    )
    batches = [
        _moments(
            meshes.positions.take(meshes.triangles[starts[first] : starts[end]], axis=0),
            np.diff(starts[first : end + 1]),
        )
        for first, end in pairwise(cuts)
    ]
    return _Moments(*map(np.concatenate, zip(*(vars(batch).values() for batch in batches), strict=True)))


def _moments(corners: np.ndarray, counts: np.ndarray) -> _Moments:
    starts = starts_of(counts)[:-1]
    a, b, c = np.ascontiguousarray(corners.transpose(1, 2, 0))
    u, v = b - a, c - a
    normals = np.array([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]]) / 2
    centres = a - np.repeat(a[:, starts], counts, axis=1) + (u + v) / 3
    return _Moments(
        np.add.reduceat(np.sqrt((normals * normals).sum(axis=0)), starts),
        np.add.reduceat(normals, starts, axis=1).T,
        np.add.reduceat(centres[:, None] * normals, starts, axis=2).transpose(2, 0, 1),
        (np.maximum.reduceat(centres, starts, axis=1) - np.minimum.reduceat(centres, starts, axis=1)).T,
    )


def _volumes(meshes: Meshes, shapes: _Moments, scales: np.ndarray) -> np.ndarray:
    """By feature, the sum of its solids. Each step is dearer, and gets only what the last has left open."""
    assert meshes.part_shapes is not None and meshes.part_matrices is not None
    owners, of_parts = meshes.part_features, meshes.part_shapes

    def total(by_shape: np.ndarray) -> np.ndarray:
        return np.bincount(owners, by_shape[of_parts] * scales)

    solids = shapes.volumes()
    closed = total(np.nan_to_num(solids))
    # A crack in a door's handle does not take the door's volume away.
    estimates = total(shapes.estimates())
    is_sound = (total(shapes.doubts()) < _DOUBT * closed) & (estimates < 2 * closed)
    volumes = np.where(is_sound, estimates, total(solids))

    # One solid may be several parts, one for each colour.
    is_open = np.isnan(solids[of_parts]) & np.isnan(volumes[owners])
    gaps = np.zeros((len(volumes), 3))
    turned = np.einsum("nij,nj->ni", meshes.part_matrices[is_open, :3, :3], shapes.gap[of_parts[is_open]])
    np.add.at(gaps, owners[is_open], turned)
    may_close = np.linalg.norm(gaps, axis=1) <= _GAP * np.bincount(owners, shapes.area[of_parts])
    for rows, counts, corners in placed_triangles(_only(meshes, is_open & may_close[owners]), whole=True):
        volumes[rows] = closed[rows] + _moments(corners, counts).volumes()

    for shape in np.unique(of_parts[is_open & np.isnan(volumes[owners])]).tolist():
        first, end = meshes.shape_starts[shape : shape + 2]
        if (wound := wind_alike(meshes.positions[meshes.triangles[first:end]])) is not None:
            [solids[shape]] = _moments(wound, np.array([len(wound)])).volumes()
    return np.where(np.isnan(volumes), total(solids), volumes)


def _lengths_and_areas(
    corners: np.ndarray, counts: np.ndarray, forms: np.ndarray, volumes: np.ndarray, parts: np.ndarray
) -> np.ndarray:
    starts, owners = starts_of(counts)[:-1], np.repeat(np.arange(len(counts)), counts)
    vectors = area_vectors(corners)
    sizes = np.linalg.norm(vectors, axis=1)
    normals = vectors / np.maximum(sizes, 1e-30)[:, None]
    is_wall, is_closed = forms == Form.WALL, ~np.isnan(volumes)

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts)

    def cosines(directions: np.ndarray) -> np.ndarray:
        return np.abs(np.einsum("ni,ni->n", normals, directions[owners]))

    def extent(directions: np.ndarray) -> np.ndarray:
        along = np.einsum("nci,ni->nc", corners, directions[owners]).ravel()
        return np.maximum.reduceat(along, 3 * starts) - np.minimum.reduceat(along, 3 * starts)

    # A sheet faces the way that most of its surface does, and a bar runs the way that least does.
    weights = np.where(is_wall[owners] & (np.abs(normals[:, 2]) > 0.7), 0, sizes)
    spread, axes = np.linalg.eigh(total(np.einsum("n,ni,nj->nij", weights, normals, normals)))
    # Mitres tilt those directions a little, so the largest face that is near settles them.
    scores = weights * cosines(axes[:, :, 2]) ** 8
    largest = np.flatnonzero(scores == np.maximum.reduceat(scores, starts)[owners])
    facing = normals[largest[np.unique(owners[largest], return_index=True)[1]]]
    along = np.where(is_wall[:, None], np.cross(facing, (0, 0, 1)), axes[:, :, 0])
    along /= np.maximum(np.linalg.norm(along, axis=1, keepdims=True), 1e-30)

    # A stub or a blade is not longest along its axis.
    is_oblong, is_slender = (spread[:, 1] > ratio * spread[:, 0] for ratio in (_OBLONG, _SLENDER))
    is_steep, tilts = np.abs(along[:, 2]) > 0.7, np.abs(normals[:, 2])
    is_plumb = total(sizes * ((tilts < 0.02) | (tilts > 0.999))) > 0.9 * total(sizes)
    is_upright = (forms == Form.POST) & is_plumb & (is_steep | ~is_slender)
    along[is_upright] = 0, 0, 1
    has_axis = np.select(
        [forms == Form.BAR, forms == Form.BEAM, forms == Form.POST],
        [is_oblong, is_slender | (is_oblong & ~is_steep), is_slender | (is_oblong & is_steep) | is_upright],
        False,
    )

    surface, lengths, thickness = total(sizes), extent(along), extent(facing)
    side = total(sizes * (cosines(facing) > 0.95)) / 2
    for row in np.flatnonzero((forms >= Form.WALL) & ((parts > 1) | ~is_closed)).tolist():
        side[row] = _silhouette(corners[starts[row] : starts[row] + counts[row]], facing[row])
    is_thin = thickness**2 < 0.05 * side
    is_plane = total(sizes * (cosines(facing) > 0.999)) > 0.7 * surface
    is_flat = (volumes > _FLAT * side * thickness) | (is_thin & is_plane)
    is_straight = np.where(
        is_closed,
        volumes > _STRAIGHT * lengths * total(sizes * cosines(along)) / 2,
        total(sizes * cosines(along) ** 2) < 0.02 * surface,
    )
    # A folded or curved sheet that is one solid has as much above as below.
    upper = total(sizes * (np.abs(normals[:, 2]) > 0.2)) / 2
    is_cover = (forms == Form.SHEET) & is_closed & (parts == 1) & (upper > 0.35 * surface)
    areas = np.select([forms < Form.WALL, is_flat, is_cover], [surface, side, upper], np.nan)
    has_length = (has_axis & is_straight) | (is_wall & is_flat)
    return np.column_stack([np.where(has_length, lengths, np.nan), areas])


def _silhouette(corners: np.ndarray, facing: np.ndarray) -> float:
    """Layers lie behind one another, and count once."""
    seen = corners[np.abs(area_vectors(corners) @ facing) > 1e-7]
    if not 0 < len(seen) <= _UNITED_AT_MOST:
        return np.nan
    plane = np.linalg.svd(facing[None])[2][1:]
    return float(shapely.union_all(shapely.polygons((seen - seen[0, 0]) @ plane.T), grid_size=1e-5).area)
