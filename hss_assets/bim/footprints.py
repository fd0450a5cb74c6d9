"""Each element's outline seen from above, in model coordinates."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely

from hss_assets.tiles.arrays import ranges, starts_of
from hss_assets.tiles.meshes import Meshes

_TRIANGLES_AT_ONCE = 250_000
# Uniting triangles costs far more than a convex hull, so it is kept for where it shows: the
# elements that are largest for their number of triangles, within an allowance for each batch.
_SMALL_M2 = 0.5
_NARROW_M = 0.25
_UNITED_AT_MOST = 8_000
_TOLERANCE_M = 0.002
_SHORTFALL_M = 0.05
_DECIMALS = 5


@dataclass(frozen=True)
class Footprints:
    outlines: np.ndarray  # a MultiPolygon for each element, or None
    low_m: np.ndarray  # (elements, 3), NaN where nothing is drawn
    high_m: np.ndarray
    triangles: int


class _Batch(NamedTuple):
    parts: np.ndarray
    firsts: np.ndarray
    """Of their triangles."""
    sizes: np.ndarray


def find_footprints(meshes: Meshes, elements: int) -> Footprints:
    outlines = np.full(elements, None, object)
    low, high = np.full((2, elements, 3), np.nan)
    total = 0
    with ThreadPoolExecutor(2) as threads:
        batches = list(threads.map(partial(_of_batch, meshes), _batches(meshes, whole=False)))
    for rows, count, own_low, own_high, own in batches:
        low[rows], high[rows] = np.fmin(low[rows], own_low), np.fmax(high[rows], own_high)
        begun = outlines[rows[0]]  # an element larger than a batch
        outlines[rows] = own
        if begun is not None:
            whole = close_cracks(shapely.GeometryCollection([begun, outlines[rows[0]]]))
            outlines[rows[0]] = shapely.multipolygons(shapely.get_parts(whole))
        total += count
    return Footprints(outlines, low, high, total)


def _of_batch(meshes: Meshes, batch: _Batch) -> tuple[np.ndarray, int, np.ndarray, np.ndarray, np.ndarray]:
    rows, counts, corners = _place(meshes, batch)
    starts, axes = np.cumsum(counts) - counts, np.ascontiguousarray(corners.reshape(-1, 3).T)
    low, high = (extreme.reduceat(axes, 3 * starts, axis=1).T for extreme in (np.minimum, np.maximum))
    return rows, len(corners), low, high, _outlines(corners[:, :, :2], counts, starts)


def placed_triangles(
    meshes: Meshes, *, whole: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """In batches: elements' rows, how many triangles each has here, and those as (n, 3, 3) placed corners."""
    return (_place(meshes, batch) for batch in _batches(meshes, whole))


def _batches(meshes: Meshes, whole: bool) -> Iterator[_Batch]:
    shapes = np.arange(len(meshes.part_features)) if meshes.part_shapes is None else meshes.part_shapes
    order = np.argsort(meshes.part_features, kind="stable")
    all_sizes = np.diff(meshes.shape_starts)[shapes[order]]
    ends = np.cumsum(all_sizes)
    counts = np.bincount(meshes.part_features[order], all_sizes).astype(np.int64)
    for first, end in pairwise(_cuts(counts, whole)):
        skipped = np.clip(first - (ends - all_sizes), 0, all_sizes)
        sizes = all_sizes - skipped - np.clip(ends - end, 0, all_sizes)
        parts, skipped, sizes = order[sizes > 0], skipped[sizes > 0], sizes[sizes > 0]
        yield _Batch(parts, meshes.shape_starts[shapes[parts]] + skipped, sizes)


def _place(meshes: Meshes, batch: _Batch) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    triangles = meshes.triangles.take(ranges(batch.firsts, batch.sizes), axis=0)
    corners = meshes.positions.take(triangles.astype(np.intp), axis=0).astype(np.float64, copy=False)
    if meshes.part_matrices is not None:
        _move(corners.reshape(-1, 3), meshes.part_matrices[batch.parts], 3 * batch.sizes)
    rows, firsts = np.unique(meshes.part_features[batch.parts], return_index=True)
    return rows, np.add.reduceat(batch.sizes, firsts), corners


def _move(points: np.ndarray, matrices: np.ndarray, counts: np.ndarray) -> None:
    """In place, each run of points by its matrix."""
    for matrix, (first, end) in zip(matrices, pairwise(starts_of(counts).tolist()), strict=True):
        points[first:end] = points[first:end] @ matrix[:3, :3].T + matrix[:3, 3]


def _cuts(counts: np.ndarray, whole: bool) -> np.ndarray:
    """Where batches begin and end, in triangles. Unless `whole`, an element larger than one is divided."""
    ends = np.cumsum(counts)
    cuts = np.arange(0, counts.sum(), _TRIANGLES_AT_ONCE)
    within = np.searchsorted(ends, cuts, side="right")
    moved = np.where((counts[within] > _TRIANGLES_AT_ONCE) & (not whole), cuts, (ends - counts)[within])
    return np.unique([*moved, counts.sum()])


def _outlines(corners: np.ndarray, counts: np.ndarray, starts: np.ndarray) -> np.ndarray:
    points = np.ascontiguousarray(corners).reshape(-1, 2)
    offsets = np.append(3 * starts, len(points))
    outlines = shapely.convex_hull(
        shapely.from_ragged_array(shapely.GeometryType.LINESTRING, points, (offsets,))
    )
    hull_m2 = shapely.area(outlines)

    u, v = corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]
    signed_m2 = (u[:, 0] * v[:, 1] - u[:, 1] * v[:, 0]) / 2
    up_m2, down_m2 = (np.add.reduceat(np.maximum(sign * signed_m2, 0), starts) for sign in (1, -1))
    # The faces that look up cover a closed solid's whole outline. An open surface needs all of its faces.
    is_closed = np.isclose(up_m2, down_m2, rtol=1e-3)
    covering = np.where(np.repeat(is_closed, counts), signed_m2, np.abs(signed_m2)) > 1e-7
    costs = np.add.reduceat(covering, starts, dtype=np.int64)
    is_convex = np.isclose(np.where(is_closed, up_m2, up_m2 + down_m2), hull_m2, rtol=1e-4)
    is_broad = hull_m2 > np.maximum(_SMALL_M2, _NARROW_M * shapely.length(outlines) / 2)
    wanted = np.flatnonzero(is_broad & ~is_convex & (costs > 0))
    wanted = wanted[np.argsort(costs[wanted] / hull_m2[wanted], kind="stable")]
    allowance, chosen = _UNITED_AT_MOST, {}
    for element in wanted.tolist():
        if costs[element] <= allowance:
            allowance -= costs[element]
            own = slice(starts[element], starts[element] + counts[element])
            chosen[element] = corners[own][covering[own]]
    with ThreadPoolExecutor(2) as threads:  # GEOS works without the interpreter's lock
        for element, united in zip(chosen, threads.map(_unite, chosen.values()), strict=True):
            # Upright sheets have no area, and are missing from what was united.
            if united and np.allclose(united.bounds, outlines[element].bounds, rtol=0, atol=_SHORTFALL_M):
                outlines[element] = united

    # An upright sheet has a line for its outline.
    thin = shapely.area(outlines) < _TOLERANCE_M * shapely.length(outlines) / 2 + 1e-9
    outlines[thin] = shapely.buffer(outlines[thin], _TOLERANCE_M, cap_style="square", join_style="mitre")
    polygons, owners = shapely.get_parts(outlines, return_index=True)
    return shapely.multipolygons(polygons, indices=owners, out=np.full(len(counts), None, object))


def _unite(corners: np.ndarray) -> shapely.Geometry | None:
    """The cells between the free edges that some triangle covers: far faster than uniting triangles."""
    corners = corners.round(_DECIMALS)
    try:
        edges = shapely.union_all(shapely.multilinestrings(_free_edges(corners)))
        cells = shapely.get_parts(shapely.polygonize([edges]))
        triangles = shapely.STRtree(shapely.polygons(corners))
        covered = np.unique(triangles.query(shapely.point_on_surface(cells), "intersects")[0])
        return close_cracks(shapely.coverage_union_all(cells[covered]))
    except shapely.errors.GEOSException:
        return None


def _free_edges(corners: np.ndarray) -> np.ndarray:
    """(n, 2, 2): all but the edges that have as many triangles to their left as to their right."""
    plan = corners[:, :, 0] + 1j * corners[:, :, 1]
    turns = np.sign(((plan[:, 1] - plan[:, 0]).conj() * (plan[:, 2] - plan[:, 0])).imag)
    points, starts = np.unique(plan, return_inverse=True)
    ends = np.roll(starts, -1, axis=1)
    edges, numbers = np.unique(
        np.minimum(starts, ends) * len(points) + np.maximum(starts, ends), return_inverse=True
    )
    balance = np.bincount(numbers.ravel(), (np.sign(ends - starts) * turns[:, None]).ravel())
    free = points[np.column_stack(np.divmod(edges[balance != 0], len(points)))]
    return np.stack([free.real, free.imag], axis=2)


def close_cracks(outline: shapely.Geometry) -> shapely.Geometry:
    """Rounding leaves hairlines between triangles, which growing and shrinking again removes."""
    closed = outline.buffer(_TOLERANCE_M, join_style="mitre").buffer(-_TOLERANCE_M, join_style="mitre")
    return closed.simplify(_TOLERANCE_M)
