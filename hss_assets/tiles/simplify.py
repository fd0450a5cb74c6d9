"""Coarser shapes, by vertex clustering: the points of a shape that share a cell of its grid become one.

Each grid lies along its shape's own axes and has at least two cells across a pipe, which so stays a bar where
one grid for all would make it a line. No point of a surface moves further than its vertices do.
"""

from dataclasses import dataclass

import numpy as np

from hss_assets.tiles.arrays import number_alike, ranges, starts_of
from hss_assets.tiles.meshes import Meshes

_TRIANGLES_AT_ONCE = 300_000


@dataclass(frozen=True)
class Simplified:
    """Shapes end to end, in their own coordinates."""

    positions: np.ndarray
    rows: np.ndarray
    """For each position, a row of the source's that it stands for."""
    normals: np.ndarray
    """For a bar that is thinner than a cell, so that it looks round and shares its vertices. Else zero."""
    triangles: np.ndarray
    counts: np.ndarray
    moved_m: np.ndarray
    """The furthest that a point of each shape went."""
    lost_m2: np.ndarray
    """Half the surface of what became a line or a point apart from the rest, as a wire within it does."""


def simplify(meshes: Meshes, shapes: np.ndarray, scales: np.ndarray, cell_m: float) -> Simplified:
    """`scales` are (shapes, 3): the most metres that a unit along each axis of a shape stands for."""
    counts = np.diff(meshes.shape_starts)[shapes]
    cuts = np.flatnonzero(np.diff(np.cumsum(counts) // _TRIANGLES_AT_ONCE)) + 1
    batches = [
        _batch(meshes, shapes[own], scales[own], cell_m) for own in np.split(np.arange(len(shapes)), cuts)
    ]
    columns = {name: [getattr(batch, name) for batch in batches] for name in vars(batches[0])}
    firsts = starts_of(np.array([len(batch.rows) for batch in batches]))
    columns["triangles"] = [own + first for own, first in zip(columns["triangles"], firsts, strict=False)]
    return Simplified(**{name: np.concatenate(own) for name, own in columns.items()})


def _batch(meshes: Meshes, shapes: np.ndarray, scales: np.ndarray, cell_m: float) -> Simplified:
    counts = np.diff(meshes.shape_starts)[shapes]
    corners = meshes.triangles.take(ranges(meshes.shape_starts[shapes], counts), axis=0).astype(np.int64)
    shape_of = np.repeat(np.arange(len(shapes)), counts)
    used, triangles = np.unique(shape_of[:, None] << 32 | corners, return_inverse=True)
    owners, rows = used >> 32, used & 0xFFFFFFFF
    starts = np.searchsorted(owners, np.arange(len(shapes)))
    points = meshes.positions[rows].astype(np.float64)
    metres = (points - points[starts][owners]) * scales[owners]
    axes = _axes(metres, owners, starts)
    along = np.einsum("nij,ni->nj", axes[owners], metres)
    low, high = np.minimum.reduceat(along, starts), np.maximum.reduceat(along, starts)
    sizes = np.maximum(high - low, 1e-9)
    cells = np.maximum(np.ceil(sizes / cell_m), 2)
    # A broad sheet needs no thickness.
    cells[(cells[:, 1] > 2) & (sizes[:, 0] < cell_m), 0] = 1
    shares, cells = (along - low[owners]) / sizes[owners], cells[owners]
    places = np.minimum(np.floor(shares * cells), cells - 1)
    clusters = number_alike([owners, *places.astype(np.int64).T.copy()])

    # A cell's point is one near its middle. At a shape's edge it is one on that edge, and across a bar one in
    # a corner, so that shapes keep their outline and meet as they did.
    wanted = 0.5 - 0.5 * (places == 0) + 0.5 * (places == cells - 1)
    misses = (
        np.rint(4 * np.abs(shares * cells - places - wanted)) * (cells > 2) * np.where(wanted == 0.5, 1, 5)
    )
    outward = 2 * shares - 1
    reach = np.sqrt(np.abs(outward) * (cells == 2)).sum(axis=1) / 4 - misses.sum(axis=1)
    order = np.lexsort((reach, clusters))
    chosen = order[np.append(np.flatnonzero(np.diff(clusters[order])), len(order) - 1)]
    moves = np.linalg.norm(metres - metres[chosen][clusters], axis=1)

    before, after = triangles.reshape(-1, 3), clusters[triangles.reshape(-1, 3)]
    ordered = np.sort(after, axis=1)
    whole = np.flatnonzero((ordered[:, 0] != ordered[:, 1]) & (ordered[:, 1] != ordered[:, 2]))
    kept = np.sort(whole[np.unique(number_alike([*ordered[whole].T.copy()]), return_index=True)[1]])
    left = np.bincount(shape_of[kept], minlength=len(shapes))
    lost = _lost(ordered, kept)
    a, b, c = metres[before[lost]].transpose(1, 0, 2)
    lost_m2 = np.bincount(shape_of[lost], np.linalg.norm(np.cross(b - a, c - a), axis=1) / 4, len(shapes))

    is_bar = (sizes[:, 1] < cell_m) & (sizes[:, 0] > sizes[:, 1] / 2)
    across = np.einsum("nij,nj->ni", axes[owners[chosen]], outward[chosen] * (1, 1, 0))
    normals = across * scales[owners[chosen]] * is_bar[owners[chosen], None]
    return Simplified(
        points[chosen], rows[chosen], normals, after[kept], left, np.maximum.reduceat(moves, starts), lost_m2
    )


def _axes(points: np.ndarray, owners: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """(shapes, 3, 3), as columns from the shortest to the longest."""
    sizes = np.diff([*starts, len(points)])[:, None]
    centred = points - (np.add.reduceat(points, starts) / sizes)[owners]
    spread = np.add.reduceat(centred[:, :, None] * centred[:, None, :], starts)
    # A round or square section has no axes of its own, and takes those of the model.
    nudge = 1e-4 * np.einsum("nii->n", spread)[:, None, None] * np.diag([0.0, 1.0, 2.0])
    return np.linalg.eigh(spread + nudge)[1]


def _lost(ordered: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The triangles, given by their sorted corners, that are gone and lie on no edge of one that is kept."""
    a, b, c = ordered[kept].T
    pairs = ((a, b), (b, c), (a, c), (a, a), (b, b), (c, c))
    edges = np.sort(np.concatenate([[-1], *(one << 32 | other for one, other in pairs)]))
    own = ordered[:, 0] << 32 | ordered[:, 2]
    return np.flatnonzero(edges.take(np.searchsorted(edges, own), mode="clip") != own)
