"""A tile's shapes made ready to draw: welded, shaded, and ordered for the GPU and the compressor.

Coordinates here are (3, n), one row to an axis, which NumPy works through several times faster.
"""

import math
from dataclasses import dataclass

import meshopt
import numpy as np

from hss_assets.tiles.arrays import number_alike, ranges, starts_of
from hss_assets.tiles.meshes import Meshes

_SMOOTH_COSINE = math.cos(math.radians(40))
_FLAT_COSINE = math.cos(math.radians(1))
# A wider face is a wall or a roof, not a facet of a curve, and stays flat however slight its edges.
_WIDEST_FACET_M = 0.5
_MOST_NORMALS_AT_A_POINT = 12


@dataclass(frozen=True)
class Shapes:
    positions: np.ndarray
    normals: np.ndarray
    uvs: np.ndarray | None
    colours: np.ndarray | None
    indices: np.ndarray
    vertex_starts: np.ndarray
    index_starts: np.ndarray


def prepare_shapes(meshes: Meshes, shapes: np.ndarray, metres_per_unit: np.ndarray, weld_m: float) -> Shapes:
    """The given shapes, end to end. Points of one shape that are within about `weld_m` become one."""
    firsts = meshes.shape_starts[shapes]
    counts = meshes.shape_starts[shapes + 1] - firsts
    corners = meshes.triangles.take(ranges(firsts, counts), axis=0).ravel().astype(np.intp)
    index_starts = 3 * starts_of(counts)
    owners = np.repeat(np.arange(len(shapes)), 3 * counts)

    points = _columns(meshes.positions, corners).astype(np.float64, copy=False)
    points -= np.repeat(points[:, index_starts[:-1]], 3 * counts, axis=1)
    points *= metres_per_unit[owners]
    given = None if meshes.normals is None else np.nan_to_num(_columns(meshes.normals, corners))
    keys = [owners, *np.rint(points / weld_m).astype(np.int64)]
    if given is not None:
        keys.extend(np.rint(unit_vectors(given) * 256).astype(np.int64))
    if meshes.uvs is not None:
        keys.append(meshes.uvs.take(corners, axis=0).astype(np.float32).view(np.int64).ravel())
    if meshes.vertex_colours is not None:
        keys.append(meshes.vertex_colours.take(corners, axis=0).view(np.int32).ravel().astype(np.int64))
    vertices = number_alike(keys)

    has_normal = np.zeros(len(corners), bool) if given is None else given.any(axis=0)
    computed = None
    if not has_normal.all():
        vertices, computed = _shade(points.astype(np.float32), vertices)

    # Shapes share no vertex and the optimiser takes islands in their order, so each shape stays one run.
    indices, new_places, count = meshopt.reorder_mesh(vertices.astype(np.uint32), True, True)
    corner_of = np.full(count, len(corners))
    np.minimum.at(corner_of, new_places[vertices], np.arange(len(corners)))
    normals = np.zeros((3, count), np.float32) if computed is None else computed[:, vertices[corner_of]]
    if given is not None:
        normals = np.where(has_normal[corner_of], given[:, corner_of], normals)
    rows = corners[corner_of]
    return Shapes(
        positions=_columns(meshes.positions, rows).astype(np.float64, copy=False),
        normals=unit_vectors(normals),
        uvs=None if meshes.uvs is None else np.nan_to_num(meshes.uvs[rows], posinf=0, neginf=0),
        colours=None if meshes.vertex_colours is None else meshes.vertex_colours[rows],
        indices=indices,
        vertex_starts=starts_of(np.bincount(owners[corner_of], minlength=len(shapes))),
        index_starts=index_starts,
    )


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    """Float32 directions; up, where there is none."""
    lengths = np.sqrt(_dot(vectors, vectors))
    none = ~(lengths > 0)
    lengths[none] = 1
    units = (vectors / lengths).astype(np.float32, copy=False)
    units[2, none] = 1
    return units


def _columns(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(array.take(rows, axis=0).T)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _shade(corners: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split welded points at sharp edges. Returns each corner's vertex, and each vertex's normal.

    At every point, the largest face not yet served gathers the faces that continue it into one vertex.
    """
    a, b, c = (corners[:, corner::3] for corner in range(3))
    edges = (b - a, c - b, a - c)
    crossed = np.cross(edges[0], edges[1], axis=0)
    doubled_areas = np.sqrt(_dot(crossed, crossed))
    directions = np.ascontiguousarray(crossed / np.maximum(doubled_areas, 1e-30))
    longest = np.sqrt(np.max([_dot(edge, edge) for edge in edges], axis=0))
    least_cosine = np.where(doubled_areas > _WIDEST_FACET_M * longest, _FLAT_COSINE, _SMOOTH_COSINE)
    least_cosine[doubled_areas <= 1e-6 * longest**2] = -2
    ranks = doubled_areas.view(np.int32).astype(np.int64) << 32 | np.arange(len(doubled_areas))

    vertices = np.empty(len(points), np.intp)
    waiting, count = np.arange(len(points)), 0
    for _ in range(_MOST_NORMALS_AT_A_POINT):
        if not len(waiting):
            break
        faces, at = waiting // 3, points[waiting]
        largest = np.full(at.max() + 1, -1)
        np.maximum.at(largest, at, ranks[faces])
        leaders = largest[at] & 0xFFFFFFFF
        joins = _dot(directions.take(faces, axis=1), directions.take(leaders, axis=1)) >= least_cosine[faces]
        numbers = count - 1 + np.cumsum(largest >= 0)
        vertices[waiting] = numbers[at]
        waiting, count = waiting[~joins], numbers[-1] + 1
    vertices[waiting] = count + np.arange(len(waiting))

    # Weighting by the corner's angle makes the normal independent of how a quad was cut in two.
    angles = np.column_stack([np.arctan2(doubled_areas, -_dot(edges[i], edges[i - 1])) for i in range(3)])
    normals = [np.bincount(vertices, (angles * crossed[axis, :, None]).ravel()) for axis in range(3)]
    return vertices, np.array(normals)
